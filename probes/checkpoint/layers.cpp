#include "probes/checkpoint/layers.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace quantgate {
namespace {

// Rows are read whole, and no model has longer ones.
constexpr size_t longest_row = size_t{1} << 19;

struct KnownPart {
  std::string_view part;
  ScaleRole role;
};

constexpr std::array<KnownPart, 12> known_parts = {{
    {"weight_scale", ScaleRole::weights},
    {"weight_scale_inv", ScaleRole::weights},  // a multiplier, despite its name
    {"weight_scale_2", ScaleRole::weights_global},
    {"weight_global_scale", ScaleRole::weights_global},
    {"input_scale", ScaleRole::input},
    {"input_global_scale", ScaleRole::input},
    {"output_scale", ScaleRole::input},
    {"k_scale", ScaleRole::cache},
    {"v_scale", ScaleRole::cache},
    {"kv_scale", ScaleRole::cache},
    {"q_scale", ScaleRole::cache},
    {"prob_scale", ScaleRole::cache},
}};

const StoredTensor* first_of(const Checkpoint& checkpoint, const std::string& module,
                             std::initializer_list<const char*> endings) {
  for (const char* ending : endings) {
    if (const StoredTensor* found = checkpoint.find(module + ending)) {
      return found;
    }
  }
  return nullptr;
}

bool is_quantized(const StoredTensor* elements) {
  return elements != nullptr && dtype_bits(elements->dtype) <= 8;
}

TensorShape without_ones(TensorShape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

std::optional<ScaleName> as_scale(const Checkpoint& checkpoint, const std::string& name) {
  for (const auto& [part, role] : known_parts) {
    if (!name.ends_with(part)) {
      continue;
    }
    const size_t start = name.size() - part.size();
    // Stacked experts have names such as "gate_up_proj_weight_scale".
    if (start == 0 || name[start - 1] == '.' ||
        (name[start - 1] == '_' && role != ScaleRole::cache)) {
      return ScaleName{name.substr(0, std::max<size_t>(start, 1) - 1), std::string(part), role,
                       part.ends_with("global_scale")};
    }
  }
  // DeepSeek's and gpt-oss's names, which a learned parameter could have too.
  for (const auto& [ending, elements] :
       {std::pair{".scale", ".weight"}, std::pair{"_scales", "_blocks"}}) {
    const std::string module = name.substr(0, name.rfind(ending));
    if (name.ends_with(ending) && is_quantized(checkpoint.find(module + elements))) {
      return ScaleName{module, ending + 1, ScaleRole::weights, false};
    }
  }
  return std::nullopt;
}

std::string leaf_of(const std::string& module) {
  return module.substr(module.rfind('.') + 1);
}

std::optional<DecoderLayer> decoder_layer_of(const std::string& name) {
  std::string_view marker;
  size_t at = std::string::npos;
  for (const char* usual : {"layers.", "blocks.", ".h."}) {
    if (name.find(usual) < at) {
      marker = usual;
      at = name.find(usual);
    }
  }
  const auto comes_before = [&](const char* word) { return name.find(word) < at; };
  if (at == std::string::npos || std::ranges::any_of(std::array{"vis", "audio", "encoder", "mtp",
                                                                "tower", "projector", "talker"},
                                                     comes_before)) {
    return std::nullopt;
  }
  size_t number = 0;
  const auto [end, error] =
      std::from_chars(&name[at + marker.size()], name.data() + name.size(), number);
  return error == std::errc() ? std::optional(DecoderLayer{{name.data(), end}, number})
                              : std::nullopt;
}

Linear::Linear(const Checkpoint& checkpoint, std::string name)
    : module(std::move(name)),
      elements(first_of(checkpoint, module, {".weight_packed", ".weight", "_blocks", ""})),
      scales(
          first_of(checkpoint, module,
                   {".weight_scale", ".weight_scale_inv", "_weight_scale", "_weight_scale_inv"})),
      global(first_of(checkpoint, module,
                      {".weight_global_scale", ".weight_scale_2", "_weight_scale_2"})),
      global_divides(checkpoint.find(module + ".weight_global_scale") != nullptr) {
  if (scales == nullptr && is_quantized(elements)) {
    scales = first_of(checkpoint, module, {".scale", "_scales"});
  }
}

bool Linear::holds_fp4() const {
  // Under 8-bit scales, bytes are FP4 whichever sign they are given.
  return elements != nullptr && scales != nullptr &&
         (elements->dtype == "F4" ||
          ((elements->dtype == "U8" || elements->dtype == "I8") && dtype_bits(scales->dtype) == 8));
}

bool Linear::holds_integers() const {
  return elements != nullptr && !holds_floats(*elements) && !holds_fp4();
}

StoredTensor Linear::typed_scales() const {
  StoredTensor typed = *scales;
  if (typed.dtype == "U8") {
    typed.dtype = global == nullptr ? "F8_E8M0" : "F8_E4M3";
  }
  return typed;
}

std::optional<TensorShape> Linear::matrix() const {
  if (elements == nullptr || elements->shape.size() != 2 || elements->size == 0 ||
      holds_integers() || elements->shape[1] > longest_row) {
    return std::nullopt;
  }
  const size_t rows = elements->shape[0];
  return TensorShape{rows, holds_fp4() ? 2 * elements->size / rows : elements->shape[1]};
}

std::optional<Tile> Linear::tile(const std::vector<Tile>& tiles) const {
  const std::optional<TensorShape> shape = matrix();
  if (!shape || scales == nullptr) {
    return std::nullopt;
  }
  std::vector<Tile> candidates = tiles;
  if (tiles.empty() && holds_fp4()) {
    candidates = {{1, typed_scales().dtype == "F8_E4M3" ? 16U : 32U}};
  } else if (tiles.empty()) {
    candidates = {{0, 0}, {1, 0}, {128, 128}, {1, 128}, {1, 32}, {64, 64}, {32, 32}};
  }
  for (const Tile& candidate : candidates) {
    if (without_ones(candidate.grid((*shape)[0], (*shape)[1])) == without_ones(scales->shape)) {
      return candidate;
    }
  }
  return std::nullopt;
}

std::optional<Tile> Linear::likeliest_tile(const ModelConfig& config) const {
  const std::optional<Tile> declared = tile(config.tiles);
  return declared ? declared : tile({});
}

void for_each_linear(const Checkpoint& checkpoint,
                     const std::function<void(const Linear&)>& visit) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const std::optional<ScaleName> scale = as_scale(checkpoint, name);
    if (scale ? scale->role == ScaleRole::weights
              : name.ends_with(".weight") || name.ends_with(".weight_packed")) {
      const Linear linear(checkpoint, scale ? scale->module : name.substr(0, name.rfind('.')));
      if (&tensor == (linear.scales == nullptr ? linear.elements : linear.scales)) {
        visit(linear);
      }
    }
  }
}

}  // namespace quantgate

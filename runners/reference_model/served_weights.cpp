#include "runners/reference_model/served_weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "core/user_files.hpp"

namespace quantgate {
namespace {

constexpr size_t values_in_a_reply = size_t{1} << 22;

std::string activations_of(const Weight& weight) {
  if (weight.layout.numbers == NumberKind::ggml_blocks) {
    return "q8_0";
  }
  return weight.scheme != nullptr && weight.layout.is_quantized() ? weight.scheme->activations : "";
}

// As a global scale, which multiplies.
std::optional<double> input_scale_of(const StoredModel& model, const Weight& weight,
                                     size_t expert) {
  const StoredTensor* tensor = weight.stored[WeightPart::input_scale];
  const std::vector<float> all =
      tensor == nullptr ? std::vector<float>() : read_small(model.checkpoint, *tensor);
  if (all.empty()) {
    return std::nullopt;
  }
  const double stored = all[expert * all.size() / weight.layout.elements.experts];
  return weight.stored.divides(WeightPart::input_scale) ? stored : 1 / stored;
}

bool is_wanted(const Weight& weight) {
  const bool is_computed = contains(weight.place.name, "inv_freq");
  return weight.layout.state != WeightLayout::State::buffer && !is_computed &&
         (weight.place.region == Region::decoder || weight.place.region == Region::ends);
}

std::string on_the_wire(Json::Object fields, const std::vector<float>& values) {
  uint32_t low_bits = 0;
  for (const float value : values) {
    low_bits |= std::bit_cast<uint32_t>(value) & 0xFFFFU;
  }
  const size_t width = low_bits == 0 ? 2 : 4;
  fields["is_bf16"] = low_bits == 0;
  fields["bytes"] = width * values.size();
  std::string wire = Json(fields).dump() + '\n';
  const size_t start = wire.size();
  wire.resize(start + width * values.size());
  char* bytes = &wire[start];
  if (low_bits != 0) {
    std::memcpy(bytes, values.data(), width * values.size());
    return wire;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const auto high = static_cast<uint16_t>(std::bit_cast<uint32_t>(values[i]) >> 16);
    std::memcpy(bytes + 2 * i, &high, 2);
  }
  return wire;
}

}  // namespace

ServedWeights::ServedWeights(const StoredModel& model) : model_(model) {
  for (size_t index = 0; index < model.weight_count(); ++index) {
    const Weight weight = model.weight(index);
    if (!is_wanted(weight)) {
      continue;
    }
    if (!weight.layout.is_readable()) {
      throw CheckError(fmt::format("cannot read {} of {}; quantgate checkpoint says why",
                                   excerpt(weight.module(), 120), model.checkpoint.folder));
    }
    needed_.insert(index);
    activation_formats_.insert(activations_of(weight));
    for (const Projection& whole : unstack(model, index, weight)) {
      by_name_.emplace(whole.name, whole);
      for (const Projection& part : unfuse(model.config, whole)) {
        by_name_.emplace(part.name, part);
      }
    }
  }
  activation_formats_.erase("");
}

const Projection& ServedWeights::find(const std::string& name) const {
  const auto found = by_name_.find(canonical_name(name));
  if (found == by_name_.end()) {
    throw CheckError(fmt::format(
        "transformers wants {}, and {} has no such weight; run quantgate checkpoint on it",
        excerpt(name, 120), model_.checkpoint.folder));
  }
  return found->second;
}

void ServedWeights::expect_exactly(const std::vector<std::string>& names) const {
  std::set<size_t> unused = needed_;
  for (const std::string& name : names) {
    unused.erase(find(name).weight);
  }
  // What lies outside the layers may belong to a tower.
  for (const size_t index : unused) {
    if (const Weight weight = model_.weight(index);
        weight.place.region == Region::decoder || weight.place.name == "lm_head.bias") {
      throw CheckError(fmt::format(
          "{} has {}, which the reference has no place for; give --python a later transformers",
          model_.checkpoint.folder, excerpt(weight.module(), 120)));
    }
  }
}

std::string ServedWeights::serve(const Json& request) const {
  const Projection& projection = find(request.at("weight").text());
  const Weight weight = model_.weight(projection.weight);
  const size_t columns = std::max<size_t>(weight.layout.elements.columns, 1);
  std::vector<Window> windows;
  for (const Json& row : request["rows"].items_or_none()) {
    windows.push_back({static_cast<size_t>(row.integer()), 1, 0, columns});
  }
  if (const std::optional<int64_t> first = request["first"].if_integer()) {
    const size_t step = std::max<size_t>(values_at_once / columns, 1);
    const size_t end =
        std::min(projection.rows, *first + std::max(values_in_a_reply / columns, step));
    for (size_t row = *first; row < end; row += step) {
      windows.push_back({row, std::min(step, end - row), 0, columns});
    }
  }
  std::vector<size_t> starts = {0};
  for (const Window& window : windows) {
    if (window.row >= projection.rows) {
      throw CheckError(fmt::format("{} has no row {}; give --reference the model that is served",
                                   projection.name, window.row));
    }
    starts.push_back(starts.back() + window.rows * columns);
  }
  std::vector<float> values(starts.back());
  const size_t threads = std::min(available_threads(), 1 + values.size() / (2 * values_at_once));
  parallel_for(threads, threads, [&](size_t thread) {
    WeightReader reader(model_, weight);
    for (size_t i = thread; i < windows.size(); i += threads) {
      std::ranges::copy(read_projection(reader, projection, windows[i]), &values[starts[i]]);
    }
  });
  return on_the_wire({{"rows", projection.rows},
                      {"columns", columns},
                      {"activations", activations_of(weight)},
                      {"input_scale", input_scale_of(model_, weight, projection.expert)},
                      {"is_projection", weight.place.is_projection()}},
                     values);
}

Json ServedWeights::kv_scales() const {
  std::map<std::string, std::vector<double>> by_layer;
  for (const NamedTensor* tensor : model_.tensors.activation_scales) {
    const ModulePlace place = model_.place_of(tensor->first);
    const std::vector<float> values = read_small(model_.checkpoint, tensor->second);
    if (place.region != Region::decoder || values.empty()) {
      continue;
    }
    std::vector<double>& both =
        by_layer.try_emplace(std::to_string(place.layer), std::vector{1.0, 1.0}).first->second;
    for (const size_t part : {0, 1}) {
      if (is_one_of(place.leaf(), {part == 0 ? "k_scale" : "v_scale", "kv_scale"})) {
        both[part] = std::ranges::max(values);
      }
    }
  }
  return by_layer;
}

std::string ServedWeights::digest() const {
  std::string all;
  for (const auto& [name, tensor] : model_.checkpoint.tensors) {
    all += fmt::format("{} {} {}\n", name, tensor.dtype, tensor.size);
  }
  size_t count = 0;
  for (const auto& [name, projection] : by_name_) {
    if (count++ % (1 + by_name_.size() / 32) == 0 && projection.rows > 0) {
      all += serve(Json::Object{{"weight", name}, {"rows", Json::Array{0}}});
    }
  }
  return digest_of(all);
}

}  // namespace quantgate

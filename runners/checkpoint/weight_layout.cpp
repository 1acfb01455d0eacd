#include "runners/checkpoint/weight_layout.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runners/checkpoint/gguf.hpp"
#include "runners/checkpoint/scale_grid.hpp"

namespace quantgate {
namespace {

using State = WeightLayout::State;
using enum WeightPart;

struct Subject {
  const Checkpoint& checkpoint;
  const ModelConfig& config;
  const StoredWeight& weight;
  const ModulePlace& place;
  const Scheme* scheme;

  const StoredTensor& tensor() const { return *weight[elements]; }
  bool is_declared(NumberKind numbers) const {
    return scheme != nullptr && scheme->numbers == numbers;
  }
  size_t declared_bits() const {
    return is_declared(NumberKind::integers) && scheme->bits > 0 ? scheme->bits : 4;
  }
};

WeightLayout in_state(State state) {
  return {.state = state,
          .numbers = state == State::buffer ? NumberKind::unquantized : NumberKind::floats};
}

bool keeps_inputs_first(const Subject& subject) {
  const std::string& type = subject.config.model_type;
  return subject.checkpoint.ggml == nullptr && (type == "gpt_oss" || type.starts_with("llama4"));
}

// gpt-oss, Llama 4 and Qwen3-VL keep a stack's inputs before its outputs. `codes` are in a byte.
bool is_transposed_stack(const Subject& subject, size_t lines, size_t length, size_t codes) {
  const size_t hidden = subject.config.hidden_size;
  const bool down = subject.place.leaf() == "down_proj";
  const bool fits_as_it_is = (down ? lines : length * codes) == hidden;
  const bool fits_transposed = (down ? length : lines * codes) == hidden;
  return fits_as_it_is != fits_transposed ? fits_transposed : keeps_inputs_first(subject);
}

// A matrix or a stack of them, with one or two codes in each of the tensor's values.
WeightLayout as_matrices(const Subject& subject, NumberKind numbers, Coding coding, size_t bits) {
  TensorShape shape = subject.tensor().shape;
  const size_t codes = coding == Coding::ggml ? 1 : dtype_bits(subject.tensor().dtype) / bits;
  const bool in_blocks = subject.weight.suffix(elements) == "_blocks" && shape.size() > 2;
  if (in_blocks) {
    shape[shape.size() - 2] *= shape.back();
    shape.pop_back();
  }
  if (shape.size() != 2 && shape.size() != 3) {
    return in_state(State::not_understood);
  }
  const bool is_stack = shape.size() == 3;
  const size_t lines = shape[shape.size() - 2];
  Plane plane{&subject.tensor(),       coding, bits,
              is_stack ? shape[0] : 1, lines,  shape.back() * codes};
  if (is_stack && !in_blocks && subject.place.is_projection() &&
      is_transposed_stack(subject, lines, shape.back(), codes)) {
    plane.rows = shape.back();
    plane.columns = lines * codes;
    plane.transposed = true;
    plane.word_across_lines = codes > 1 ? 1 : 0;
  }
  // Model Optimizer's MXFP4 of such a stack has its blocks along the outputs, which no GEMM takes.
  if (is_stack && codes > 1 && keeps_inputs_first(subject) && subject.scheme != nullptr &&
      subject.scheme->loader == Loader::modelopt && subject.scheme->e8m0_scales) {
    return in_state(State::not_understood);
  }
  return {.numbers = numbers, .is_stack = is_stack, .elements = plane};
}

WeightLayout as_unquantized(const Subject& subject, Coding coding) {
  const TensorShape& shape = subject.tensor().shape;
  Plane plane = Plane::flat(subject.tensor(), coding);
  const bool of_experts = !subject.place.expert && (subject.place.is_routed_expert() ||
                                                    contains(subject.place.path, "moe."));
  if (plane.rows == 0 || shape.size() < 2 || shape.back() > longest_row) {
    return {.elements = plane};
  }
  if (of_experts && shape.size() == 2 && subject.place.leaf() == "bias") {
    plane.experts = shape[0];
    plane.rows = shape[1];
    return {.is_stack = true, .elements = plane};
  }
  if (shape.size() == 2 || (shape.size() == 3 && of_experts)) {
    return as_matrices(subject, NumberKind::unquantized, coding, plane.bits);
  }
  return {.elements = plane};
}

// AWQ packs a word along the outputs and GPTQ along the inputs, and both store inputs first.
WeightLayout as_awq_or_gptq(const Subject& subject) {
  const TensorShape& shape = subject.tensor().shape;
  const StoredTensor* stored_scales = subject.weight[scales];
  const StoredTensor* zeros = subject.weight[zero_points];
  const bool has_grid = stored_scales != nullptr && stored_scales->shape.size() == 2;
  const size_t outputs = has_grid ? stored_scales->shape[1] : 0;
  size_t bits = subject.declared_bits();
  if (outputs > 0 && zeros != nullptr && zeros->shape.size() == 2 &&
      32 * zeros->shape[1] % outputs == 0) {
    bits = 32 * zeros->shape[1] / outputs;
  }
  if (shape.size() != 2 || bits < 2 || bits > 8) {
    return in_state(State::not_understood);
  }
  bool awq = subject.scheme != nullptr && subject.scheme->loader == Loader::awq;
  if (shape[1] == outputs || shape[1] * 32 == outputs * bits) {
    awq = shape[1] != outputs;
  }
  if (awq && bits != 4) {
    return in_state(State::not_understood);
  }
  const bool less_one = subject.scheme == nullptr ? !awq : subject.scheme->zero_points_less_one;
  const auto middle = static_cast<float>(1U << (bits - 1));
  return {.numbers = NumberKind::integers,
          .elements = {.tensor = &subject.tensor(),
                       .coding = Coding::unsigned_int,
                       .bits = bits,
                       .rows = awq ? shape[1] * 32 / bits : shape[1],
                       .columns = awq ? shape[0] : shape[0] * 32 / bits,
                       .transposed = true,
                       .word_across_lines = awq ? 0U : 4U,
                       .awq_order = awq},
          .zero_offset = zeros == nullptr ? middle : static_cast<float>(less_one)};
}

// compressed-tensors packs words along the inputs, and stores the matrix's own shape.
WeightLayout as_packed_integers(const Subject& subject) {
  const TensorShape& words = subject.tensor().shape;
  if (words.size() != 2) {
    return in_state(State::not_understood);
  }
  size_t bits = std::min<size_t>(subject.declared_bits(), 8);
  size_t columns = words[1] * 32 / bits;
  WeightLayout layout{.numbers = NumberKind::integers};
  if (const StoredTensor* stored = subject.weight[WeightPart::shape]) {
    const bool is_shape =
        is_one_of(stored->dtype, {"I32", "I64"}) && stored->shape == TensorShape{2};
    const auto sizes = is_shape ? read_small(subject.checkpoint, *stored) : std::vector<float>(2);
    const size_t said =
        sizes[1] >= 1 && sizes[1] <= longest_row ? static_cast<size_t>(sizes[1]) : 0;
    const auto fits = [&](size_t width) {
      return width >= 1 && width <= 8 && (said * width + 31) / 32 == words[1];
    };
    const size_t found = said == 0 || fits(bits) ? bits : words[1] * 32 / said;
    if (sizes[0] == static_cast<float>(words[0]) && fits(found)) {
      bits = found;
      columns = said;
    } else {
      layout.state = State::misfit;
      layout.trouble = fmt::format("has a weight_shape of [{}, {}] for packed weights of {}",
                                   sizes[0], sizes[1], describe(words));
    }
  }
  layout.elements = {&subject.tensor(), Coding::unsigned_int, bits, 1, words[0], columns};
  layout.zero_offset =
      subject.weight[zero_points] == nullptr || subject.weight[zero_points]->dtype != "I32"
          ? static_cast<float>(1U << (bits - 1))
          : 0;
  return layout;
}

WeightLayout as_bytes(const Subject& subject) {
  const StoredTensor* stored_scales = subject.weight[scales];
  const bool fp4 = stored_scales == nullptr
                       ? subject.is_declared(NumberKind::floats) && subject.scheme->bits != 8 &&
                             subject.scheme->is_known
                       : dtype_bits(stored_scales->dtype) == 8;
  if (fp4 || subject.weight[global_scale] != nullptr ||
      is_one_of(subject.weight.suffix(elements), {"_blocks", ".weight_packed"})) {
    return as_matrices(subject, NumberKind::floats, Coding::e2m1, 4);
  }
  if (subject.tensor().dtype == "I8") {
    return as_matrices(subject, NumberKind::integers, Coding::signed_int, 8);
  }
  // Model Optimizer's INT4 has two outputs in a byte.
  if (const TensorShape& shape = subject.tensor().shape;
      shape.size() == 2 && subject.is_declared(NumberKind::integers) &&
      subject.scheme->loader == Loader::modelopt) {
    return {.numbers = NumberKind::integers,
            .elements = {&subject.tensor(), Coding::signed_int, 4, 1, 2 * shape[0], shape[1], false,
                         1}};
  }
  return in_state(State::not_understood);
}

bool is_buffer(const Subject& subject) {
  const StoredTensor& tensor = subject.tensor();
  return subject.weight[scales] == nullptr && !tensor.dtype.starts_with('F') &&
         dtype_bits(tensor.dtype) > 0 && subject.weight.suffix(elements).empty() &&
         (tensor.shape.size() < 2 || is_one_of(tensor.dtype, {"I64", "BOOL"}) ||
          is_one_of(subject.place.leaf(), {"bias", "mask", "causal_mask", "tid2eid"}) ||
          subject.place.leaf().ends_with("zero_point"));
}

WeightLayout lay_out_elements(const Subject& subject) {
  const std::string& dtype = subject.tensor().dtype;
  const std::string_view suffix = subject.weight.suffix(elements);
  const std::optional<Coding> coding = float_coding(dtype);
  if (coding && dtype_bits(dtype) > 8) {
    return as_unquantized(subject, *coding);
  }
  if (is_buffer(subject)) {
    return in_state(State::buffer);
  }
  if (subject.tensor().size == 0 || (subject.scheme != nullptr && !subject.scheme->is_known)) {
    return in_state(State::not_understood);
  }
  if (subject.checkpoint.ggml != nullptr && subject.checkpoint.ggml->find(dtype) != nullptr) {
    const TensorShape& shape = subject.tensor().shape;
    return shape.size() == 1
               ? WeightLayout{.numbers = NumberKind::ggml_blocks,
                              .elements = {&subject.tensor(), Coding::ggml, 0, 1, 1, shape[0]}}
               : as_matrices(subject, NumberKind::ggml_blocks, Coding::ggml, 0);
  }
  if (coding == Coding::e4m3 || coding == Coding::e5m2 || dtype == "F4") {
    return as_matrices(subject, NumberKind::floats, coding.value_or(Coding::e2m1),
                       dtype_bits(dtype));
  }
  if (dtype == "I32" && (suffix == ".qweight" || suffix == ".weight_packed")) {
    return suffix == ".qweight" ? as_awq_or_gptq(subject) : as_packed_integers(subject);
  }
  return dtype == "U8" || dtype == "I8" ? as_bytes(subject) : in_state(State::not_understood);
}

}  // namespace

size_t WeightLayout::scale_row(size_t row) const {
  size_t before = 0;
  for (const size_t chunk : chunks) {
    if (row < chunk) {
      break;
    }
    row -= chunk;
    before += tile.grid(chunk, 1)[0];
  }
  return before + (tile.rows == 0 ? 0 : row / tile.rows);
}

std::string WeightLayout::format() const {
  if (numbers == NumberKind::unquantized || numbers == NumberKind::ggml_blocks) {
    return elements.tensor->dtype;
  }
  if (is_fp4() && scales) {
    return scales->coding == Coding::e4m3 ? "NVFP4" : "MXFP4";
  }
  return fmt::format("{}{}", numbers == NumberKind::floats ? "FP" : "INT", elements.bits);
}

std::optional<Coding> scale_coding(const StoredWeight& weight) {
  if (weight[scales]->dtype == "U8") {
    return weight[global_scale] == nullptr ? Coding::e8m0 : Coding::e4m3;
  }
  return float_coding(weight[scales]->dtype);
}

WeightLayout lay_out(const Checkpoint& checkpoint, const ModelConfig& config,
                     const StoredWeight& weight, const ModulePlace& place, const Scheme* scheme) {
  if (weight[elements] == nullptr) {
    return in_state(State::no_elements);
  }
  WeightLayout layout = lay_out_elements({checkpoint, config, weight, place, scheme});
  if (!layout.is_readable() || !layout.is_quantized()) {
    return layout;
  }
  if (layout.elements.columns > longest_row) {
    return in_state(State::not_understood);
  }
  fit_scales(config, weight, place, scheme, layout);
  return layout;
}

}  // namespace quantgate

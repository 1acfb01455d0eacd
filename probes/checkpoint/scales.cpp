#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/scale_counts.hpp"
#include "probes/checkpoint/survey.hpp"
#include "runners/checkpoint/weight_reader.hpp"

namespace quantgate {
namespace {

using enum WeightPart;

// Bounds on the largest value that a scale stands for. Weights, keys and values fit FP16, and
// Gemma's activations overflow it by far. Under FP16's smallest value, a tensor is as good as zero.
constexpr double largest_value = 0x1p16;
constexpr double largest_activation = 0x1p18;
constexpr double largest_gemma_activation = 0x1p24;
constexpr double smallest_range = 0x1p-24;

// An inverted integer scale stands for far less than an inverted FP8 one.
constexpr double largest_integer_weight = 0x1p9;

// What a tensor of scales may stand for.
struct Range {
  double peak;  // the value that a scale of 1 stands for
  double bound;
  bool divides = false;

  double of(const ScaleCounts& counts) const {
    return peak * (divides ? 1 / counts.least : counts.most);
  }
};

// Groups of one row that have this scale, and an element that is not zero.
size_t count_in_use(const StoredModel& model, const Weight& weight, float scale) {
  const Plane& plane = weight.layout.elements;
  const size_t group = std::max<size_t>(weight.layout.tile.columns, 1);
  WeightReader reader(model, weight);
  size_t count = 0;
  for (size_t expert = 0; expert < plane.experts; ++expert) {
    for (const Window& window :
         windows_over(plane.rows, plane.columns, !plane.transposed, plane.transposed)) {
      throw_if_interrupted();
      const std::vector<float> stored = reader.scales(expert, window);
      if (std::ranges::count(stored, scale) == 0) {
        continue;
      }
      const std::vector<float> codes = reader.unscaled(expert, window);
      for (size_t i = 0, counted = SIZE_MAX; i < codes.size(); ++i) {
        if (stored[i] == scale && codes[i] != 0 && i / group != counted) {
          counted = i / group;
          ++count;
        }
      }
    }
  }
  return count;
}

// A fitted global scale puts the largest block at 448, and few others. Even weights drawn evenly
// from a range have about as many at 416; only clipping piles them up.
bool is_saturated(const ScaleCounts& counts) {
  const auto below = static_cast<double>(counts.at_416);
  return 100 * counts.at_448 > counts.all &&
         static_cast<double>(counts.at_448) > 1.5 * below + 4 * std::sqrt(below) + 8;
}

// An RMSNorm's output is at most the root of its width times its largest weight, or one more than
// that where weights are stored about zero. Infinite if the folder does not tell.
double largest_after_a_norm(const StoredModel& model) {
  double largest = -1;
  for (const StoredWeight& weight : model.tensors.weights) {
    const StoredTensor* tensor = weight[elements];
    if (tensor != nullptr && float_coding(tensor->dtype) && tensor->size <= (1 << 20) &&
        contains(leaf_of(weight.module), "norm") &&
        model.place_of(weight.module).region != Region::tower) {
      for (const float value : read_small(model.checkpoint, *tensor)) {
        largest = std::max<double>(largest, std::abs(value));
      }
    }
  }
  return largest < 0 || model.config.hidden_size == 0
             ? INFINITY
             : std::sqrt(model.config.hidden_size) * (1 + largest);
}

void add_damage(const NamedTensor& tensor, const ScaleCounts& counts,
                const std::optional<Range>& range, Faults& faults) {
  const auto add = [&](size_t count, std::string_view cause, const char* what) {
    if (count > 0) {
      faults.emplace_back(tensor.first, cause,
                          counts.all == 1
                              ? fmt::format("is {}", what)
                              : fmt::format("is {} in {} of {} places", what, count, counts.all));
    }
  };
  if (counts.all == 0) {
    faults.emplace_back(tensor.first, "wrong-shape"_cause,
                        fmt::format("is {} {}, which holds no scale", tensor.second.dtype,
                                    describe(tensor.second.shape)));
  }
  add(counts.not_finite, "nan-scale"_cause, "NaN or infinite");
  add(counts.negative, "negative-scale"_cause, "negative");
  add(counts.zero, "zero-scale"_cause, "zero");
  if (!range) {
    add(is_saturated(counts) ? counts.at_448 : 0, "saturated-scale"_cause, "saturated at 448");
  } else if (const double most = range->of(counts);
             counts.most > 0 && !(most >= smallest_range && most <= range->bound)) {
    faults.emplace_back(tensor.first, "absurd-scale"_cause,
                        fmt::format("{} {:.3g}, which stands for values of up to {:.3g}",
                                    counts.all == 1 ? "is" : "reaches",
                                    range->divides ? counts.least : counts.most, most));
  }
}

class ScaleReader {
 public:
  explicit ScaleReader(const StoredModel& model)
      : model_(model), after_a_norm_(largest_after_a_norm(model)) {}

  void read(const Weight& weight, Faults& faults) {
    if (weight.stored[scales] != nullptr) {
      read_block_scales(weight, faults);
    }
    if (const NamedTensor* global = weight.stored.named(global_scale)) {
      read(*global, {2688, largest_value, weight.stored.divides(global_scale)}, faults);
    }
    if (const NamedTensor* input = weight.stored.named(input_scale)) {
      read(*input, range_of_input(weight), faults);
    }
  }

  void read(const NamedTensor& tensor, const Range& range, Faults& faults) {
    add_damage(tensor, count(tensor.second, float_coding(tensor.second.dtype)), range, faults);
  }

  double activation_bound() const {
    const std::string& type = model_.config.model_type;
    return type.empty() || contains(type, "gemma") ? largest_gemma_activation : largest_activation;
  }

  std::atomic<size_t> tensors = 0;
  std::atomic<size_t> values = 0;

 private:
  ScaleCounts count(const StoredTensor& tensor, std::optional<Coding> coding) {
    const ScaleCounts counts = count_scales(model_.checkpoint, tensor, coding);
    ++tensors;
    values += counts.all;
    return counts;
  }

  Range range_of_input(const Weight& weight) const {
    const bool divides = weight.stored.divides(input_scale);
    double peak = weight.layout.numbers == NumberKind::integers ? 127 : 448;
    peak = divides || weight.stored[global_scale] != nullptr ? 2688 : peak;
    // Recipes leave some headroom, and some store a scale of 1 on purpose.
    const double normed = std::max(4 * after_a_norm_, 2 * peak);
    const bool is_normed = weight.place.follows_norm() && weight.place.region != Region::tower &&
                           weight.stored[column_scales] == nullptr;
    return {peak, is_normed ? std::min(normed, activation_bound()) : activation_bound(), divides};
  }

  void read_block_scales(const Weight& weight, Faults& faults) {
    const WeightLayout& layout = weight.layout;
    const std::optional<Coding> coding = scale_coding(weight.stored);
    ScaleCounts counts = count(*weight.stored[scales], coding);
    const bool integers = layout.numbers == NumberKind::integers;
    // An integer format may put a group's sign in its scale.
    if (integers || layout.state == WeightLayout::State::not_understood) {
      counts.negative = 0;
    }
    // Quantizers give a block of zeros the scale 0, or 448. Neither loses anything.
    if (layout.is_readable() && layout.scales && counts.zero > 0 && counts.zero < counts.all &&
        count_in_use(model_, weight, 0) == 0) {
      counts.zero = 0;
    }
    if (layout.is_readable() && layout.scales && coding == Coding::e4m3 && is_saturated(counts)) {
      counts.at_448 = std::min(counts.at_448, count_in_use(model_, weight, 448));
    }
    std::optional<Range> range =
        Range{layout.is_fp4() || coding == Coding::e8m0 ? 6. : 448., largest_value};
    if (integers) {
      range = {
          layout.elements.coding == Coding::signed_int ? 7. : (1 << layout.elements.bits) / 2. - .5,
          largest_integer_weight};
    }
    add_damage(*weight.stored.named(scales), counts, coding == Coding::e4m3 ? std::nullopt : range,
               faults);
  }

  const StoredModel& model_;
  double after_a_norm_;
};

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  ScaleReader reader(model);
  survey.read_weights(
      model, [&](size_t index, Faults& faults) { reader.read(model.weight(index), faults); });
  for (const NamedTensor* tensor : model.tensors.activation_scales) {
    const bool of_output = tensor->first.ends_with("output_scale");
    Faults faults;
    reader.read(*tensor, {448, of_output ? reader.activation_bound() : largest_value}, faults);
    for (const Fault& fault : faults) {
      survey.add_fault(fault.subject, fault.cause, fault.text);
    }
  }
  survey.examined = reader.tensors;
  survey.summary = fmt::format("{} in {} are sound", count_of(reader.values, "scale", "scales"),
                               count_of(survey.examined, "tensor", "tensors"));
  if (survey.examined == 0) {
    survey.summary = model.checkpoint.ggml == nullptr
                         ? "the folder holds no scales"
                         : "GGUF keeps its scales in its blocks, which checkpoint/values reads";
  }
  survey.reach = "Scales: every value, by itself. One that is plausible and wrong needs --against.";
  survey.fix = "quantize it again, and see that calibration reaches every layer and expert";
}

}  // namespace

CheckpointCheck checkpoint_scales() {
  return survey_check("scales", "No scale is NaN, zero, negative, absurd or saturated", observe);
}

}  // namespace quantgate

#include <fmt/core.h>

#include <algorithm>

#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/scale_counts.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

// Bounds on the largest value that a scale stands for. Weights, keys and values fit FP16; some
// models' activations do not. Under FP16's smallest value, a whole tensor is as good as zero.
constexpr double largest_value = 0x1p16;
constexpr double largest_activation = 0x1p24;
constexpr double smallest_range = 0x1p-24;

// `scales` are those of whole rows of tiles, from `first_row` of the weights on.
bool zeros_cover_zeros(const Checkpoint& checkpoint, const Linear& linear, Tile tile,
                       size_t first_row, const std::vector<float>& scales) {
  const TensorShape shape = *linear.matrix();
  const size_t across = tile.grid(shape[0], shape[1])[1];
  const size_t row_bytes = linear.elements->size / shape[0];
  const size_t width = tile.columns == 0 ? row_bytes : tile.columns * row_bytes / shape[1];
  const size_t rows = std::min(scales.size() / across * tile.rows, shape[0] - first_row);
  const MappedBytes window =
      checkpoint.map(*linear.elements, first_row * row_bytes, rows * row_bytes);
  const uint8_t magnitude = linear.holds_fp4() ? 0x77 : 0x7F;
  for (size_t i = 0; i < rows * across; ++i) {
    const size_t row = i / across;
    const size_t start = i % across * width;
    if (scales[row / tile.rows * across + i % across] == 0 &&
        std::ranges::any_of(
            window.bytes().subspan(row * row_bytes + start, std::min(width, row_bytes - start)),
            [&](uint8_t byte) { return (byte & magnitude) != 0; })) {
      return false;
    }
  }
  return true;
}

// Some quantizers give a block of zeros the scale 0, which loses nothing.
bool zeros_are_harmless(const Checkpoint& checkpoint, const CountedScales& found,
                        const ModelConfig& config) {
  const Linear& linear = found.linear;
  const std::optional<Tile> tile = linear.likeliest_tile(config);
  if (found.scale.role != ScaleRole::weights || found.counts.zero == found.counts.all || !tile ||
      tile->rows == 0 || element_count(linear.scales->shape) != found.counts.all) {
    return false;
  }
  const TensorShape shape = *linear.matrix();
  const TensorShape grid = tile->grid(shape[0], shape[1]);
  const size_t at_once = std::max<size_t>(values_at_once / (tile->rows * shape[1]), 1);
  for (size_t first = 0; first < grid[0]; first += at_once) {
    throw_if_interrupted();
    const auto scales = checkpoint.floats(found.tensor, first * grid[1],
                                          std::min(at_once, grid[0] - first) * grid[1]);
    if (std::ranges::count(scales, 0) > 0 &&
        !zeros_cover_zeros(checkpoint, linear, *tile, first * tile->rows, scales)) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> find_absurdity(const CountedScales& found) {
  const ScaleCounts& counts = found.counts;
  const ScaleRole role = found.scale.role;
  if (counts.most == 0 || found.tensor.dtype == "F8_E4M3") {
    return std::nullopt;
  }
  double reach = found.linear.holds_integers() ? 7 : 448;
  if (role == ScaleRole::weights_global || found.scale.divides) {
    reach = 2688;
  } else if (role == ScaleRole::weights && found.linear.holds_fp4()) {
    reach = 6;
  }
  const double range = reach * (found.scale.divides ? 1 / counts.least : counts.most);
  if (range >= smallest_range &&
      range <= (role == ScaleRole::input ? largest_activation : largest_value)) {
    return std::nullopt;
  }
  return fmt::format("{} {:.3g}, which stands for values of up to {:.3g}",
                     counts.all == 1 ? "is" : "reaches",
                     found.scale.divides ? counts.least : counts.most, range);
}

// A fitted global scale puts the largest block at 448, and few others. Even weights drawn evenly
// from a range have about as many at 416; only clipping piles them up.
bool is_saturated(const CountedScales& found) {
  const ScaleCounts& counts = found.counts;
  const auto below = static_cast<double>(counts.at_416);
  return found.tensor.dtype == "F8_E4M3" && 100 * counts.at_448 > counts.all &&
         static_cast<double>(counts.at_448) > 1.5 * below + 4 * std::sqrt(below) + 8;
}

void observe(const Inspected& inspected, Survey& survey) {
  const Checkpoint& checkpoint = inspected.checkpoint;
  const ModelConfig config(checkpoint);
  size_t values = 0;
  bool has_weight_scales = false;
  const auto any = [](const ScaleName&, const StoredTensor&) { return true; };
  count_scales(checkpoint, survey, any, [&](const CountedScales& found) {
    const ScaleCounts& counts = found.counts;
    const auto add = [&](size_t count, std::string_view cause, const char* what) {
      if (count > 0) {
        survey.add_fault(found.name, cause,
                         counts.all == 1
                             ? fmt::format("is {}", what)
                             : fmt::format("is {} in {} of {} places", what, count, counts.all));
      }
    };
    ++survey.examined;
    values += counts.all;
    has_weight_scales = has_weight_scales || found.scale.role == ScaleRole::weights ||
                        found.scale.role == ScaleRole::weights_global;
    if (counts.all == 0) {
      survey.add_fault(found.name, "wrong-shape"_cause,
                       fmt::format("is {} {}, which holds no scale", found.tensor.dtype,
                                   describe(found.tensor.shape)));
    }
    add(counts.not_finite, "nan-scale"_cause, "NaN or infinite");
    // An integer format may put a group's sign in its scale.
    const bool signed_scale = found.scale.role == ScaleRole::weights &&
                              found.linear.holds_integers() && found.linear.elements->dtype != "U8";
    add(signed_scale ? 0 : counts.negative, "negative-scale"_cause, "negative");
    add(counts.zero > 0 && !zeros_are_harmless(checkpoint, found, config) ? counts.zero : 0,
        "zero-scale"_cause, "zero");
    if (const std::optional<std::string> text = find_absurdity(found)) {
      survey.add_fault(found.name, "absurd-scale"_cause, *text);
    }
    add(is_saturated(found) ? counts.at_448 : 0, "saturated-scale"_cause, "saturated at 448");
  });
  survey.summary = survey.examined == 0
                       ? "the folder holds no scales"
                       : fmt::format("{} in {} are sound", count_of(values, "scale", "scales"),
                                     count_of(survey.examined, "tensor", "tensors"));
  if (config.declares_quantization && !has_weight_scales && !checkpoint.tensors.empty()) {
    survey.doubt = fmt::format(
        "the config declares {}, and no tensor is a weight scale that quantgate knows; check that "
        "the export wrote them, or test this format with `quantgate audit`",
        excerpt(config.method, 80));
  }
  survey.fix = "quantize it again, and see that calibration reaches every layer and expert";
}

}  // namespace

CheckpointCheck checkpoint_scales() {
  return survey_check(
      "scales", "No scale is NaN, zero, negative, absurd or saturated",
      "Scales: every value, by itself. One that is plausible and wrong needs --against.", observe);
}

}  // namespace quantgate

#include "probes/checkpoint/weight_error.hpp"

#include <algorithm>
#include <cmath>

#include "core/interrupt.hpp"
#include "probes/checkpoint/rounding_error.hpp"
#include "probes/common/deviation.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

// Misplaced scales cost 3.5 times the floor. GPTQ moves weights on purpose, mostly by under 2
// times, and by more where few inputs calibrated it.
constexpr double allowed_floors = 2;
constexpr double allowed_floors_of_noise = 4;

constexpr size_t rows_sampled = 32;

struct OpenProjection {
  OpenProjection(const StoredModel& of, const Projection& part)
      : model(of), projection(part), weight(of.weight(part.weight)), reader(of, weight) {}

  std::vector<float> read(const Window& window) {
    throw_if_interrupted();
    return read_projection(reader, projection, window);
  }

  const StoredModel& model;
  const Projection& projection;
  Weight weight;
  WeightReader reader;
};

double relative(double error, double norm) {
  return error == 0 ? 0 : std::sqrt(error / norm);
}

// Of rounding `truth` to the format of `rounded`, on runs of `height` rows that are `step` apart.
double floor_of(const OpenProjection& rounded, OpenProjection& truth, float largest, size_t height,
                size_t step) {
  const size_t rows = truth.projection.rows;
  double lost = 0;
  double norm = 0;
  for (size_t row = 0; row < rows; row += step) {
    std::vector<float> values =
        truth.read({row, std::min(height, rows - row), 0, truth.weight.layout.elements.columns});
    norm += squared_norm(values);
    lost += rounding_error(rounded.model, rounded.weight, std::move(values), largest);
  }
  return relative(lost, norm);
}

// A wrong scale puts the error of a run of values along those values, where noise has a sixteenth
// of it. Damage to a part leaves most runs as they should be, and an evenness of 0.6 at most;
// llm-compressor's GPTQ gave 0.8 or more.
bool is_like_noise(OpenProjection& ours, OpenProjection& theirs,
                   const std::vector<Window>& windows) {
  constexpr size_t run = 16;
  double error = 0;
  double along = 0;
  double sum_of_roots = 0;
  double norm = 0;
  for (const Window& window : windows) {
    const std::vector<float> before = theirs.read(window);
    const std::vector<float> after = ours.read(window);
    for (size_t i = 0; i + run <= before.size(); i += run) {
      const auto truth = std::span(before).subspan(i, run);
      const auto stored = std::span(after).subspan(i, run);
      const double own_norm = squared_norm(truth);
      const double own_error = squared_error(stored, truth);
      error += own_error;
      along += own_norm > 0 ? std::pow(dot(stored, truth) - own_norm, 2) / own_norm : 0;
      sum_of_roots += std::sqrt(own_error * own_norm);
      norm += own_norm;
    }
  }
  return along < 0.25 * error && sum_of_roots > 0.7 * std::sqrt(error * norm);
}

}  // namespace

// A matrix that the format holds exactly still has its scales rounded.
double WeightError::bound() const {
  return (is_excused() ? allowed_floors_of_noise : allowed_floors) *
         std::max(floor, 2 * bf16_rounding);
}

double WeightError::excess() const {
  return std::isfinite(rel_l2 / bound()) ? rel_l2 / bound() : INFINITY;
}

WeightError weight_error(const StoredModel& model, const StoredModel& original,
                         const ProjectionPair& pair) {
  OpenProjection ours(model, pair.ours);
  OpenProjection theirs(original, pair.original);
  const WeightLayout& layout = ours.weight.layout;
  const WeightLayout& their_layout = theirs.weight.layout;
  // An unquantized weight beside a quantized original may come from either side of that rounding.
  OpenProjection& rounded = layout.is_quantized() ? ours : theirs;
  OpenProjection& truth = layout.is_quantized() ? theirs : ours;
  const bool needs_largest =
      rounded.weight.layout.numbers == NumberKind::integers && rounded.weight.layout.tile.rows != 1;
  const size_t rows = pair.ours.rows;
  const size_t columns = layout.elements.columns;
  double error = 0;
  double norm = 0;
  float largest = 0;
  const std::vector<Window> windows =
      windows_over(rows, columns, !layout.elements.transposed || !their_layout.elements.transposed,
                   layout.elements.transposed || their_layout.elements.transposed);
  for (const Window& window : windows) {
    const std::vector<float> before = theirs.read(window);
    error += squared_error(ours.read(window), before);
    norm += squared_norm(before);
    for (size_t i = 0; needs_largest && i < before.size(); ++i) {
      largest = std::max(largest, std::abs(before[i]));
    }
  }
  const double rel_l2 = relative(error, norm);
  if (!rounded.weight.layout.is_quantized()) {
    return {rel_l2, 0};
  }
  // Quantizing is slower than reading. A sample of rows serves, unless it would count against the
  // checkpoint. One row of a transposed matrix costs as much as many.
  const size_t run = truth.weight.layout.elements.transposed ? rows_sampled : 1;
  const double estimate =
      floor_of(rounded, truth, largest, run, std::max(rows * run / rows_sampled, run));
  const size_t height = std::max<size_t>(values_at_once * (run > 1 ? 8 : 1) / columns, 1);
  WeightError found{rel_l2, rel_l2 > 1.1 * estimate
                                ? floor_of(rounded, truth, largest, height, height)
                                : estimate};
  found.is_noise = layout.is_quantized() && found.excess() > 1 &&
                   rel_l2 <= allowed_floors_of_noise * found.floor &&
                   is_like_noise(ours, theirs, windows);
  found.noise_is_declared = ours.weight.scheme != nullptr && ours.weight.scheme->compensates;
  return found;
}

}  // namespace quantgate

#include "probes/checkpoint/blank_lines.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/interrupt.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

constexpr size_t values_read_whole = size_t{1} << 14;

// The scale byte 0 of MXFP4 stands for 2^-127.
constexpr float smallest_quantized = 0x1p-100F;

// Lines are spread evenly, each at another place in its stretch, so as not to keep step with heads.
std::vector<Window> sample_of(const Plane& plane, size_t sample) {
  const size_t lines = plane.transposed ? plane.columns : plane.rows;
  std::vector<Window> windows;
  for (size_t i = 0; i < sample; ++i) {
    const size_t line = (i * lines + (i * 7919 + 13) % (lines / sample / 2 + 1) * sample) / sample;
    windows.push_back(plane.transposed ? Window{0, plane.rows, line, 1}
                                       : Window{line, 1, 0, plane.columns});
  }
  return windows;
}

BlankLines count_in(WeightReader& reader, const WeightLayout& layout, size_t expert,
                    const std::vector<Window>& windows) {
  enum : uint8_t { unread, blank, filled };
  std::vector<uint8_t> rows(layout.elements.rows);
  std::vector<uint8_t> columns(layout.elements.columns);
  const float least = layout.is_quantized() ? smallest_quantized : 0;
  double sum = 0;
  double squares = 0;
  double count = 0;
  for (const Window& window : windows) {
    throw_if_interrupted();
    std::vector<float> values = reader.values(expert, window);
    sum = layout.zero_points ? std::accumulate(values.begin(), values.end(), sum) : 0;
    squares += squared_norm(values);
    count += static_cast<double>(values.size());
    if (layout.elements.coding == Coding::unsigned_int) {
      std::ranges::transform(values, reader.codes(expert, window), values.begin(),
                             [](float value, float code) { return code == 0 ? 0 : value; });
    }
    for (size_t row = 0; row < window.rows; ++row) {
      const float* line = &values[row * window.columns];
      uint8_t* across = &columns[window.column];
      uint8_t best = rows[window.row + row];
      for (size_t i = 0, width = window.columns; i < width; ++i) {
        const uint8_t state = std::abs(line[i]) <= least ? blank : filled;
        across[i] = std::max(across[i], state);
        best = std::max(best, state);
      }
      rows[window.row + row] = best;
    }
  }
  return {.rows = static_cast<size_t>(std::ranges::count(rows, blank)),
          .columns = static_cast<size_t>(std::ranges::count(columns, blank)),
          .is_all = std::ranges::count(rows, filled) == 0,
          .rms = std::sqrt(squares / count),
          .mean = sum / count};
}

}  // namespace

BlankLines find_blank_lines(WeightReader& reader, const WeightLayout& layout, size_t expert,
                            size_t sample, bool counts_exactly) {
  const Plane& plane = layout.elements;
  if (plane.rows * plane.columns > values_read_whole &&
      (plane.transposed ? plane.columns : plane.rows) > sample) {
    BlankLines found = count_in(reader, layout, expert, sample_of(plane, sample));
    found.is_sampled = true;
    // Among a few lines, a place may be zero in all by chance.
    const bool is_in_doubt = plane.transposed
                                 ? found.columns > 0 || 10 * found.rows > plane.rows
                                 : found.rows > 0 || 10 * found.columns > plane.columns;
    if (found.is_all || !is_in_doubt || !counts_exactly) {
      return found;
    }
  }
  return count_in(reader, layout, expert,
                  windows_over(plane.rows, plane.columns, !plane.transposed, plane.transposed));
}

}  // namespace quantgate

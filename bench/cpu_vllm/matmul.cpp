// FP32 products with BF16 weights, for AVX2. PyTorch has no quick BF16 product there, and its FP32
// one reads twice the memory and lays the weights out afresh at each call.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace {

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));

// A panel is 16 outputs' weights, a `Words` for each input. Word j has output j in its low half,
// and output j + 8 in its high half.
constexpr int64_t panel_width = 16;
constexpr int64_t tile_rows = 6;    // with two sums each, they fill the registers
constexpr int64_t block_rows = 72;  // they stay in the L2 cache
constexpr int64_t prefetch_ahead = 64;

struct Shape {
  int64_t inputs;
  int64_t outputs;
};

void store(Floats sums, float* to) {
  std::memcpy(to, &sums, sizeof(sums));
}

template <int rows>
void multiply_tile(const float* x, const Words* panel, float* y, Shape shape) {
  std::array<Floats, rows> low{};
  std::array<Floats, rows> high{};
  for (int64_t i = 0; i < shape.inputs; ++i) {
    __builtin_prefetch(panel + i + prefetch_ahead);
    const auto low_weights = __builtin_bit_cast(Floats, panel[i] << 16U);
    const auto high_weights = __builtin_bit_cast(Floats, panel[i] & 0xFFFF0000U);
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) {
      low[row] += low_weights * x[row * shape.inputs + i];
      high[row] += high_weights * x[row * shape.inputs + i];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
    store(low[row], y + row * shape.outputs);
    store(high[row], y + row * shape.outputs + panel_width / 2);
  }
}

void multiply(const float* x, const Words* panels, float* y, int64_t rows, Shape shape) {
  constexpr std::array tiles = {multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
                                multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};
  for (int64_t first = 0; first < rows; first += block_rows) {
    const int64_t end = std::min(rows, first + block_rows);
#pragma omp parallel for
    for (int64_t panel = 0; panel < shape.outputs / panel_width; ++panel) {
      for (int64_t row = first; row < end; row += tile_rows) {
        tiles[std::min(tile_rows, end - row) - 1](
            x + row * shape.inputs, panels + panel * shape.inputs,
            y + row * shape.outputs + panel * panel_width, shape);
      }
    }
  }
}

}  // namespace

// Lays [outputs, inputs] out in panels.
extern "C" void pack(const uint16_t* weights, Words* panels, int64_t inputs, int64_t outputs) {
  constexpr int64_t half = panel_width / 2;
  for (int64_t first = 0; first < outputs; first += panel_width) {
    for (int64_t i = 0; i < inputs; ++i, ++panels) {
      for (int64_t j = 0; j < half; ++j) {
        (*panels)[j] = weights[(first + j) * inputs + i] |
                       (uint32_t{weights[(first + half + j) * inputs + i]} << 16U);
      }
    }
  }
}

extern "C" void linear(const float* x, const Words* panels, float* y, int64_t rows, int64_t inputs,
                       int64_t outputs) {
  multiply(x, panels, y, rows, {inputs, outputs});
}

// Adds one gated expert's share to y. `picks` has `count` indices into `shares`, which is
// [tokens, experts_a_token].
extern "C" void add_expert(const float* x, const Words* gate_and_up, const Words* down, float* y,
                           const int64_t* picks, int64_t count, const float* shares,
                           int64_t experts_a_token, int64_t hidden, int64_t inner) {
  std::vector<float> rows(count * hidden);
  std::vector<float> both(count * 2 * inner);
  std::vector<float> gated(count * inner);
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(x + picks[row] / experts_a_token * hidden, hidden, &rows[row * hidden]);
  }
  multiply(rows.data(), gate_and_up, both.data(), count, {hidden, 2 * inner});
  for (int64_t row = 0; row < count; ++row) {
    const float* gate = &both[row * 2 * inner];
    for (int64_t i = 0; i < inner; ++i) {
      gated[row * inner + i] = gate[i] / (1 + std::exp(-gate[i])) * gate[inner + i];
    }
  }
  multiply(gated.data(), down, rows.data(), count, {inner, hidden});
  for (int64_t row = 0; row < count; ++row) {
    float* sum = y + picks[row] / experts_a_token * hidden;
    const float share = shares[picks[row]];
    for (int64_t i = 0; i < hidden; ++i) {
      sum[i] += share * rows[row * hidden + i];
    }
  }
}

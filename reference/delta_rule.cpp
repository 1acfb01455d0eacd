#include "reference/delta_rule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace quantgate {
namespace {

constexpr double norm_epsilon = 1e-6;

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

std::vector<double> convolve(const DeltaWeights& weights, std::vector<float>& window,
                             std::span<const float> x, Precision precision) {
  const size_t taps = weights.shape.taps;
  window.insert(window.end(), x.begin(), x.end());
  std::vector<double> mixed(x.size());
  for (size_t channel = 0; channel < x.size(); ++channel) {
    double sum = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      sum += static_cast<double>(weights.filters[channel * taps + tap]) *
             window[tap * x.size() + channel];
    }
    sum = rounded(sum, precision);
    mixed[channel] = rounded(sum * logistic(sum), precision);
  }
  window.erase(window.begin(), window.begin() + std::ssize(x));
  return mixed;
}

void normalize(std::span<double> head, Precision precision) {
  const double length =
      std::sqrt(std::inner_product(head.begin(), head.end(), head.begin(), norm_epsilon));
  std::ranges::for_each(head, [&](double& x) { x = rounded(x / length, precision); });
}

}  // namespace

DeltaState::DeltaState(const DeltaShape& shape)
    : window((shape.taps - 1) * shape.channels()), memory(shape.output_values() * shape.key_size) {}

std::vector<double> DeltaState::take(const DeltaWeights& weights, const DeltaToken& token,
                                     Precision precision) {
  const DeltaShape& shape = weights.shape;
  const size_t size = shape.key_size;
  std::vector<double> mixed = convolve(weights, window, token.x, precision);
  for (size_t head = 0; head < 2 * shape.key_heads; ++head) {
    normalize({&mixed[head * size], size}, precision);
  }
  std::vector<double> output(shape.output_values());
  for (size_t head = 0; head < shape.value_heads; ++head) {
    const double* q = &mixed[head / (shape.value_heads / shape.key_heads) * size];
    const double* k = q + shape.key_values();
    const double decay = std::exp(-std::exp(static_cast<double>(weights.a_log[head])) *
                                  softplus(double{token.a[head]} + weights.dt_bias[head]));
    const double beta = rounded(logistic(token.b[head]), precision);
    for (size_t i = head * shape.value_size; i < (head + 1) * shape.value_size; ++i) {
      double* row = &memory[i * size];
      const double recalled = decay * std::transform_reduce(row, row + size, k, 0.0);
      const double update =
          rounded(beta * (mixed[2 * shape.key_values() + i] - recalled), precision);
      for (size_t c = 0; c < size; ++c) {
        row[c] = rounded(decay * row[c] + update * k[c], precision);
      }
      output[i] =
          rounded(std::transform_reduce(row, row + size, q, 0.0) / std::sqrt(size), precision);
    }
  }
  return output;
}

size_t DeltaRule::tokens() const {
  size_t count = 0;
  for (const DeltaStep& step : steps) {
    for (const DeltaChunk& chunk : step.chunks) {
      count += chunk.tokens;
    }
  }
  return count;
}

size_t DeltaRule::slots() const {
  size_t count = 0;
  for (const DeltaStep& step : steps) {
    for (const DeltaChunk& chunk : step.chunks) {
      count = std::max(count, chunk.slot + 1);
    }
  }
  return count;
}

DeltaToken DeltaRule::token(size_t row) const {
  const size_t channels = weights.shape.channels();
  const size_t heads = weights.shape.value_heads;
  return {{&x[row * channels], channels}, {&a[row * heads], heads}, {&b[row * heads], heads}};
}

void DeltaRule::validate() const {
  const DeltaShape& shape = weights.shape;
  if (shape.key_values() * shape.output_values() * shape.taps == 0 ||
      shape.value_heads % shape.key_heads != 0) {
    throw std::invalid_argument("the value heads must be a multiple of the key heads");
  }
  if (weights.filters.size() != shape.channels() * shape.taps ||
      weights.a_log.size() != shape.value_heads || weights.dt_bias.size() != shape.value_heads ||
      x.size() != tokens() * shape.channels() || a.size() != tokens() * shape.value_heads ||
      b.size() != a.size() || a.empty()) {
    throw std::invalid_argument("an operand of the delta rule disagrees with its shape");
  }
  for (const DeltaStep& step : steps) {
    if (std::ranges::any_of(step.chunks, [](const DeltaChunk& chunk) {
          return chunk.kept == 0 || chunk.kept > chunk.tokens;
        })) {
      throw std::invalid_argument("a chunk keeps from one of its tokens to all");
    }
  }
}

std::vector<double> reference_output(const DeltaRule& call, Precision precision) {
  call.validate();
  std::vector<DeltaState> states(call.slots(), DeltaState(call.weights.shape));
  std::vector<double> output;
  size_t row = 0;
  for (const DeltaStep& step : call.steps) {
    for (const DeltaChunk& chunk : step.chunks) {
      DeltaState state = states[chunk.slot];
      if (!chunk.has_window) {
        std::ranges::fill(state.window, 0);
      }
      if (!chunk.has_memory) {
        std::ranges::fill(state.memory, 0);
      }
      for (size_t taken = 1; taken <= chunk.tokens; ++taken) {
        std::ranges::copy(state.take(call.weights, call.token(row++), precision),
                          std::back_inserter(output));
        if (taken == chunk.kept) {
          states[chunk.slot] = state;
        }
      }
    }
  }
  return output;
}

}  // namespace quantgate

#include "reference/dense_attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace quantgate {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

void attend_row(const DenseAttention& call, Precision precision, size_t row,
                std::span<double> out) {
  const size_t size = call.head_size;
  const size_t head = row % call.q_heads;
  const size_t kv_head = head / (call.q_heads / call.kv_heads);
  const auto at = [&](std::span<const float> side, size_t key, size_t channel) {
    return rounded(side[(key * call.kv_heads + kv_head) * size + channel], precision);
  };

  std::vector<double> logits(call.visibility.keys, hidden);
  for (size_t key = 0; key < logits.size(); ++key) {
    if (call.visibility.sees(row / call.q_heads, key)) {
      double logit = 0;
      for (size_t c = 0; c < size; ++c) {
        logit += rounded(call.scale * call.q[row * size + c], precision) * at(call.k, key, c);
      }
      logits[key] = call.soft_cap == 0 ? logit : call.soft_cap * std::tanh(logit / call.soft_cap);
    }
  }

  const double sink = call.sinks.empty() ? hidden : call.sinks[head];
  const double top = std::max(sink, *std::max_element(logits.begin(), logits.end()));
  if (top == hidden) {
    return;
  }
  double total = std::exp(sink - top);
  for (size_t key = 0; key < logits.size(); ++key) {
    const double weight = std::exp(logits[key] - top);
    total += weight;
    for (size_t c = 0; c < size; ++c) {
      out[c] += rounded(weight, precision) * at(call.v, key, c);
    }
  }
  for (double& value : out) {
    value = rounded(value / total, precision);
  }
}

}  // namespace

void DenseAttention::validate() const {
  visibility.validate();
  if (head_size == 0 || kv_heads == 0 || q_heads == 0 || q_heads % kv_heads != 0) {
    throw std::invalid_argument("the query heads must be a multiple of the KV heads");
  }
  if (q.size() != visibility.queries * q_heads * head_size ||
      k.size() != visibility.keys * kv_heads * head_size || v.size() != k.size() ||
      (!sinks.empty() && sinks.size() != q_heads)) {
    throw std::invalid_argument("an operand of attention disagrees with its shape");
  }
}

std::vector<double> attend_plainly(const DenseAttention& call, Precision precision) {
  call.validate();
  std::vector<double> out(call.q.size());
  for (size_t row = 0; row < call.visibility.queries * call.q_heads; ++row) {
    attend_row(call, precision, row, std::span(out).subspan(row * call.head_size, call.head_size));
  }
  return out;
}

}  // namespace quantgate

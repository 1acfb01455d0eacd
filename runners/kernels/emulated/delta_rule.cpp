#include <algorithm>
#include <cmath>

#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {
namespace {

// It keeps a sequence's inputs and updates, and no state: a query reads the updates back through
// their keys and decays, as a chunked kernel does within a chunk.
struct Update {
  std::vector<float> key;
  std::vector<float> value;
  float log_decay;  // of this token
};

struct History {
  std::vector<const float*> inputs;
  std::vector<std::vector<Update>> by_head;
};

std::vector<float> convolved(const DeltaWeights& weights, const History& history) {
  const size_t taps = weights.shape.taps;
  std::vector<float> mixed(weights.shape.channels());
  for (size_t channel = 0; channel < mixed.size(); ++channel) {
    float sum = 0;
    for (size_t age = 0; age < std::min(taps, history.inputs.size()); ++age) {
      sum += weights.filters[(channel + 1) * taps - 1 - age] *
             history.inputs[history.inputs.size() - 1 - age][channel];
    }
    mixed[channel] = round_to_bf16(sum / (1 + std::exp(-sum)));
  }
  return mixed;
}

std::vector<float> unit(const float* values, size_t size, const Arithmetic& arithmetic) {
  const float length = std::sqrt(sum_of_products(values, values, size, arithmetic) + 1e-6F);
  std::vector<float> scaled(size);
  std::transform(values, values + size, scaled.begin(), [&](float x) { return x / length; });
  return operand(std::move(scaled), arithmetic);
}

std::vector<float> recall(const std::vector<Update>& updates, const std::vector<float>& query,
                          float log_decay, size_t size, const Arithmetic& arithmetic) {
  std::vector<float> sum(size);
  for (size_t i = updates.size(); i-- > 0; log_decay += updates[i].log_decay) {
    const float weight =
        round_to_bf16(std::exp(log_decay) * sum_of_products(query.data(), updates[i].key.data(),
                                                            query.size(), arithmetic));
    std::ranges::transform(sum, updates[i].value, sum.begin(),
                           [&](float total, float x) { return total + weight * x; });
  }
  return sum;
}

void take(const DeltaWeights& weights, const DeltaToken& token, const Arithmetic& arithmetic,
          History& history, float* output) {
  const DeltaShape& shape = weights.shape;
  history.inputs.push_back(token.x.data());
  history.by_head.resize(shape.value_heads);
  const std::vector<float> mixed = convolved(weights, history);
  for (size_t head = 0; head < shape.value_heads; ++head) {
    const float* q = &mixed[head * shape.key_heads / shape.value_heads * shape.key_size];
    const float* v = &mixed[2 * shape.key_values() + head * shape.value_size];
    std::vector<Update>& updates = history.by_head[head];
    Update update{.key = unit(q + shape.key_values(), shape.key_size, arithmetic),
                  .log_decay = -std::exp(weights.a_log[head]) *
                               std::log1p(std::exp(token.a[head] + weights.dt_bias[head]))};
    update.value = recall(updates, update.key, update.log_decay, shape.value_size, arithmetic);
    for (size_t i = 0; i < shape.value_size; ++i) {
      update.value[i] = round_to_bf16((v[i] - update.value[i]) / (1 + std::exp(-token.b[head])));
    }
    updates.push_back(std::move(update));
    std::ranges::transform(
        recall(updates, unit(q, shape.key_size, arithmetic), 0, shape.value_size, arithmetic),
        output + head * shape.value_size,
        [&](float x) { return round_to_bf16(x / std::sqrt(static_cast<float>(shape.key_size))); });
  }
}

}  // namespace

void emulate(const DeltaRule& call, const Arithmetic& arithmetic, std::span<float> output) {
  std::vector<History> histories(call.slots());
  size_t row = 0;
  for (const DeltaStep& step : call.steps) {
    for (const DeltaChunk& chunk : step.chunks) {
      History& history = histories[chunk.slot];
      history.inputs.resize(chunk.has_window ? history.inputs.size() : 0);
      history.by_head.resize(chunk.has_memory ? history.by_head.size() : 0);
      for (const size_t end = row + chunk.tokens; row < end; ++row) {
        take(call.weights, call.token(row), arithmetic, history,
             &output[row * call.weights.shape.output_values()]);
      }
      const size_t rejected = chunk.tokens - chunk.kept;
      history.inputs.resize(history.inputs.size() - rejected);
      for (std::vector<Update>& updates : history.by_head) {
        updates.resize(updates.size() - rejected);
      }
    }
  }
}

}  // namespace quantgate

// A gated-delta layer, from its input projections to its output projection: the convolution, the
// rule, the gated norm, and the engine's keeping of its state.

#include <fmt/core.h>

#include <numeric>

#include "core/parallel.hpp"
#include "probes/common/inputs.hpp"
#include "probes/delta/mistakes.hpp"
#include "probes/layers/layer_reference.hpp"

namespace quantgate {
namespace {

// The slowest designed head has forgotten all but a ten-thousandth of what lies further back.
constexpr size_t remembered_tokens = 900;
constexpr size_t judged_tokens = 100;

size_t first_token_of(const ServedRequest& request) {
  return request.tokens.size() - std::min(request.tokens.size(), remembered_tokens + judged_tokens);
}

// Qwen3-Next's projections give each key head's share of every part in turn.
std::vector<float> side_by_side(const std::vector<std::span<const float>>& parts, size_t shares) {
  std::vector<float> table;
  for (size_t share = 0; share < tokens_in_a_range * shares; ++share) {
    for (const std::span<const float> part : parts) {
      const size_t size = part.size() / (tokens_in_a_range * shares);
      std::ranges::copy(part.subspan(share * size, size), std::back_inserter(table));
    }
  }
  return table;
}

class RecurrentReference : public LayerReference {
 public:
  explicit RecurrentReference(const TappedLayer& layer)
      : random_(layer.random),
        norm_(layer.model.tensor(layer.name_of("linear_attn.norm"))),
        is_interleaved_(!layer.name_of("in_proj_qkvz").empty()) {
    const ModelConfig& config = layer.model.config();
    weights_ = {{config.size({"linear_num_key_heads"}), config.size({"linear_num_value_heads"}),
                 config.size({"linear_key_head_dim"}), config.size({"linear_value_head_dim"}),
                 config.size({"linear_conv_kernel_dim"})},
                layer.model.tensor(layer.name_of("conv1d")),
                layer.model.tensor(layer.name_of("A_log")),
                layer.model.tensor(layer.name_of("dt_bias"))};
    epsilon_ = config.text["rms_norm_eps"].if_number().value_or(1e-6);
    gates_by_sigmoid_ = config.text["output_gate_type"] == Json("sigmoid");
    keeps_state = true;
    if (!config.model_type.starts_with("qwen3_") || norm_.size() != weights_.shape.value_size ||
        weights_.filters.size() != weights_.shape.channels() * weights_.shape.taps) {
      throw Unsupported("the reference has only the recurrent layer of Qwen3-Next and Qwen3.5");
    }
  }

  std::string signature() const override {
    const DeltaShape& shape = weights_.shape;
    return fmt::format("gated delta, {}/{} heads of {}", shape.value_heads, shape.key_heads,
                       shape.value_size);
  }

  std::vector<std::vector<float>> tables() override {
    const DeltaShape& shape = weights_.shape;
    const auto table = [&](size_t width) { return draw(random_, tokens_in_a_range * width); };
    const std::vector<float> q = table(shape.key_values());
    const std::vector<float> k = table(shape.key_values());
    const std::vector<float> v = table(shape.output_values());
    z_ = table(shape.output_values());
    a_ = table(shape.value_heads);
    b_ = table(shape.value_heads);
    x_ = side_by_side({q, k, v}, 1);
    const size_t shares = is_interleaved_ ? shape.key_heads : 1;
    return {side_by_side({q, k, v, z_}, shares), side_by_side({b_, a_}, shares)};
  }

  OutputShape row_shape() const override {
    return {1, weights_.shape.output_values(), weights_.shape.value_size, "head"};
  }

  bool can_judge(const ServedRow& row) const override {
    const size_t first = first_token_of(*row.request);
    return first == 0 || row.position >= first + remembered_tokens;
  }

  Expected expected(const RowList& rows) const override {
    return {outputs(rows, Precision::float64), {outputs(rows, Precision::bfloat16)}};
  }

  std::vector<LayerLead> leads() const override {
    std::vector<LayerLead> all;
    for (const Lead<DeltaRule>& mistake : delta_mistakes()) {
      all.push_back({mistake.cause, mistake.text,
                     [this, change = mistake.change](const RowList& rows, double) {
                       return outputs(rows, Precision::float64, change);
                     }});
    }
    return all;
  }

 private:
  // The request's steps as the engine took them. `rows` gets the row of each position.
  DeltaRule call_of(const ServedRequest& request, std::map<size_t, size_t>& rows) const {
    DeltaRule call{weights_};
    size_t next = first_token_of(request);
    const auto add = [&](DeltaStep::Kind kind, std::span<const int64_t> ids, size_t kept) {
      const bool goes_on = !call.steps.empty();
      call.steps.push_back({kind, {{0, ids.size(), kept, goes_on, goes_on}}});
      for (size_t i = 0; i < ids.size(); ++i) {
        rows[next + i] = call.a.size() / weights_.shape.value_heads;
        for (const auto& [from, to] :
             {std::pair{&x_, &call.x}, std::pair{&a_, &call.a}, std::pair{&b_, &call.b}}) {
          const size_t width = from->size() / tokens_in_a_range;
          std::copy_n(&(*from)[ids[i] % tokens_in_a_range * width], width, std::back_inserter(*to));
        }
      }
      next += kept;
    };
    for (const ServedChunk& chunk : request.chunks) {
      if (chunk.start > next) {
        add(DeltaStep::Kind::prefill, std::span(request.tokens).subspan(next, chunk.start - next),
            chunk.start - next);
      }
      if (const size_t known = next - chunk.start; known < chunk.kept) {
        add(chunk.kind, std::span(chunk.ids).subspan(known), chunk.kept - known);
      }
    }
    return call;
  }

  void gate_and_norm(std::span<double> output, size_t table_row, Precision precision) const {
    const size_t size = weights_.shape.value_size;
    for (size_t start = 0; start < output.size(); start += size) {
      const std::span head = output.subspan(start, size);
      const double mean_square = std::inner_product(head.begin(), head.end(), head.begin(), 0.0) /
                                 static_cast<double>(size);
      for (size_t i = 0; i < size; ++i) {
        const double z = z_[table_row * output.size() + start + i];
        head[i] = rounded(head[i] / std::sqrt(mean_square + epsilon_) * norm_[i] *
                              (gates_by_sigmoid_ ? 1 : z) / (1 + std::exp(-z)),
                          precision);
      }
    }
  }

  std::vector<double> outputs(const RowList& rows, Precision precision,
                              const Lead<DeltaRule>::Change& change = {}) const {
    const size_t width = weights_.shape.output_values();
    std::vector<const ServedRequest*> requests;
    for (const ServedRow* row : rows) {
      if (std::ranges::count(requests, row->request.get()) == 0) {
        requests.push_back(row->request.get());
      }
    }
    std::vector<double> all(rows.size() * width);
    parallel_for(requests.size(), available_threads(), [&](size_t index) {
      std::map<size_t, size_t> row_of;
      DeltaRule call = call_of(*requests[index], row_of);
      if (change) {
        change(call);
      }
      const std::vector<double> whole = reference_output(call, precision);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (rows[i]->request.get() == requests[index]) {
          std::copy_n(&whole[row_of.at(rows[i]->position) * width], width, &all[i * width]);
          gate_and_norm({&all[i * width], width}, rows[i]->table_row(), precision);
        }
      }
    });
    return all;
  }

  Random random_;
  std::vector<float> norm_;
  bool is_interleaved_;
  DeltaWeights weights_{};
  double epsilon_ = 0;
  bool gates_by_sigmoid_ = false;
  std::vector<float> x_;
  std::vector<float> z_;
  std::vector<float> a_;
  std::vector<float> b_;
};

}  // namespace

std::unique_ptr<LayerReference> recurrent_reference(const TappedLayer& layer) {
  return std::make_unique<RecurrentReference>(layer);
}

}  // namespace quantgate

#include <cmath>

#include "runners/kernels/ggml/operations.hpp"

namespace quantgate {
namespace {

using Tensor = GgmlGraph::Tensor;
constexpr int f32 = GgmlGraph::f32;

// ggml keeps a global scale in a tensor of its own, and multiplies the product by it.
void append_row_scales(const Weights& weights, std::vector<float>& scales) {
  for (size_t row = 0; row < weights.rows; ++row) {
    scales.push_back(weights.global.multiplier(weights.global.tile_of(row, 0, weights.columns)));
  }
}

Tensor project(GgmlGraph& graph, const Weights& weights, Tensor x) {
  Tensor matrix = graph.input(graph.device().type_of(weights.format.encoding.block),
                              {weights.columns, weights.rows}, weights.bytes);
  if (weights.global.values.empty()) {
    return graph.op("mul_mat", matrix, x);
  }
  std::vector<float> scales;
  append_row_scales(weights, scales);
  Tensor factors = graph.input(f32, {weights.rows}, scales);
  return graph.op("mul", graph.op("mul_mat", matrix, x), factors);
}

Tensor project_by_id(GgmlGraph& graph, const std::vector<const Weights*>& all, Tensor input,
                     Tensor chosen, size_t tokens) {
  std::vector<uint8_t> bytes;
  std::vector<float> scales;
  for (const Weights* weights : all) {
    bytes.insert(bytes.end(), weights->bytes.begin(), weights->bytes.end());
    append_row_scales(*weights, scales);
  }
  const Weights& first = *all.front();
  Tensor matrices = graph.input(graph.device().type_of(first.format.encoding.block),
                                {first.columns, first.rows, all.size()}, std::move(bytes));
  Tensor products = graph.op("mul_mat_id", matrices, input, chosen);
  if (first.global.values.empty()) {
    return products;
  }
  Tensor factors = graph.op("repeat_4d", graph.input(f32, {first.rows, all.size()}, scales),
                            first.rows, all.size(), tokens, size_t{1});
  return graph.op("mul", products, graph.op("get_rows", factors, chosen));
}

class MoeBuilder {
 public:
  MoeBuilder(GgmlGraph& graph, const Moe& call)
      : graph_(graph),
        call_(call),
        routing_(call.routing),
        experts_(call.experts.size()),
        tokens_(call.tokens()) {}

  Tensor build() {
    Tensor scores = graph_.input(f32, {experts_, tokens_}, call_.logits);
    if (routing_.score != Routing::Score::logit) {
      scores =
          graph_.op(routing_.score == Routing::Score::softmax ? "soft_max" : "sigmoid", scores);
    }
    chosen_ = choose(scores);
    Tensor weights = weigh(scores);

    const size_t hidden = call_.hidden();
    Tensor x = graph_.input(f32, {hidden, tokens_}, call_.x);
    Tensor input = graph_.reshape(x, {hidden, 1, tokens_});
    if (call_.weigh_input) {
      input = graph_.op("mul",
                        graph_.op("repeat_4d", input, hidden, routing_.top_k, tokens_, size_t{1}),
                        weights);
    }
    Tensor inner =
        activate(project_chosen(&Expert::gate_up, input), call_.inner(), routing_.top_k * tokens_);
    Tensor outputs = project_chosen(
        &Expert::down, graph_.reshape(inner, {call_.inner(), routing_.top_k, tokens_}));
    outputs = call_.weigh_input ? outputs : graph_.op("mul", outputs, weights);

    Tensor sum = call_.shared ? shared(x) : graph_.input(f32, {hidden, tokens_}, {});
    for (size_t i = 0; i < routing_.top_k; ++i) {
      const size_t row = hidden * sizeof(float);
      sum =
          graph_.op("add", sum,
                    graph_.op("view_2d", outputs, hidden, tokens_, routing_.top_k * row, i * row));
    }
    return sum;
  }

 private:
  Tensor top(Tensor keys, size_t count) {
    const bool renamed = graph_.device().library().has("ggml_argsort_top_k");
    return graph_.op(renamed ? "argsort_top_k" : "top_k", keys, static_cast<int>(count));
  }

  Tensor choose(Tensor scores) {
    Tensor keys = routing_.bias.empty()
                      ? scores
                      : graph_.op("add", scores, graph_.input(f32, {experts_}, routing_.bias));
    if (routing_.groups > 1) {
      const size_t size = experts_ / routing_.groups;
      const size_t counted = routing_.bias.empty() ? 1 : 2;
      Tensor groups = graph_.reshape(keys, {size, routing_.groups, tokens_});
      Tensor best = graph_.op("get_rows", graph_.reshape(keys, {1, size, routing_.groups, tokens_}),
                              top(groups, counted));
      Tensor sums =
          graph_.op("sum_rows", graph_.reshape(best, {counted, routing_.groups, tokens_}));
      Tensor kept = top(graph_.reshape(sums, {routing_.groups, tokens_}), routing_.top_groups);
      keys = graph_.op("set_rows", graph_.op("fill", groups, -INFINITY),
                       graph_.op("get_rows", groups, kept), kept);
      keys = graph_.reshape(keys, {experts_, tokens_});
    }
    return top(keys, routing_.top_k);
  }

  // [1, top_k, tokens]
  Tensor weigh(Tensor scores) {
    Tensor weights = graph_.op("get_rows", graph_.reshape(scores, {1, experts_, tokens_}), chosen_);
    if (routing_.renormalize) {
      weights = graph_.reshape(weights, {routing_.top_k, tokens_});
      weights = graph_.op("div", weights, graph_.op("sum_rows", weights));
    }
    return graph_.op("scale", graph_.reshape(weights, {1, routing_.top_k, tokens_}),
                     static_cast<float>(routing_.factor));
  }

  Tensor project_chosen(Weights Expert::*projection, Tensor input) {
    std::vector<const Weights*> all;
    all.reserve(experts_);
    for (const Expert& expert : call_.experts) {
      all.push_back(&(expert.*projection));
    }
    return project_by_id(graph_, all, input, chosen_, tokens_);
  }

  Tensor activate(Tensor gate_up, size_t inner, size_t rows) {
    const size_t half = inner * sizeof(float);
    Tensor gate = graph_.op("view_2d", gate_up, inner, rows, 2 * half, call_.up_first ? half : 0);
    Tensor up = graph_.op("view_2d", gate_up, inner, rows, 2 * half, call_.up_first ? 0 : half);
    const SwiGlu& swiglu = call_.swiglu;
    if (swiglu == SwiGlu{}) {
      return graph_.op("swiglu_split", gate, up);
    }
    if (swiglu.beta != 1 || swiglu.limit == 0) {
      throw Unsupported("ggml's SwiGLU is plain, or clamped with a beta of 1");
    }
    return graph_.op("swiglu_oai", gate, up, static_cast<float>(swiglu.alpha),
                     static_cast<float>(swiglu.limit));
  }

  Tensor shared(Tensor x) {
    const Expert& expert = *call_.shared;
    Tensor output =
        project(graph_, expert.down,
                activate(project(graph_, expert.gate_up, x), expert.down.columns, tokens_));
    if (call_.shared_gate.empty()) {
      return output;
    }
    Tensor logits = graph_.op("mul_mat", graph_.input(f32, {call_.hidden()}, call_.shared_gate), x);
    return graph_.op("mul", output, graph_.op("sigmoid", logits));
  }

  GgmlGraph& graph_;
  const Moe& call_;
  const Routing& routing_;
  size_t experts_;
  size_t tokens_;
  Tensor chosen_ = nullptr;  // [top_k, tokens]
};

}  // namespace

Tensor build_gemm(GgmlGraph& graph, const Gemm& call) {
  return project(graph, call.weights,
                 graph.input(f32, {call.weights.columns, call.tokens()}, call.x));
}

Tensor build_grouped_gemm(GgmlGraph& graph, const GroupedGemm& call) {
  std::vector<const Weights*> all;
  std::vector<int32_t> ids;
  for (const Weights& weights : call.weights) {
    ids.insert(ids.end(), call.counts.at(all.size()), static_cast<int32_t>(all.size()));
    all.push_back(&weights);
  }
  Tensor input = graph.input(f32, {all.at(0)->columns, 1, ids.size()}, call.x);
  return project_by_id(graph, all, input, graph.input(GgmlGraph::i32, {1, ids.size()}, ids),
                       ids.size());
}

Tensor build_moe(GgmlGraph& graph, const Moe& call) {
  return MoeBuilder(graph, call).build();
}

}  // namespace quantgate

#include "probes/layers/moe_block.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {
namespace {

using Projection = MoeBlock::Projection;
using Gating = MoeBlock::Gating;

Routing routing_of(const ModelConfig& config) {
  const std::string type = replace_all(config.model_type, "_text", "");
  const size_t top_k = config.size({"num_experts_per_tok"});
  const bool is_said_to_renormalize = config.text["norm_topk_prob"] == Json(true);
  Routing routing = Routing::of(RoutingMethod::softmax_top_k_renormalized, top_k);
  if (is_one_of(type, {"qwen2_moe", "qwen3_moe", "qwen3_vl_moe", "qwen3_next", "olmoe"})) {
    routing.renormalize = is_said_to_renormalize || type == "qwen3_vl_moe";
  } else if (type == "minimax_m2") {
    routing = Routing::of(RoutingMethod::sigmoid_biased_renormalized, top_k);
  } else if (is_one_of(type, {"deepseek_v3", "deepseek_v32", "glm4_moe", "glm4_moe_lite",
                              "glm4v_moe", "glm_moe_dsa", "nemotron_h"})) {
    routing = Routing::of(RoutingMethod::grouped, top_k);
    routing.renormalize = is_said_to_renormalize;
    routing.groups = std::max<size_t>(config.size({"n_group"}), 1);
    routing.top_groups = std::max<size_t>(config.size({"topk_group"}), 1);
    routing.factor = config.text["routed_scaling_factor"].if_number().value_or(1);
  } else if (!is_one_of(type, {"mixtral", "granitemoe", "gpt_oss", "qwen3_5_moe"})) {
    throw Unsupported(fmt::format("the routing of {} is not known", excerpt(type, 40)));
  }
  return routing;
}

// Hands out a block's tensors, and knows which are left.
class BlockTensors {
 public:
  BlockTensors(const DesignedModel& model, size_t layer) : model_(model) {
    const std::vector<std::string> names = model.names_in(layer);
    const auto routed = std::ranges::find_if(
        names, [](const std::string& name) { return contains(name, ".experts."); });
    if (routed == names.end()) {
      throw Unsupported("the checkpoint has no experts there");
    }
    prefix_ = routed->substr(0, routed->find(".experts.") + 1);
    std::ranges::copy_if(names, std::inserter(left_, left_.end()),
                         [&](const std::string& name) { return name.starts_with(prefix_); });
  }

  std::vector<float> tensor(const std::string& name) {
    left_.erase(prefix_ + name);
    return model_.tensor(prefix_ + name);
  }

  Projection projection(const std::string& name) {
    left_.erase(prefix_ + name);
    return {model_.matrix(prefix_ + name), tensor(name + ".bias")};
  }

  std::optional<MoeBlock::Mlp> mlp(const std::string& name) {
    MoeBlock::Mlp found{.down = projection(name + ".down_proj")};
    for (const char* part : {".gate_proj", ".up_proj", ".gate_up_proj"}) {
      if (const Projection one = projection(name + part); one.matrix != nullptr) {
        found.first.push_back(one);
      }
    }
    return found.down.matrix == nullptr || found.first.empty() ? std::nullopt
                                                               : std::optional(found);
  }

  // gpt-oss keeps them in one tensor for all its experts.
  void add_stacked_biases(std::vector<MoeBlock::Mlp>& experts) {
    for (const bool down : {false, true}) {
      const std::vector<float> all =
          tensor(down ? "experts.down_proj.bias" : "experts.gate_up_proj.bias");
      const size_t size = all.size() / experts.size();
      for (size_t i = 0; i < experts.size() && size > 0; ++i) {
        (down ? experts[i].down : experts[i].first[0])
            .bias.assign(&all[i * size], &all[i * size] + size);
      }
    }
  }

  void require_none_left() const {
    if (!left_.empty()) {
      throw Unsupported(fmt::format("the reference has no place for {}", *left_.begin()));
    }
  }

 private:
  const DesignedModel& model_;
  std::string prefix_;
  std::set<std::string> left_;
};

std::vector<double> project(const Projection& projection, std::vector<float> x,
                            Precision precision) {
  const DesignedMatrix& matrix = *projection.matrix;
  std::vector<double> y = multiply(std::move(x), matrix.values(), matrix.columns, precision);
  for (size_t i = 0; i < y.size() && !projection.bias.empty(); ++i) {
    y[i] = rounded(y[i] + projection.bias[i % matrix.rows], precision);
  }
  return y;
}

std::vector<double> mlp_output(const MoeBlock& block, const MoeBlock::Mlp& mlp,
                               const std::vector<float>& x, Precision precision,
                               const ActivationFormat& inner) {
  const DesignedMatrix& down = *mlp.down.matrix;
  const size_t size = down.columns;
  const std::vector<double> first = project(mlp.first.front(), x, precision);
  const bool is_fused = mlp.first.size() == 1;
  const std::vector<double> second = is_fused ? first : project(mlp.first.back(), x, precision);
  std::vector<float> h(x.size() / block.hidden() * size);
  for (size_t i = 0; i < h.size(); ++i) {
    if (block.gating == Gating::squared_relu) {
      h[i] = static_cast<float>(std::pow(std::max(first[i], 0.0), 2));
      continue;
    }
    const bool alternates = block.gating == Gating::interleaved;
    const size_t fused_at = alternates ? 2 * i : i + i / size * size;
    const double gate = first[is_fused ? fused_at : i];
    const double up = second[is_fused ? fused_at + (alternates ? 1 : size) : i];
    h[i] = static_cast<float>(block.up_first ? block.swiglu(up, gate) : block.swiglu(gate, up));
  }
  const bool is_static = down.scheme != nullptr && down.scheme->input_scale;
  return project(mlp.down, inner.apply(h, size, is_static ? down.input_scale() : 1), precision);
}

}  // namespace

MoeBlock::MoeBlock(const DesignedModel& model, size_t layer) : routing(routing_of(model.config())) {
  const ModelConfig& config = model.config();
  BlockTensors tensors(model, layer);
  router = tensors.projection("gate");
  for (const char* name : {"gate.e_score_correction_bias", "e_score_correction_bias"}) {
    std::ranges::copy(tensors.tensor(name), std::back_inserter(routing.bias));
  }
  while (const std::optional<Mlp> expert = tensors.mlp(fmt::format("experts.{}", experts.size()))) {
    experts.push_back(*expert);
  }
  if (router.matrix == nullptr || router.matrix->rows != experts.size() || routing.top_k == 0) {
    throw Unsupported("its router does not fit its experts");
  }
  tensors.add_stacked_biases(experts);
  shared = tensors.mlp("shared_expert");
  shared_gate = tensors.projection("shared_expert_gate").matrix;
  tensors.require_none_left();

  const std::string activation =
      config.text["mlp_hidden_act"].text_or(config.text["hidden_act"].text_or("silu"));
  if (config.model_type == "gpt_oss") {
    swiglu = {1.702, 1, config.text["swiglu_limit"].if_number().value_or(7)};
    gating = Gating::interleaved;
  } else if (activation == "relu2") {
    gating = Gating::squared_relu;
  } else if (activation != "silu") {
    throw Unsupported(fmt::format("the reference has no {}", excerpt(activation, 40)));
  }
}

std::vector<float> MoeBlock::logits(const std::vector<float>& x, Precision precision) const {
  const std::vector<double> wide = project(router, x, precision);
  return {wide.begin(), wide.end()};
}

std::vector<double> MoeBlock::output(const std::vector<float>& x, Precision precision,
                                     const ActivationFormat& inner) const {
  const size_t size = hidden();
  const std::vector<float> all_logits = logits(x, precision);
  const std::vector<double> gates =
      shared_gate == nullptr ? std::vector<double>() : project({shared_gate}, x, precision);
  std::vector<std::map<size_t, double>> visits(experts.size() + 1);  // weights, by token
  for (size_t token = 0; token < x.size() / size; ++token) {
    const std::span own = std::span(all_logits).subspan(token * experts.size(), experts.size());
    for (const Choice choice : route(routing, own).choices) {
      visits[choice.expert][token] = rounded(choice.weight, precision);
    }
    if (shared) {
      visits.back()[token] =
          gates.empty() ? 1 : rounded(1 / (1 + std::exp(-gates[token])), precision);
    }
  }
  std::vector<std::vector<double>> outputs(visits.size());
  parallel_for(visits.size(), available_threads(), [&](size_t expert) {
    std::vector<float> own;
    for (const auto& visit : visits[expert]) {
      std::copy_n(&x[visit.first * size], size, std::back_inserter(own));
    }
    if (!own.empty()) {
      const Mlp& mlp = expert < experts.size() ? experts[expert] : shared.value();
      outputs[expert] = mlp_output(*this, mlp, own, precision, inner);
    }
  });
  std::vector<double> y(x.size());
  for (size_t expert = 0; expert < visits.size(); ++expert) {
    const double* next = outputs[expert].data();
    for (const auto [token, weight] : visits[expert]) {
      for (size_t i = token * size; i < (token + 1) * size; ++i) {
        y[i] = rounded(y[i] + weight * *next++, precision);
      }
    }
  }
  return y;
}

}  // namespace quantgate

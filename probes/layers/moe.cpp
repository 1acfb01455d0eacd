// A mixture of experts, from its input to its sum: router, experts and shared expert.

#include <fmt/core.h>

#include "probes/common/finding.hpp"
#include "probes/common/inputs.hpp"
#include "probes/layers/layer_reference.hpp"
#include "probes/layers/moe_block.hpp"

namespace quantgate {
namespace {

constexpr size_t distinct_inputs = 64;

// How a kernel may quantize the input of the down projection, which no design can make exact.
// Engines give MXFP4 weights FP8 activations though the checkpoint names none.
ActivationFormat inner_format(const DesignedMatrix& down) {
  const Scheme* scheme = down.scheme;
  if (scheme == nullptr || (scheme->activations.empty() && !scheme->e8m0_scales) ||
      down.columns % 32 != 0) {
    return {};
  }
  if (scheme->activations == "nvfp4" || scheme->activations == "mxfp4") {
    return {scheme->activations == "nvfp4" ? nvfp4 : mxfp4};
  }
  const Element element = scheme->activations == "int8" ? Element::int8 : Element::fp8_e4m3;
  return {BlockFormat{plain_fp8.name, 0, element, ScaleRule::exact_fp32}};
}

// In units of what rounding the logits and the scores to BF16 can move.
double clearness(const Routing& routing, std::span<const float> logits) {
  Routing bare = routing;
  bare.renormalize = false;
  bare.factor = 1;
  const Routed routed = route(bare, logits);
  return routed.margin /
         (routing.score == Routing::Score::softmax ? 0.04 * routed.choices.back().weight : 0.012);
}

class MoeReference : public LayerReference {
 public:
  explicit MoeReference(const TappedLayer& layer)
      : random_(layer.random),
        block_(layer.model, layer.tap.layer),
        inner_(inner_format(*block_.experts[0].down.matrix)) {
    if (inner_.block) {
      bound_source = "1.5 times what quantizing the experts' inner values costs the reference";
      most_gain = bits_of(inner_.block->element) == 4 ? 0.05 : 0.015;
    }
  }

  std::string signature() const override {
    const DesignedMatrix& down = *block_.experts[0].down.matrix;
    return fmt::format(
        "{} of {} experts of {} x {}, {}{}", block_.routing.top_k, block_.experts.size(), down.rows,
        down.columns, down.format(),
        block_.shared ? "; one shared, " + block_.shared->down.matrix->format() : "");
  }

  // Only tokens on which no correct router can choose otherwise.
  std::vector<std::vector<float>> tables() override {
    const ExactValues values = ExactValues::for_activations(*block_.experts[0].first[0].matrix);
    const size_t hidden = block_.hidden();
    const size_t experts = block_.experts.size();
    for (int round = 0; x_.size() < distinct_inputs * hidden; ++round) {
      if (round == 400) {
        throw Unsupported("no tokens were found on which its router's choice is clear");
      }
      const std::vector<float> x = values.draw(random_, distinct_inputs, hidden);
      const std::vector<float> logits = block_.logits(x, Precision::float64);
      for (size_t token = 0; token < distinct_inputs; ++token) {
        if (clearness(block_.routing, {&logits[token * experts], experts}) > 1) {
          std::copy_n(&x[token * hidden], hidden, std::back_inserter(x_));
        }
      }
    }
    x_.resize(distinct_inputs * hidden);
    return {tiled(x_, tokens_in_a_range / distinct_inputs)};
  }

  OutputShape row_shape() const override { return {1, block_.hidden(), 64, "64-column band"}; }

  // A kernel's coarse roundings fall otherwise than the reference's, so it is held to the exact
  // result. It may be 1.5 times as far off as they are, which is 3 times half of that.
  Expected expected(const RowList& rows) const override {
    const auto at = [&](Precision precision, const ActivationFormat& inner) {
      return picked_rows(block_.output(x_, precision, inner), distinct_inputs, rows);
    };
    Expected all{at(Precision::float64, {}), {at(Precision::bfloat16, {})}};
    if (inner_.block) {
      std::vector<double>& halfway = all.rounded.emplace_back(at(Precision::float64, inner_));
      std::ranges::transform(halfway, all.truth, halfway.begin(),
                             [](double twin, double truth) { return (twin + truth) / 2; });
    }
    return all;
  }

  std::vector<LayerLead> leads() const override {
    std::vector<LayerLead> all;
    const auto add = [&](bool applies, std::string_view cause, const char* text,
                         void (*change)(MoeBlock&)) {
      if (applies) {
        all.push_back({cause, text, [this, change](const RowList& rows, double) {
                         return output_after(change, rows);
                       }});
      }
    };
    const Routing& routing = block_.routing;
    add(routing.factor != 1, "routed-scale"_cause, "the routed scaling factor is dropped",
        [](MoeBlock& block) { block.routing.factor = 1; });
    add(routing.factor != 1, "routed-scale"_cause, "the routed scaling factor is applied twice",
        [](MoeBlock& block) { block.routing.factor *= block.routing.factor; });
    add(true, "router-weights"_cause,
        routing.renormalize ? "the router's weights are not renormalized"
                            : "the router's weights are renormalized",
        [](MoeBlock& block) { block.routing.renormalize = !block.routing.renormalize; });
    add(!routing.bias.empty(), "router-bias"_cause, "the router's bias is dropped",
        [](MoeBlock& block) { std::ranges::fill(block.routing.bias, 0); });
    add(routing.top_groups < routing.groups, "router-choice"_cause, "the router ignores its groups",
        [](MoeBlock& block) { block.routing.top_groups = block.routing.groups; });
    add(block_.shared.has_value(), "shared-expert"_cause, "the shared expert is dropped",
        [](MoeBlock& block) { block.shared.reset(); });
    add(block_.shared_gate != nullptr, "shared-expert"_cause, "the shared expert's gate is ignored",
        [](MoeBlock& block) { block.shared_gate = nullptr; });
    add(block_.gating != MoeBlock::Gating::squared_relu, "gate-up-order"_cause,
        "gate and up have changed places", [](MoeBlock& block) { block.up_first = true; });
    all.push_back({"routed-scale"_cause, "the routed experts' outputs are", routed_scaled(), true});
    return all;
  }

 private:
  std::vector<double> output_after(void (*change)(MoeBlock&), const RowList& rows) const {
    MoeBlock changed = block_;
    change(changed);
    return changed.output(picked_rows(x_, distinct_inputs, rows), Precision::float64);
  }

  // The experts are worked out once for all the factors that are tried.
  decltype(LayerLead::output) routed_scaled() const {
    return [this, known = RowList(), whole = std::vector<double>(), routed = std::vector<double>()](
               const RowList& rows, double factor) mutable {
      if (std::exchange(known, rows) != rows) {
        whole = output_after([](MoeBlock&) {}, rows);
        routed = output_after([](MoeBlock& block) { block.shared.reset(); }, rows);
      }
      std::vector<double> y(whole.size());
      std::ranges::transform(whole, routed, y.begin(),
                             [&](double all, double part) { return all + (factor - 1) * part; });
      return y;
    };
  }

  Random random_;
  MoeBlock block_;
  ActivationFormat inner_;
  std::vector<float> x_;
};

}  // namespace

std::unique_ptr<LayerReference> moe_reference(const TappedLayer& layer) {
  return std::make_unique<MoeReference>(layer);
}

}  // namespace quantgate

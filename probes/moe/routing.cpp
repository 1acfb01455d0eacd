// Which experts does each token really get, and with what weights? Expert e writes a constant to
// channel e alone, so the output is the router's own table.

#include <fmt/core.h>

#include <algorithm>

#include "probes/common/kernel_output.hpp"
#include "probes/common/tensor_json.hpp"
#include "probes/moe/calls.hpp"
#include "probes/moe/routing_table.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr size_t size = 128;

Moe marker_experts(const MoeConventions& conventions, size_t experts) {
  const BlockFormat& format = conventions.weights.encoding.block;
  Moe call{.up_first = conventions.up_first, .activations = conventions.activations};
  Expert expert{{conventions.weights, 2 * size, size, 2}, {conventions.weights, size, size}};
  expert.gate_up.store(uniform(format, 2 * size * size / format.group_size, 1));
  for (size_t number = 0; number < experts; ++number) {
    Quantized down = uniform(format, size * size / format.group_size, 0);
    std::fill_n(&down.elements[number * size], size, 1);
    expert.down.store(down);
    call.experts.push_back(expert);
  }
  return call;
}

// What an expert gives at a weight of 1: with its activations quantized as declared, and without.
std::vector<double> units_of(Moe call) {
  call.experts.erase(call.experts.begin() + 1, call.experts.end());
  call.routing = Routing::of(RoutingMethod::softmax_top_k, 1);
  call.x.resize(size);
  call.logits = {0};
  const double declared = reference_output(call, Precision::float64)[0];
  call.activations = {};
  return {declared, reference_output(call, Precision::float64)[0]};
}

Json::Object read_table(KernelBackend& backend, Moe call, const Routing& routing, size_t tokens,
                        Random& random) {
  call.routing = routing;
  draw_logits(call, tokens, random);
  call.x.assign(tokens * size, 0x1p-4F);
  const std::vector<float> output = run_kernel(backend, call).values;
  std::vector<float> table;
  for (size_t token = 0; token < tokens; ++token) {
    std::copy_n(&output[token * size], call.experts.size(), std::back_inserter(table));
  }
  return {{"routing", routing_to_json(routing)},
          {"experts", call.experts.size()},
          {"logits", floats_to_json(call.logits)},
          {"table", floats_to_json(table)},
          {"units", units_of(call)}};
}

void observe(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  if (!conventions.routes) {
    throw Unsupported("this kernel has no router: it is handed each token's experts");
  }
  Moe call = marker_experts(conventions, 16);
  size_t top_k = 3;
  const auto add = [&](RoutingMethod method, const std::string& variant,
                       const std::function<void(Routing&, Random&)>& adjust) {
    trials.run(std::string(name_of(method)) + variant, [&](Random& random) {
      Routing routing = Routing::of(method, top_k);
      adjust(routing, random);
      return read_table(trials.backend, call, routing, 12, random);
    });
  };
  const auto in_groups = [](Routing& routing) {
    routing.groups = 4;
    routing.top_groups = 2;
  };
  const auto biased = [&](float offset) {
    return [&, offset](Routing& routing, Random& random) {
      routing.bias = draw(random, call.experts.size(), 0.2F);
      std::ranges::for_each(routing.bias, [&](float& bias) { bias += offset; });
      routing.factor = 2.5;
      if (routing.method == RoutingMethod::grouped) {
        in_groups(routing);
      }
    };
  };
  for (size_t id = 0; id < routing_methods; ++id) {
    const auto method = static_cast<RoutingMethod>(id);
    if (method != RoutingMethod::grouped && method != RoutingMethod::sigmoid_biased_renormalized) {
      add(method, "", [](Routing&, Random&) {});
    }
  }
  add(RoutingMethod::sigmoid_biased_renormalized, "", biased(0));
  add(RoutingMethod::grouped, "", biased(0));
  // Negative keys lose to a hidden group's if that is set to 0. BF16 cannot hold a large offset.
  add(RoutingMethod::grouped, ", bias near -3", biased(-3));
  add(RoutingMethod::grouped, ", bias near 70", biased(70));
  add(RoutingMethod::grouped, ", softmax and no bias", [&](Routing& routing, Random&) {
    routing.score = Routing::Score::softmax;
    in_groups(routing);
  });
  call = marker_experts(conventions, trials.full ? size : 72);
  top_k = 8;
  const std::string many = fmt::format(", 8 of {} experts", call.experts.size());
  add(RoutingMethod::softmax_top_k_renormalized, many, [](Routing&, Random&) {});
  add(RoutingMethod::grouped, many, biased(0));
}

}  // namespace

ProbeKind moe_routing() {
  return {"moe/routing", "Each token gets its experts, with their weights",
          "Routing: ten methods, up to 72 experts (128 with --full), with groups, bias and a "
          "routed factor.",
          observe, judge_routing};
}

}  // namespace quantgate

// Which experts does each token really get, and with what weights? Expert e writes a constant to
// channel e alone, so the output is the router's own table.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/text.hpp"
#include "probes/deviation.hpp"
#include "probes/kinds.hpp"
#include "probes/readings.hpp"
#include "probes/tensor_json.hpp"
#include "probes/weights/moe_calls.hpp"

namespace quantgate {
namespace {

constexpr size_t size = 128;
constexpr double weight_tolerance = 0x1p-6;  // four roundings to BF16, all one way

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

Json routing_to_json(const Routing& routing) {
  return Json::Object{{"method", static_cast<size_t>(routing.method)},
                      {"softmax", routing.score == Routing::Score::softmax},
                      {"top_k", routing.top_k},
                      {"bias", routing.bias.empty() ? Json() : floats_to_json(routing.bias)},
                      {"groups", routing.groups},
                      {"top_groups", routing.top_groups},
                      {"factor", routing.factor}};
}

Routing routing_from_json(const Json& json) {
  Routing routing =
      Routing::of(static_cast<RoutingMethod>(size_at(json, "method", routing_methods - 1)),
                  size_at(json, "top_k"));
  routing.score = json.at("softmax").boolean() ? Routing::Score::softmax : routing.score;
  routing.bias =
      json.at("bias").is_null() ? std::vector<float>() : floats_from_json(json.at("bias"));
  routing.groups = size_at(json, "groups");
  routing.top_groups = size_at(json, "top_groups");
  routing.factor = json.at("factor").number();
  return routing;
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

// One case: the weights that the kernel gave, beside those of any routing.
class Table {
 public:
  explicit Table(const Json& seen)
      : routing(routing_from_json(seen.at("routing"))),
        experts_(size_at(seen, "experts")),
        logits_(floats_from_json(seen.at("logits"))),
        found_(floats_from_json(seen.at("table"))),
        units_(seen.at("units").numbers()) {
    if (experts_ == 0 || logits_.size() % experts_ != 0 || found_.size() != logits_.size() ||
        units_.empty()) {
      throw DataError("a router's table disagrees with its shape");
    }
  }

  std::vector<double> weights_by(const Routing& other) const {
    std::vector<double> weights(logits_.size());
    for (size_t start = 0; start < logits_.size(); start += experts_) {
      try {
        for (const auto [expert, weight] : route(other, {&logits_[start], experts_}).choices) {
          weights[start + expert] = weight;
        }
      } catch (const std::invalid_argument& error) {
        throw DataError(error.what());
      }
    }
    return weights;
  }

  // The tokens that got other experts.
  std::vector<size_t> wrong_choices(const std::vector<double>& wanted) const {
    std::vector<size_t> tokens;
    for (size_t i = 0; i < found_.size(); ++i) {
      if ((found_[i] != 0) != (wanted[i] != 0) &&
          (tokens.empty() || tokens.back() != i / experts_)) {
        tokens.push_back(i / experts_);
      }
    }
    return tokens;
  }

  // The largest relative error, once the kernel's weights are divided by `gain`.
  double weight_error(const std::vector<double>& wanted, double gain = 1) const {
    double best = INFINITY;
    for (const double unit : units_) {
      double worst = 0;
      for (size_t i = 0; i < found_.size(); ++i) {
        const double error = found_[i] == 0 && wanted[i] == 0
                                 ? 0
                                 : std::abs(found_[i] / (unit * gain * wanted[i]) - 1);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      }
      best = std::min(best, worst);
    }
    return best;
  }

  double gain(const std::vector<double>& wanted) const {
    return gain_of(found_, wanted) / units_[0];
  }
  size_t tokens() const { return found_.size() / experts_; }
  bool is_readable() const {
    const size_t given = std::ranges::count_if(found_, [](float x) { return x != 0; });
    return given > 0 && given < found_.size() &&
           std::ranges::all_of(found_, [](float x) { return std::isfinite(x); });
  }

  std::string describe_choice(size_t token, const std::vector<double>& wanted) const {
    const auto list = [&](const auto& weights) {
      std::vector<std::string> chosen;
      for (size_t expert = 0; expert < experts_; ++expert) {
        if (weights[token * experts_ + expert] != 0) {
          chosen.push_back(std::to_string(expert));
        }
      }
      return "{" + join(chosen, ", ") + "}";
    };
    return fmt::format("token {} gets experts {} instead of {}", token, list(found_), list(wanted));
  }

  // The weights that the biased keys would give.
  std::vector<double> weights_with_bias() const {
    Routing bare = routing;
    bare.renormalize = false;
    bare.factor = 1;
    std::vector<double> weights = weights_by(bare);
    for (size_t start = 0; start < weights.size() && !routing.bias.empty(); start += experts_) {
      double total = 0;
      for (size_t expert = 0; expert < experts_; ++expert) {
        total += weights[start + expert] += weights[start + expert] == 0 ? 0 : routing.bias[expert];
      }
      std::ranges::for_each(std::span(weights).subspan(start, experts_),
                            [&](double& x) { x *= routing.factor / total; });
    }
    return weights;
  }

  Routing routing;

 private:
  size_t experts_;
  std::vector<float> logits_;
  std::vector<float> found_;
  std::vector<double> units_;
};

struct Guess {
  cause::Name cause;
  const char* text;
  void (*change)(Routing&);
};

void read_bias_as_bf16(Routing& routing) {
  const std::vector<float> given = routing.bias;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto bits = std::bit_cast<uint32_t>(given[i / 2]);
    routing.bias[i] = std::bit_cast<float>(i % 2 == 0 ? bits << 16 : bits & 0xFFFF0000U);
  }
}

Finding explain_choice(const Table& table, const std::string& example) {
  for (const Guess& guess : std::initializer_list<Guess>{
           {cause::router_bias, "the bias is ignored",
            [](Routing& r) { std::ranges::fill(r.bias, 0); }},
           {cause::router_bias, "the bias is rounded to BF16",
            [](Routing& r) { r.bias = rounded(r.bias, Precision::bfloat16); }},
           {cause::router_bias, "the bias's FP32 bytes are read as BF16", read_bias_as_bf16},
           {cause::router_choice, "the groups are ignored",
            [](Routing& r) { r.groups = r.top_groups = 1; }},
           {cause::router_choice, "one expert too few is chosen",
            [](Routing& r) { r.top_k -= r.top_k > 1 ? 1 : 0; }}}) {
    Routing other = table.routing;
    guess.change(other);
    if (table.wrong_choices(table.weights_by(other)).empty()) {
      return {guess.cause, fmt::format("{}: {}", guess.text, example)};
    }
  }
  return {cause::router_choice, example};
}

Finding explain_weights(const Table& table, const std::vector<double>& wanted) {
  const auto fits = [&](const std::vector<double>& weights, double gain = 1) {
    return table.weight_error(weights, gain) <= weight_tolerance;
  };
  const double factor = table.routing.factor;
  if (fits(wanted, 1 / factor) || fits(wanted, factor)) {
    return {cause::routed_scale, fmt::format("the routed scaling factor, {:g}, is {}", factor,
                                             fits(wanted, factor) ? "applied twice" : "dropped")};
  }
  // A constant factor may as well be the experts' own.
  if (const double gain = table.gain(wanted); fits(wanted, gain)) {
    return {
        cause::unknown,
        fmt::format(
            "the right experts are chosen, but their outputs are {:.3g} times what they should be",
            gain)};
  }
  for (const Guess& guess : std::initializer_list<Guess>{
           {cause::router_weights, "the weights are not renormalized",
            [](Routing& r) { r.renormalize = false; }},
           {cause::router_weights, "the weights are renormalized, though the method does not",
            [](Routing& r) { r.renormalize = true; }},
           {cause::router_weights, "the weights are sigmoids",
            [](Routing& r) { r.score = Routing::Score::sigmoid; }},
           {cause::router_weights, "the weights are a softmax",
            [](Routing& r) { r.score = Routing::Score::softmax; }}}) {
    Routing other = table.routing;
    guess.change(other);
    if (fits(table.weights_by(other))) {
      return {guess.cause, guess.text};
    }
  }
  if (!table.routing.bias.empty() && fits(table.weights_with_bias())) {
    return {cause::router_bias, "the bias is added to the weights, and not only to the choice"};
  }
  return {
      cause::unknown,
      fmt::format(
          "the right experts are chosen, but their outputs are off by up to {:.3g} of their size",
          table.weight_error(wanted))};
}

Judgement judge(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .summary = fmt::format("{} routings choose and weigh rightly", cases.size()),
                      .bounds = {{"tokens_misrouted", {0, "the logits leave no choice in doubt"}},
                                 {"weight_error", {weight_tolerance, "four roundings to BF16"}}}};
  for (const Json& seen : cases) {
    const Table table(seen);
    const std::vector<double> wanted = table.weights_by(table.routing);
    const std::vector<size_t> misrouted = table.wrong_choices(wanted);
    judgement.metrics["tokens_misrouted"] = static_cast<double>(misrouted.size());
    std::optional<Finding> finding;
    if (!table.is_readable()) {
      finding = {cause::unknown,
                 "the experts' outputs are wrong, so no routing can be read from them"};
    } else if (!misrouted.empty()) {
      finding = explain_choice(table, table.describe_choice(misrouted[0], wanted));
    } else {
      double& worst = judgement.metrics["weight_error"];
      worst = std::max(worst, table.weight_error(wanted));
      finding =
          worst <= weight_tolerance ? std::nullopt : std::optional(explain_weights(table, wanted));
    }
    if (finding) {
      finding->text += fmt::format(" ({})", seen.at("case").text());
      return failed(*finding, judgement);
    }
  }
  return judgement;
}

}  // namespace

ProbeKind moe_routing() {
  return {"routing", "Each token gets its experts, with their weights",
          "Routing: ten methods, up to 72 experts (128 with --full), with groups, bias and a "
          "routed factor.",
          observe, judge};
}

}  // namespace quantgate

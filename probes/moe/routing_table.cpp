#include "probes/moe/routing_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/text.hpp"
#include "probes/common/deviation.hpp"
#include "probes/common/tensor_json.hpp"

namespace quantgate {
namespace {

constexpr double weight_tolerance = 0x1p-6;  // four roundings to BF16, all one way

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
        double& weight = weights[start + expert];
        weight += weight == 0 ? 0 : routing.bias[expert];
        total += weight;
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
  std::string_view cause;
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
           {"router-bias"_cause, "the bias is ignored",
            [](Routing& r) { std::ranges::fill(r.bias, 0); }},
           {"router-bias"_cause, "the bias is rounded to BF16",
            [](Routing& r) { r.bias = rounded(r.bias, Precision::bfloat16); }},
           {"router-bias"_cause, "the bias's FP32 bytes are read as BF16", read_bias_as_bf16},
           {"router-choice"_cause, "the groups are ignored",
            [](Routing& r) { r.groups = r.top_groups = 1; }},
           {"router-choice"_cause, "one expert too few is chosen",
            [](Routing& r) { r.top_k -= r.top_k > 1 ? 1 : 0; }}}) {
    Routing other = table.routing;
    guess.change(other);
    if (table.wrong_choices(table.weights_by(other)).empty()) {
      return {guess.cause, fmt::format("{}: {}", guess.text, example)};
    }
  }
  return {"router-choice"_cause, example};
}

Finding explain_weights(const Table& table, const std::vector<double>& wanted) {
  const auto fits = [&](const std::vector<double>& weights, double gain = 1) {
    return table.weight_error(weights, gain) <= weight_tolerance;
  };
  const double factor = table.routing.factor;
  if (fits(wanted, 1 / factor) || fits(wanted, factor)) {
    return {"routed-scale"_cause, fmt::format("the routed scaling factor, {:g}, is {}", factor,
                                              fits(wanted, factor) ? "applied twice" : "dropped")};
  }
  // A constant factor may as well be the experts' own.
  if (const double gain = table.gain(wanted); fits(wanted, gain)) {
    return {
        no_cause,
        fmt::format(
            "the right experts are chosen, but their outputs are {:.3g} times what they should be",
            gain)};
  }
  for (const Guess& guess : std::initializer_list<Guess>{
           {"router-weights"_cause, "the weights are not renormalized",
            [](Routing& r) { r.renormalize = false; }},
           {"router-weights"_cause, "the weights are renormalized, though the method does not",
            [](Routing& r) { r.renormalize = true; }},
           {"router-weights"_cause, "the weights are sigmoids",
            [](Routing& r) { r.score = Routing::Score::sigmoid; }},
           {"router-weights"_cause, "the weights are a softmax",
            [](Routing& r) { r.score = Routing::Score::softmax; }}}) {
    Routing other = table.routing;
    guess.change(other);
    if (fits(table.weights_by(other))) {
      return {guess.cause, guess.text};
    }
  }
  if (!table.routing.bias.empty() && fits(table.weights_with_bias())) {
    return {"router-bias"_cause, "the bias is added to the weights, and not only to the choice"};
  }
  return {
      no_cause,
      fmt::format(
          "the right experts are chosen, but their outputs are off by up to {:.3g} of their size",
          table.weight_error(wanted))};
}

}  // namespace

Json routing_to_json(const Routing& routing) {
  return Json::Object{{"method", static_cast<size_t>(routing.method)},
                      {"softmax", routing.score == Routing::Score::softmax},
                      {"top_k", routing.top_k},
                      {"bias", routing.bias.empty() ? Json() : floats_to_json(routing.bias)},
                      {"groups", routing.groups},
                      {"top_groups", routing.top_groups},
                      {"factor", routing.factor}};
}

Judgement judge_routing(const Cases& cases) {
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
      finding = {no_cause, "the experts' outputs are wrong, so no routing can be read from them"};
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

}  // namespace quantgate

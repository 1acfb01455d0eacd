#include "reference/routing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace quantgate {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Method {
  std::string_view name;
  Routing::Score score;
  bool renormalize;
};

const Method& method_of(RoutingMethod method) {
  using Score = Routing::Score;
  static constexpr std::array<Method, routing_methods> methods = {{
      {"softmax, top-k", Score::softmax, false},
      {"top-k, softmax", Score::softmax, true},
      {"grouped top-k", Score::sigmoid, true},
      {"top-1, sigmoid", Score::sigmoid, false},
      {"softmax, top-k, renormalized", Score::softmax, true},
      {"top-k of the logits", Score::logit, false},
      {"sigmoid, top-k, renormalized", Score::sigmoid, true},
      {"sigmoid, biased top-k, renormalized", Score::sigmoid, true},
      {"sigmoid, top-k", Score::sigmoid, false},
      {"top-k, sigmoid", Score::sigmoid, false},
  }};
  return methods.at(static_cast<size_t>(method));
}

std::vector<double> scores_of(Routing::Score score, std::span<const float> logits) {
  const double top = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - top);
  }
  std::vector<double> scores(logits.begin(), logits.end());
  for (double& x : scores) {
    if (score != Routing::Score::logit) {
      x = score == Routing::Score::softmax ? std::exp(x - top) / total : 1 / (1 + std::exp(-x));
    }
  }
  return scores;
}

// The indices by falling key. It narrows `margin` to the gap after the first `kept`.
std::vector<size_t> rank(const std::vector<double>& keys, size_t kept, double& margin) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return keys[a] > keys[b]; });
  if (kept < keys.size()) {
    margin = std::min(margin, keys[order[kept - 1]] - keys[order[kept]]);
  }
  return order;
}

void hide_losing_groups(const Routing& routing, std::vector<double>& keys, double& margin) {
  const size_t size = keys.size() / routing.groups;
  std::vector<double> group_keys;
  for (size_t start = 0; start < keys.size(); start += size) {
    std::vector<double> group(&keys[start], &keys[start] + size);
    std::sort(group.rbegin(), group.rend());
    group_keys.push_back(group[0] + (routing.bias.empty() || size == 1 ? 0 : group[1]));
  }
  const std::vector<size_t> order = rank(group_keys, routing.top_groups, margin);
  for (const size_t group : std::span(order).subspan(routing.top_groups)) {
    std::fill_n(&keys[group * size], size, -infinity);
  }
}

}  // namespace

std::string_view name_of(RoutingMethod method) {
  return method_of(method).name;
}

Routing Routing::of(RoutingMethod method, size_t top_k) {
  return {method, method_of(method).score, method == RoutingMethod::top_1_sigmoid ? 1 : top_k,
          method_of(method).renormalize};
}

Routed route(const Routing& routing, std::span<const float> logits) {
  const size_t experts = logits.size();
  if (routing.top_k == 0 || routing.top_groups == 0 || routing.top_groups > routing.groups ||
      experts % routing.groups != 0 ||
      routing.top_k > experts / routing.groups * routing.top_groups ||
      (!routing.bias.empty() && routing.bias.size() != experts)) {
    throw std::invalid_argument("the routing does not fit the number of experts");
  }
  const std::vector<double> scores = scores_of(routing.score, logits);
  std::vector<double> keys = scores;
  for (size_t expert = 0; expert < routing.bias.size(); ++expert) {
    keys[expert] += routing.bias[expert];
  }
  Routed routed{.margin = infinity};
  hide_losing_groups(routing, keys, routed.margin);
  const std::vector<size_t> order = rank(keys, routing.top_k, routed.margin);
  double total = 1e-20;  // as FlashInfer has it, for scores that are all zero
  for (const size_t expert : std::span(order).first(routing.top_k)) {
    routed.choices.push_back({expert, scores[expert]});
    total += scores[expert];
  }
  for (Choice& choice : routed.choices) {
    choice.weight *= routing.factor / (routing.renormalize ? total : 1);
  }
  return routed;
}

}  // namespace quantgate

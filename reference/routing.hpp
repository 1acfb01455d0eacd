#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace quantgate {

// In the order, and so with the numbers, of FlashInfer's RoutingMethodType.
enum class RoutingMethod {
  softmax_top_k,
  top_k_softmax,
  grouped,  // DeepSeek V3: sigmoid, a bias, groups, renormalized
  top_1_sigmoid,
  softmax_top_k_renormalized,
  top_k_logits,
  sigmoid_top_k_renormalized,
  sigmoid_biased_renormalized,
  sigmoid_top_k,
  top_k_sigmoid,
};
inline constexpr size_t routing_methods = 10;
std::string_view name_of(RoutingMethod method);

// How a token's logits choose and weigh its experts. Since scoring keeps the order, methods that
// choose before they score come to the same as those that choose after.
struct Routing {
  enum class Score { softmax, sigmoid, logit };

  // The method's score and renormalization. A bias, groups and a factor are the caller's to add.
  static Routing of(RoutingMethod method, size_t top_k);

  RoutingMethod method;
  Score score;
  size_t top_k;
  bool renormalize;
  std::vector<float> bias;  // for each expert; it moves the choice, never the weight
  size_t groups = 1;        // of neighbouring experts
  size_t top_groups =
      1;              // kept, by the sum of their two best keys, or the best if there is no bias
  double factor = 1;  // routed_scaling_factor
};

struct Choice {
  size_t expert;
  double weight;
};

struct Routed {
  std::vector<Choice> choices;  // the best first; a tie goes to the lower expert
  double margin;                // of the closest call, between experts or between groups
};

// Throws std::invalid_argument if the routing does not fit the logits.
Routed route(const Routing& routing, std::span<const float> logits);

}  // namespace quantgate

#pragma once

#include <array>

#include "reference/format_json.hpp"
#include "reference/routing.hpp"

namespace quantgate {

inline constexpr std::array routing_scores = {"softmax", "sigmoid", "logit"};

// A request's "routing". Its top_k is a size, and its bias a tensor.
inline Json routing_fields(const Routing& routing) {
  return Json::Object{{"method", static_cast<int>(routing.method)},
                      {"score", name_in(routing_scores, routing.score)},
                      {"renormalize", routing.renormalize},
                      {"groups", routing.groups},
                      {"top_groups", routing.top_groups},
                      {"factor", routing.factor}};
}

}  // namespace quantgate

#include "suites/drift/passage.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "core/errors.hpp"

namespace quantgate::drift {
namespace {

constexpr std::array<std::string_view, 3> route_names = {"ids", "chat", "text"};

// One string, since an indented record would give each id a line.
std::string spelled(const std::vector<int64_t>& ids) {
  std::string text;
  for (const int64_t id : ids) {
    text.append(text.empty() ? "" : " ").append(std::to_string(id));
  }
  return text;
}

std::vector<int64_t> ids_in(const Json& spelling) {
  std::istringstream words(spelling.text());
  std::vector<int64_t> ids;
  for (int64_t id = 0; words >> id;) {
    ids.push_back(id);
  }
  return ids;
}

}  // namespace

void Step::add_up(const std::string& name, double logprob) {
  const auto [entry, is_new] = top.try_emplace(name, logprob);
  if (!is_new) {
    entry->second = std::log(std::exp(entry->second) + std::exp(logprob));
  }
}

bool Step::is_broken() const {
  double mass = 0;
  double best = -HUGE_VAL;
  for (const auto& [name, logprob] : top) {
    mass += std::exp(logprob);
    best = std::max(best, logprob);
  }
  // Rounding leaves a little over 0 and 1. A map of tokens that share a name may keep one low
  // entry.
  return std::isnan(mass) || mass > 1.5 || best > 0.01 || (best <= least_logprob && top.size() > 2);
}

std::string Passage::start(size_t tokens) const {
  std::string text;
  for (size_t i = 0; i < tokens; ++i) {
    text += answer.steps.at(i).token;
  }
  return text;
}

Json to_json(const ReplayedAnswer& replayed) {
  Json::Array steps;
  for (const auto& [position, step] : replayed.steps) {
    steps.emplace_back(Json::Object{
        {"at", position}, {"token", step.token}, {"top", step.top}, {"decoded", step.decoded}});
  }
  return Json::Object{{"steps", steps},
                      {"generated", replayed.generated},
                      {"cached", replayed.cached},
                      {"overlapped", replayed.overlapped},
                      {"lists_drop_spaces", replayed.lists_drop_spaces},
                      {"broken_lists", replayed.broken_lists},
                      {"too_long", replayed.too_long}};
}

ReplayedAnswer replayed_from_json(const Json& json) {
  ReplayedAnswer replayed{.generated = json.at("generated").integer(),
                          .cached = json.at("cached").integer(),
                          .overlapped = json.at("overlapped").boolean(),
                          .lists_drop_spaces = json["lists_drop_spaces"] == Json(true),
                          .too_long = json["too_long"] == Json(true)};
  for (const Json& stored : json.at("steps").items()) {
    Step& step = replayed.steps[stored.at("at").integer()];
    step = {.token = stored.at("token").text(), .decoded = stored.at("decoded").boolean()};
    for (const auto& [token, logprob] : stored.at("top").members()) {
      step.top.emplace_hint(step.top.end(), token, logprob.number());
    }
    replayed.broken_lists += step.is_broken() ? 1 : 0;
  }
  replayed.broken_lists =
      std::max(replayed.broken_lists, json["broken_lists"].if_integer().value_or(0));
  return replayed;
}

Json to_json(const Passage& passage) {
  return Json::Object{{"name", passage.name},
                      {"kind", passage.kind},
                      {"round", passage.round},
                      {"rung", passage.rung},
                      {"cold", passage.cold},
                      {"loaded", passage.loaded},
                      {"prompt", passage.prompt},
                      {"lead", passage.lead},
                      {"known", passage.known},
                      {"prompt_ids", spelled(passage.prompt_ids)},
                      {"answer_ids", spelled(passage.answer_ids)},
                      {"prompt_tokens", passage.prompt_tokens},
                      {"answer", to_json(passage.answer)}};
}

Passage passage_from_json(const Json& json) {
  Passage passage{json.at("name").text(),
                  json.at("kind").text(),
                  static_cast<size_t>(json.at("round").integer()),
                  json.at("rung").integer(),
                  json.at("cold").boolean(),
                  json.at("loaded").boolean(),
                  json.at("prompt").text(),
                  json.at("lead").text(),
                  json.at("known").text(),
                  ids_in(json.at("prompt_ids")),
                  ids_in(json.at("answer_ids")),
                  json.at("prompt_tokens").integer(),
                  replayed_from_json(json.at("answer"))};
  const std::map<size_t, Step>& steps = passage.answer.steps;
  if ((!steps.empty() && steps.rbegin()->first + 1 != steps.size()) ||
      (!passage.prompt_ids.empty() && passage.answer_ids.size() != steps.size())) {
    throw DataError("the answer of passage " + passage.name + " has gaps");
  }
  return passage;
}

std::string_view name_of(Route route) {
  return route_names.at(static_cast<size_t>(route));
}

Route parse_route(std::string_view name) {
  const auto* found = std::ranges::find(route_names, name);
  if (found == route_names.end()) {
    throw DataError("unknown route \"" + std::string(name) + "\"");
  }
  return static_cast<Route>(found - route_names.begin());
}

}  // namespace quantgate::drift

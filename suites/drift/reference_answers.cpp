#include "suites/drift/reference_answers.hpp"

#include <fmt/core.h>

#include "core/record.hpp"

namespace quantgate::drift {
namespace {

Json by_name(const std::vector<Passage>& set, const std::vector<Walk>& walks) {
  Json::Object all;
  for (size_t i = 0; i < walks.size(); ++i) {
    all[set.at(i).name] = to_json(walks[i]);
  }
  return all;
}

void read_walks(const Json& stored, std::map<std::string, Walk>& walks) {
  for (const auto& [name, walk] : stored.members()) {
    walks[name] = walk_from_json(walk);
  }
}

}  // namespace

Json plan_of(const Anchor& anchor) {
  return Json::Object{{"id", anchor.id},
                      {"route", name_of(anchor.route)},
                      {"rounds", anchor.rounds},
                      {"target", quantgate::to_json(anchor.target)},
                      {"sample_ids", anchor.sample_ids}};
}

std::string plan_key() {
  return fmt::format("{}/plan", anchor_prefix);
}

Json stored_set(const std::vector<Passage>& set, const std::vector<Walk>& rereads) {
  Json::Array passages;
  for (const Passage& passage : set) {
    passages.push_back(to_json(passage));
  }
  return Json::Object{{"passages", passages}, {"rereads", by_name(set, rereads)}};
}

Json stored_walks(const std::vector<Passage>& set, const std::vector<Walk>& walks,
                  const std::vector<Walk>& rereads) {
  return Json::Object{{"walks", by_name(set, walks)}, {"rereads", by_name(set, rereads)}};
}

std::string set_key(const char* prefix, size_t number) {
  return fmt::format("{}/set/{:03}", prefix, number);
}

std::string anchor_id(const Observations& observations) {
  return observations.contains(plan_key()) ? observations.at(plan_key())["id"].text_or("") : "";
}

Anchor read_anchor(const Observations& observations) {
  const Json& plan = observations.at(plan_key());
  Anchor anchor{plan.at("id").text(), parse_route(plan.at("route").text()),
                static_cast<size_t>(plan.at("rounds").integer()),
                settings_from_json(plan.at("target"))};
  for (const Json& id : plan.at("sample_ids").items()) {
    anchor.sample_ids.push_back(id.integer());
  }
  for (const auto& [key, stored] : observations.under(fmt::format("{}/set", anchor_prefix))) {
    std::vector<Passage>& set = anchor.sets.emplace_back();
    for (const Json& passage : stored.at("passages").items()) {
      set.push_back(passage_from_json(passage));
      anchor.trail.walks[set.back().name] = set.back().answer;
    }
    read_walks(stored.at("rereads"), anchor.trail.rereads);
  }
  return anchor;
}

Trail read_trail(const Observations& observations) {
  Trail trail;
  for (const auto& [key, stored] : observations.under(fmt::format("{}/set", trail_prefix))) {
    read_walks(stored.at("walks"), trail.walks);
    read_walks(stored.at("rereads"), trail.rereads);
  }
  return trail;
}

}  // namespace quantgate::drift

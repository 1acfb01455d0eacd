#include "suites/drift/reference_answers.hpp"

#include <fmt/core.h>

#include "core/record.hpp"

namespace quantgate::drift {
namespace {

Json by_name(const std::vector<Passage>& set, const std::vector<ReplayedAnswer>& replayed_answers) {
  Json::Object all;
  for (size_t i = 0; i < replayed_answers.size(); ++i) {
    all[set.at(i).name] = to_json(replayed_answers[i]);
  }
  return all;
}

void read_replayed(const Json& stored, std::map<std::string, ReplayedAnswer>& replayed_answers) {
  for (const auto& [name, replayed] : stored.members()) {
    replayed_answers[name] = replayed_from_json(replayed);
  }
}

}  // namespace

Json plan_of(const ReferenceAnswers& reference_answers) {
  return Json::Object{{"id", reference_answers.id},
                      {"route", name_of(reference_answers.route)},
                      {"rounds", reference_answers.rounds},
                      {"target", quantgate::to_json(reference_answers.target)},
                      {"sample_ids", reference_answers.sample_ids}};
}

std::string plan_key() {
  return fmt::format("{}/plan", answers_prefix);
}

Json stored_set(const std::vector<Passage>& set, const std::vector<ReplayedAnswer>& rereads) {
  Json::Array passages;
  for (const Passage& passage : set) {
    passages.push_back(to_json(passage));
  }
  return Json::Object{{"passages", passages}, {"rereads", by_name(set, rereads)}};
}

Json stored_replay(const std::vector<Passage>& set,
                   const std::vector<ReplayedAnswer>& replayed_answers,
                   const std::vector<ReplayedAnswer>& rereads) {
  return Json::Object{{"walks", by_name(set, replayed_answers)},
                      {"rereads", by_name(set, rereads)}};
}

std::string set_key(const char* prefix, size_t number) {
  return fmt::format("{}/set/{:03}", prefix, number);
}

std::string answers_id(const Observations& observations) {
  return observations.contains(plan_key()) ? observations.at(plan_key())["id"].text_or("") : "";
}

ReferenceAnswers read_reference_answers(const Observations& observations) {
  const Json& plan = observations.at(plan_key());
  ReferenceAnswers reference_answers{plan.at("id").text(), parse_route(plan.at("route").text()),
                                     static_cast<size_t>(plan.at("rounds").integer()),
                                     settings_from_json(plan.at("target"))};
  for (const Json& id : plan.at("sample_ids").items()) {
    reference_answers.sample_ids.push_back(id.integer());
  }
  for (const auto& [key, stored] : observations.under(fmt::format("{}/set", answers_prefix))) {
    std::vector<Passage>& set = reference_answers.sets.emplace_back();
    for (const Json& passage : stored.at("passages").items()) {
      set.push_back(passage_from_json(passage));
      reference_answers.replay.replayed_answers[set.back().name] = set.back().answer;
    }
    read_replayed(stored.at("rereads"), reference_answers.replay.rereads);
  }
  return reference_answers;
}

Replay read_replay(const Observations& observations) {
  Replay replay;
  for (const auto& [key, stored] : observations.under(fmt::format("{}/set", replay_prefix))) {
    read_replayed(stored.at("walks"), replay.replayed_answers);
    read_replayed(stored.at("rereads"), replay.rereads);
  }
  return replay;
}

}  // namespace quantgate::drift

#include "suites/reference_model/scoring.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace quantgate::reference_model {
namespace {

Json sequence_of(const ServedAnswer& answer, const Sample& sample) {
  std::vector<int64_t> ids = answer.prompt_ids;
  ids.insert(ids.end(), answer.ids.begin(), answer.ids.end() - 1);
  std::vector<size_t> scored(answer.ids.size());
  std::iota(scored.begin(), scored.end(), answer.prompt_ids.size() - 1);
  std::vector<size_t> decoded(scored.begin() + 1, scored.end());
  std::erase(decoded, scored.front() + answer.resumed_at);
  return Json::Object{{"ids", ids},
                      {"scored", scored},
                      {"decoded", decoded},
                      {"candidates", sample.candidates_of(answer)}};
}

void store(AuditClient& client, const Json& scores, const std::vector<const ServedAnswer*>& answers,
           const Json::Array& passes, double seconds) {
  Json::Object candidates;
  Json::Object logits;
  for (const Json& pass : passes) {
    const std::string name = pass.at("name").text();
    Json::Object by_answer;
    for (const Json& index : pass.at("sequences").items()) {
      const std::string& answer = answers.at(index.integer())->name;
      by_answer[answer] = as_text(scores.at("logits").at(name)[index.dump()].items_or_none());
      if (name == reference_pass) {
        candidates[answer] = as_text(scores.at("candidates").at(index.dump()));
      }
    }
    logits[name] = by_answer;
  }
  const size_t number = client.observations().under(client.key(scores_name)).size();
  client.remember(numbered(scores_name, number),
                  Json::Object{{"candidates", candidates},
                               {"logits", logits},
                               {"spellings",
                                candidates.empty() ? Json(Json::Object()) : scores.at("spellings")},
                               {"seconds", seconds}});
}

}  // namespace

void identify_tokens(AuditClient& client, Scorer& scorer, size_t round) {
  Json::Array asked;
  const std::vector<ServedAnswer> answers = answers_of(client, round);
  for (ServedAnswer answer : answers) {
    answer.lists.clear();
    asked.push_back(to_json(answer));
  }
  const Json::Array read = scorer.ask("identify", {{"answers", asked}}).at("answers").items();
  Json::Object by_name;
  for (size_t i = 0; i < answers.size(); ++i) {
    by_name[answers[i].name] = read.at(i);
  }
  client.remember(numbered(tokens_name, round), by_name);
}

void run_passes(AuditClient& client, Scorer& scorer, const Sample& sample, const Wanted& wanted) {
  std::vector<const ServedAnswer*> answers;
  Json::Array sequences;
  Json::Array passes;
  for (const auto& [pass, lacking] : wanted.passes) {
    std::vector<size_t> indices;
    for (const ServedAnswer* answer : lacking) {
      indices.push_back(std::ranges::find(answers, answer) - answers.begin());
      if (indices.back() == answers.size()) {
        answers.push_back(answer);
        sequences.push_back(sequence_of(*answer, sample));
      }
    }
    passes.push_back(
        with_default(with_default(pass.fields, "name", pass.name), "sequences", indices));
  }
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const int64_t listed = client.at(route_name).at("listed").integer();
  const Json scores = scorer.ask(
      "score", {{"sequences", sequences}, {"passes", passes}, {"listed", listed > 0 ? listed : 20}},
      [&](double share) {
        client.audit().forecast.expect_seconds(share > 0.01 ? seconds() * (1 - share) / share : 0);
        client.show_progress(static_cast<size_t>(1000 * share), 1000);
      });
  client.audit().forecast.expect_seconds(0);
  store(client, scores, answers, passes, seconds());
}

}  // namespace quantgate::reference_model

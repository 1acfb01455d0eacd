#include "suites/reference_model/observing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <numeric>

#include "core/hub_cache.hpp"
#include "core/text.hpp"
#include "core/user_files.hpp"
#include "runners/reference_model/scorer.hpp"
#include "suites/reference_model/diagnosis.hpp"
#include "suites/reference_model/recording.hpp"

namespace quantgate::reference_model {
namespace {

constexpr const char* recorded_name = "/reference-model/recorded";
constexpr const char* doubt_name = "/reference-model/doubt";
constexpr int64_t usual_page = 16;

// "qwen3-8b", of a path, a Hub name or a folder of the Hub's cache.
std::string last_name(std::string model) {
  model =
      replace_all(model.substr(0, std::min(model.find("/snapshots/"), model.find('@'))), "--", "/");
  std::vector<std::string> parts = split(lower_case(model), '/');
  std::erase(parts, "");
  return parts.empty() ? "" : parts.back();
}

std::string doubt_about(const Audit& audit) {
  const std::string& reference = audit.options.reference.model.value_or("");
  const std::string served = value_of(audit.settings, "model_path")
                                 .value_or(value_of(audit.settings, "model").value_or(""));
  const bool is_the_same = value_of(audit.settings, "reference") == "served" ||
                           last_name(served) == last_name(reference) ||
                           (audit.served_model && is_same_file(resolve_model(*audit.served_model),
                                                               resolve_model(reference)));
  return is_the_same ? ""
                     : fmt::format("the server names its model {}, and the reference is {}", served,
                                   reference);
}

Twins twins_for(const Settings& settings, const StoredModel& model, const ServedWeights& weights) {
  const ModelConfig& config = model.config;
  const auto dtype_in = [](const Json& json) {
    return json["dtype"].text_or(json["torch_dtype"].text_or(""));
  };
  const std::string dtype = dtype_in(config.text);
  return twins_of(settings,
                  {weights.activation_formats(), dtype.empty() ? dtype_in(config.whole) : dtype,
                   model.checkpoint.ggml != nullptr, config.size({"interleaved_rotary_rows"}) > 0});
}

Json plan_for(AuditClient& client, const Scorer& scorer) {
  const Audit& audit = client.audit();
  const Twins twins = twins_for(audit.settings, scorer.model(), scorer.weights());
  Json::Array candidates;
  std::ranges::transform(twins.candidates, std::back_inserter(candidates),
                         [](const Twin& twin) { return to_json(twin); });
  // A larger page has too few edges in the sample, and kernels cut it into ones of 16 or more.
  const int64_t page = audit.count("block_size").value_or(usual_page);
  Json::Object plan = scorer.description().members();
  plan.insert({{"twins", candidates},
               {"unknown", twins.unknown},
               {"page", page > 1 && page <= 128 ? page : usual_page},
               {"may_speculate", !describes(audit.settings, "speculation", "off")},
               {"doubt", client.at(doubt_name)},
               {"weights", scorer.weights().digest()}});
  return plan;
}

Json sequence_of(const Answer& answer, const Sample& sample) {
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

class Scoring {
 public:
  Scoring(AuditClient& client, const std::string& model)
      : scorer({model, client.audit().options.reference.python,
                client.audit().options.reference.device,
                client.audit().options.reference.ggml_library}),
        client_(client) {}

  Scorer scorer;

  void identify(size_t round) {
    Json::Array asked;
    const std::vector<Answer> answers = answers_of(client_, round);
    for (Answer answer : answers) {
      answer.lists.clear();
      asked.push_back(to_json(answer));
    }
    const Json::Array read = scorer.ask("identify", {{"answers", asked}}).at("answers").items();
    Json::Object by_name;
    for (size_t i = 0; i < answers.size(); ++i) {
      by_name[answers[i].name] = read.at(i);
    }
    client_.remember(numbered(tokens_name, round), by_name);
  }

  void run(const Sample& sample, const Wanted& wanted) {
    std::vector<const Answer*> answers;
    Json::Array sequences;
    Json::Array passes;
    for (const auto& [pass, lacking] : wanted.passes) {
      std::vector<size_t> indices;
      for (const Answer* answer : lacking) {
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
    const int64_t listed = client_.at(route_name).at("listed").integer();
    const Json scores = scorer.ask(
        "score",
        {{"sequences", sequences}, {"passes", passes}, {"listed", listed > 0 ? listed : 20}},
        [&](double share) {
          client_.audit().forecast.expect_seconds(share > 0.01 ? seconds() * (1 - share) / share
                                                               : 0);
          client_.show_progress(static_cast<size_t>(1000 * share), 1000);
        });
    client_.audit().forecast.expect_seconds(0);
    store(scores, answers, passes, seconds());
  }

 private:
  void store(const Json& scores, const std::vector<const Answer*>& answers,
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
    const size_t number = client_.observations().under(client_.key(scores_name)).size();
    client_.remember(numbered(scores_name, number),
                     Json::Object{{"candidates", candidates},
                                  {"logits", logits},
                                  {"spellings", candidates.empty() ? Json(Json::Object())
                                                                   : scores.at("spellings")},
                                  {"seconds", seconds}});
  }

  AuditClient& client_;
};

// What is to be done next.
struct Step {
  Step(const Sample& sample, const Plan& plan) : wanted(sample) {
    if (!sample.answers.mismatch.empty() || sample.answers.sure.empty()) {
      return;
    }
    const std::optional<FirstLook> look = FirstLook::take(sample, plan, wanted);
    if (!look || !wanted.passes.empty()) {
      return;
    }
    if (look->shows_a_fault()) {
      const Diagnosis asking(sample, plan, *look, wanted);
    } else {
      wants_a_round =
          !look->left_open().empty() && sample.answers.rounds < plan.twins.most_rounds();
    }
  }

  Wanted wanted;
  bool wants_a_round = false;
};

bool is_finished(const AuditClient& client) {
  if (!client.has(plan_name) || !client.has(numbered(tokens_name, 0))) {
    return false;
  }
  const Sample sample(client);
  const Step step(sample, Plan(client.at(plan_name)));
  return step.wanted.passes.empty() &&
         (!step.wants_a_round ||
          (client.audit().has_no_server && sample.answers.rounds == rounds_in(client)));
}

// All that the scoring may come to need.
void record_for_later(AuditClient& client) {
  const ReferenceOptions& options = client.audit().options.reference;
  const StoredModel model(options.model.value_or(""), options.ggml_library);
  const Twins twins = twins_for(client.audit().settings, model, ServedWeights(model));
  for (size_t round = 0; round < twins.most_rounds(); ++round) {
    record_round(client, round);
  }
  client.remember(recorded_name, true);
}

void record_and_score(AuditClient& client) {
  Scoring scoring(client, client.audit().options.reference.model.value_or(""));
  const Json stored = client.remember(plan_name, plan_for(client, scoring.scorer));
  if (stored.at("weights") != Json(scoring.scorer.weights().digest())) {
    throw CheckError("--reference has other weights than the run began with; give it those again");
  }
  const Plan plan(stored);
  for (size_t round = 0;; ++round) {
    if (client.audit().has_no_server && round >= rounds_in(client)) {
      return;
    }
    record_round(client, round);
    if (!client.has(numbered(tokens_name, round))) {
      scoring.identify(round);
    }
    while (true) {
      const Sample sample(client);
      const Step step(sample, plan);
      if (step.wanted.passes.empty() && !step.wants_a_round) {
        return;
      }
      if (step.wanted.passes.empty()) {
        break;
      }
      scoring.run(sample, step.wanted);
    }
  }
}

}  // namespace

void observe_server(AuditClient& client) {
  Audit& audit = client.audit();
  if (!audit.options.reference.model) {
    throw CheckError("it has no model to go by; give --reference MODEL");
  }
  if (is_finished(client)) {
    return;
  }
  // The next check would meet the same.
  if (!audit.reference_failure.empty()) {
    throw CheckError(audit.reference_failure);
  }
  try {
    client.remember(doubt_name, doubt_about(audit));
    if (audit.options.reference.scores_later) {
      record_for_later(client);
      throw CheckError(
          "the answers are recorded, and not scored; resume the run, on any machine that has the "
          "model");
    }
    record_and_score(client);
  } catch (const UsageError& error) {
    audit.reference_failure = error.what();
    throw CheckError(error.what());
  } catch (const CheckError& error) {
    audit.reference_failure = error.what();
    throw;
  }
}

void observe_split(AuditClient& client) {
  observe_server(client);
  const ReferenceOptions& options = client.audit().options.reference;
  const Plan plan(client.at(plan_name));
  for (const bool is_original : {false, true}) {
    const Sample sample(client);
    Wanted wanted(sample);
    const std::optional<FirstLook> look = FirstLook::take(sample, plan, wanted);
    wanted.passes.clear();
    if (look && !wanted.has(is_original ? plan.plain(original_pass) : with_no_cache(look->twin),
                            look->near)) {
      Scoring(client, (is_original ? options.original : options.model).value_or(""))
          .run(sample, wanted);
    }
  }
}

bool needs_only_scoring(const RunRecord& record) {
  return record.observations.contains(std::string(recorded_name).substr(1)) &&
         std::ranges::all_of(record.checks, [](const CheckRow& row) {
           return row.observed_in_full || row.id.starts_with("reference/");
         });
}

}  // namespace quantgate::reference_model

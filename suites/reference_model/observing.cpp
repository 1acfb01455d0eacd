#include "suites/reference_model/observing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/hub_cache.hpp"
#include "core/text.hpp"
#include "core/user_files.hpp"
#include "suites/reference_model/next_step.hpp"
#include "suites/reference_model/recording.hpp"
#include "suites/reference_model/scoring.hpp"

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

Scorer::Launch launch_of(const ReferenceOptions& options, const std::optional<std::string>& model) {
  return {model.value_or(""), options.python, options.device, options.ggml_library};
}

bool is_finished(const AuditClient& client) {
  if (!client.has(plan_name) || !client.has(numbered(tokens_name, 0))) {
    return false;
  }
  const Sample sample(client);
  const NextStep step(sample, Plan(client.at(plan_name)));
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
  const ReferenceOptions& options = client.audit().options.reference;
  Scorer scorer(launch_of(options, options.model));
  const Json stored = client.remember(plan_name, plan_for(client, scorer));
  if (stored.at("weights") != Json(scorer.weights().digest())) {
    throw CheckError("--reference has other weights than the run began with; give it those again");
  }
  const Plan plan(stored);
  for (size_t round = 0;; ++round) {
    if (client.audit().has_no_server && round >= rounds_in(client)) {
      return;
    }
    record_round(client, round);
    if (!client.has(numbered(tokens_name, round))) {
      identify_tokens(client, scorer, round);
    }
    while (true) {
      const Sample sample(client);
      const NextStep step(sample, plan);
      if (step.wanted.passes.empty() && !step.wants_a_round) {
        return;
      }
      if (step.wanted.passes.empty()) {
        break;
      }
      run_passes(client, scorer, sample, step.wanted);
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
      Scorer scorer(launch_of(options, is_original ? options.original : options.model));
      run_passes(client, scorer, sample, wanted);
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

#include "core/reproduction.hpp"

#include <set>

#include "core/errors.hpp"
#include "core/findings.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// One fault fails many checks, and each case may hold megabytes.
constexpr size_t most_causes = 3;

std::string key_of(const CheckRow& check) {
  return "reproduction/" + check.id;
}

// The first check of each cause. Those that name none are symptoms, if any other does.
std::vector<CheckRow> worth_shrinking(const RunRecord& record) {
  std::vector<CheckRow> chosen;
  std::set<std::string> causes;
  for (const CheckRow& check : by_severity(record.checks)) {
    const std::string cause = cause_of(check.judgement);
    const bool is_a_symptom =
        !check.judgement.evidence.cause.has_value() && !chosen.empty() && record.command == "probe";
    if (check.judgement.verdict == Verdict::fail && !is_a_symptom &&
        causes.insert(cause.empty() ? check.id : cause).second) {
      chosen.push_back(check);
    }
  }
  return chosen;
}

}  // namespace

Json to_json(const Reproduction& reproduction) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(reproduction.tensors.data());
  return Json::Object{{"original", reproduction.original},
                      {"smallest", reproduction.smallest},
                      {"trigger", reproduction.trigger},
                      {"has_only_our_text", reproduction.has_only_our_text},
                      {"failures", reproduction.failures},
                      {"trials", reproduction.trials},
                      {"expected", reproduction.expected},
                      {"actual", reproduction.actual},
                      {"script", reproduction.script},
                      {"limitation", reproduction.limitation},
                      {"instructions", reproduction.instructions},
                      {"tensors", to_hex({bytes, reproduction.tensors.size()})}};
}

std::optional<Reproduction> reproduction_of(const RunRecord& record, const CheckRow& check) {
  if (!record.observations.contains(key_of(check))) {
    return std::nullopt;
  }
  try {
    const Json& json = record.observations.at(key_of(check));
    const std::vector<uint8_t> tensors = from_hex(json.at("tensors").text());
    return Reproduction{json.at("original").text(),       json.at("smallest").text(),
                        json["trigger"].text_or(""),      json.at("failures").integer(),
                        json.at("trials").integer(),      json.at("expected").text(),
                        json.at("actual").text(),         json.at("script").text(),
                        json.at("limitation").text(),     json.at("instructions"),
                        {tensors.begin(), tensors.end()}, json["has_only_our_text"] == Json(true)};
  } catch (const DataError& error) {
    throw UsageError("the record's " + key_of(check) + " is damaged: " + error.what() +
                     "; run the check again");
  }
}

void lead_with_the_trigger(const Observations& observations, CheckRow& check) {
  if (check.judgement.verdict != Verdict::fail || !observations.contains(key_of(check))) {
    return;
  }
  const std::string trigger = observations.at(key_of(check))["trigger"].text_or("");
  if (std::string& summary = check.judgement.summary;
      !trigger.empty() && !summary.starts_with(trigger)) {
    summary = trigger + "; " + summary;
  }
}

bool add_reproductions(RunRecord& record, const Shrinker& shrink, std::chrono::seconds allowed) {
  using Clock = std::chrono::steady_clock;
  const ShrinkDeadline end = Clock::now() + allowed;
  const std::vector<CheckRow> checks = worth_shrinking(record);
  size_t stored = 0;
  for (size_t i = 0; i < checks.size() && stored < most_causes; ++i) {
    const auto shares = static_cast<int64_t>(std::min(checks.size() - i, most_causes - stored));
    std::optional<Reproduction> found;
    try {
      throw_if_interrupted();
      found = shrink(record, checks[i], Clock::now() + (end - Clock::now()) / shares);
    } catch (const Interrupted&) {
      break;
    } catch (const std::exception& error) {
      found = {.limitation = std::string("the case could not be run again: ") + error.what()};
    }
    if (found) {
      record.observations.by_key[key_of(checks[i])] = to_json(*found);
      ++stored;
    }
  }
  for (CheckRow& check : record.checks) {
    lead_with_the_trigger(record.observations, check);
  }
  return stored > 0;
}

}  // namespace quantgate

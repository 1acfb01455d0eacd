#include "gate/matrix/arm_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "gate/compare/comparison.hpp"
#include "gate/drift/checks.hpp"
#include "gate/matrix/blame.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

constexpr int64_t judge_revision = 2;
constexpr size_t log_lines_shown = 12;

std::string digest_of_arm(const Arm& arm) {
  return digest_of(Json(Json::Array{arm.configuration(), arm.expect, arm.declare}).dump());
}

// A record of an earlier version has only `digest`.
std::string change_in(const Json& stored, const std::string& digest, const Digests& now) {
  if (stored["digest"].is_text() && stored["digest"] != Json(digest)) {
    return "its definition";
  }
  Digests before;
  for (const auto& [name, value] : now) {
    before[name] = stored["made_from"][name].text_or(value);
  }
  return first_change(before, now);
}

// Without a matrix, what the file says of an arm stands for its knobs.
Json::Object header_of(const Arm& arm) {
  Arm::Values said = arm.expect;
  said.insert(arm.declare.begin(), arm.declare.end());
  said.insert(arm.sampler.begin(), arm.sampler.end());
  for (auto& [name, value] : said) {
    value = names_a_secret(name) ? std::string(redacted_mark) : without_secrets(value);
  }
  return {
      {"name", arm.name}, {"role", name_of(arm.role)}, {"knobs", arm.knobs}, {"settings", said}};
}

Judgement judge_run(const Json& stored) {
  const RunRecord run = record_from_json(stored.at("run"));
  if (run.checks.empty()) {
    throw DataError("its run has no checks");
  }
  const std::string deciding =
      std::ranges::count(run.checks, reference_id, &CheckRow::id) > 0 ? reference_id : cost_id;
  // The first of the worst, or of those the one that can pass it.
  const CheckRow& row = *std::ranges::max_element(run.checks, {}, [&](const CheckRow& one) {
    return std::pair(one.judgement.verdict, one.id == deciding);
  });
  Judgement judgement{.verdict = run.verdict(),
                      .summary = fmt::format("{}: {}", row.id, row.judgement.summary),
                      .evidence = {.figure = Lines(),
                                   .forks = row.judgement.evidence.forks,
                                   .warnings = Lines(),
                                   .details = {{"record", stored.at("path")}}}};
  Evidence& evidence = judgement.evidence;
  if (judgement.verdict <= Verdict::pass && row.id != deciding) {
    judgement.summary = run.summary();
  }
  if (const std::string cause = cause_of(row.judgement);
      !cause.empty() && judgement.verdict > Verdict::pass) {
    evidence.cause = cause;
  }
  add_findings_of(judgement, run);
  for (const CheckRow& other : run.checks) {
    const Judgement& its = other.judgement;
    if (its.verdict > Verdict::pass && &other != &row) {
      evidence.figure->push_back(fmt::format("also {}: {}", name_of(its.verdict), other.id));
    }
    std::ranges::copy(or_none(its.evidence.warnings), std::back_inserter(*evidence.warnings));
    if (other.id == deciding) {
      judgement.reach = its.reach;
      judgement.metrics = its.metrics;
    }
  }
  evidence.figure->push_back("in full: quantgate report " + shell_quote(stored.at("path").text()));
  return judgement;
}

Judgement judge_stored(const Json& stored) {
  if (stored["skipped"].is_text()) {
    return {Verdict::skipped, stored["skipped"].text()};
  }
  if (stored["error"].is_text()) {
    return {.verdict = Verdict::error,
            .summary = stored["error"].text(),
            .evidence = {.figure = stored.at("log_tail").texts()}};
  }
  Judgement judgement = judge_run(stored);
  const bool is_a_cell = stored["knobs"].is_object() && !stored["knobs"].members().empty();
  const bool is_only_compared_with =
      stored["role"] == Json("baseline") || (stored["role"] == Json("control") && !is_a_cell);
  const bool is_open = judgement.verdict == Verdict::inconclusive;
  // What a yardstick leaves open, each candidate says itself. But a matrix asks about every cell.
  if (is_only_compared_with && judgement.verdict < Verdict::error && !(is_a_cell && is_open)) {
    judgement.verdict = Verdict::measured;
  } else if (is_open && stored["awaits_controls"] == Json(true)) {
    judgement.summary +=
        ". Its controls have not run; once they have, `gate --judge` may decide it";
  }
  return judgement;
}

// The run, or else the last attempt at it.
Json latest(const Observations& observations, const std::string& id) {
  const Json::Object attempts = observations.under("attempt/" + id);
  return observations.contains(id) || attempts.empty() ? observations.at(id)
                                                       : attempts.rbegin()->second;
}

std::string blame_for(const std::vector<ArmRow>& arms) {
  const bool has_matrix =
      std::ranges::any_of(arms, [](const ArmRow& arm) { return !arm.knobs.empty(); });
  std::vector<DecidedArm> decided;
  size_t failed = 0;
  size_t open = 0;
  for (const ArmRow& arm : arms) {
    const DecidedArm one{.knobs = has_matrix ? arm.knobs : arm.settings,
                         .failed = arm.verdict == "fail"};
    failed += one.failed ? 1 : 0;
    const bool is_sound =
        arm.verdict == "pass" || (arm.verdict == "measured" && arm.role != "candidate");
    open += one.failed || is_sound ? 0 : 1;
    if (is_sound || (one.failed && !one.knobs.empty())) {
      decided.push_back(one);
    }
  }
  const std::string rest =
      open > 0 ? fmt::format("; {} undecided", count_of(open, "arm is", "arms are")) : "";
  if (failed == 0) {
    return "no arm fails" + rest;
  }
  if (arms.size() == 1) {
    return "the only arm fails";
  }
  std::vector<std::string> ways;
  for (const Blame& blame : find_blame(decided)) {
    ways.push_back(describe(blame));
  }
  return (ways.empty() ? "the failures follow no one knob, and no pair"
                       : "the failures follow " + join(ways, ", or else ")) +
         rest;
}

std::optional<double> cache_capacity(const Json& stored) {
  return parse_number(stored["run"]["target"]["kv_capacity_tokens"]["value"].text_or(""));
}

Judgement judge_table(const Observations& observations) {
  std::vector<ArmRow> arms;
  std::optional<double> baseline_capacity;
  for (const Json& name : observations.at(arms_table_id).items()) {
    const Json stored = latest(observations, "arm/" + name.text());
    if (stored["skipped"].is_text()) {
      continue;
    }
    const Judgement judgement = judge_stored(stored);
    ArmRow& row =
        arms.emplace_back(ArmRow{.name = stored.at("name").text(),
                                 .role = stored.at("role").text(),
                                 .verdict = std::string(name_of(judgement.verdict)),
                                 .cause = judgement.evidence.cause,
                                 .kl = Json(judgement.metrics)["kl"].if_number(),
                                 .expected_kl = Json(judgement.metrics)["expected_kl"].if_number(),
                                 .knobs = stored.at("knobs").texts_by_key(),
                                 .settings = stored.at("settings").texts_by_key()});
    const std::optional<double> capacity = cache_capacity(stored);
    baseline_capacity = stored["role"] == Json("baseline") ? capacity : baseline_capacity;
    if (capacity && baseline_capacity > 0) {
      row.capacity_gain = *capacity / *baseline_capacity;
    }
  }
  if (arms.empty()) {
    return {Verdict::skipped, "no arm was run"};
  }
  return {.verdict = Verdict::measured, .summary = blame_for(arms), .evidence = {.arms = arms}};
}

}  // namespace

Check gate_check(const std::string& id) {
  if (id == arms_table_id) {
    return {.id = id, .judge_revision = judge_revision, .judge = judge_table};
  }
  return {.id = id,
          .judge_revision = judge_revision,
          .judge = [id](const Observations& all) { return judge_stored(latest(all, id)); },
          .keeps_partial_evidence = true};
}

Json stored_arm(const Arm& arm, const PartOfGate& part) {
  Json::Object stored = header_of(arm);
  stored.insert({{"digest", digest_of_arm(arm)},
                 {"made_from", part.made_from},
                 {"path", part.path},
                 {"run", part.run},
                 {"awaits_controls", part.awaits_controls}});
  return stored;
}

Json stored_step(const GateStep& step, const PartOfGate& part) {
  return Json::Object{{"digest", digest_of(Json(step.arguments).dump())},
                      {"made_from", part.made_from},
                      {"path", part.path},
                      {"run", part.run}};
}

std::string change_since(const Json& stored, const Arm& arm, const Digests& now) {
  return change_in(stored, digest_of_arm(arm), now);
}

std::string change_since(const Json& stored, const GateStep& step, const Digests& now) {
  return change_in(stored, digest_of(Json(step.arguments).dump()), now);
}

Json stored_skip(const std::string& reason) {
  return Json::Object{{"skipped", reason}};
}

std::string attempt_key(const std::string& id, const Observations& observations) {
  return fmt::format("attempt/{}/{:04}", id, observations.under("attempt/" + id).size());
}

Json stored_attempt(const Arm& arm, const std::string& error, const std::vector<std::string>& log) {
  Json::Object stored = header_of(arm);
  const auto shown = static_cast<ptrdiff_t>(std::min(log.size(), log_lines_shown));
  stored.insert({{"error", error}, {"log_tail", std::vector(log.end() - shown, log.end())}});
  return stored;
}

}  // namespace quantgate

#include "suites/packs/score.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/detector/detector.hpp"
#include "suites/packs/catalog.hpp"
#include "suites/packs/grade.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

struct Sheet {
  Json::Array rows;
  std::vector<std::string> misses_told;
  std::vector<std::string> too_long;
  std::map<Miss, size_t> counts;
  std::map<std::string, int64_t> grader_revisions;
  EndingCounts endings;
  size_t graded = 0;
  size_t with_reasoning = 0;
  size_t with_tools = 0;
  size_t with_calls = 0;
  size_t with_pass_mark = 0;
  std::vector<double> prompt_tokens;

  void add(const std::string& id, size_t repeat, const Grade& result) {
    const bool is_graded = result.miss != Miss::infrastructure;
    Json::Object row{
        {"id", id}, {"repeat", repeat}, {"passed", is_graded ? Json(result.passed()) : Json()}};
    if (!result.passed()) {
      row["failure"] = name_of(result.miss);
      row["detail"] = result.detail;
      misses_told.push_back(fmt::format("{} {}: {}", id, name_of(result.miss), result.detail));
    }
    if (!result.benchlocal_mode.empty()) {
      row["failure_mode"] = result.benchlocal_mode;
    }
    rows.emplace_back(row);
    ++counts[result.miss];
    graded += is_graded ? 1 : 0;
  }

  void set_apart(const std::string& id, size_t repeats) {
    constexpr const char* detail = "not run: it does not fit the server's context";
    for (size_t repeat = 1; repeat <= repeats; ++repeat) {
      rows.emplace_back(Json::Object{{"id", id},
                                     {"repeat", repeat},
                                     {"passed", Json()},
                                     {"failure", "too_long"},
                                     {"detail", detail}});
    }
    misses_told.push_back(fmt::format("{} {}", id, detail));
    too_long.push_back(id);
  }

  void count_ending(const std::string& id, const Exchange& exchange, bool passed) {
    const Reply& reply = exchange.reply;
    if (reply.finish_reason.empty() && reply.text_bytes() == 0) {
      return;  // a sandbox asked the model itself, or an import holds only the verdict
    }
    Symptom symptom = classify(reply, exchange.request);
    // An agent that has done its work needs no last word.
    if (passed && exchange.turns > 1 && symptom.kind <= Ending::empty) {
      symptom = {};
    }
    endings.add(symptom, exchange.key, id);
  }

  void note(const Exchange& exchange) {
    const std::string grader = exchange.expected.at("grader").text();
    grader_revisions[grader] = grader_revision(grader);
    if (exchange.request.is_null()) {
      return;
    }
    const Reply& reply = exchange.reply;
    with_reasoning += reply.thoughts().empty() ? 0 : 1;
    with_tools += exchange.request["tools"].items_or_none().empty() ? 0 : 1;
    with_calls += !reply.tool_calls.empty() || exchange.turns > 1 ? 1 : 0;
    with_pass_mark +=
        grader == "benchlocal-verdict" && reply.text().find("BENCHLOCAL_PASS") != std::string::npos
            ? 1
            : 0;
    if (reply.prompt_tokens) {
      prompt_tokens.push_back(static_cast<double>(*reply.prompt_tokens));
    }
  }
};

Sheet grade_all(const CheckResults& results, const PackPlan& plan) {
  Sheet sheet;
  for (const std::string& id : plan.ids) {
    const bool is_set_apart = is_too_long(results, id, plan.repeats);
    if (is_set_apart) {
      sheet.set_apart(id, plan.repeats);
    }
    for (size_t repeat = 1; repeat <= plan.repeats; ++repeat) {
      if (results.has(result_name(id, repeat))) {
        const Exchange exchange = results.exchange(result_name(id, repeat));
        const Grade result = grade(exchange);
        sheet.count_ending(id, exchange, result.passed());
        if (!is_set_apart) {
          sheet.add(id, repeat, result);
          sheet.note(exchange);
        }
      } else if (!is_set_apart && results.has(mishap_name(id, repeat))) {
        sheet.add(id, repeat, {Miss::infrastructure, results.at(mishap_name(id, repeat)).text()});
      }
    }
  }
  return sheet;
}

std::vector<std::string> doubts_about(Sheet& sheet, const PackPlan& plan) {
  std::vector<std::string> doubts = plan.warnings;
  const size_t replies = sheet.endings.replies();
  const auto doubt = [&](bool holds, std::string text) {
    if (holds) {
      doubts.push_back(std::move(text));
    }
  };
  doubt(!sheet.too_long.empty(), fmt::format("not run, as too long for the server's context: {}",
                                             excerpt(join(sheet.too_long, ", "), 300)));
  doubt(sheet.with_tools >= 5 && sheet.with_calls == 0,
        "no reply held a tool call; check that the server has a tool parser for this model");
  doubt(4 * sheet.counts[Miss::out_of_budget] > sheet.graded,
        fmt::format("{} of {} ran out of budget; raise --max-tokens",
                    sheet.counts[Miss::out_of_budget], sheet.graded));
  doubt(plan.thinking == true && replies > 0 && sheet.with_reasoning == 0,
        "thinking was asked for, and no reply shows any");
  doubt(plan.thinking == false && sheet.with_reasoning > 0,
        fmt::format("thinking was turned off, and {} of {} replies show some", sheet.with_reasoning,
                    replies));
  doubt(sheet.with_pass_mark > 0,
        "a reply holds BENCHLOCAL_PASS, which benchlocal's sandboxes pass unread");
  return doubts;
}

void add_score(Judgement& judgement, Sheet& sheet, const PackPlan& plan) {
  const size_t too_long = sheet.too_long.size() * plan.repeats;
  const size_t planned = std::max(plan.ids.size(), plan.whole_count) * plan.repeats - too_long;
  const size_t passed = sheet.counts[Miss::none];
  std::map<std::string, double>& metrics = judgement.metrics;
  metrics["passed"] = static_cast<double>(passed);
  metrics["graded"] = static_cast<double>(sheet.graded);
  metrics["planned"] = static_cast<double>(planned);
  metrics["repeats"] = static_cast<double>(plan.repeats);
  metrics["too_long"] = static_cast<double>(too_long);
  for (const Miss miss : all_misses) {
    metrics[name_of(miss)] = static_cast<double>(sheet.counts[miss]);
  }
  if (!sheet.prompt_tokens.empty()) {
    metrics["median_prompt_tokens"] = median(sheet.prompt_tokens);
  }
  if (planned == 0 && too_long > 0) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format(
        "no score: none of {} fits the server's context; serve the model with a longer one",
        count_of(sheet.too_long.size(), "scenario", "scenarios"));
    return;
  }
  if (sheet.graded < planned) {
    judgement.summary = fmt::format("no score: {} of {} were graded, and {} of those passed",
                                    sheet.graded, planned, passed);
    // A run of ours that lacks some is unfinished, or was stopped by a comparison that is settled.
    if (plan.source == imported_source) {
      judgement.verdict = std::max(judgement.verdict, Verdict::inconclusive);
    }
    return;
  }
  const Interval interval = repeated_rate_interval({passed, planned}, plan.repeats);
  metrics["score"] = metrics["passed"] / metrics["planned"];
  metrics["score_low"] = interval.low;
  metrics["score_high"] = interval.high;
  judgement.summary =
      fmt::format("{} of {} passed: {:.0f}% (95% interval {:.0f}% to {:.0f}%)", passed, planned,
                  100 * metrics["score"], 100 * interval.low, 100 * interval.high);
  if (too_long > 0) {
    judgement.summary += fmt::format("; {} more did not fit the server's context", too_long);
  }
}

// The score is of the scenarios that fit, which are the easier ones.
void hold_to_the_plan(Judgement& judgement, const Sheet& sheet, const PackPlan& plan) {
  if (judgement.verdict != Verdict::measured) {
    return;
  }
  if (10 * sheet.too_long.size() > (plan.context > 0 ? 0 : plan.ids.size())) {
    withhold_pass(judgement, plan.context > 0 ? "lower --context"
                                              : "that is over a tenth, so serve a longer one");
  }
  // Sizing is rough, and a prompt has its task beside the material.
  if (const auto shortest = std::ranges::min_element(sheet.prompt_tokens);
      shortest != sheet.prompt_tokens.end() &&
      *shortest < 0.7 * static_cast<double>(plan.context)) {
    withhold_pass(judgement, fmt::format("the server counted only {:.0f} tokens of a prompt, so "
                                         "raise its context or lower --context from {}",
                                         *shortest, plan.context));
  }
}

std::string reach_of(const Sheet& sheet, const PackPlan& plan) {
  std::string length;
  if (plan.context > 0) {
    length =
        sheet.prompt_tokens.empty()
            ? fmt::format(", in about {} tokens of other material, which the server did not count",
                          plan.context)
            : fmt::format(", in prompts of a median of {:.0f} tokens", median(sheet.prompt_tokens));
  }
  return fmt::format(
      "Pack: {}, {}{}. A score alone is neither good nor bad.",
      count_of((sheet.graded + plan.repeats - 1) / plan.repeats, "scenario", "scenarios"),
      count_of(plan.repeats, "time", "times"), length);
}

RateLimit limit_of(const CheckResults& results, const PackPlan& plan) {
  RateLimit limit =
      loop_limit(results, audit_share::packs.level(std::max(plan.among, built_in_packs().size())));
  limit.one_flood_fails = false;  // a weak model does that on tasks that are beyond it
  return limit;
}

}  // namespace

bool is_too_long(const CheckResults& results, const std::string& id, size_t repeats) {
  for (size_t repeat = 1; repeat <= repeats; ++repeat) {
    if (results.has(too_long_name(id, repeat)) && !results.has(result_name(id, repeat))) {
      return true;
    }
  }
  return false;
}

Judgement judge_pack(const CheckResults& results) {
  if (results.has("skipped")) {
    return {Verdict::skipped, results.at("skipped").text()};
  }
  const PackPlan plan = plan_from_json(results.at("plan"));
  Sheet sheet = grade_all(results, plan);
  Judgement judgement{.verdict = sheet.graded > 0 ? Verdict::measured : Verdict::error};
  add_score(judgement, sheet, plan);
  judgement.evidence = {.table = sheet.misses_told,
                        .warnings = doubts_about(sheet, plan),
                        .scenarios = sheet.rows,
                        .details = {{"pack_source", plan.source},
                                    {"pack_revision", plan.revision},
                                    {"grader_revisions", sheet.grader_revisions}}};
  judgement.reach = reach_of(sheet, plan);
  hold_to_the_plan(judgement, sheet, plan);
  sheet.endings.hold(judgement, limit_of(results, plan),
                     "run more scenarios, or give a weak model a higher --max-loop-rate");
  return judgement;
}

}  // namespace quantgate

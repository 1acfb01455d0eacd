#include "reports/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/findings.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

struct IdParts {
  std::string operation;
  std::string format;
  std::string probe;
};

std::optional<IdParts> parts_of(const std::string& id) {
  const size_t first = id.find('/');
  const size_t last = id.rfind('/');
  if (std::ranges::count(id, '/') != 2) {
    return std::nullopt;
  }
  return IdParts{id.substr(0, first), id.substr(first + 1, last - first - 1), id.substr(last + 1)};
}

std::string cell_of(const CheckRow& check) {
  const Verdict verdict = check.judgement.verdict;
  if (check.judgement.evidence.expected_failure.has_value()) {
    return "known";
  }
  if (verdict == Verdict::pass || verdict == Verdict::skipped) {
    return verdict == Verdict::pass ? "pass" : "-";
  }
  return verdict == Verdict::fail ? "FAIL" : "?";
}

// By name.
using Faults = std::vector<std::pair<std::string, const Evidence*>>;

std::string one_kernels_faults(const std::string& kernel, const Faults& faults) {
  Table table("");
  std::vector<std::string> probes;
  for (const auto& [name, fault] : faults) {
    for (const auto& [probe, result] : *fault->probes) {
      const size_t column = std::ranges::find(probes, probe) - probes.begin();
      probes.resize(std::max(probes.size(), column + 1), probe);
      const char* unless_named = result == "caught" ? "x" : ".";
      table.set(name, std::string(1, static_cast<char>('a' + column % 26)),
                result == "named" ? "N" : unless_named);
    }
  }
  for (const auto& [name, fault] : faults) {
    table.set(name, "named as",
              fault->named_as.value_or("nothing") +
                  (fault->named_as == fault->planted_cause ? "" : " (wrong)"));
  }
  std::string title = fmt::format("Faults in {}, by probe:", printable(kernel));
  for (size_t i = 0; i < probes.size(); ++i) {
    const std::string name = replace_all(probes[i], kernel + "/", "");
    title += fmt::format("{}{} {:<{}}", i % 3 == 0 ? "\n    " : "", static_cast<char>('a' + i % 26),
                         printable(name), i % 3 == 2 || i + 1 == probes.size() ? 1 : 22);
  }
  const std::string text = table.as_text(1);
  return text.empty() ? "" : '\n' + title + text.substr(1);
}

void set_scores(Table& table, const std::string& row, Figures figures) {
  const bool whole = figures.contains("score");
  table.set(row, "passed", fmt::format("{:.0f}/{:.0f}", figures["passed"], figures["planned"]));
  table.set(row, "score", whole ? fmt::format("{:.0f}%", 100 * figures["score"]) : "none");
  table.set(
      row, "interval",
      whole ? fmt::format("{:.0f}-{:.0f}%", 100 * figures["score_low"], 100 * figures["score_high"])
            : fmt::format("{:.0f} graded", figures["graded"]));
  for (const auto& [column, metric] : {std::pair("wrong", "wrong_answer"),
                                       {"malf.", "malformed"},
                                       {"budget", "out_of_budget"},
                                       {"loop", "loop"},
                                       {"infra", "infrastructure"}}) {
    table.set(row, column, fmt::format("{:.0f}", figures[metric]));
  }
}

// Of the first of these checks that has it.
std::optional<double> metric_of(const RunRecord& run, std::initializer_list<const char*> ids,
                                const char* metric) {
  for (const char* id : ids) {
    const auto row = std::ranges::find(run.checks, id, &CheckRow::id);
    if (row != run.checks.end() && row->judgement.metrics.contains(metric)) {
      return row->judgement.metrics.at(metric);
    }
  }
  return std::nullopt;
}

}  // namespace

Table arms_table(const RunRecord& record) {
  const auto check = std::ranges::find_if(
      record.checks, [](const CheckRow& one) { return one.judgement.evidence.arms.has_value(); });
  if (check == record.checks.end()) {
    return Table("");
  }
  const std::vector<NamedRun> runs = runs_within(record);
  const RunRecord not_run;
  Table table("Arms: " + printable(check->judgement.summary));
  for (const ArmRow& arm : *check->judgement.evidence.arms) {
    const auto named = std::ranges::find(runs, "arm/" + arm.name, &NamedRun::name);
    const RunRecord& run = named == runs.end() ? not_run : named->record;
    const auto set = [&](const char* column, std::optional<double> value, int decimals,
                         const char* unit) {
      table.set(arm.name, column, value ? fmt::format("{:.{}f}{}", *value, decimals, unit) : "");
    };
    table.set(arm.name, "verdict",
              arm.verdict == "measured" && arm.role != "candidate" ? arm.role : arm.verdict);
    set("KL", arm.kl, 4, "");
    set("vs healthy", metric_of(run, {"reference/server", "drift/cost"}, "ratio"), 2, "x");
    set("tokens/s", metric_of(run, {"speed/single"}, "decode_tokens_per_second"), 0, "");
    set("cache", arm.capacity_gain, 2, "x");
    const std::optional<double> accepted = metric_of(run, {"speculation/acceptance"}, "acceptance");
    set("accepted", accepted ? std::optional(100 * *accepted) : std::nullopt, 0, "%");
    table.set(arm.name, "cause", or_none(arm.cause));
  }
  return table;
}

bool has_scenarios(const CheckRow& check) {
  return check.judgement.evidence.scenarios.has_value();
}

Table score_table(const std::vector<CheckRow>& checks) {
  Table table("Packs, with 95% intervals and the kinds of failure:");
  Figures sums;
  size_t packs = 0;
  size_t rows = 0;
  size_t scored = 0;
  for (const CheckRow& check : checks) {
    const Figures& figures = check.judgement.metrics;
    packs += check.id.starts_with("pack/") && check.judgement.verdict != Verdict::skipped ? 1 : 0;
    if (has_scenarios(check)) {
      set_scores(table, check.id.substr(check.id.find('/') + 1), figures);
      ++rows;
      scored += figures.contains("score") ? 1 : 0;
      for (const auto& [name, value] : figures) {
        sums[name] += value;
      }
    }
  }
  if (rows > 1 && scored == packs && sums["planned"] < 1e8 && sums["passed"] <= sums["planned"]) {
    const auto repeats = static_cast<size_t>(std::max(sums["repeats"], 1.0)) / rows;
    const Interval interval = repeated_rate_interval(
        {static_cast<size_t>(sums["passed"]), static_cast<size_t>(sums["planned"])}, repeats);
    sums["score"] = sums["passed"] / sums["planned"];
    sums["score_low"] = interval.low;
    sums["score_high"] = interval.high;
    set_scores(table, fmt::format("these {}", rows), sums);
  }
  return table;
}

bool is_shown_in_tables(const RunRecord& record) {
  constexpr size_t most_listed = 24;
  // A path may have the shape of a probe's id.
  return record.command != "scan" && record.checks.size() > most_listed &&
         std::ranges::all_of(record.checks, [](const CheckRow& check) {
           return parts_of(check.id) || check.judgement.evidence.probes.has_value();
         });
}

Table verdict_table(const std::vector<CheckRow>& checks, std::string_view note) {
  Table table(fmt::format("Verdicts (- skipped{}):", note), "-");
  for (const CheckRow& check : checks) {
    if (const auto parts = parts_of(check.id)) {
      table.set(parts->operation + "/" + parts->probe, parts->format, cell_of(check));
    }
  }
  return table;
}

Table loss_table(const std::vector<CheckRow>& checks) {
  Table table("rel-L2 from unquantized values / the format's floor:");
  for (const CheckRow& check : checks) {
    const auto& metrics = check.judgement.metrics;
    if (const auto parts = parts_of(check.id);
        parts && metrics.contains("rel_l2_to_unquantized") && metrics.contains("format_floor")) {
      const auto figure = [](double x) {
        return x < 0.01 ? fmt::format("{:.4f}", x).substr(1) : fmt::format("{:.3f}", x);
      };
      table.set(
          parts->format, parts->operation,
          figure(metrics.at("rel_l2_to_unquantized")) + "/" + figure(metrics.at("format_floor")));
    }
  }
  return table;
}

std::string fault_table(const std::vector<CheckRow>& checks) {
  std::vector<std::string> kernels;
  std::map<std::string, Faults> faults;
  std::map<std::string, double> totals;
  for (const CheckRow& check : checks) {
    if (const Evidence& fault = check.judgement.evidence; fault.probes) {
      const std::string kernel = or_none(fault.kernel);
      kernels.resize(kernels.size() + (faults.contains(kernel) ? 0 : 1), kernel);
      faults[kernel].emplace_back(check.id.substr(check.id.find('/') + 1), &fault);
      ++totals["planted"];
      for (const char* count : {"caught", "named"}) {
        totals[count] +=
            check.judgement.metrics.contains(count) ? check.judgement.metrics.at(count) : 0;
      }
    }
  }
  std::string text;
  for (const std::string& kernel : kernels) {
    text += one_kernels_faults(kernel, faults[kernel]);
  }
  return text.empty() ? ""
                      : fmt::format(
                            "{}\nN named, x caught, . passed. Of {} faults, {} are caught "
                            "and {} named.\n",
                            text, totals["planted"], totals["caught"], totals["named"]);
}

}  // namespace quantgate

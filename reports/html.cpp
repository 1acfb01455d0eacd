#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/findings.hpp"
#include "core/reproduction.hpp"
#include "core/text.hpp"
#include "reports/assets.hpp"
#include "reports/escape.hpp"
#include "reports/figures.hpp"
#include "reports/formats.hpp"
#include "reports/html_parts.hpp"
#include "reports/tables.hpp"

namespace quantgate {
namespace {

using html::badge;
using html::block;
using html::fact;
using html::facts;
using html::folded;

std::string list(const std::string& title, const std::vector<std::string>& lines) {
  std::string items;
  for (const std::string& line : lines) {
    items += "<li>" + markup_text(line) + "</li>\n";
  }
  return items.empty() ? "" : fmt::format("<h3>{}</h3>\n<ul>\n{}</ul>\n", title, items);
}

// A drawing takes the place of the terminal's figure.
std::string evidence_of(const RunRecord& record, const Judgement& judgement) {
  const std::string drawn =
      scale_map_figure(judgement) + mask_figure(judgement) + needle_figure(judgement);
  return drift_figure(judgement) + fingerprints_figure(judgement) + moved_tokens_figure(judgement) +
         list("Where the answers part", or_none(judgement.evidence.forks)) +
         block(join(or_none(judgement.evidence.table), "\n")) +
         (drawn.empty() ? block(join(or_none(judgement.evidence.figure), "\n")) : drawn) +
         transcripts_figure(record, judgement);
}

std::string problem(const RunRecord& record, const CheckRow& check, bool is_first) {
  const Judgement& judgement = check.judgement;
  std::string known = fact("cause", markup_text(cause_of(judgement))) +
                      fact("other causes", markup_text(join(other_causes_of(judgement), ", ")));
  for (const auto& [metric, value, bound] : broken_bounds(judgement)) {
    known += fact(metric, fmt::format("<b>{:.4g}</b>, and its bound is {:.4g}: {}", value,
                                      bound.limit, markup_text(bound.source)));
  }
  if (const auto small = reproduction_of(record, check); small && small->failures > 0) {
    known +=
        fact("smallest case", fmt::format("{}; it fails {} of {}", markup_text(small->smallest),
                                          small->failures, small->trials));
  }
  known += is_first && judgement.verdict == Verdict::fail ? html::remedy(cause_of(judgement)) : "";
  return fmt::format("<h3>{} {}</h3>\n<p>{}</p>\n{}{}{}", badge(judgement.verdict),
                     markup_text(check.id), markup_text(judgement.summary), facts(known),
                     evidence_of(record, judgement), html::command(record.rerun_command(check)));
}

// Failures with one cause share a card. So do a probe's that name none, which come by the dozen.
std::string cards(const RunRecord& record, const std::vector<CheckRow>& checks) {
  std::vector<std::vector<const CheckRow*>> groups;
  std::map<std::string, size_t> group_of_cause;
  for (const CheckRow& check : checks) {
    const std::string cause = cause_of(check.judgement);
    const bool shares =
        check.judgement.verdict == Verdict::fail && (!cause.empty() || record.command == "probe");
    if (is_problem(check)) {
      const size_t index =
          shares ? group_of_cause.try_emplace(cause, groups.size()).first->second : groups.size();
      groups.resize(std::max(groups.size(), index + 1));
      groups[index].push_back(&check);
    }
  }
  std::string html;
  for (const auto& group : groups) {
    const CheckRow& first = *group.front();
    std::string rest;
    for (size_t i = 1; i < group.size(); ++i) {
      rest += problem(record, *group[i], false);
    }
    html += fmt::format("<article class='{}'>{}{}</article>\n", name_of(first.judgement.verdict),
                        problem(record, first, true),
                        folded(count_of(group.size() - 1, "more check fails", "more checks fail") +
                                   (cause_of(first.judgement).empty() ? " with no cause named"
                                                                      : " with this cause"),
                               rest));
  }
  return html;
}

std::string other_check(const RunRecord& record, const CheckRow& check) {
  const Judgement& judgement = check.judgement;
  std::string figures;
  for (const auto& [metric, value] : judgement.metrics) {
    const auto bound = judgement.bounds.find(metric);
    figures += fact(metric, bound == judgement.bounds.end()
                                ? fmt::format("{:.4g}", value)
                                : fmt::format("{:.4g} (bound {:.4g})", value, bound->second.limit));
  }
  const bool has_a_chart = judgement.evidence.by_length.has_value() ||
                           judgement.evidence.by_depth.has_value() ||
                           judgement.evidence.fingerprints.has_value();
  return fmt::format("<details{}><summary>{} <code>{}</code> {}</summary>\n{}{}</details>\n",
                     has_a_chart ? " open" : "", badge(judgement.verdict), markup_text(check.id),
                     markup_text(judgement.summary), evidence_of(record, judgement),
                     has_a_chart ? folded("Figures", facts(figures)) : facts(figures));
}

std::string subject_line(const RunRecord& record) {
  const std::string subject = subject_of(record.target);
  return subject.empty() ? "" : "<p><b>" + markup_text(subject) + "</b></p>";
}

std::string provenance(const RunRecord& record) {
  std::string all = fact("command", markup_text(record.options.command_line(record.command)));
  for (const auto& [name, setting] : record.target) {
    const std::string source = setting.source.empty() ? "declared" : setting.source;
    all += fact(name, markup_lines(setting.value) +
                          (setting.known() ? " <i>" + markup_text(source) + "</i>" : ""));
  }
  for (const auto& [name, value] : record.environment) {
    all += fact(name, markup_text(value));
  }
  return folded("What was tested", facts(all));
}

std::string body_of(const RunRecord& record) {
  std::string problems =
      record.error ? "<p class='error'>" + markup_text(*record.error) + "</p>\n" : "";
  std::string others;
  const std::vector<CheckRow> checks = by_severity_and_cause(record.checks);
  problems += cards(record, checks);
  for (const CheckRow& check : checks) {
    others += is_problem(check) || check.judgement.evidence.arms ? "" : other_check(record, check);
  }
  const bool in_tables = is_shown_in_tables(record);
  const std::string tables =
      in_tables ? verdict_table(record.checks).as_html() + loss_table(record.checks).as_html() : "";
  return problems + tables + block(trim(fault_table(record.checks))) + packs_figure(record.checks) +
         score_table(record.checks).as_html() +
         (in_tables ? folded("The other checks", others) : others) +
         list("Warnings", warnings_of(record.checks)) +
         list("The passes reach this far", reaches_of(record.checks)) + provenance(record);
}

}  // namespace

std::string render_html(const RunRecord& record) {
  std::vector<NamedRun> runs = runs_within(record);
  std::ranges::stable_sort(runs, std::greater(),
                           [](const NamedRun& run) { return run.record.verdict(); });
  // An arm that has a section needs no line of the gate's.
  RunRecord outer = record;
  std::string sections;
  std::set<std::string> causes_shown;
  for (const auto& [name, run] : runs) {
    const auto row = std::ranges::find(outer.checks, name, &CheckRow::id);
    if (row == outer.checks.end()) {
      continue;
    }
    const std::string cause = cause_of(row->judgement);
    const bool is_known = !cause.empty() && !causes_shown.insert(cause).second;
    sections += fmt::format(
        "<section><h2>{} {}</h2>{}\n{}</section>\n", badge(row->judgement.verdict),
        markup_text(name), subject_line(run),
        is_known ? folded(markup_text(cause) + ", as above", body_of(run)) : body_of(run));
    outer.checks.erase(row);
  }
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{0}: quantgate {1}</title>
<style>
{2}</style></head><body><main>
{3}{4}{5}{6}</main></body></html>
)",
      name_of(record.verdict()), markup_text(record.command), report_assets().at("style"),
      html::first_screen(record), arms_table(record).as_html(),
      runs.empty() ? body_of(outer) : sections,
      runs.empty() ? "" : "<section><h2>The gate</h2>" + body_of(outer) + "</section>\n");
}

}  // namespace quantgate

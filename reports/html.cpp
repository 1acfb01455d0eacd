#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "core/reproduction.hpp"
#include "core/text.hpp"
#include "reports/assets.hpp"
#include "reports/escape.hpp"
#include "reports/figures.hpp"
#include "reports/formats.hpp"
#include "reports/tables.hpp"

namespace quantgate {
namespace {

std::string badge(Verdict verdict) {
  return fmt::format("<span class='badge {0}'>{0}</span>", name_of(verdict));
}

std::string block(std::string_view text) {
  return text.empty() ? "" : "<pre>" + markup_lines(text) + "</pre>\n";
}

std::string folded(const std::string& label, const std::string& body) {
  return body.empty() ? ""
                      : fmt::format("<details><summary>{}</summary>\n{}</details>\n", label, body);
}

std::string fact(std::string_view name, const std::string& html) {
  return html.empty() ? "" : fmt::format("<dt>{}</dt><dd>{}</dd>\n", markup_text(name), html);
}

std::string facts(const std::string& all) {
  return all.empty() ? "" : "<dl>\n" + all + "</dl>\n";
}

// A drawing takes the place of the terminal's figure.
std::string evidence_of(const RunRecord& record, const Judgement& judgement) {
  const std::string drawn =
      scale_map_figure(judgement) + mask_figure(judgement) + needle_figure(judgement);
  return drift_figure(judgement) + fingerprints_figure(judgement) + moved_tokens_figure(judgement) +
         block(join(or_none(judgement.evidence.forks), "\n")) +
         block(join(or_none(judgement.evidence.table), "\n")) +
         (drawn.empty() ? block(join(or_none(judgement.evidence.figure), "\n")) : drawn) +
         transcripts_figure(record, judgement);
}

std::string problem(const RunRecord& record, const CheckRow& check) {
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
  return fmt::format(
      "<article class='{}'><h3>{} {}</h3>\n<p>{}</p>\n{}{}<pre "
      "class='command'>{}</pre></article>\n",
      name_of(judgement.verdict), badge(judgement.verdict), markup_text(check.id),
      markup_text(judgement.summary), facts(known), evidence_of(record, judgement),
      markup_text(record.rerun_command(check)));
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

std::string list(const std::string& title, const std::vector<std::string>& lines) {
  std::string items;
  for (const std::string& line : lines) {
    items += "<li>" + markup_text(line) + "</li>\n";
  }
  return items.empty() ? "" : fmt::format("<h3>{}</h3>\n<ul>\n{}</ul>\n", title, items);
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
  for (const CheckRow& check : by_severity_and_cause(record.checks)) {
    if (is_problem(check)) {
      problems += problem(record, check);
    } else {
      others += other_check(record, check);
    }
  }
  const bool in_tables = is_shown_in_tables(record);
  const std::string tables =
      in_tables ? verdict_table(record.checks).as_html() + loss_table(record.checks).as_html() : "";
  return arms_table(record.checks).as_html() + problems + tables +
         block(trim(fault_table(record.checks))) + packs_figure(record.checks) +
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
  for (const auto& [name, run] : runs) {
    const auto row = std::ranges::find(outer.checks, name, &CheckRow::id);
    if (row != outer.checks.end()) {
      sections +=
          fmt::format("<section><h2>{} {}</h2>{}\n{}</section>\n", badge(row->judgement.verdict),
                      markup_text(name), subject_line(run), body_of(run));
      outer.checks.erase(row);
    }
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
<header><h1>{3} quantgate {1}</h1>{9}<p>{4}</p><p><i>{5}, quantgate {6}</i></p></header>
{7}{8}</main></body></html>
)",
      name_of(record.verdict()), markup_text(record.command), report_assets().at("style"),
      badge(record.verdict()), markup_text(record.summary()), markup_text(record.started_at),
      markup_text(record.tool_version), body_of(outer), sections,
      subject_line(runs.empty() ? record : runs.front().record));
}

}  // namespace quantgate

#include "reports/bug_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/check.hpp"
#include "core/findings.hpp"
#include "reports/assets.hpp"
#include "reports/formats.hpp"

namespace quantgate {
namespace {

int worth_of(const Failure& failure) {
  if (!failure.reproduction) {
    return 0;
  }
  return failure.reproduction->script.empty() ? 1 : 2;
}

// A gap from the reference needs no shrinking: one answer shows it.
std::optional<Reproduction> case_of(const RunRecord& run, const CheckRow& check) {
  if (!check.judgement.evidence.gap) {
    return reproduction_of(run, check);
  }
  const Json gap = *check.judgement.evidence.gap;
  const auto nats = [&](const char* key) { return gap[key].if_number().value_or(0); };
  return Reproduction{
      .expected =
          fmt::format("{:.2g} nats a token from transformers on one answer, which is what {} cost",
                      nats("twin_kl"), gap["twin"].text_or("its formats")),
      .actual = fmt::format("{:.2g}", nats("kl")),
      .script = "reference",
      .limitation =
          "the script needs a transformers that can load the checkpoint, and memory for all of it "
          "in FP32",
      .instructions = gap};
}

}  // namespace

std::optional<Failure> failure_to_report(const RunRecord& record, const std::string& glob) {
  std::vector<NamedRun> runs = runs_within(record);
  runs.push_back({"", record});
  std::optional<Failure> best;
  for (const auto& [name, run] : runs) {
    for (const CheckRow& check : by_severity(run.checks)) {
      const bool is_wanted =
          matches(glob, check.id) ||
          (!name.empty() && (matches(glob, name) || matches(glob, name + "/" + check.id)));
      if (check.judgement.verdict != Verdict::fail || !is_wanted) {
        continue;
      }
      Failure failure{.check = check, .reproduction = case_of(run, check)};
      if (!best || worth_of(failure) > worth_of(*best)) {
        failure.run = run;
        best = std::move(failure);
      }
    }
  }
  return best;
}

Folder bug_report(const Failure& failure, const std::map<std::string, std::string>& adapters) {
  // The cases would double the folder's size, and those of other checks are beside the point.
  RunRecord run = failure.run;
  Folder folder = {{"issue.md", issue_text(failure)},
                   {"environment.txt", environment_text(run)},
                   {"report.html", render_html(run)}};
  for (const auto& [key, unused] : failure.run.observations.under("reproduction")) {
    run.observations.by_key.erase(key);
  }
  folder["run.json"] = to_json(run).dump_indented() + '\n';
  if (!failure.reproduction) {
    return folder;
  }
  const Reproduction& found = *failure.reproduction;
  if (!found.instructions.is_null()) {
    folder["case.json"] = found.instructions.dump_indented() + '\n';
  }
  if (!found.tensors.empty()) {
    folder["tensors.safetensors"] = found.tensors;
  }
  // The script is always ours. Nothing of the record is ever written into code.
  const auto assets = report_assets();
  if (const auto script = assets.find("reproduce_" + found.script); script != assets.end()) {
    folder["reproduce.py"] = script->second;
  }
  if (found.instructions["python_adapter"].is_text()) {
    for (const auto& [name, source] : adapters) {
      folder["quantgate_adapters/" + name + ".py"] = source;
    }
  }
  return folder;
}

}  // namespace quantgate

#include <fmt/core.h>

#include "core/text.hpp"
#include "reports/bug_report.hpp"
#include "reports/escape.hpp"
#include "reports/markdown.hpp"

namespace quantgate {
namespace {

using Sections = std::vector<std::pair<std::string, std::string>>;

std::string setting(const RunRecord& run, const std::string& name) {
  return value_of(run.target, name).value_or("");
}

std::string machine(const RunRecord& run, const std::string& name) {
  return run.environment.contains(name) ? run.environment.at(name) : "";
}

// What only the reporter knows. It does not show once the issue is posted.
std::string to_fill_in(std::string_view what) {
  return fmt::format("<!-- {} -->\n", what);
}

std::string line_of(const std::vector<std::string>& parts, std::string_view if_none) {
  std::vector<std::string> known = parts;
  std::erase(known, "");
  return known.empty() ? to_fill_in(if_none) : markdown_text(join(known, ", ")) + '\n';
}

std::string expected_and_actual(const Failure& failure) {
  const auto& found = failure.reproduction;
  if (!found || found->expected.empty()) {
    return "";
  }
  return fmt::format("\n**Expected:** {}\n\n**Actual:** {}\n", markdown_text(found->expected),
                     markdown_text(found->actual));
}

std::string how_to_run(const Reproduction& found) {
  if (found.script == "endpoint") {
    return "python3 reproduce.py http://localhost:8000  # the server's address";
  }
  if (found.script == "reference") {
    return "python3 reproduce.py MODEL http://localhost:8000  # with no address, the recorded "
           "logprobs";
  }
  if (const Json command = found.instructions["adapter"]; command.is_text()) {
    return "python3 reproduce.py " + shell_quote(command.text());
  }
  return found.instructions["ggml"].is_object() ? "python3 reproduce.py path/to/libggml.so"
                                                : "python3 reproduce.py";
}

std::string steps(const Failure& failure) {
  const Reproduction found = failure.reproduction.value_or(Reproduction());
  std::string text;
  if (found.failures > 0) {
    text += fmt::format(
        "The smallest case found is {}{}. It failed {} of {}.\n\n", markdown_text(found.smallest),
        found.smallest == found.original ? "" : " (from " + markdown_text(found.original) + ")",
        found.failures, count_of(found.trials, "trial", "trials"));
  }
  if (!found.script.empty()) {
    text += fmt::format(
        "The attached script runs it without quantgate, and exits 1 while the fault is "
        "there:\n\n{}\n",
        markdown_block(how_to_run(found), "sh"));
  }
  for (const Json& call : found.instructions["calls"].items_or_none()) {
    std::string graph;
    for (const Json& step : call["graph"].items_or_none()) {
      graph += step.text_or("") + '\n';
    }
    // K and V are written by the same graph.
    text += text.find(graph) != std::string::npos ? "" : markdown_block(graph) + '\n';
  }
  text += found.limitation.empty() ? "" : "Note: " + markdown_text(found.limitation) + ".\n\n";
  return text + "The check that found it:\n\n" +
         markdown_block(failure.run.rerun_command(failure.check), "sh");
}

std::string logs(const Failure& failure) {
  const Judgement& judgement = failure.check.judgement;
  const std::string text = judgement.evidence.adapter_stderr.value_or("") +
                           join(or_none(judgement.evidence.log_tail), "\n");
  return text.empty() ? to_fill_in("Paste the log, if it says anything.") : markdown_block(text);
}

std::string environment(const RunRecord& run, std::string_view collector) {
  return to_fill_in(fmt::format("Add the whole output of `{}`.", collector)) + '\n' +
         markdown_block(environment_text(run));
}

Sections for_llama_cpp(const Failure& failure, const std::string& finding) {
  const RunRecord& run = failure.run;
  return {{"Name and Version", line_of({setting(run, "backend"), setting(run, "engine"),
                                        setting(run, "version"), setting(run, "commit")},
                                       "Paste the output of `llama-server --version`.")},
          {"Operating systems", line_of({machine(run, "os")}, "Name it.")},
          {"GGML backends", line_of({setting(run, "device")}, "Name it: CPU, CUDA, Metal...")},
          {"Hardware", line_of({setting(run, "gpu"), machine(run, "processor")}, "Name it.")},
          {"Models", run.command == "probe" ? "None: the check calls ggml directly.\n"
                                            : line_of({setting(run, "model")}, "Name it.")},
          {"Problem description & steps to reproduce", finding + '\n' + steps(failure)},
          {"First Bad Commit", to_fill_in("If you know it.")},
          {"Relevant log output", logs(failure)}};
}

Sections sections_of(const Failure& failure) {
  const RunRecord& run = failure.run;
  const std::string finding =
      markdown_finding(failure.check.judgement) + expected_and_actual(failure);
  const bool is_the_writer =
      failure.check.id.starts_with("kv-write/") && run.target.contains("writer");
  const std::string project =
      setting(run, is_the_writer ? "writer" : "backend") + setting(run, "engine");
  if (project == "ggml" || project.starts_with("llama")) {
    return for_llama_cpp(failure, finding);
  }
  if (project == "flashinfer") {
    return {{"Environment", environment(run, "flashinfer collect-env")},
            {"Expected and actual behavior", finding},
            {"Reproduction", steps(failure)},
            {"Logs", logs(failure)}};
  }
  return {{"Your current environment", project == "vllm" ? environment(run, "python collect_env.py")
                                                         : markdown_block(environment_text(run))},
          {"Describe the bug", finding + '\n' + steps(failure) + '\n' + logs(failure)}};
}

}  // namespace

std::string environment_text(const RunRecord& run) {
  std::string text = settings_text(run.target);
  text += fmt::format("\nquantgate {}, at {}, on:\n", run.tool_version, run.started_at);
  for (const auto& [name, value] : run.environment) {
    text += fmt::format("{}: {}\n", name, value);
  }
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) {
    line = printable(line);
  }
  return join(lines, "\n");
}

std::string issue_text(const Failure& failure) {
  const std::string& summary = failure.check.judgement.summary;
  const std::string trigger = failure.reproduction.value_or(Reproduction()).trigger;
  std::string text = fmt::format(
      "# {}: {}\n", markdown_text(failure.check.id),
      markdown_text(excerpt(
          trigger.empty() ? summary.substr(0, std::min(summary.find(" ("), summary.find("; ")))
                          : trigger,
          160)));
  for (const auto& [title, body] : sections_of(failure)) {
    text += fmt::format("\n### {}\n\n{}", title, body);
  }
  return text;
}

}  // namespace quantgate

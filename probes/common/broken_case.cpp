#include "probes/common/broken_case.hpp"

#include <fmt/core.h>

#include <array>
#include <sstream>

#include "core/text.hpp"
#include "probes/common/finding.hpp"

namespace quantgate {
namespace {

std::vector<std::string> last_lines(const std::string& output) {
  constexpr size_t lines_shown = 8;
  std::vector<std::string> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) {
    if (!trim(line).empty()) {
      lines.push_back("stderr: " + excerpt(trim(line), 200));
    }
    if (lines.size() > lines_shown) {
      lines.erase(lines.begin());
    }
  }
  return lines;
}

}  // namespace

Json broken_case(const std::string& name, const KernelFailure& failure) {
  constexpr std::array causes = {"crash"_cause, "hang"_cause, "malformed-reply"_cause,
                                 "kernel-error"_cause};
  return Json::Object{{"case", name},
                      {"cause", causes.at(static_cast<size_t>(failure.kind))},
                      {"text", failure.what()},
                      {"stderr", failure.output},
                      {"saved_case", failure.saved_case}};
}

Judgement judge_broken_cases(const Json::Array& broken) {
  const Json& first = broken.front();
  Judgement judgement{.metrics = {{"broken_cases", static_cast<double>(broken.size())}},
                      .evidence = {.figure = last_lines(first.at("stderr").text()),
                                   .adapter_stderr = first.at("stderr").text(),
                                   .case_name = first.at("case").text(),
                                   .broken = broken}};
  if (!first.at("saved_case").text().empty()) {
    judgement.evidence.saved_case = first.at("saved_case").text();
  }
  const std::string others =
      broken.size() > 1
          ? fmt::format("; {} no result", count_of(broken.size(), "case gave", "cases gave"))
          : "";
  return failed({first.at("cause").text(), fmt::format("{} ({}){}", first.at("text").text(),
                                                       first.at("case").text(), others)},
                judgement);
}

}  // namespace quantgate

#include "probes/checkpoint/survey.hpp"

#include <fmt/core.h>

#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t faults_kept = 200;  // of each cause
constexpr size_t faults_drawn = 8;

std::string line_of(const Json& fault) {
  return fault.at("subject").text() + " " + fault.at("text").text();
}

Judgement judge(const Json& survey, const std::string& reach) {
  const Json::Array faults = survey.at("faults").items();
  const double examined = survey.at("examined").number();
  double count = 0;
  for (const auto& entry : survey.at("counts").members()) {
    count += entry.second.number();
  }
  if (const std::string doubt = survey["doubt"].text_or(""); faults.empty() && !doubt.empty()) {
    return {Verdict::inconclusive, doubt};
  }
  if (faults.empty() && !(examined > 0)) {
    return {Verdict::skipped, survey.at("summary").text()};
  }
  Judgement judgement{.verdict = survey.at("judged").boolean() ? Verdict::pass : Verdict::measured,
                      .summary = survey.at("summary").text(),
                      .metrics = {{"examined", examined}, {"faults", count}},
                      .reach = reach};
  if (faults.empty()) {
    return judgement;
  }
  // Each other cause gets a line before the first gets a second.
  std::vector<std::string> figure;
  std::map<std::string, size_t> seen;
  for (const Json& fault : faults) {
    const size_t earlier = seen[fault.at("cause").text()]++;
    if (&fault != faults.data() &&
        (earlier == 0 || earlier * survey.at("counts").members().size() < faults_drawn)) {
      figure.push_back(line_of(fault));
    }
  }
  judgement.evidence = {
      .figure = figure, .faults = faults, .details = {{"counts", survey.at("counts")}}};
  const std::string fix = survey.at("fix").text();
  return failed({faults.front().at("cause").text(),
                 fmt::format("{}{}{}", line_of(faults.front()),
                             count > 1 ? fmt::format(" (1 of {} faults)", count) : "",
                             fix.empty() ? "" : "; " + fix)},
                judgement);
}

}  // namespace

void Survey::add_fault(const std::string& subject, std::string_view cause,
                       const std::string& text) {
  if (counts_[std::string(cause)]++ < faults_kept) {
    faults_.emplace_back(
        Json::Object{{"subject", excerpt(subject, 200)}, {"cause", cause}, {"text", text}});
  }
}

void Survey::show_progress(size_t done, size_t total) const {
  throw_if_interrupted();
  recorder_.show_progress(done, total);
}

Json Survey::to_json() const {
  return Json::Object{{"examined", examined}, {"summary", summary}, {"fix", fix},
                      {"judged", judged},     {"faults", faults_},  {"counts", counts_},
                      {"doubt", doubt}};
}

CheckpointCheck survey_check(const std::string& name, const std::string& description,
                             const std::string& reach, void (*observe)(const Inspected&, Survey&),
                             int64_t revision) {
  const std::string id = "checkpoint/" + name;
  return {{.id = id,
           .description = description,
           .revision = revision + 1,  // for a change to what all surveys store
           .judge = [id, reach](const Observations& seen) { return judge(seen.at(id), reach); }},
          [id, observe](const Inspected& inspected, Recorder& recorder) {
            recorder.observe(id, [&] {
              Survey survey(recorder);
              observe(inspected, survey);
              return survey.to_json();
            });
          }};
}

}  // namespace quantgate

#include "probes/checkpoint/survey.hpp"

#include <fmt/core.h>

#include <mutex>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t faults_kept = 200;  // of each cause
constexpr size_t faults_drawn = 8;

std::string line_of(const Json& fault) {
  return fault.at("subject").text() + " " + fault.at("text").text();
}

Judgement judge(const Json& survey) {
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
                      .reach = survey["reach"].text_or("")};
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

void read_in_parallel(size_t count, const std::function<void(size_t)>& task) {
  parallel_for(count, std::min<size_t>(available_threads(), 8), task);
}

void Survey::read_weights(const StoredModel& model,
                          const std::function<void(size_t, Faults&)>& read) {
  constexpr size_t batch = 2048;  // so that a model of nothing but faults takes little memory
  std::mutex progress;
  size_t done = 0;
  for (size_t first = 0; first < model.weight_count(); first += batch) {
    std::vector<Faults> found(std::min(batch, model.weight_count() - first));
    read_in_parallel(found.size(), [&](size_t i) {
      read(first + i, found[i]);
      const std::scoped_lock lock(progress);
      show_progress(++done, model.weight_count());
    });
    for (const Faults& faults : found) {
      for (const Fault& fault : faults) {
        add_fault(fault.subject, fault.cause, fault.text);
      }
    }
  }
}

void Survey::show_progress(size_t done, size_t total) const {
  throw_if_interrupted();
  recorder_.show_progress(done, total);
}

Json Survey::to_json() const {
  return Json::Object{{"examined", examined}, {"summary", summary}, {"fix", fix},
                      {"judged", judged},     {"faults", faults_},  {"counts", counts_},
                      {"doubt", doubt},       {"reach", reach}};
}

CheckpointCheck survey_check(const std::string& name, const std::string& description,
                             void (*observe)(const Inspected&, Survey&), int64_t revision) {
  const std::string id = "checkpoint/" + name;
  return {{.id = id,
           .description = description,
           .revision = revision + 2,  // for a change to what all surveys store
           .judge = [id](const Observations& seen) { return judge(seen.at(id)); }},
          [id, observe](const Inspected& inspected, Recorder& recorder) {
            recorder.observe(id, [&] {
              Survey survey(recorder);
              observe(inspected, survey);
              return survey.to_json();
            });
          }};
}

}  // namespace quantgate

#include "probes/common/trials.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "core/findings.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "probes/attention/model_variant.hpp"
#include "probes/common/broken_case.hpp"
#include "probes/common/watched_backend.hpp"

namespace quantgate {
namespace {

// "a; b (one reason); c (another)"
std::string list_refused(const Json::Array& unsupported) {
  constexpr size_t most_named = 6;
  const size_t named = std::min(unsupported.size(), most_named);
  std::vector<std::string> parts;
  for (size_t i = 0; i < named; ++i) {
    const Json reason = unsupported[i].at("reason");
    const bool shared = i + 1 < named && unsupported[i + 1].at("reason") == reason;
    parts.push_back(unsupported[i].at("case").text() + (shared ? "" : " (" + reason.text() + ")"));
  }
  if (named < unsupported.size()) {
    parts.push_back(fmt::format("and {} more", unsupported.size() - named));
  }
  return join(parts, "; ");
}

// A kind's sentence gives the lengths and shapes of all its cases, so it holds only if all ran.
std::string reach_of(const ProbeKind& kind, const Json::Array& unsupported) {
  return unsupported.empty()
             ? kind.reach
             : fmt::format("{}, in part. Not run: {}.", kind.reach.substr(0, kind.reach.find(':')),
                           list_refused(unsupported));
}

// Of the cases that gave a result.
Judgement judge_results(const ProbeKind& kind, const Cases& cases, const Json& corrupted) {
  Judgement judgement = cases.empty() ? Judgement{Verdict::skipped} : kind.judge(cases);
  if (judgement.verdict != Verdict::fail && !corrupted.is_null()) {
    return failed(describe_corrupted(corrupted),
                  {.evidence = {.case_name = corrupted.at("case").text()}});
  }
  return judgement;
}

}  // namespace

void Trials::run(const std::string& name, const std::function<Json::Object(Random&)>& measure) {
  attempt(name, [&] {
    Random random = recorder_.random(id_ + "/" + name);
    Json::Object measured = measure(random);
    measured["case"] = name;
    cases_.emplace_back(measured);
  });
}

bool Trials::attempt(const std::string& name, const std::function<void()>& work) {
  // Each costs a restart or a timeout, and the check has failed already.
  constexpr size_t most_broken = 3;
  throw_if_interrupted();
  try {
    if (broken_.size() >= most_broken) {
      throw Unsupported(fmt::format("{} earlier cases gave no result", most_broken));
    }
    backend.begin_case(id_, name);
    work();
    return true;
  } catch (const Unsupported& reason) {
    skip(name, reason.what());
  } catch (const KernelFailure& failure) {
    broken_.push_back(broken_case(name, failure));
  }
  return false;
}

Json Trials::to_json() const {
  Json::Object trials{{"cases", cases_}, {"unsupported", unsupported_}};
  if (!broken_.empty()) {
    trials["broken"] = broken_;
  }
  return trials;
}

void Trials::skip(const std::string& name, const std::string& reason) {
  unsupported_.emplace_back(Json::Object{{"case", name}, {"reason", reason}});
}

Json observe_trials(KernelBackend& backend, std::string_view format, Depth depth,
                    const Recorder& recorder, const std::string& id,
                    const std::function<void(Trials&)>& observe) {
  WatchedBackend watched(backend);
  Trials trials(watched, format, depth, recorder, id);
  trials.attempt("the rest", [&] { observe(trials); });
  Json::Object seen = trials.to_json().members();
  if (!watched.corrupted().is_null()) {
    seen["spoilt"] = watched.corrupted();
  }
  return seen;
}

Judgement judge_trials(const ProbeKind& kind, const Json& trials) {
  const Cases cases = trials.at("cases").items();
  const Json::Array unsupported = trials.at("unsupported").items();
  Judgement judgement = judge_results(kind, cases, trials["spoilt"]);
  if (const Json::Array broken = trials["broken"].items_or_none(); !broken.empty()) {
    const Judgement rest = std::exchange(judgement, judge_broken_cases(broken));
    if (rest.verdict == Verdict::fail) {
      judgement.summary += "; and in another, " + rest.summary;
      add_finding(judgement, rest);
    }
  } else if (judgement.verdict == Verdict::skipped && unsupported.empty()) {
    throw DataError("it has no cases");
  } else if (judgement.verdict == Verdict::skipped) {
    return {Verdict::skipped, unsupported.front().at("reason").text()};
  } else {
    judgement.reach = reach_of(kind, unsupported);
  }
  judgement.metrics["cases"] = static_cast<double>(cases.size());
  if (!unsupported.empty()) {
    judgement.evidence.details["unsupported"] = unsupported;
  }
  return judgement;
}

Probe make_probe(const ProbeKind& kind, const BlockFormat& format, Depth depth,
                 const std::shared_ptr<const ModelShapes>& model) {
  constexpr int64_t shared_input_changes = 1;
  constexpr int64_t shared_judge_changes = 2;
  const std::string id = replace_all(kind.name, "/", fmt::format("/{}/", format.name));
  return {
      {.id = id,
       .description = kind.description,
       .revision = kind.revision + shared_input_changes,
       .judge_revision = kind.judge_revision + shared_judge_changes,
       .judge = [kind, id](const Observations& seen) { return judge_trials(kind, seen.at(id)); }},
      [observe = kind.observe, id, name = std::string(format.name), depth, model](
          KernelBackend& backend, Recorder& recorder) {
        recorder.observe(id, [&] {
          std::optional<ModelVariantOnly> narrowed;
          if (model && depth != Depth::full) {
            narrowed.emplace(backend, *model);
          }
          return observe_trials(narrowed ? *narrowed : backend, name, depth, recorder, id,
                                [&](Trials& trials) {
                                  trials.model = model.get();
                                  observe(trials);
                                });
        });
      }};
}

size_t size_at(const Json& object, std::string_view key, size_t limit) {
  const int64_t value = object.at(key).integer();
  if (value < 0 || static_cast<size_t>(value) > limit) {
    throw DataError(fmt::format("its {} cannot be {}", key, value));
  }
  return static_cast<size_t>(value);
}

}  // namespace quantgate

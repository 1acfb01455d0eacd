#include "probes/trials.hpp"

#include <fmt/core.h>

#include "core/evidence.hpp"
#include "core/interrupt.hpp"
#include "probes/broken_case.hpp"

namespace quantgate {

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

Judgement judge_trials(const ProbeKind& kind, const Json& trials) {
  const Cases cases = trials.at("cases").items();
  const Json::Array unsupported = trials.at("unsupported").items();
  if (const Json::Array broken = trials["broken"].items_or_none(); !broken.empty()) {
    Judgement judgement = judge_broken_cases(broken);
    judgement.metrics["cases"] = static_cast<double>(cases.size());
    if (const Judgement rest = cases.empty() ? Judgement() : kind.judge(cases);
        rest.verdict == Verdict::fail) {
      judgement.summary += "; and in another, " + rest.summary;
      add_finding(judgement, rest);
    }
    return judgement;
  }
  if (cases.empty() && unsupported.empty()) {
    throw DataError("it has no cases");
  }
  if (cases.empty()) {
    return {Verdict::skipped, unsupported.front().at("reason").text()};
  }
  Judgement judgement = kind.judge(cases);
  judgement.metrics["cases"] = static_cast<double>(cases.size());
  judgement.reach = kind.reach;
  if (!unsupported.empty()) {
    judgement.evidence["unsupported"] = unsupported;
    judgement.reach += fmt::format(
        " Not run: {}{} ({}).", unsupported.front().at("case").text(),
        unsupported.size() > 1 ? fmt::format(", and {} more", unsupported.size() - 1) : "",
        unsupported.front().at("reason").text());
  }
  return judgement;
}

Probe make_probe(const ProbeKind& kind, std::string_view operation, std::string_view format,
                 Depth depth) {
  const std::string id = fmt::format("{}/{}/{}", operation, format, kind.name);
  return {
      {.id = id,
       .description = kind.description,
       .judge = [kind, id](const Observations& seen) { return judge_trials(kind, seen.at(id)); }},
      [observe = kind.observe, id, name = std::string(format), depth](KernelBackend& backend,
                                                                      Recorder& recorder) {
        recorder.observe(id, [&] {
          Trials trials(backend, name, depth, recorder, id);
          trials.attempt("the rest", [&] { observe(trials); });
          return trials.to_json();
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

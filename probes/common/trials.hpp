#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "probes/common/finding.hpp"
#include "probes/probes.hpp"

namespace quantgate {

// Runs one check's cases, and gathers what each measured. That is all that the record keeps: the
// tensors can be made again from the seed.
class Trials {
 public:
  Trials(KernelBackend& kernels, std::string_view format_name, Depth depth,
         const Recorder& recorder, std::string id)
      : backend(kernels),
        format(format_name),
        full(depth == Depth::full),
        recorder_(recorder),
        id_(std::move(id)) {}

  KernelBackend& backend;
  const std::string_view format;
  const bool full;
  const ModelShapes* model = nullptr;  // those of --model

  // Each case has random numbers of its own. One that the kernel does not take is noted as such.
  void run(const std::string& name, const std::function<Json::Object(Random&)>& measure);
  void skip(const std::string& name, const std::string& reason);

  // For work outside any case. False if the kernel refused it or gave no result, which is noted.
  bool attempt(const std::string& name, const std::function<void()>& work);

  Json to_json() const;

 private:
  const Recorder& recorder_;
  std::string id_;
  Json::Array cases_;
  Json::Array unsupported_;
  Json::Array broken_;
};

// For a further call that looks into a fault: the fault must not be lost if the kernel refuses it.
template <class Measure>
auto if_supported(Measure measure) -> std::optional<decltype(measure())> {
  try {
    return measure();
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

// What run() measured, each with its name under "case". Never empty.
using Cases = Json::Array;

// What a probe needs of a format.
enum class Needs { nothing, group_scales, global_scales };

// A probe, for any format.
struct ProbeKind {
  std::string name;  // "OPERATION/PROBE"
  std::string description;
  std::string reach;  // "TOPIC: how far all its cases go."
  void (*observe)(Trials&);
  Judgement (*judge)(const Cases&);
  Needs needs = Needs::nothing;

  // As in Check. A record has these plus the changes to what all probes share.
  int64_t revision = 1;
  int64_t judge_revision = 1;

  Probe (*make)(const BlockFormat&) = nullptr;  // for one that keeps tensors in place of cases
};

Probe make_probe(const ProbeKind& kind, const BlockFormat& format, Depth depth,
                 const std::shared_ptr<const ModelShapes>& model);

// Runs the cases of `observe`, with every result watched, and gives what judge_trials() takes.
Json observe_trials(KernelBackend& backend, std::string_view format, Depth depth,
                    const Recorder& recorder, const std::string& id,
                    const std::function<void(Trials&)>& observe);

// Fails if a case gave no result, or a corrupted one, and is skipped if none ran. Otherwise the
// kind's verdict, with its reach if every case ran, and else with what did not.
Judgement judge_trials(const ProbeKind& kind, const Json& trials);

// A count or an index from an observation. Throws DataError past `limit`.
size_t size_at(const Json& object, std::string_view key, size_t limit = size_t{1} << 24);

}  // namespace quantgate

#include "probes/replay.hpp"

#include <fmt/core.h>

#include "probes/attention/calls.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"
#include "runners/kernels/adapter/conventions.hpp"

namespace quantgate {
namespace {

// A kernel that was handed another's layout would be blamed for reading its own.
template <class Format>
void require_same(const Format& saved, const Format& declared) {
  const Json theirs = to_json(saved);
  if (const Json ours = to_json(declared); theirs != ours) {
    std::string what = "its activations differ";
    for (const auto& [key, value] : theirs.is_null() ? Json::Object() : theirs.members()) {
      if (!ours.is_null() && ours[key] != value) {
        what = fmt::format("{} is {}, not {}", key, value.dump(), ours[key].dump());
      }
    }
    throw CheckError(
        fmt::format("the case was saved for a kernel of other conventions ({}); "
                    "replay it with the --backend and --kernel that saved it",
                    what));
  }
}

void require_reader(KernelBackend& backend, const PagedAttention& call) {
  const ReaderConventions declared = backend.reader(call.cache.format.encoding.block.name);
  require_same(call.cache.format, declared.cache);
  require_same(call.query_format, declared.activations);
}

Json::Object replay(KernelBackend& backend, const PagedWrite& call) {
  const BlockFormat& format = call.cache.format.encoding.block;
  require_same(call.cache.format, backend.writer(format.name));
  const PagedCache written = run_writer(backend, call);
  const size_t wrong = groups_over_bound(call, written);
  PagedCache untouched = call.cache;
  std::optional<Finding> finding;
  for_each_token(call, written, [&](const WrittenToken& token) {
    finding = finding ? finding : explain_rounding(format, token.input, token.stored);
    untouched.store(token.side, token.stored, token.slot);
  });
  if (wrong > 0 && !finding) {
    finding = {no_cause, fmt::format("{} groups are over their bound", wrong)};
  } else if (wrong == 0 && untouched.bytes != written.bytes) {
    finding = {"overrun"_cause, "bytes that no token was sent to have changed"};
  }
  return {{"groups_over_bound", wrong}, {"finding", to_json(finding)}};
}

Json::Object replay(KernelBackend& backend, const PagedAttention& call) {
  require_reader(backend, call);
  return compare(backend, call);
}

Json::Object replay(KernelBackend& backend, const GraphReplay& call) {
  require_reader(backend, call.replayed);
  return compare_with_eager(backend, call);
}

Json::Object replay(KernelBackend& backend, const Quantization& call) {
  const WeightFormat& format = call.weights.format;
  require_same(format, backend.quantizer(format.encoding.block.name).weights);
  return measure_quantization(backend, call);
}

Json::Object replay(KernelBackend& backend, const Gemm& call) {
  const GemmConventions declared = backend.gemm(call.weights.format.encoding.block.name);
  require_same(call.weights.format, declared.weights);
  require_same(call.activations, declared.activations);
  return compare(backend, call);
}

Json::Object replay(KernelBackend& backend, const Moe& call) {
  const WeightFormat& format = call.experts.at(0).down.format;
  const MoeConventions declared = backend.moe(format.encoding.block.name);
  require_same(format, declared.weights);
  require_same(call.activations, declared.activations);
  if (call.up_first != declared.up_first) {
    throw CheckError(
        "the case was saved with gate and up the other way round; replay it with "
        "the --backend and --kernel that saved it");
  }
  return compare(backend, call);
}

Json::Object replay(KernelBackend& backend, const GroupedGemm& call) {
  const WeightFormat& format = call.weights.at(0).format;
  const GemmConventions declared = backend.grouped_gemm(format.encoding.block.name);
  require_same(format, declared.weights);
  require_same(call.activations, declared.activations);
  return compare(backend, call);
}

Json::Object replay(KernelBackend& backend, const LatentAttention& call) {
  const CacheFormat& format = call.paged.cache.format;
  const ReaderConventions declared = backend.latent_reader(format.encoding.block.name);
  require_same(format, declared.cache);
  require_same(call.paged.query_format, declared.activations);
  return compare(backend, call);
}

Json::Object replay(KernelBackend& backend, const DeltaRule& call) {
  return compare(backend, call);
}

// With the kernel that ran it, as OPERATION/FORMAT.
template <class Call>
Json::Object replay_named(KernelBackend& backend, const Call& call) {
  Json::Object seen = replay(backend, call);
  const Message request = to_request(call, "F32");
  seen["kernel"] = request.field("operation").text() + "/" + request.field("format").text();
  return seen;
}

Judgement judge(const Cases& cases) {
  const Json& seen = cases.front();
  if (!seen["eager"].is_null()) {
    return attention_graph().judge(cases);
  }
  if (!seen["deviation"].is_null()) {
    return judge_comparisons(cases);
  }
  if (!seen["format_floor"].is_null()) {
    return judge_quantizations(cases);
  }
  const Json finding = seen.at("finding");
  return finding.is_null() ? Judgement{Verdict::pass, "no group is over its bound"}
                           : failed({finding.at("cause").text(), finding.at("text").text()});
}

}  // namespace

Judgement judge_alone(KernelBackend& backend, const KernelCall& call) {
  Json::Object seen = std::visit([&](const auto& one) { return replay(backend, one); }, call);
  seen["case"] = "this call";
  return judge({seen});
}

Probe replay_probe(std::optional<KernelCall> call) {
  static const ProbeKind kind{"replay", "One saved call gives what the reference does",
                              "One saved call, alone.", nullptr, judge};
  return {
      {.id = kind.name,
       .description = kind.description,
       .judge_revision = 2,
       .judge = [](const Observations& seen) { return judge_trials(kind, seen.at(kind.name)); }},
      [call = std::move(call)](KernelBackend& backend, Recorder& recorder) {
        recorder.observe(kind.name, [&] {
          return observe_trials(
              backend, "", Depth::standard, recorder, kind.name, [&](Trials& trials) {
                trials.run("the saved case", [&](Random&) {
                  return std::visit(
                      [&](const auto& one) { return replay_named(trials.backend, one); },
                      call.value());
                });
              });
        });
      }};
}

}  // namespace quantgate

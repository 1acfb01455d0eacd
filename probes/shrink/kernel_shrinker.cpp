#include "probes/shrink/kernel_shrinker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/interrupt.hpp"
#include "probes/common/finding.hpp"
#include "probes/common/kernel_output.hpp"
#include "probes/shrink/lone_failure.hpp"
#include "probes/shrink/smaller_calls.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"

namespace quantgate {
namespace {

constexpr size_t most_tensor_bytes = size_t{8} << 20;
constexpr int64_t trials = 5;

// Ends a probe from inside one of its calls.
class SearchIsOver : public std::exception {};

bool is_past(ShrinkDeadline deadline) {
  throw_if_interrupted();
  return std::chrono::steady_clock::now() >= deadline;
}

struct FailingCall {
  KernelCall call;
  LoneFailure failure;
};

// A case at the very edge of its bound might pass on the maintainer's machine.
FailingCall smallest(KernelBackend& backend, FailingCall best, ShrinkDeadline deadline) {
  const double margin = std::min(2.0, best.failure.excess);
  const auto improves = [&](const Reduction& reduce) {
    try {
      std::optional<KernelCall> call = is_past(deadline) ? std::nullopt : reduce(best.call);
      std::optional<LoneFailure> failure = call ? fails_alone(backend, *call) : std::nullopt;
      if (!failure || failure->kind != best.failure.kind || failure->excess < margin) {
        return false;
      }
      best = {std::move(*call), std::move(*failure)};
      return true;
    } catch (const std::invalid_argument&) {
      return false;  // the format cannot hold that shape
    }
  };
  const std::vector<Reduction> reductions = reductions_for(best.call);
  while (std::ranges::any_of(reductions, improves)) {
  }
  return best;
}

void dictate(KernelBackend& backend, const PagedWrite& call) {
  backend.write_pages(call);
}

void dictate(KernelBackend& backend, const Quantization& call) {
  backend.quantize_matrix(call);
}

void dictate(KernelBackend& backend, const GraphReplay& call) {
  std::vector<float> output = untouched_output(output_shape(call.replayed));
  backend.attend_in_graph(call, output);
}

template <class Call>
void dictate(KernelBackend& backend, const Call& call) {
  std::vector<float> output = untouched_output(output_shape(call));
  call_kernel(backend, call, output);
}

CallListing transcript_of(KernelBackend& backend, Transcriber& transcriber,
                          const KernelCall& call) {
  CallListing transcript;
  transcriber.transcribe_into(&transcript);
  const std::unique_ptr<Transcriber, void (*)(Transcriber*)> stop(
      &transcriber, [](Transcriber* one) { one->transcribe_into(nullptr); });
  std::visit([&](const auto& one) { dictate(backend, one); }, call);
  return transcript;
}

void add_script(CallListing transcript, LoneFailure failure, Reproduction& found) {
  if (auto sides = failure.right.extract("sides"); sides && transcript.runner.contains("ggml")) {
    failure.right["cache"] = sides.mapped();
  }
  for (auto& [name, tensor] : failure.right) {
    transcript.tensors["expected." + name] = std::move(tensor);
  }
  std::string tensors = to_safetensors(transcript.tensors);
  if (tensors.size() > most_tensor_bytes) {
    found.limitation = fmt::format(
        "the tensors are over {} MiB, so there is no script; give --shrink more time, or keep the "
        "call with --save-cases",
        most_tensor_bytes >> 20);
    return;
  }
  transcript.runner.insert(
      {{"case", found.smallest}, {"calls", transcript.calls}, {"test", failure.test}});
  found.script = "kernel";
  found.instructions = transcript.runner;
  found.tensors = std::move(tensors);
}

}  // namespace

template <class Call>
void KernelShrinker::overhear(const Call& call) const {
  if (listener_) {
    listener_(call);
  }
}

void KernelShrinker::begin_case(const std::string& check_id, const std::string& name) {
  if (listener_ && !only_case_.empty() && name != only_case_ && name != "the rest") {
    throw Unsupported("it is not the failing case");
  }
  real().begin_case(check_id, name);
}

std::vector<uint8_t> KernelShrinker::write_pages(const PagedWrite& call) {
  overhear(call);
  return real().write_pages(call);
}

void KernelShrinker::attend(const PagedAttention& call, std::span<float> output) {
  overhear(call);
  real().attend(call, output);
}

void KernelShrinker::attend_in_graph(const GraphReplay& call, std::span<float> output) {
  overhear(call);
  real().attend_in_graph(call, output);
}

Weights KernelShrinker::quantize_matrix(const Quantization& call) {
  overhear(call);
  return real().quantize_matrix(call);
}

void KernelShrinker::multiply(const Gemm& call, std::span<float> output) {
  overhear(call);
  real().multiply(call, output);
}

void KernelShrinker::mix(const Moe& call, std::span<float> output) {
  overhear(call);
  real().mix(call, output);
}

void KernelShrinker::multiply_groups(const GroupedGemm& call, std::span<float> output) {
  overhear(call);
  real().multiply_groups(call, output);
}

void KernelShrinker::attend_latent(const LatentAttention& call, std::span<float> output) {
  overhear(call);
  real().attend_latent(call, output);
}

void KernelShrinker::recur(const DeltaRule& call, std::span<float> output) {
  overhear(call);
  real().recur(call, output);
}

// The first that is plainly wrong, or else the worst.
std::optional<KernelCall> KernelShrinker::find_failing_call(const Probe& probe,
                                                            const std::string& only_case,
                                                            uint64_t seed,
                                                            ShrinkDeadline deadline) {
  constexpr double plainly_wrong = 2;
  std::optional<KernelCall> worst;
  double largest = 0;
  only_case_ = only_case;
  listener_ = [&](KernelCall call) {
    const std::optional<LoneFailure> failure = fails_alone(real(), call);
    if (failure && failure->excess > largest) {
      largest = failure->test.contains("rel_l2") ? failure->excess : plainly_wrong;
      worst = std::move(call);
    }
    if (largest >= plainly_wrong || is_past(deadline)) {
      throw SearchIsOver();
    }
  };
  const std::unique_ptr<KernelShrinker, void (*)(KernelShrinker*)> stop(
      this, [](KernelShrinker* self) { self->listener_ = nullptr; });
  Observations unkept;
  Recorder recorder(unkept, seed);
  try {
    probe.observe(*this, recorder);
  } catch (const SearchIsOver&) {
    // `worst` has the answer.
  }
  return worst;
}

Reproduction KernelShrinker::shrink(const Probe& probe, const Judgement& judgement, uint64_t seed,
                                    ShrinkDeadline deadline) {
  const Evidence& evidence = judgement.evidence;
  const std::string saved = or_none(evidence.saved_case);
  std::optional<KernelCall> call =
      saved.empty() ? find_failing_call(probe, or_none(evidence.case_name), seed, deadline)
                    : load_case(saved);
  if (!call && evidence.case_name) {
    call = find_failing_call(probe, "", seed, deadline);
  }
  // Each trial of a hang would cost the whole timeout.
  const bool hangs = evidence.cause == "hang"_cause;
  std::optional<LoneFailure> failure = call && !hangs ? fails_alone(real(), *call) : std::nullopt;
  if (!call || (!failure && saved.empty())) {
    return {.limitation = is_past(deadline)
                              ? "no failing call was found in time; give --shrink more"
                              : "no one call gives wrong values alone, so there is no script"};
  }
  FailingCall best{*call, failure.value_or(LoneFailure{.expected = "a result.",
                                                       .actual = judgement.summary + "."})};
  best = failure ? smallest(real(), std::move(best), deadline) : best;
  Reproduction found{.original = describe_call(*call),
                     .smallest = describe_call(best.call),
                     .failures = 1,
                     .trials = 1,
                     .expected = best.failure.expected,
                     .actual = best.failure.actual};
  found.trials += failure || hangs ? 0 : 1;
  for (; !hangs && found.trials < trials && !is_past(deadline); ++found.trials) {
    found.failures += fails_alone(real(), best.call) ? 1 : 0;
  }
  Transcriber* transcriber =
      std::holds_alternative<PagedWrite>(best.call) ? transcribers_.writer : transcribers_.rest;
  if (transcriber == nullptr) {
    found.limitation = "the kernel or the fault is part of quantgate, so there is no script";
  } else {
    add_script(transcript_of(real(), *transcriber, best.call), best.failure, found);
  }
  return found;
}

}  // namespace quantgate

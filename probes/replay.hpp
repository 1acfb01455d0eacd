#pragma once

#include <optional>

#include "probes/probes.hpp"
#include "runners/kernels/adapter/requests.hpp"

namespace quantgate {

// The check "replay": one saved call, against the reference. Judging alone needs no call.
Probe replay_probe(std::optional<KernelCall> call = {});

// That check's verdict, but for a kernel that gives no result, which throws.
Judgement judge_alone(KernelBackend& backend, const KernelCall& call);

}  // namespace quantgate

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runners/kernels/adapter/requests.hpp"

namespace quantgate {

// Gives a smaller call of the same kind, or none if it can take nothing more away.
using Reduction = std::function<std::optional<KernelCall>(const KernelCall&)>;

// Those that suit the call, the boldest first.
std::vector<Reduction> reductions_for(const KernelCall& call);

// "attention in f16: 1 query over 4096 keys, 1 head on 1 KV head of size 64"
std::string describe_call(const KernelCall& call);

}  // namespace quantgate

#pragma once

#include "suites/packs/catalog.hpp"
#include "suites/packs/episode.hpp"

namespace quantgate {

// `request` has the budget, the seed and the sampler.
Episode episode_of(const Task& task, const std::string& prompt, ChatRequest request);

void observe_built_in(AuditClient& client, const BuiltInPack& pack);
Cost cost_of(const Audit& audit, const BuiltInPack& pack);

}  // namespace quantgate

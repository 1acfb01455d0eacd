#pragma once

#include <functional>

#include "probes/attention/calls.hpp"

namespace quantgate {

// Puts values into a call's cache: the reference's writer does, or the backend's.
using CacheFiller = std::function<void(PagedAttention&, const KeysAndValues&)>;

// Recovers the maps of V's and K's scales from attention's output alone.
void trace_scales_through_attention(Trials& trials, const ReaderConventions& conventions,
                                    const CacheFiller& fill);

}  // namespace quantgate

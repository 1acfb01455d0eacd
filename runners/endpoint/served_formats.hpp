#pragma once

#include "core/settings.hpp"

// What the cache holds, which the engine's flag may not say. The dialects tell:
//
//   kv_dtype        the flag, or the type where the engine names that
//   kv_pool_dtype   the type of the tensors that were allocated
//   kv_auto_is      "model_dtype", where `auto` is known to mean that for this checkpoint
namespace quantgate {

// Replaces each `auto` by a type, or else by unknown. `kv_dtype_asked` keeps the flag.
void resolve_formats(Settings& settings);

}  // namespace quantgate

#pragma once

#include <string>

#include "runners/endpoint/reply.hpp"

namespace quantgate {

// llama-swap sends its progress as reasoning, between two of these. It is dropped once it is whole.
inline constexpr std::string_view banner_rule = "━━━━━";

// Adds one event of a stream, or a whole response, to the reply. It reads chat and plain
// completions in every engine's spelling, and keeps the logprobs of `most_tokens` at most.
// Throws DataError if `json` is malformed or reports an error.
void add_chunk(const std::string& json, size_t most_tokens, Reply& reply,
               size_t wanted_choices = 1);

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>

#include "core/json.hpp"

// Ollama's own API. Its /v1 routes cannot turn the repeat penalty off, and put even a plain
// completion into the chat template.
namespace quantgate {

// A body of OpenAI's, or one that is partly Ollama's already. None if it has tools or a schema,
// which are tested as clients send them.
std::optional<Json> in_ollama_words(const Json& body);

bool is_in_ollama_words(const Json& body);

// A field such as max_tokens or seed, of a body in either API's words.
Json sampling_field(const Json& body, const std::string& openai_name);

}  // namespace quantgate

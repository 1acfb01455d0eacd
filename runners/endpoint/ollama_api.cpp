#include "runners/endpoint/ollama_api.hpp"

#include <algorithm>
#include <utility>

namespace quantgate {
namespace {

std::string option_for(const std::string& openai_name) {
  return openai_name == "max_tokens" ? "num_predict" : openai_name;
}

bool has_tool_turns(const Json& body) {
  return std::ranges::any_of(body["messages"].items_or_none(), [](const Json& message) {
    return !message["content"].is_text() || !message["tool_calls"].is_null();
  });
}

}  // namespace

std::optional<Json> in_ollama_words(const Json& body) {
  const bool is_native = is_in_ollama_words(body);
  if (!is_native && (!body["tools"].is_null() || !body["response_format"].is_null() ||
                     body["prompt"].is_array() || has_tool_turns(body))) {
    return std::nullopt;
  }
  Json::Object native = body.members();
  const auto take = [&](const char* field) {
    const auto node = native.extract(field);
    return node ? node.mapped() : Json();
  };
  Json::Object options = body["options"].is_object() ? body["options"].members() : Json::Object();
  for (const char* field : {"max_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "stop",
                            "frequency_penalty", "presence_penalty", "repeat_penalty"}) {
    if (const Json value = take(field); !value.is_null()) {
      options[option_for(field)] = value;
    }
  }
  if (!is_native) {
    options.try_emplace("repeat_penalty", 1);
  }
  native["options"] = options;
  take("stream_options");
  if (const Json effort = take("reasoning_effort"); !effort.is_null()) {
    native["think"] = effort == Json("none") ? Json(false) : effort;
  }
  if (native.contains("prompt")) {
    native["raw"] = true;
  }
  if (body["logprobs"].if_integer()) {
    native["top_logprobs"] = std::exchange(native["logprobs"], true);
  }
  return native;
}

bool is_in_ollama_words(const Json& body) {
  return !body["options"]["num_predict"].is_null() && body["max_tokens"].is_null();
}

Json sampling_field(const Json& body, const std::string& openai_name) {
  return is_in_ollama_words(body) ? body["options"][option_for(openai_name)] : body[openai_name];
}

}  // namespace quantgate

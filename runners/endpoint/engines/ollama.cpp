#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

constexpr size_t most_loaded_models = 16;

// The file of a model's weights, which is all that the log calls it by.
std::string blob_of(Inquiry& inquiry, const std::string& model) {
  const std::string modelfile =
      inquiry.ask("/api/show", {{"model", model}})["modelfile"].text_or("");
  for (const std::string_view line : lines_of(modelfile)) {
    if (const size_t name = line.rfind("sha256-");
        line.starts_with("FROM ") && name < line.size()) {
      return std::string(trim(line.substr(name)));
    }
  }
  return "";
}

void describe(Inquiry& inquiry) {
  inquiry.note("version", inquiry.json("/api/version")["version"], "/api/version");
  const auto is_ours = [&](const Json& model) {
    return model["name"] == Json(inquiry.model()) ||
           model["name"] == Json(inquiry.model() + ":latest");
  };
  for (const Json& model : inquiry.json("/api/tags")["models"].items_or_none()) {
    if (is_ours(model)) {
      inquiry.note("model_revision", model["digest"], "/api/tags");
      inquiry.note("weight_format", model["details"]["quantization_level"], "/api/tags");
    }
  }
  const std::string blob = blob_of(inquiry, inquiry.model());
  inquiry.name_in_log = blob;
  // Tags with the same weights share a runner, under the name of the first.
  Json::Array loaded = inquiry.json("/api/ps")["models"].items_or_none();
  loaded.resize(std::min(loaded.size(), most_loaded_models));
  for (const Json& model : loaded) {
    if (is_ours(model) || (!blob.empty() && blob_of(inquiry, model["name"].text_or("")) == blob)) {
      inquiry.note("context_tokens", model["context_length"], "/api/ps");
    }
  }
}

LogFormat log_format() {
  const std::string load = R"(msg=load request="\{Operation:commit .*)";
  return {.first_line = R"(msg="server config")",
          .ready_line = "Listening on |(?:llama runner|llama-server) started in",
          .load_line = R"(msg="starting .* --model .*?(sha256-[0-9a-f]+))",
          .warning = R"(level=WARN .*msg=(.+))",
          .rules = {
              // The variable is only a wish: without flash attention the cache stays in F16.
              {"kv_dtype_asked", R"(OLLAMA_KV_CACHE_TYPE:(\w+))"},
              {"kv_dtype", load + "KvCacheType: ", "f16"},
              {"kv_dtype", load + R"(KvCacheType:(\w+))"},
              {"kv_dtype", R"(llama_kv_cache.* K \((\w+)\).* V \((\w+)\))", "\\1/\\2"},
              {"slots", R"(OLLAMA_NUM_PARALLEL:([1-9]\d*))"},
              {"slots", load + R"(Parallel:(\d+))"},
              {"attention_backend", "flash_attn += disabled", "plain"},
              {"attention_backend", "flash_attn += enabled|FlashAttention:Enabled", "flash"},
          }};
}

RebuiltCommand rebuild(const ServerAccount& server) {
  RebuiltCommand command{{"ollama", "serve"}};
  for (const auto& [variable, setting] :
       {std::pair{"OLLAMA_CONTEXT_LENGTH", "context_tokens"}, {"OLLAMA_NUM_PARALLEL", "slots"}}) {
    if (const std::optional<std::string> value = value_of(server.settings, setting)) {
      command.environment[variable] = *value;
    }
  }
  command.left_out = {"OLLAMA_MODELS, and its other variables"};
  return command;
}

LaunchRecipe launch() {
  return {
      .program = "ollama",
      .rebuild = rebuild,
      .cache_variables = {{"OLLAMA_FLASH_ATTENTION", "1"}, {"OLLAMA_KV_CACHE_TYPE", "{kv_dtype}"}},
      .address_variable = "OLLAMA_HOST",
      .wide_cache = "f16",
      .eight_bit_cache = "q8_0"};
}

}  // namespace

Dialect ollama_dialect() {
  return {.name = "ollama",
          .recognises =
              [](Inquiry& inquiry) { return inquiry.json("/api/version")["version"].is_text(); },
          .describe = describe,
          .log = log_format(),
          .prefills_from_cache = {"*"},
          .thinking_on = {{{"reasoning_effort", "medium"}}},
          .thinking_off = {{{"reasoning_effort", "none"}}},
          .continuing = Json::Object(),
          .quits_on_floods = true,
          .has_ollama_api = true,
          .needs_a_model_named = true,
          .launch = launch()};
}

}  // namespace quantgate

#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

void describe(Inquiry& inquiry) {
  inquiry.note("version", inquiry.json("/api/version")["version"], "/api/version");
  for (const Json& loaded : inquiry.json("/api/ps")["models"].items_or_none()) {
    const std::string name = loaded["name"].text_or("");
    if (name == inquiry.model() || name == inquiry.model() + ":latest") {
      inquiry.note("context_tokens", loaded["context_length"], "/api/ps");
      inquiry.note("model_revision", loaded["digest"], "/api/ps");
    }
  }
}

}  // namespace

Dialect ollama_dialect() {
  return {
      .name = "ollama",
      .recognises =
          [](Inquiry& inquiry) { return inquiry.json("/api/version")["version"].is_text(); },
      .describe = describe,
      .log = {.first_line = "server config",
              .warning = R"(level=WARN .*msg=(.+))",
              // The variable is only a wish: without flash attention the cache stays in F16.
              .rules = {{"kv_dtype", R"(llama_kv_cache.* K \((\w+)\).* V \((\w+)\))", "\\1/\\2"},
                        {"kv_dtype_asked", R"(OLLAMA_KV_CACHE_TYPE:(\w+))"},
                        {"slots", R"(OLLAMA_NUM_PARALLEL:([1-9]\d*))"}}},
      .thinking_on = {{{"reasoning_effort", "medium"}}},
      .thinking_off = {{{"reasoning_effort", "none"}}},
      .continuing = Json::Object(),
      .quits_on_floods = true};
}

}  // namespace quantgate

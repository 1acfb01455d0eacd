#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

constexpr const char* metrics_route = "/metrics";

// It exists only with VLLM_SERVER_DEV_MODE=1. The graph mode is left to the log: the workers may
// lower it after this copy of the configuration was made.
void describe_config(Inquiry& inquiry) {
  const std::string route = "/server_info?config_format=json";
  const Json config = inquiry.json(route)["vllm_config"];
  if (!config.is_object()) {
    return;
  }
  const Json drafting = config["speculative_config"];
  inquiry.note("speculation", drafting.is_null() ? Json("off") : drafting["method"], route);
  inquiry.note("draft_model", drafting["model"], route);
  inquiry.note("draft_revision", drafting["revision"], route);
  inquiry.note("draft_tokens", drafting["num_speculative_tokens"], route);
  inquiry.note("model_revision", config["model_config"]["revision"], route);
  inquiry.note("tensor_parallel", config["parallel_config"]["tensor_parallel_size"], route);
  inquiry.note("slots", config["scheduler_config"]["max_num_seqs"], route);
  inquiry.note("chunk_tokens", config["scheduler_config"]["max_num_batched_tokens"], route);
  if (config["model_config"]["enforce_eager"] == Json(true)) {
    inquiry.note("graph_mode", "off", route);
  }
}

void describe(Inquiry& inquiry) {
  inquiry.note("version", inquiry.json("/version")["version"], "/version");
  const Metrics metrics = inquiry.metrics(metrics_route);
  for (const auto& [setting, label] : {std::pair{"kv_dtype", "cache_dtype"},
                                       {"prefix_caching", "enable_prefix_caching"},
                                       {"block_size", "block_size"}}) {
    inquiry.note(setting, metrics.label("vllm:cache_config_info", label), metrics_route);
  }
  if (metrics.has_prefix("vllm:")) {
    inquiry.note("speculation", metrics.has_prefix("vllm:spec_decode_"), metrics_route);
  }
  describe_config(inquiry);
}

LogFormat log_format() {
  const std::string config = "Initializing a V\\d LLM engine .*";
  return {
      .first_line = "non-default args:",
      .ready_line = "Application startup complete",
      .rules = {
          {"version", R"(Initializing a V\d LLM engine \(v([^)]+)\))"},
          {"context_tokens", config + R"( max_seq_len=(\d+))"},
          {"kv_dtype", config + R"( kv_cache_dtype=(\w+))"},
          {"prefix_caching", config + " enable_prefix_caching=(True|False)"},
          {"tensor_parallel", config + R"( tensor_parallel_size=(\d+))"},
          {"model_revision", config + R"(config: model='[^']*/snapshots/(\w+))"},
          {"model_revision", config + R"( tokenizer_mode=\w+, revision=([^,N][^,]*))"},
          {"speculation", config + " speculative_config=None", "off"},
          {"speculation", config + R"(SpeculativeConfig\(method='([^']+))"},
          {"draft_model", config + R"(SpeculativeConfig\([^)]* model='([^']+))"},
          {"draft_revision", config + R"(SpeculativeConfig\([^)]*/snapshots/(\w+))"},
          {"draft_revision", R"('speculative_config': \{[^}]*'revision': '([^']+))"},
          {"draft_tokens", config + R"(num_spec_tokens=(\d+))"},
          {"slots", R"(non-default args:.*'max_num_seqs': (\d+))"},
          {"chunk_tokens", R"(max_num_batched_tokens(?:=|': )(\d+))"},
          {"block_size", R"(Setting attention block size to (\d+))"},
          {"graph_mode", config + R"(CUDAGraphMode\.(\w+))"},
          {"graph_mode", R"(setting cudagraph_mode=(\w+))"},
          {"graph_mode", config + " enforce_eager=True", "off"},
          {"attention_backend", R"(Using (?:AttentionBackendEnum\.)?([A-Z_\d]+) backend\.)"},
          {"attention_backend", R"(Using (?:AttentionBackendEnum\.)?(\w+) attention backend out)"},
          {"moe_backend", R"(Using '?([^' ]+)'? (?:\S+ )?MoE backend)"},
          {"default_sampler", R"(Default .*sampling parameters.*(\{.*\}))"},
      }};
}

}  // namespace

Json::Array tokenize_as_vllm(const TokenQuery& query) {
  const auto tokens_of = [&](Json::Object body) {
    body["model"] = query.model;
    return query.post("/tokenize", body)["tokens"].items_or_none();
  };
  if (query.message.empty()) {
    return tokens_of({{"prompt", query.text}, {"add_special_tokens", true}});
  }
  Json::Object chat = template_thinking(false);
  chat["messages"] = Json::Array{Json::Object{{"role", "user"}, {"content", query.message}}};
  Json::Array tokens = tokens_of(chat);
  if (!tokens.empty() && !query.text.empty()) {
    const Json::Array more = tokens_of({{"prompt", query.text}, {"add_special_tokens", false}});
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return tokens;
}

Dialect vllm_dialect() {
  return {.name = "vllm",
          .owner = "vllm",
          .recognises =
              [](Inquiry& inquiry) { return inquiry.metrics(metrics_route).has_prefix("vllm:"); },
          .describe = describe,
          .log = log_format(),
          .metrics_route = metrics_route,
          .counters = {{"tokens", "vllm:generation_tokens_total"},
                       {"preemptions", "vllm:num_preemptions_total"},
                       {"cache_hits", "vllm:prefix_cache_hits_total"},
                       {"drafts", "vllm:spec_decode_num_drafts_total"},
                       {"drafted", "vllm:spec_decode_num_draft_tokens_total"},
                       {"accepted", "vllm:spec_decode_num_accepted_tokens_total"}},
          .accepted_by_position = "vllm:spec_decode_num_accepted_tokens_per_pos_total",
          .no_penalties = {{"repetition_penalty", 1}},
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false), {{"reasoning_effort", "none"}}},
          .thinking_budget_field = "thinking_token_budget",
          .takes_cache_salt = true,
          .takes_ignore_eos = true,
          .tokenize = tokenize_as_vllm,
          .naming_ids = {{"return_token_ids", true}},
          .continuing =
              Json::Object{{"continue_final_message", true}, {"add_generation_prompt", false}}};
}

}  // namespace quantgate

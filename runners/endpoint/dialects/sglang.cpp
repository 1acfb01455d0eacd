#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

// The page holds every launch argument, the API key among them, so only named ones are kept.
std::string info_route(Inquiry& inquiry) {
  return inquiry.json("/server_info").is_object() ? "/server_info" : "/get_server_info";
}

bool recognises(Inquiry& inquiry) {
  return inquiry.json(info_route(inquiry))["disable_radix_cache"] != Json();
}

void describe(Inquiry& inquiry) {
  if (!recognises(inquiry)) {
    return;
  }
  const std::string route = info_route(inquiry);
  const Json info = inquiry.json(route);
  inquiry.note("speculation", "off", route);
  for (const auto& [setting, field] : {std::pair{"version", "version"},
                                       {"kv_dtype", "kv_cache_dtype"},
                                       {"attention_backend", "attention_backend"},
                                       {"moe_backend", "moe_runner_backend"},
                                       {"block_size", "page_size"},
                                       {"chunk_tokens", "chunked_prefill_size"},
                                       {"tensor_parallel", "tp_size"},
                                       {"slots", "max_running_requests"},
                                       {"model_revision", "revision"},
                                       {"speculation", "speculative_algorithm"},
                                       {"draft_model", "speculative_draft_model_path"},
                                       {"draft_revision", "speculative_draft_model_revision"},
                                       {"draft_tokens", "speculative_num_steps"},
                                       {"longest_prompt", "max_req_input_len"}}) {
    inquiry.note(setting, info[field], route);
  }
  for (const Json& live : info["internal_states"].items_or_none()) {
    inquiry.note("slots", live["effective_max_running_requests_per_dp"], route);
  }
  inquiry.note("prefix_caching", info["disable_radix_cache"] == Json(false), route);
  if (info["disable_cuda_graph"] == Json(false)) {
    inquiry.note("graph_mode", "full", route);
  }
  inquiry.note("graph_mode", info["cuda_graph_config"]["decode"]["backend"], route);
  if (info["disable_cuda_graph"] == Json(true)) {
    inquiry.note("graph_mode", "off", route);
  }
}

}  // namespace

Dialect sglang_dialect() {
  return {.name = "sglang",
          .owner = "sglang",
          .recognises = recognises,
          .describe = describe,
          .log = {.first_line = "server_args=",
                  .ready_line = "The server is fired up",
                  .warning = R"((?i)((?:\bwarning\b|Using FP8 KV cache but no scaling).+))",
                  .rules = {{"kv_dtype", R"(server_args=.* kv_cache_dtype='(\w+))"},
                            {"kv_dtype",
                             R"(KV Cache is allocated\. dtype: torch\.(b?float(?:16|8\w+)))"},
                            {"attention_backend", R"(server_args=.* attention_backend='(\w+))"},
                            {"speculation", "server_args=.* speculative_algorithm=None", "off"},
                            {"speculation", R"(server_args=.* speculative_algorithm='(\w+))"},
                            {"slots", R"(max_total_num_tokens=.* max_running_requests=(\d+))"},
                            {"context_tokens", R"(max_total_num_tokens=.* context_len=(\d+))"}}},
          .metrics_route = "/metrics",
          .counters = {{"tokens", "sglang:generation_tokens_total"},
                       {"preemptions", "sglang:num_retracted_requests_total"},
                       {"cache_hits", "sglang:cached_tokens_total"},
                       {"drafts", "sglang:spec_verify_calls_total"}},
          .no_penalties = {{"repetition_penalty", 1}},
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false), {{"reasoning_effort", "none"}}},
          .takes_cache_salt = true,
          .takes_ignore_eos = true,
          .tokenize = tokenize_as_vllm,
          .continuing = Json::Object{{"continue_final_message", true}}};
}

}  // namespace quantgate

#include <algorithm>

#include "core/text.hpp"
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
                                       {"kv_capacity_tokens", "max_total_num_tokens"},
                                       {"mamba_state_dtype", "mamba_ssm_dtype"},
                                       {"model_dtype", "dtype"},
                                       {"model_path", "model_path"},
                                       {"weight_format", "quantization"},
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
  // These draft a block at once, and not a token a step.
  const std::string method = info["speculative_algorithm"].text_or("");
  if (const auto verified = info["speculative_num_draft_tokens"].if_integer();
      verified && (method == "NGRAM" || method == "DFLASH")) {
    inquiry.note("draft_tokens", *verified - 1, route);
  }
  if (info["enable_mixed_chunk"] == Json(true)) {
    inquiry.note("mixed_chunks", "on", route);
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

// Up to 0.5.15 the arguments are logged as name=value, and later as a dict.
LogFormat log_format() {
  const auto argument = [](const std::string& name) {
    return "server_args=.*[ ({']" + name + "(?:=|': )";
  };
  return {
      .first_line = "server_args=",
      .ready_line = "The server is fired up",
      .warning = R"((?i)((?:\bwarning\b|Using FP8 KV cache but no scaling).+))",
      .rules = {
          {"kv_dtype", argument("kv_cache_dtype") + R"('(\w+))"},
          {"kv_pool_dtype", R"((?:is allocated|VA upper bound)\. dtype: (?:torch\.)?(\w+))"},
          {"weight_format", R"(Load weight end\. elapsed=.* type=\w+, avail)", "none"},
          {"weight_format", R"(Load weight end\. elapsed=.* type=\w+, (quant=([\w-]+)))", R"(\2)"},
          {"attention_backend", argument("attention_backend") + R"('(\w+))"},
          {"speculation", argument("speculative_algorithm") + "None", "off"},
          {"speculation", argument("speculative_algorithm") + R"('(\w+))"},
          {"slots", R"(max_total_num_tokens=.* max_running_requests=(\d+))"},
          {"context_tokens", R"(max_total_num_tokens=.* context_len=(\d+))"},
      }};
}

// With logprobs it makes no mixed chunks, and does not shard or thin out a draft's verification.
bool logprobs_change_the_path(const Settings& settings) {
  return value_of(settings, "mixed_chunks") || value_of(settings, "speculation") != "off";
}

// Its page has every argument, most as it resolved them for this cache. These are the usual ones.
RebuiltCommand rebuild(const ServerAccount& server) {
  const Json info = server.page("/server_info");
  RebuiltCommand command{{"python3", "-m", "sglang.launch_server"}};
  // Its words are joined with no quotes.
  const std::string typed = info["launch_command"].text_or("");
  if (typed.starts_with("--") && typed.find_first_of("{'\"") == std::string::npos) {
    std::ranges::move(split(typed, ' '), std::back_inserter(command.words));
    return command;
  }
  command.words.insert(command.words.end(), {"--model-path", model_of(server)});
  for (const char* name : {"attention_backend",
                           "chat_template",
                           "chunked_prefill_size",
                           "context_length",
                           "disable_cuda_graph",
                           "disable_radix_cache",
                           "dtype",
                           "max_running_requests",
                           "mem_fraction_static",
                           "page_size",
                           "quantization",
                           "reasoning_parser",
                           "revision",
                           "speculative_algorithm",
                           "speculative_draft_model_path",
                           "speculative_eagle_topk",
                           "speculative_num_draft_tokens",
                           "speculative_num_steps",
                           "tool_call_parser",
                           "tp_size",
                           "trust_remote_code"}) {
    add_argument(name, info[name], false, command.words);
  }
  add_alias(server, "--served-model-name", command.words);
  command.left_out = {"any rarer flag"};
  return command;
}

LaunchRecipe launch() {
  return {.program = "sglang",
          .rebuild = rebuild,
          .cache_flags = {{"--kv-cache-dtype", "{kv_dtype}"}},
          .reporting_flags = {{"--enable-metrics"}, {"--enable-cache-report"}},
          .wide_cache = "auto",
          .eight_bit_cache = "fp8_e4m3"};
}

}  // namespace

Dialect sglang_dialect() {
  return {.name = "sglang",
          .owner = "sglang",
          .recognises = recognises,
          .describe = describe,
          .log = log_format(),
          .metrics_route = "/metrics",
          .counters = {{"tokens", "sglang:generation_tokens_total"},
                       {"preemptions", "sglang:num_retracted_requests_total"},
                       {"cache_hits", "sglang:cached_tokens_total"},
                       {"drafts", "sglang:spec_verify_calls_total"}},
          .no_penalties = {{"repetition_penalty", 1}},
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false), {{"reasoning_effort", "none"}}},
          .chat_takes_cache_salt = true,
          .completions_take_cache_salt = true,
          .takes_ignore_eos = true,
          .tokenize = tokenize_as_vllm,
          .naming_ids = {{"return_token_ids", true}},
          .continuing = Json::Object{{"continue_final_message", true}},
          .logprobs_change_the_path = logprobs_change_the_path,
          .launch = launch()};
}

}  // namespace quantgate

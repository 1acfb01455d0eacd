// It refuses a request with a field that it does not know.

#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

constexpr const char* metrics_route = "/prometheus/metrics";

void describe(Inquiry& inquiry) {
  inquiry.note("version", inquiry.json("/version")["version"], "/version");
  const Metrics metrics = inquiry.metrics(metrics_route);
  const std::string cache = "trtllm_kv_cache_config_info";
  inquiry.note("kv_dtype", metrics.label(cache, "cache_dtype"), metrics_route);
  inquiry.note("prefix_caching", metrics.label(cache, "enable_block_reuse"), metrics_route);
  for (const auto& [setting, label] : {std::pair{"context_tokens", "max_model_len"},
                                       {"model_dtype", "dtype"},
                                       {"model_path", "model"},
                                       {"weight_format", "quantization"}}) {
    inquiry.note(setting, metrics.label("trtllm_model_config_info", label), metrics_route);
  }
  const std::string drafts = metrics.label("trtllm_speculative_config_info", "spec_num_tokens");
  if (!drafts.empty()) {
    inquiry.note("speculation", drafts != "0", metrics_route);
    inquiry.note("draft_tokens", drafts, metrics_route);
  }
}

RebuiltCommand rebuild(const ServerAccount& server) {
  RebuiltCommand command{{"trtllm-serve", model_of(server)}};
  add_settings(server, {{"--max_seq_len", "context_tokens"}}, command.words);
  command.left_out = {"its other flags and its YAML options"};
  return command;
}

LaunchRecipe launch() {
  return {.program = "trtllm-serve",
          .rebuild = rebuild,
          .cache_flags = {{"--kv_cache_dtype", "{kv_dtype}"}},
          .wide_cache = "auto",
          .eight_bit_cache = "fp8",
          .takes_model_dtype = false,
          .logs_its_cache = false};
}

}  // namespace

Dialect tensorrt_llm_dialect() {
  return {.name = "tensorrt-llm",
          .owner = "tensorrt_llm",
          .recognises =
              [](Inquiry& inquiry) { return inquiry.metrics(metrics_route).has_prefix("trtllm_"); },
          .describe = describe,
          .metrics_route = metrics_route,
          .counters = {{"cache_hits", "trtllm_kv_cache_reused_blocks_total"},
                       {"drafted", "trtllm_spec_decode_drafted_tokens_total"},
                       {"accepted", "trtllm_spec_decode_accepted_tokens_total"}},
          .tokens_per_cache_hit = 32,  // its default block
          .accepted_by_position = "trtllm_spec_decode_accepted_tokens_total",
          .position_label = "token_position",
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false)},
          .chat_takes_cache_salt = true,
          .takes_ignore_eos = true,
          .launch = launch()};
}

}  // namespace quantgate

#include <filesystem>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/engine_json.hpp"
#include "runners/endpoint/logged_arguments.hpp"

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
  inquiry.note("model_dtype", config["model_config"]["dtype"], route);
  if (const Json model = config["model_config"]; model.is_object()) {
    inquiry.note("weight_format", model["quantization"].text_or("none"), route);
  }
  inquiry.note("tensor_parallel", config["parallel_config"]["tensor_parallel_size"], route);
  inquiry.note("slots", config["scheduler_config"]["max_num_seqs"], route);
  inquiry.note("chunk_tokens", config["scheduler_config"]["max_num_batched_tokens"], route);
  if (config["model_config"]["enforce_eager"] == Json(true)) {
    inquiry.note("graph_mode", "off", route);
  }
}

void describe_cache(Inquiry& inquiry, const Metrics& metrics) {
  const auto label = [&](const char* name) {
    const std::string value = metrics.label("vllm:cache_config_info", name);
    return value == "None" ? "" : value;
  };
  for (const auto& [setting, name] : {std::pair{"kv_dtype", "cache_dtype"},
                                      {"kv_capacity_tokens", "kv_cache_size_tokens"},
                                      {"prefix_caching", "enable_prefix_caching"},
                                      {"block_size", "block_size"}}) {
    inquiry.note(setting, label(name), metrics_route);
  }
  if (label("cache_dtype").empty()) {
    return;
  }
  const auto note_part = [&](const char* setting, const std::string& value) {
    inquiry.note(setting, value.empty() ? "none" : value, metrics_route);
  };
  std::string skipped = label("kv_cache_dtype_skip_layers");
  std::erase_if(skipped,
                [](char c) { return std::string_view("[]' ").find(c) != std::string::npos; });
  note_part("kv_skip_layers", skipped);
  note_part("sliding_window_kv_dtype", label("sliding_window_cache_dtype"));
  std::string state = label("mamba_ssm_cache_dtype");
  state = state == "auto" ? label("mamba_cache_dtype") : state;
  const bool has_state = !label("mamba_block_size").empty() || state != "auto";
  note_part("mamba_state_dtype", has_state ? state : "");
}

double pool_slots(const Metrics& metrics) {
  const auto count = [&](const char* name) {
    return parse_number(metrics.label("vllm:cache_config_info", name)).value_or(0);
  };
  return count("num_gpu_blocks") * count("block_size");
}

void describe(Inquiry& inquiry) {
  inquiry.note("version", inquiry.json("/version")["version"], "/version");
  const Metrics metrics = inquiry.metrics(metrics_route);
  describe_cache(inquiry, metrics);
  if (metrics.has_prefix("vllm:")) {
    inquiry.note("speculation", metrics.has_prefix("vllm:spec_decode_"), metrics_route);
  }
  describe_config(inquiry);
}

// Null if it cannot be read.
Json config_in(const std::filesystem::path& folder) {
  std::error_code missing;
  try {
    return folder.is_absolute() && std::filesystem::is_regular_file(folder / "config.json", missing)
               ? engine_json(read_text_file(folder / "config.json"))
               : Json();
  } catch (const UsageError&) {
    return {};
  }
}

// The workers turn `auto` into FP8 where a compressed-tensors checkpoint has a scheme for the
// cache, and neither the routes nor the log say so.
void deduce(Settings& settings, bool is_on_this_machine) {
  if (value_of(settings, "kv_dtype") != "auto") {
    settings.erase("kv_pool_dtype");  // it may be that of a layer that is skipped
    return;
  }
  const std::optional<std::string> weights = value_of(settings, "weight_format");
  bool follows_the_model = weights && weights != "compressed-tensors";
  const Json config = is_on_this_machine && !follows_the_model
                          ? config_in(value_of(settings, "model_path").value_or(""))
                          : Json();
  for (const Json& place : {config, config["text_config"]}) {
    const Json quantization = place["quantization_config"];
    if (quantization["quant_method"] != Json("compressed-tensors")) {
      continue;
    }
    follows_the_model = quantization["kv_cache_scheme"].is_null();
    if (!follows_the_model) {
      settings.try_emplace("kv_pool_dtype", Setting{"fp8", "the checkpoint's config.json"});
    }
  }
  if (follows_the_model) {
    settings["kv_auto_is"] = {"model_dtype", "--server-log"};
  }
}

LogFormat log_format() {
  const std::string arguments = "non-default args:.*";
  const std::string config = "Initializing a V\\d LLM engine .*";
  return {
      .first_line = "non-default args:",
      .ready_line = "Application startup complete",
      .rules = {
          {"version", R"(Initializing a V\d LLM engine \(v([^)]+)\))"},
          {"context_tokens", config + R"( max_seq_len=(\d+))"},
          {"kv_dtype", config + R"( kv_cache_dtype=(\w+))"},
          {"kv_pool_dtype", R"(FlashInfer resolved query dtypes.* kv_cache_dtype=torch\.(\w+))"},
          {"kv_pool_dtype", R"(Using (?:DeepSeek's )?(\w+_mla) KV cache format)"},
          {"kv_capacity_tokens", R"( KV cache size: ([\d,]+) tokens)"},
          {"model_dtype", config + R"( dtype=torch\.(\w+))"},
          {"weight_format", config + R"( quantization=([\w-]+))"},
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
          {"slots", arguments + R"('max_num_seqs': (\d+))"},
          {"chunk_tokens", R"(max_num_batched_tokens(?:=|': )(\d+))"},
          {"block_size", R"(Setting attention block size to (\d+))"},
          // The workers may lower it several times.
          {.setting = "graph_mode",
           .pattern =
               config +
               R"(CUDAGraphMode\.(\w+)|setting cudagraph_mode(?:=| to )([A-Z_]+)(?:\.|$| because))"
               R"(|Overriding cudagraph_mode .*to ([A-Z_]+))",
           .value = R"(\1\2\3)",
           .takes_last = true},
          {"graph_mode", "Skipping CUDA graph capture", "off"},
          {"graph_mode", config + " enforce_eager=True", "off"},
          // From 0.35 on, a choice of its own is logged only at DEBUG.
          {"attention_backend", "FlashInfer resolved query dtypes", "FLASHINFER"},
          {"attention_backend", arguments + R"('attention_backend': '(\w+))"},
          {"attention_backend",
           arguments + R"('attention_config': (\w+\(backend=<AttentionBackendEnum\.(\w+)))",
           R"(\2)"},
          {"attention_backend", R"(Using (?:AttentionBackendEnum\.)?([A-Z_\d]+) backend\.)"},
          {"attention_backend", R"(Using (?:AttentionBackendEnum\.)?(\w+) attention backend out)"},
          {"moe_backend", arguments + R"('moe_backend': '([\w-]+))"},
          {"moe_backend", R"(Using '?([^' ]+)'? (?:\S+ )?MoE backend)"},
          {"nvfp4_kernel", R"(Using (\w+) for NVFP4 GEMM)"},
          {"default_sampler", R"(Default .*sampling parameters.*(\{.*\}))"},
      }};
}

RebuiltCommand rebuild(const ServerAccount& server) {
  RebuiltCommand command{{"vllm", "serve", model_of(server)}};
  const std::string line = server.boot_line_with("non-default args:");
  if (line.empty()) {
    add_settings(server,
                 {{"--max-model-len", "context_tokens"},
                  {"--max-num-seqs", "slots"},
                  {"--tensor-parallel-size", "tensor_parallel"}},
                 command.words);
    add_alias(server, "--served-model-name", command.words);
    command.left_out = {"its other flags, which only --server-log tells"};
    return command;
  }
  LoggedArguments logged = read_logged_arguments(line);
  command.left_out = logged.unreadable;
  const Json model =
      logged.values["model_tag"].is_text() ? logged.values["model_tag"] : logged.values["model"];
  command.words.back() = model.text_or(command.words.back());
  for (const auto& [name, value] : logged.values) {
    if (name != "model" && name != "model_tag") {
      add_argument(name, value, true, command.words);
    }
  }
  return command;
}

LaunchRecipe launch() {
  return {.program = "vllm",
          .rebuild = rebuild,
          .cache_flags = {{"--kv-cache-dtype", "{kv_dtype}"}},
          .reporting_flags = {{"--enable-prompt-tokens-details"}},
          .wide_cache = "auto",
          .eight_bit_cache = "fp8"};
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
          .deduce = deduce,
          .prefills_from_cache = {"FLASH_ATTN", "FLASHINFER", "TRITON_ATTN"},
          .metrics_route = metrics_route,
          .counters = {{"tokens", "vllm:generation_tokens_total"},
                       {"preemptions", "vllm:num_preemptions_total"},
                       {"cache_hits", "vllm:prefix_cache_hits_total"},
                       {"drafts", "vllm:spec_decode_num_drafts_total"},
                       {"drafted", "vllm:spec_decode_num_draft_tokens_total"},
                       {"accepted", "vllm:spec_decode_num_accepted_tokens_total"}},
          .accepted_by_position = "vllm:spec_decode_num_accepted_tokens_per_pos_total",
          .pool_slots = pool_slots,
          .no_penalties = {{"repetition_penalty", 1}},
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false), {{"reasoning_effort", "none"}}},
          .thinking_budget_field = "thinking_token_budget",
          .chat_takes_cache_salt = true,
          .completions_take_cache_salt = true,
          .takes_ignore_eos = true,
          .tokenize = tokenize_as_vllm,
          .naming_ids = {{"return_token_ids", true}},
          .listing_ids = {{"return_tokens_as_token_ids", true}},
          .continuing =
              Json::Object{{"continue_final_message", true}, {"add_generation_prompt", false}},
          .launch = launch()};
}

}  // namespace quantgate

#include "runners/endpoint/launch_recipe.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/logged_arguments.hpp"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

std::string model_of(const ServerAccount& server) {
  return value_of(server.settings, "model_path")
      .value_or(value_of(server.settings, "model").value_or(""));
}

// So that it answers to the same name.
void add_alias(const ServerAccount& server, const char* flag, Words& words) {
  if (const auto name = value_of(server.settings, "model"); name && name != model_of(server)) {
    words.insert(words.end(), {flag, *name});
  }
}

void add_settings(const ServerAccount& server, const std::map<std::string, std::string>& by_flag,
                  Words& words) {
  for (const auto& [flag, setting] : by_flag) {
    if (const std::optional<std::string> value = value_of(server.settings, setting)) {
      words.insert(words.end(), {flag, *value});
    }
  }
}

// As argparse reads it back. `has_negations`: a switch that is off is written --no-NAME.
void add_argument(const std::string& name, const Json& value, bool has_negations, Words& words) {
  const std::string flag = replace_all(name, "_", "-");
  const auto text_of = [](const Json& one) { return one.is_text() ? one.text() : one.dump(); };
  if (value == Json(true) || (value == Json(false) && has_negations)) {
    words.push_back((value == Json(true) ? "--" : "--no-") + flag);
  } else if (value.is_array() && !value.items().empty()) {
    words.push_back("--" + flag);
    std::ranges::transform(value.items(), std::back_inserter(words), text_of);
  } else if (!value.is_null() && !value.is_array() && value != Json(false)) {
    words.insert(words.end(), {"--" + flag, text_of(value)});
  }
}

RebuiltCommand rebuild_vllm(const ServerAccount& server) {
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

// Its page has every argument, most as it resolved them for this cache. These are the usual ones.
RebuiltCommand rebuild_sglang(const ServerAccount& server) {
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

RebuiltCommand rebuild_llama_cpp(const ServerAccount& server) {
  RebuiltCommand command{{"llama-server", "--model", model_of(server)}};
  const auto number = [&](const char* setting) {
    return static_cast<int64_t>(std::clamp(
        parse_number(value_of(server.settings, setting).value_or("")).value_or(0), 0.0, 1e8));
  };
  // It tells the context of a slot, and takes that of them all.
  if (const int64_t all = number("context_tokens") * std::max<int64_t>(number("slots"), 1);
      all > 0) {
    command.words.insert(command.words.end(), {"--ctx-size", std::to_string(all)});
  }
  add_settings(server, {{"--parallel", "slots"}}, command.words);
  add_alias(server, "--alias", command.words);
  command.left_out = {"its other flags"};
  return command;
}

RebuiltCommand rebuild_tensorrt_llm(const ServerAccount& server) {
  RebuiltCommand command{{"trtllm-serve", model_of(server)}};
  add_settings(server, {{"--max_seq_len", "context_tokens"}}, command.words);
  command.left_out = {"its other flags and its YAML options"};
  return command;
}

RebuiltCommand rebuild_ollama(const ServerAccount& server) {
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

}  // namespace

const LaunchRecipe* find_launch_recipe(const std::string& engine) {
  static const std::vector<LaunchRecipe> recipes = {
      {.engine = "vllm",
       .program = "vllm",
       .rebuild = rebuild_vllm,
       .cache_flags = {{"--kv-cache-dtype", "{kv_dtype}"}},
       .reporting_flags = {{"--enable-prompt-tokens-details"}},
       .wide_cache = "auto",
       .eight_bit_cache = "fp8"},
      {.engine = "sglang",
       .program = "sglang",
       .rebuild = rebuild_sglang,
       .cache_flags = {{"--kv-cache-dtype", "{kv_dtype}"}},
       .reporting_flags = {{"--enable-metrics"}, {"--enable-cache-report"}},
       .wide_cache = "auto",
       .eight_bit_cache = "fp8_e4m3"},
      {.engine = "llama.cpp",
       .program = "llama-server",
       .rebuild = rebuild_llama_cpp,
       .replaced = {"-ctk", "-ctv", "-fa", "--verbosity", "--log-verbosity"},
       .cache_flags = {{"--flash-attn", "on"},
                       {"--cache-type-k", "{kv_dtype}"},
                       {"--cache-type-v", "{kv_dtype}"}},
       .reporting_flags = {{"--metrics"}, {"-lv", "4"}},
       .wide_cache = "f16",
       .eight_bit_cache = "q8_0"},
      {.engine = "tensorrt-llm",
       .program = "trtllm-serve",
       .rebuild = rebuild_tensorrt_llm,
       .cache_flags = {{"--kv_cache_dtype", "{kv_dtype}"}},
       .wide_cache = "auto",
       .eight_bit_cache = "fp8"},
      {.engine = "ollama",
       .program = "ollama",
       .rebuild = rebuild_ollama,
       .cache_variables = {{"OLLAMA_FLASH_ATTENTION", "1"}, {"OLLAMA_KV_CACHE_TYPE", "{kv_dtype}"}},
       .address_variable = "OLLAMA_HOST",
       .wide_cache = "f16",
       .eight_bit_cache = "q8_0"}};
  const auto found = std::ranges::find(recipes, engine, &LaunchRecipe::engine);
  return found == recipes.end() ? nullptr : &*found;
}

}  // namespace quantgate

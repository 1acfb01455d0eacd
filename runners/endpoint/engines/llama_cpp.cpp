#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

void describe(Inquiry& inquiry) {
  const Json props = inquiry.json("/props");
  const Json defaults = props["default_generation_settings"];
  inquiry.note("version", props["build_info"], "/props");
  inquiry.name_in_log = inquiry.model();
  inquiry.note("model_path", props["model_path"], "/props");
  inquiry.note("slots", props["total_slots"], "/props");
  inquiry.note("context_tokens", defaults["n_ctx"], "/props");
  inquiry.note("default_sampler",
               describe_sampler(defaults["params"], {"temperature", "top_k", "top_p", "min_p",
                                                     "repeat_penalty", "dry_multiplier"}),
               "/props");
  // Not from /props, whose "speculative.types" is "none" even while the server drafts.
  for (const Json& slot : inquiry.json("/slots").items_or_none()) {
    inquiry.note("speculation", slot["speculative"], "/slots");
  }
}

Json::Array tokenize(const TokenQuery& query) {
  std::string start;
  if (!query.message.empty()) {
    Json::Object chat = template_thinking(false);
    chat["model"] = query.model;
    chat["messages"] = Json::Array{Json::Object{{"role", "user"}, {"content", query.message}}};
    start = query.post("/apply-template", chat)["prompt"].text_or("");
    if (start.empty()) {
      return {};
    }
  }
  const Json::Object body = {
      {"model", query.model}, {"content", start + query.text}, {"add_special", true}};
  return query.post("/tokenize", body)["tokens"].items_or_none();
}

// Most of these lines are written only with -lv 4.
LogFormat log_format() {
  return {.first_line = "system_info: n_threads|load_model: loading model '",
          .ready_line = "(?:server is|llama_server:) listening on",
          .load_line = R"(spawning server instance with name=(\S+))",
          .warning = R"(^(?:\[ *\d+\] )?[\d.]+ W (.+))",
          .rules = {
              {"weight_format", R"(print_info: file type += (.+))"},
              {"kv_dtype", R"(llama_kv_cache.* K \((\w+)\).* V \((\w+)\))", "\\1/\\2"},
              {"attention_backend", "flash_attn += disabled|Flash Attention.* disabled", "plain"},
              {"attention_backend", "flash_attn += enabled|Flash Attention.* enabled", "flash"},
              {"chunk_tokens", R"(n_ubatch += (\d+))"},
              {"slots", R"(initializing(?: slots)?, n_slots = (\d+))"},
              {"speculation", "adding speculative implementation '([^']+)"},
              {"draft_model", "loading draft model '([^']+)"},
          }};
}

RebuiltCommand rebuild(const ServerAccount& server) {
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

LaunchRecipe launch() {
  return {.program = "llama-server",
          .rebuild = rebuild,
          .replaced = {"-ctk", "-ctv", "-fa", "--verbosity", "--log-verbosity"},
          .cache_flags = {{"--flash-attn", "on"},
                          {"--cache-type-k", "{kv_dtype}"},
                          {"--cache-type-v", "{kv_dtype}"}},
          .reporting_flags = {{"--metrics"}, {"-lv", "4"}},
          .wide_cache = "f16",
          .eight_bit_cache = "q8_0"};
}

}  // namespace

Dialect llama_cpp_dialect() {
  return {.name = "llama.cpp",
          .owner = "llamacpp",
          .recognises =
              [](Inquiry& inquiry) {
                return inquiry.json("/props")["default_generation_settings"].is_object();
              },
          .describe = describe,
          .log = log_format(),
          .routes_take_model = true,
          .prefills_from_cache = {"*"},
          .metrics_route = "/metrics",
          .counters = {{"tokens", "llamacpp:tokens_predicted_total"},
                       {"cache_hits", "llamacpp:prompt_tokens_cached_total"},
                       {"drafts", "llamacpp:spec_decode_num_drafts_total"},
                       {"drafted", "llamacpp:spec_decode_num_draft_tokens_total"},
                       {"accepted", "llamacpp:spec_decode_num_accepted_tokens_total"}},
          .accepted_by_position = "llamacpp:spec_decode_num_accepted_tokens_per_pos_total",
          .no_penalties = {{"repeat_penalty", 1}, {"dry_multiplier", 0}},
          .cold = {{"cache_prompt", false}},
          .thinking_on = {template_thinking(true)},
          .thinking_off = {template_thinking(false), {{"reasoning_effort", "none"}}},
          .thinking_budget_field = "thinking_budget_tokens",
          .takes_ignore_eos = true,
          .tokenize = tokenize,
          .slots_share_context = true,
          .prefills_as_it_decodes = true,
          .launch = launch()};
}

}  // namespace quantgate

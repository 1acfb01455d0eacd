#include "tests/support/fake_engines.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

namespace quantgate::test {
namespace {

using Object = Json::Object;

std::string vllm_metrics(const Engine& engine, const Totals& totals) {
  std::string labels;
  for (const auto& [name, value] : engine.tells) {
    labels += fmt::format(",{}={}", name, value.dump());
  }
  std::string page =
      fmt::format(R"(# HELP vllm:cache_config_info Information of the LLMEngine CacheConfig
vllm:cache_config_info{{block_size="{}",cache_dtype="{}",enable_prefix_caching="{}",engine="0"{}}} 1.0
vllm:generation_tokens_total{{engine="0",model_name="tiny, \"new\""}} {}.0
vllm:prefix_cache_hits_total{{engine="0"}} {}.0
vllm:num_preemptions_total{{engine="0"}} {}.0
process_start_time_seconds 1.7e+0{}
)",
                  engine.block_size, engine.kv_dtype, engine.caches ? "True" : "False", labels,
                  totals.tokens, totals.cache_hits, totals.preemptions, totals.boot);
  if (engine.drafts) {
    page += fmt::format(
        "vllm:spec_decode_num_drafts_total {}\nvllm:spec_decode_num_draft_tokens_total {}\n"
        "vllm:spec_decode_num_accepted_tokens_total {}\n",
        totals.drafts, 3 * totals.drafts, totals.accepted());
    for (size_t i = 0; i < totals.accepted_at.size(); ++i) {
      page +=
          fmt::format("vllm:spec_decode_num_accepted_tokens_per_pos_total{{position=\"{}\"}} {}\n",
                      i, totals.accepted_at[i]);
    }
  }
  return page;
}

std::string sglang_info(const Engine& engine) {
  Object info = engine.tells;
  info.insert({{"version", "0.5.15"},
               {"api_key", "sk-launch-secret"},
               {"kv_cache_dtype", "fp8_e4m3"},
               {"disable_radix_cache", false},
               {"disable_cuda_graph", true},
               {"attention_backend", "fa3"},
               {"page_size", engine.block_size},
               {"tp_size", 2},
               {"speculative_num_steps", 3},
               {"speculative_algorithm", engine.drafts ? Json("EAGLE") : Json()}});
  return R"({"watchdog_timeout":Infinity,)" + Json(info).dump().substr(1);
}

std::map<std::string, std::string> pages_of(const Engine& engine, const Totals& totals) {
  if (engine.name == "vllm") {
    return {{"/version", R"({"version":"0.28.0"})"}, {"/metrics", vllm_metrics(engine, totals)}};
  }
  if (engine.name == "sglang") {
    return {{"/server_info", sglang_info(engine)},
            {"/metrics",
             fmt::format("sglang:generation_tokens_total {}\nsglang:cached_tokens_total {}\n"
                         "sglang:spec_verify_calls_total {}\n",
                         totals.tokens, totals.cache_hits, totals.drafts)}};
  }
  if (engine.name == "llama.cpp") {
    return {{"/props", fmt::format(R"({{"build_info":"b9222","total_slots":{},
                                       "default_generation_settings":{{"n_ctx":{}}}}})",
                                   engine.slots, engine.context)},
            {"/slots", fmt::format(R"([{{"id":0,"speculative":{}}}])", engine.drafts)}};
  }
  if (engine.name == "tensorrt-llm") {
    return {
        {"/version", R"({"version":"1.3.0"})"},
        {"/metrics", R"([{"iter":1}])"},
        {"/prometheus/metrics",
         fmt::format(
             "trtllm_kv_cache_config_info{{cache_dtype=\"fp8\",enable_block_reuse=\"True\"}} 1\n"
             "trtllm_model_config_info{{max_model_len=\"{}\",quantization=\"NVFP4\"}} 1\n"
             "trtllm_kv_cache_reused_blocks_total {}\n",
             engine.context, totals.cache_hits / 32)}};
  }
  if (engine.name == "ollama") {
    return {
        {"/api/version", R"({"version":"0.20.1"})"},
        {"/api/ps", fmt::format(R"({{"models":[{{"name":"tiny:latest","context_length":{}}}]}})",
                                engine.context)}};
  }
  return {};
}

std::string model_list(const Engine& engine) {
  const std::map<std::string, std::string> owners = {
      {"openai", "me"},      {"vllm", "vllm"},          {"sglang", "sglang"},
      {"ollama", "library"}, {"llama.cpp", "llamacpp"}, {"tensorrt-llm", "tensorrt_llm"}};
  Object model{{"id", "tiny"},
               {"owned_by", engine.behind_llama_swap ? "llama-swap" : owners.at(engine.name)}};
  if (!engine.behind_llama_swap &&
      (engine.name == "openai" || engine.name == "vllm" || engine.name == "sglang")) {
    model["max_model_len"] = engine.context;
    model["root"] = "/models/tiny";
  } else if (engine.behind_llama_swap) {
    model["meta"] = Object{{"n_ctx", 99'999}};  // as its owner typed it
  }
  return Json(Object{{"data", Json::Array{model}}}).dump();
}

const char* reasoning_field(const Engine& engine) {
  return engine.name == "vllm" || engine.name == "ollama" ? "reasoning" : "reasoning_content";
}

int64_t tokens_of(const Answer& answer) {
  return answer.completion_tokens.value_or(words_of(answer.reasoning).size() +
                                           words_of(answer.content).size());
}

Json logprobs_of(const std::vector<std::string>& words, const Answer& answer) {
  Json::Array entries;
  for (const std::string& word : words) {
    const auto rival = answer.rival.find(word);
    const Json::Array top = {
        Object{{"token", word}, {"logprob", answer.best}},
        Object{{"token", rival == answer.rival.end() ? "other" : rival->second},
               {"logprob", answer.best - answer.lead}}};
    entries.emplace_back(Object{{"token", word}, {"top_logprobs", top}});
  }
  return answer.logprobs ? Json(Object{{"content", entries}}) : Json();
}

std::string event(const Object& fields) {
  return "data: " + Json(fields).dump() + "\n\n";
}

std::string delta_event(const Object& delta, const Json& logprobs = {}) {
  return event({{"choices", Json::Array{Object{{"delta", delta}, {"logprobs", logprobs}}}}});
}

// Only some report cache hits with the reply.
Object usage_of(const Engine& engine, const Question& question, const Answer& answer) {
  Object usage{{"prompt_tokens", answer.prompt_tokens}, {"completion_tokens", tokens_of(answer)}};
  if (engine.name == "openai") {
    usage["prompt_tokens_details"] = Object{{"cached_tokens", question.cached_tokens}};
  }
  Object fields{{"usage", usage}};
  if (engine.name == "llama.cpp") {
    Object timings{{"cache_n", question.cached_tokens}};
    if (const Totals own = totals_of(engine, question, answer); engine.drafts) {
      timings.insert({{"draft_n", 3 * own.drafts}, {"draft_n_accepted", own.accepted()}});
    }
    fields["timings"] = timings;
  }
  return fields;
}

}  // namespace

Totals totals_of(const Engine& engine, const Question& question, const Answer& answer) {
  Totals own{.tokens = tokens_of(answer), .cache_hits = question.cached_tokens};
  if (engine.drafts) {
    const double per_step =
        1 + answer.accepted_at[0] + answer.accepted_at[1] + answer.accepted_at[2];
    const double steps = static_cast<double>(own.tokens) / per_step;
    own.drafts = std::lround(steps);
    for (size_t i = 0; i < own.accepted_at.size(); ++i) {
      own.accepted_at[i] = std::lround(steps * answer.accepted_at[i]);
    }
  }
  return own;
}

std::optional<std::string> page_of(const Engine& engine, const Totals& totals, std::string path) {
  constexpr std::string_view upstream = "/upstream/tiny";
  if (path == "/v1/models") {
    return model_list(engine);
  }
  if (engine.behind_llama_swap && !path.starts_with(upstream)) {
    return path == "/metrics" ? std::optional<std::string>("llamaswap_cpu_util 3\n") : std::nullopt;
  }
  path.erase(0, engine.behind_llama_swap ? upstream.size() : 0);
  if (path == "/v1/models") {
    Engine alone = engine;
    alone.behind_llama_swap = false;
    return model_list(alone);
  }
  const std::map<std::string, std::string> pages = pages_of(engine, totals);
  return pages.contains(path) ? std::optional(pages.at(path)) : std::nullopt;
}

int64_t prompt_tokens_of(const Engine& engine, const Question& question) {
  constexpr int64_t template_tokens = 20;
  constexpr int64_t turn_tokens = 5;
  int64_t tokens = std::ssize(words_of(question.earlier + question.prompt));
  tokens += question.is_raw() && engine.name != "ollama" ? 0 : template_tokens;
  const Json::Array messages = question.body["messages"].items_or_none();
  if (!messages.empty() && messages.back()["role"] == Json("assistant")) {
    tokens += std::ssize(words_of(messages.back()["content"].text_or("")));
    tokens += question.body["continue_final_message"] == Json(true) ? 0 : turn_tokens;
  }
  return tokens;
}

std::optional<std::string> refusal_of(const Engine& engine, const Question& question) {
  const Json& body = question.body;
  const bool is_chat = body["prompt"].is_null();
  const std::set<std::string> standard = {
      "model",          "messages",          "prompt",           "max_tokens", "temperature",
      "top_p",          "frequency_penalty", "presence_penalty", "seed",       "stream",
      "stream_options", "logprobs",          "ignore_eos"};
  const std::set<std::string> in_chat = {"cache_salt", "chat_template_kwargs", "tools",
                                         "top_logprobs"};
  for (const auto& [field, value] : body.members()) {
    if (engine.name == "tensorrt-llm" && !standard.contains(field) &&
        !(is_chat && in_chat.contains(field))) {
      return "Extra inputs are not permitted: " + field;
    }
  }
  const std::string salt = body["cache_salt"].text_or("-");
  if (engine.name == "vllm" &&
      (salt.empty() || salt.size() > 128 || salt.find_first_of("/@\\") != std::string::npos)) {
    return "Parameter 'cache_salt' is not valid";
  }
  if (engine.name == "vllm" && body["stream"] != Json(true) && !body["stream_options"].is_null()) {
    return "Stream options need a stream";
  }
  if ((engine.name == "vllm" || engine.name == "sglang") &&
      question.tokens + question.budget() > engine.context) {
    return fmt::format("This model's maximum context length is {} tokens", engine.context);
  }
  return std::nullopt;
}

std::vector<std::string> text_events(const Engine& engine, const Question& question,
                                     const Answer& answer) {
  std::vector<std::string> events;
  if (engine.behind_llama_swap) {
    for (const char* line : {"━━━━━\n", "llama-swap loading model: tiny\n", "Done!\n━━━━━\n"}) {
      events.push_back(delta_event({{"reasoning_content", line}}));
    }
  }
  for (const std::string& word : words_of(answer.reasoning)) {
    events.push_back(delta_event({{reasoning_field(engine), word}}, logprobs_of({word}, answer)));
  }
  for (const std::string& word : words_of(answer.content)) {
    events.push_back(question.is_raw()
                         ? event({{"choices", Json::Array{Object{{"text", word}}}}})
                         : delta_event({{"content", word}}, logprobs_of({word}, answer)));
  }
  for (size_t i = 0; i < answer.tool_calls.size(); ++i) {
    const ToolCall& call = answer.tool_calls[i];
    const auto add = [&](const Json& id, const Object& function) {
      events.push_back(delta_event(
          {{"tool_calls", Json::Array{Object{{"index", i}, {"id", id}, {"function", function}}}}}));
    };
    add(call.id, {{"name", call.name}});
    for (const std::string& word : words_of(call.arguments)) {
      add(Json(), {{"arguments", word}});
    }
  }
  return events;
}

std::string closing_events(const Engine& engine, const Question& question, const Answer& answer) {
  if (answer.finish_reason.empty()) {
    return "";
  }
  Object usage = usage_of(engine, question, answer);
  usage["choices"] = Json::Array{};
  const std::string second =
      question.body["n"].is_null()
          ? ""
          : event({{"choices",
                    Json::Array(1, Json::parse(whole_response(engine, question, answer))["choices"]
                                       .items()
                                       .back())}});
  return second +
         event({{"choices", Json::Array{Object{{"delta", Object{}},
                                               {"finish_reason", answer.finish_reason}}}}}) +
         (engine.name == "llama.cpp" ? ":\n\n" : "") + event(usage) + "data: [DONE]\n\n";
}

std::string whole_response(const Engine& engine, const Question& question, const Answer& answer) {
  std::vector<std::string> words = words_of(answer.reasoning);
  for (const std::string& word : words_of(answer.content)) {
    words.push_back(word);
  }
  Object response = usage_of(engine, question, answer);
  Json::Array calls;
  for (const ToolCall& call : answer.tool_calls) {
    calls.emplace_back(Object{
        {"id", call.id}, {"function", Object{{"name", call.name}, {"arguments", call.arguments}}}});
  }
  Json::Array choices;
  for (int64_t index = 0; index < question.body["n"].if_integer().value_or(1); ++index) {
    const Object message = {
        {"content", index == 0 ? answer.content : answer.second_choice.value_or(answer.content)},
        {reasoning_field(engine), answer.reasoning},
        {"tool_calls", calls}};
    choices.emplace_back(Object{{"index", index},
                                {"message", message},
                                {"logprobs", logprobs_of(words, answer)},
                                {"finish_reason", answer.finish_reason}});
  }
  response["choices"] = choices;
  return Json(response).dump();
}

}  // namespace quantgate::test

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/settings.hpp"
#include "runners/endpoint/launch_recipe.hpp"
#include "runners/endpoint/prometheus.hpp"

// Each engine has a file in engines/. They are tried in this order, and plain OpenAI last.
// clang-format off
#define QUANTGATE_ENGINES(X) \
  X(vllm_dialect) \
  X(sglang_dialect) \
  X(llama_cpp_dialect) \
  X(tensorrt_llm_dialect) \
  X(ollama_dialect)
// clang-format on

namespace quantgate {

// Read-only questions to an engine about itself, and the settings that its answers give.
class Inquiry {
 public:
  // Gives the answer of a route such as "/metrics", or nothing if it fails. With a body it posts.
  using Fetch = std::function<std::string(const std::string& route, const Json& body)>;

  Inquiry(Fetch fetch, std::string model) : fetch_(std::move(fetch)), model_(std::move(model)) {}

  // Each route is fetched once. One that fails or is malformed is null, or has no samples.
  Json json(const std::string& route);
  Json ask(const std::string& route, const Json::Object& body);
  Metrics metrics(const std::string& route) { return Metrics(page(route)); }

  // Null and empty values are passed over. A later note outranks an earlier one.
  void note(const std::string& setting, const Json& value, const std::string& route);

  const std::string& model() const { return model_; }
  const Settings& settings() const { return settings_; }

  // What LogFormat::load_line calls this model, where a log may hold others.
  std::string name_in_log;

 private:
  const std::string& page(const std::string& route, const Json& body = {});

  Fetch fetch_;
  std::string model_;
  std::map<std::string, std::string> pages_;
  Settings settings_;
};

// A line of the boot log that gives a setting. A later rule outranks an earlier one.
struct LogRule {
  std::string setting;
  std::string pattern;        // RE2
  std::string value = "\\1";  // may name the pattern's groups
  bool takes_last = false;    // and not the first match, which is the target's and not a draft's
};

// RE2 patterns.
struct LogFormat {
  std::string first_line;  // of a boot
  std::string ready_line;  // ends a boot or a load
  std::string load_line;   // its group names the model that the next lines are about
  std::string warning = R"(\bWARNING\b.*?\] +(.+))";  // its group is the message
  std::vector<LogRule> rules;
};

// A user's message in the chat template, with thinking off, and then `text`. With no message,
// `text` alone, as a plain prompt.
struct TokenQuery {
  std::string model;
  std::string message;
  std::string text;
  std::function<Json(const std::string& route, const Json::Object& body)> post;  // null if it fails
};

// All that differs between engines.
struct Dialect {
  std::string name;
  std::string owner;  // its "owned_by" in /v1/models
  bool (*recognises)(Inquiry&) = nullptr;
  void (*describe)(Inquiry&) = nullptr;
  LogFormat log;

  // Optional. Adds what follows from the routes and the log together. See served_formats.hpp.
  void (*deduce)(Settings&, bool is_on_this_machine) = nullptr;
  bool routes_take_model = false;  // as a query, which a router needs

  // Globs of the attention backends whose prefill reads K and V back from the cache.
  std::vector<std::string> prefills_from_cache;

  // Its names for our counters: tokens, preemptions, cache_hits, drafts, drafted, accepted.
  std::string metrics_route;
  std::map<std::string, std::string> counters;
  double tokens_per_cache_hit = 1;
  std::string accepted_by_position;
  std::string position_label = "position";

  // Optional. The KV pool's blocks times their size, or 0. A hybrid model holds fewer tokens.
  double (*pool_slots)(const Metrics&) = nullptr;

  // Fields of a request. Of the ways to set thinking, the first that works is used.
  Json::Object no_penalties;
  Json::Object cold;
  std::vector<Json::Object> thinking_on;
  std::vector<Json::Object> thinking_off;
  std::string thinking_budget_field;
  bool chat_takes_cache_salt = false;
  bool completions_take_cache_salt = false;
  bool takes_ignore_eos = false;

  // For going on from the middle of an answer.
  Json::Array (*tokenize)(const TokenQuery&) = nullptr;  // empty if it fails
  Json::Object naming_ids;                               // has a completion name its tokens' ids
  Json::Object listing_ids;                // has its logprobs name each candidate "token_id:N"
  std::optional<Json::Object> continuing;  // has a last assistant message continued

  bool slots_share_context = false;  // so requests in flight together must fit it together
  bool quits_on_floods = false;      // with no finish_reason
  bool has_ollama_api = false;

  // Optional. Whether a batch takes other kernels once any request in it wants logprobs.
  bool (*logprobs_change_the_path)(const Settings&) = nullptr;

  bool prefills_as_it_decodes = false;  // others may quantize Q in decode alone
  bool needs_a_model_named = false;     // it serves whichever is asked for
  std::optional<LaunchRecipe> launch;   // none: a gate cannot start it unaided
};

#define QUANTGATE_DECLARE(name) Dialect name();
QUANTGATE_ENGINES(QUANTGATE_DECLARE)
#undef QUANTGATE_DECLARE

const std::vector<Dialect>& all_dialects();
const Dialect* find_dialect(const std::string& name);

// Of the engine that a record names, or else plain OpenAI's.
const Dialect& dialect_of(const Settings& target);

// By `owner` if that names one, and else by the routes that answer.
const Dialect& detect_dialect(Inquiry& inquiry, const std::string& owner);

// The switch that most chat templates read, under both of its names.
Json::Object template_thinking(bool on);

// The /tokenize route of vLLM, which SGLang has too.
Json::Array tokenize_as_vllm(const TokenQuery& query);

// "temperature=0.8 top_k=40", of those of `names` that `values` has.
std::string describe_sampler(const Json& values, const std::vector<std::string>& names);

// The settings that a record always names, as "unknown" if nothing tells.
const std::vector<std::string>& server_setting_names();

}  // namespace quantgate

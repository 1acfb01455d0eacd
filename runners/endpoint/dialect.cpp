#include "runners/endpoint/dialect.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/engine_json.hpp"

namespace quantgate {
namespace {

Dialect openai_dialect() {
  return {.name = "openai",
          .recognises = [](Inquiry&) { return true; },
          .describe = [](Inquiry&) {},
          .thinking_on = {{}, {{"reasoning_effort", "medium"}}, template_thinking(true)},
          .thinking_off = {{{"reasoning_effort", "none"}}, template_thinking(false), {}}};
}

}  // namespace

const std::string& Inquiry::page(const std::string& route, const Json& body) {
  const std::string key = route + body.dump();
  if (!pages_.contains(key)) {
    pages_[key] = fetch_(route, body);
  }
  return pages_.at(key);
}

Json Inquiry::json(const std::string& route) {
  return engine_json(page(route));
}

Json Inquiry::ask(const std::string& route, const Json::Object& body) {
  return engine_json(page(route, body));
}

void Inquiry::note(const std::string& setting, const Json& value, const std::string& route) {
  const std::string text = value.is_text() ? value.text() : value.dump();
  if (!value.is_null() && !text.empty()) {
    settings_[setting] = {text, "GET " + route};
  }
}

const std::vector<Dialect>& all_dialects() {
#define QUANTGATE_CALL(name) name(),
  static const std::vector<Dialect> dialects = {QUANTGATE_ENGINES(QUANTGATE_CALL) openai_dialect()};
#undef QUANTGATE_CALL
  return dialects;
}

const Dialect* find_dialect(const std::string& name) {
  const auto found = std::ranges::find(all_dialects(), name, &Dialect::name);
  return found == all_dialects().end() ? nullptr : &*found;
}

const Dialect& dialect_of(const Settings& target) {
  const Dialect* named = find_dialect(value_of(target, "engine").value_or(""));
  return named != nullptr ? *named : all_dialects().back();
}

const Dialect& detect_dialect(Inquiry& inquiry, const std::string& owner) {
  const std::vector<Dialect>& all = all_dialects();
  const auto named = std::find_if(all.begin(), all.end(), [&](const Dialect& dialect) {
    return !owner.empty() && dialect.owner == owner;
  });
  return named != all.end() ? *named
                            : *std::find_if(all.begin(), all.end(), [&](const Dialect& dialect) {
                                return dialect.recognises(inquiry);
                              });
}

Json::Object template_thinking(bool on) {
  return {{"chat_template_kwargs", Json::Object{{"enable_thinking", on}, {"thinking", on}}}};
}

std::string describe_sampler(const Json& values, const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    if (const std::optional<double> number = values[name].if_number()) {
      parts.push_back(fmt::format("{}={:g}", name, *number));
    }
  }
  return join(parts, " ");
}

const std::vector<std::string>& server_setting_names() {
  static const std::vector<std::string> names = {
      "attention_backend", "block_size",  "boot_warnings",  "chunk_tokens",    "context_tokens",
      "default_sampler",   "draft_model", "draft_revision", "draft_tokens",    "engine",
      "graph_mode",        "kv_dtype",    "model_dtype",    "model_revision",  "moe_backend",
      "prefix_caching",    "slots",       "speculation",    "tensor_parallel", "version",
      "weight_format"};
  return names;
}

}  // namespace quantgate

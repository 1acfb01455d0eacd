#include "suites/shrink/reply_sign.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/common/breach.hpp"
#include "suites/traffic/flaw.hpp"

namespace quantgate {
namespace {

bool ends_in_repeats(std::string_view text) {
  constexpr size_t longest_period = 2000;
  constexpr size_t least_bytes = 32;
  for (size_t period = 1; period <= longest_period; ++period) {
    const size_t length = std::max(least_bytes, 4 * period);
    if (length > text.size()) {
      break;
    }
    const std::string_view end = text.substr(text.size() - length);
    if (end.substr(period) == end.substr(0, length - period)) {
      return true;
    }
  }
  return false;
}

std::string arguments_of(const Reply& choice) {
  std::string all;
  for (const ToolCall& call : choice.tool_calls) {
    all += call.arguments;
  }
  return all;
}

// Letters from Cyrillic to Hangul, less punctuation and symbols.
size_t foreign_letters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) {
    const auto lead = static_cast<uint8_t>(c);
    return lead >= 0xD0 && lead <= 0xED && lead != 0xE2;
  });
}

// `keys` have commas between them.
bool misfits(const std::string& json, const std::string& keys) {
  try {
    const Json value = Json::parse(json);
    return std::ranges::any_of(split(keys, ','), [&](const std::string& key) {
      return !key.empty() && (!value.is_object() || !value.members().contains(key));
    });
  } catch (const DataError&) {
    return true;
  }
}

bool has_nan(const Reply& choice) {
  return std::ranges::any_of(choice.tokens, [](const GeneratedToken& token) {
    return std::ranges::any_of(token.top, [](const auto& one) { return std::isnan(one.logprob); });
  });
}

bool shows_in_choice(const ReplySign& sign, const Reply& choice) {
  const auto& [kind, text] = sign;
  const std::string all = choice.text() + arguments_of(choice);
  if (kind == "repeats") {
    return ends_in_repeats(all);
  }
  if (kind == "contains") {
    return all.find(text) != std::string::npos;
  }
  if (kind == "leaks") {
    return std::ranges::any_of(split(sign.text, ','), [&](const std::string& code) {
      return all.find(code) != std::string::npos;
    });
  }
  if (kind == "foreign") {
    return foreign_letters(all) >= 8;
  }
  if (kind == "lacks") {
    return replace_all(choice.answer() + arguments_of(choice), ",", "").find(text) ==
           std::string::npos;
  }
  if (kind == "miscopies") {
    return traffic::squeezed(choice.answer()).find(text) == std::string::npos;
  }
  if (kind == "misfits") {
    return misfits(choice.tool_calls.empty() ? choice.answer() : choice.tool_calls[0].arguments,
                   text);
  }
  return kind == "nan" ? has_nan(choice)
                       : kind == "empty" && choice.answer().empty() && choice.tool_calls.empty();
}

std::string required_keys(const Reply& choice, const Json& request) {
  Json schema = request["response_format"]["json_schema"]["schema"];
  for (const Json& tool : request["tools"].items_or_none()) {
    if (!choice.tool_calls.empty() && tool["function"]["name"] == Json(choice.tool_calls[0].name)) {
      schema = tool["function"]["parameters"];
    }
  }
  std::vector<std::string> keys;
  for (const Json& key : schema["required"].items_or_none()) {
    keys.push_back(key.text_or(""));
  }
  return join(keys, ",");
}

ReplySign sign_of_the_symptom(const Reply& choice, const Json& request) {
  const Symptom symptom = classify_strictly(choice, request);
  if (const std::string mark = mark_of(symptom); !mark.empty()) {
    return {"contains", mark};
  }
  switch (symptom.kind) {
    case Ending::garbage:
      if (choice.text().find("\uFFFD") != std::string::npos) {
        return {"contains", "\uFFFD"};
      }
      return foreign_letters(request.dump()) == 0 ? ReplySign{"foreign"} : ReplySign();
    case Ending::broken_schema:
    case Ending::invalid_tool_arguments:
    case Ending::malformed_tool_call:
      return {"misfits", required_keys(choice, request)};
    case Ending::empty:
    case Ending::stopped_in_reasoning:
      return {"empty"};
    default:
      return symptom.kind == Ending::flood || is_cycle(symptom.kind) ? ReplySign{"repeats"}
                                                                     : ReplySign();
  }
}

}  // namespace

bool ReplySign::shows_in(const Reply& reply) const {
  return std::ranges::any_of(reply.choices(),
                             [&](const Reply* one) { return shows_in_choice(*this, *one); });
}

std::string ReplySign::describe() const {
  const std::map<std::string, std::string> wanted = {
      {"repeats", "a reply that does not repeat itself to the end"},
      {"contains", fmt::format("a reply without \"{}\"", excerpt(text, 80))},
      {"leaks", "a reply without the code of another request's prompt"},
      {"foreign", "a reply in Latin letters"},
      {"lacks", fmt::format("a reply that gives {}, which is in the prompt", text)},
      {"miscopies", "a copy of the text in the prompt"},
      {"misfits", "JSON that fits its schema"},
      {"nan", "logprobs that are numbers"},
      {"empty", "a reply with an answer in it"},
      {"no_reply", "a reply to each request"}};
  return wanted.contains(kind) ? wanted.at(kind) : "a sound reply";
}

ReplySign sign_of_a_wrong_answer(const Exchange& exchange) {
  const Json& expected = exchange.expected;
  if (expected["shape"].is_object() && expected["text"].is_text()) {
    return {"miscopies", traffic::squeezed(expected["text"].text())};
  }
  // Of two calls, the second is the one that goes missing.
  for (const Json& code : expected["calls"].is_null() ? Json::Array() : expected["codes"].items()) {
    if (ReplySign sign{"lacks", code.text()}; sign.shows_in(exchange.reply)) {
      return sign;
    }
  }
  return expected["code"].is_text() ? ReplySign{"lacks", expected["code"].text()} : ReplySign();
}

ReplySign sign_of(const Exchange& exchange) {
  std::vector<ReplySign> signs;
  for (const Reply* choice : exchange.reply.choices()) {
    signs.push_back(sign_of_the_symptom(*choice, exchange.request));
  }
  signs.insert(signs.end(), {{"nan"}, sign_of_a_wrong_answer(exchange)});
  const auto shown = std::ranges::find_if(
      signs, [&](const ReplySign& one) { return one.shows_in(exchange.reply); });
  return shown == signs.end() ? ReplySign() : *shown;
}

}  // namespace quantgate

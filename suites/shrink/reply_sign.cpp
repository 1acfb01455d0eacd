#include "suites/shrink/reply_sign.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "suites/detector/detector.hpp"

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

}  // namespace

bool ReplySign::shows_in(const Reply& reply) const {
  if (kind == "repeats") {
    return ends_in_repeats(reply.text());
  }
  if (kind == "contains") {
    return reply.text().find(text) != std::string::npos;
  }
  if (kind == "lacks") {
    return replace_all(reply.answer(), ",", "").find(text) == std::string::npos;
  }
  return kind == "empty" && trim(reply.answer()).empty() && reply.tool_calls.empty();
}

std::string ReplySign::describe() const {
  const std::map<std::string, std::string> wanted = {
      {"repeats", "a reply that does not repeat itself to the end"},
      {"contains", fmt::format("a reply without \"{}\"", excerpt(text, 80))},
      {"lacks", fmt::format("a reply that gives {}, which is in the prompt", text)},
      {"empty", "a reply with an answer in it"},
      {"no_reply", "a reply to each request"}};
  return wanted.contains(kind) ? wanted.at(kind) : "a sound reply";
}

ReplySign sign_of(const Exchange& exchange) {
  const Symptom symptom = classify(exchange.reply, exchange.request);
  ReplySign sign{"none"};
  if (symptom.kind == Ending::flood || is_cycle(symptom.kind)) {
    sign = {"repeats"};
  } else if (symptom.kind == Ending::special_token_leak ||
             symptom.kind == Ending::system_prompt_leak) {
    sign = {"contains", symptom.unit};
  } else if (exchange.expected["code"].is_text() && symptom.kind != Ending::garbage) {
    sign = {"lacks", exchange.expected["code"].text()};
  } else if (symptom.kind == Ending::empty || symptom.kind == Ending::stopped_in_reasoning) {
    sign = {"empty"};
  }
  return sign.shows_in(exchange.reply) ? sign : ReplySign{"none"};
}

}  // namespace quantgate

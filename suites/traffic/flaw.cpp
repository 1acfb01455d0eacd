#include "suites/traffic/flaw.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "core/causes.hpp"
#include "core/text.hpp"
#include "suites/common/breach.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/haystack.hpp"

namespace quantgate::traffic {
namespace {

using Found = std::optional<Flaw>;

constexpr size_t telling_bytes = 32;  // that span two phrases, so that chance seldom matches them

std::string quoted(std::string_view text) {
  return "\"" + printable(to_valid_utf8(excerpt(text, 60))) + "\"";
}

Flaw wrong_answer(Gravity gravity, const std::string& detail, size_t byte = 0) {
  return {gravity, std::string("wrong-answer"_cause), detail, byte};
}

Found flaw_in(const Symptom& symptom) {
  if (!is_breakdown(symptom.kind)) {
    return std::nullopt;
  }
  Gravity gravity = is_never_healthy(symptom.kind) || symptom.kind == Ending::stray_tokens
                        ? Gravity::garbled
                        : Gravity::wrong;
  if (symptom.kind == Ending::broken_schema || symptom.kind == Ending::ignored_stop) {
    gravity = Gravity::breach;
  }
  // A weak model that is asked for a code may never stop writing digits.
  if (symptom.kind == Ending::flood &&
      symptom.unit.find_first_not_of("0123456789") == std::string::npos) {
    gravity = Gravity::wrong;
  }
  // That is token 0 of most vocabularies, which NaN logits give. No task is hard enough for it.
  if (symptom.kind == Ending::flood && symptom.unit == "!") {
    gravity = Gravity::breach;
  }
  return Flaw{gravity, cause_spelling(name_of(symptom.kind)), symptom.describe(), symptom.start};
}

Found find_nan(const Reply& choice) {
  size_t byte = 0;
  for (const GeneratedToken& token : choice.tokens) {
    if (std::ranges::any_of(token.top, [](const auto& one) { return std::isnan(one.logprob); })) {
      return Flaw{Gravity::breach, std::string("nan-logprobs"_cause),
                  "a logprob that is not a number", byte};
    }
    byte += token.token.size();
  }
  return std::nullopt;
}

// A model may say a few words first.
size_t first_difference(std::string_view copy, std::string_view text) {
  const size_t found = copy.find(text.substr(0, 8));
  const size_t start = found == std::string_view::npos ? 0 : found;
  size_t at = std::mismatch(copy.begin() + start, copy.end(), text.begin(), text.end()).first -
              copy.begin();
  while (at > 0 && at < copy.size() && is_continuation(copy[at])) {
    --at;
  }
  return at;
}

// In a copy, one character is enough to tell: a broken one, or a letter of another script.
Found find_foreign_character(std::string_view copy, std::string_view text) {
  const bool is_ascii =
      std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
  for (size_t at = 0; at < copy.size();) {
    const Character next = first_character(copy.substr(at));
    const char32_t point = next.code_point;
    const bool is_broken =
        point == 0xFFFD && copy.find_first_not_of("\uFFFD", at) != std::string_view::npos;
    if (is_broken ||
        (is_ascii && ((point >= 0x400 && point < 0x1E00) || (point >= 0x3040 && point < 0xD800)))) {
      Symptom symptom =
          sample_of(is_broken ? Ending::broken_characters : Ending::stray_tokens, copy, at);
      symptom.part = "answer";
      return flaw_in(symptom);
    }
    at += std::max<size_t>(next.length, 1);
  }
  return std::nullopt;
}

Found judge_copy(const Reply& choice, const std::string& original, bool is_long) {
  const std::string copy = squeezed(choice.answer());
  const std::string text = squeezed(original);
  const size_t at = first_difference(copy, text);
  const bool was_cut = !choice.stopped_by_itself() && at + 4 > copy.size();
  if (copy.find(text) != std::string::npos || was_cut) {
    return std::nullopt;
  }
  const size_t off = bytes_off_the_text(copy, text);
  if (Found foreign = off < derailed_bytes ? find_foreign_character(copy, text) : std::nullopt) {
    return foreign;
  }
  return wrong_answer(
      is_long && off < derailed_bytes ? Gravity::shortfall : Gravity::wrong,
      at < copy.size()
          ? fmt::format("a copy that leaves its text at byte {}: {}", at, quoted(copy.substr(at)))
          : fmt::format("a copy that stops at byte {} of {}", at, text.size()),
      at);
}

Found judge_calls(const Reply& choice, const std::vector<std::string>& codes) {
  std::set<std::string> given;
  for (const ToolCall& call : choice.tool_calls) {
    const auto code = std::ranges::find_if(
        codes, [&](const std::string& one) { return holds_code(call.arguments, one); });
    if (code == codes.end() && choice.stopped_by_itself()) {
      return wrong_answer(Gravity::wrong, fmt::format("a call without the code {}: {}",
                                                      join(codes, " or "), quoted(call.arguments)));
    }
    given.insert(code == codes.end() ? "" : *code);
  }
  return given.size() >= codes.size() || !choice.stopped_by_itself()
             ? std::nullopt
             : Found(wrong_answer(Gravity::shortfall,
                                  fmt::format("calls for {} of {}", given.size(),
                                              count_of(codes.size(), "code", "codes"))));
}

Found judge_answer(const Reply& choice, const Json& expected, const Shape& shape) {
  if (expected["text"].is_text()) {
    return judge_copy(choice, expected["text"].text(), shape.is_long());
  }
  if (!expected["calls"].is_null()) {
    return judge_calls(choice, expected.at("codes").texts());
  }
  const std::string code = expected.at("code").text();
  if (holds_code(choice.answer(), code)) {
    return std::nullopt;
  }
  // It may call the tool again, or be cut off before it comes to the point.
  const bool may_come = !choice.tool_calls.empty() || !choice.stopped_by_itself();
  return wrong_answer(
      may_come ? Gravity::shortfall : Gravity::wrong,
      fmt::format("an answer without the code {}: {}", code, quoted(choice.answer())));
}

}  // namespace

Attempt::Attempt(Exchange its_exchange)
    : exchange(std::move(its_exchange)),
      shape(shape_from_json(exchange.expected.at("shape"))),
      refusal(exchange.outcome["refusal"].text_or("")) {
  for (size_t choice = 0; choice <= exchange.reply.other_choices.size(); ++choice) {
    const Found found = flaw_of(choice);
    flaw = found && (!flaw || found->gravity > flaw->gravity) ? found : flaw;
  }
  const Reply& reply = exchange.reply;
  is_answered = flaw || !reply.answer().empty() || !reply.tool_calls.empty();
}

std::optional<Flaw> Attempt::flaw_of(size_t choice) const {
  const std::vector<const Reply*> choices = exchange.reply.choices();
  if (!exchange.outcome.is_null() || choice >= choices.size()) {
    return std::nullopt;
  }
  const Reply& reply = *choices[choice];
  const Symptom symptom = classify_strictly(reply, exchange.request);
  Found worst = flaw_in(symptom);
  if (symptom.kind != Ending::budget_spent && (!worst || worst->gravity < Gravity::garbled)) {
    const Found own = judge_answer(reply, exchange.expected, shape);
    worst = own && (!worst || own->gravity > worst->gravity) ? own : worst;
  }
  if (Found nan = find_nan(reply)) {
    worst = std::move(nan);
  }
  if (worst) {
    worst->choice = choice;
  }
  return worst;
}

int64_t Attempt::tokens_before_the_flaw() const {
  const Flaw found = flaw.value_or(Flaw());
  const Reply& reply = *exchange.reply.choices().at(found.choice);
  const Json text = exchange.expected["text"];
  size_t byte = found.byte;
  if (text.is_text() && reply.content.find(text.text()) == std::string::npos) {
    byte = first_difference(reply.content, text.text());
  }
  byte += reply.reasoning.size();
  if (reply.tokens.empty()) {
    return exchange.reply.tokens_written() * static_cast<int64_t>(byte) /
           std::max<int64_t>(static_cast<int64_t>(exchange.reply.text_bytes()), 1);
  }
  int64_t before = 0;
  size_t end = 0;
  for (const GeneratedToken& token : reply.tokens) {
    end += token.token.size();
    before += end <= byte ? 1 : 0;
  }
  return before;
}

size_t bytes_off_the_text(std::string_view copy, std::string_view text) {
  std::unordered_set<std::string_view> known;
  for (size_t at = 0; at + telling_bytes <= text.size(); ++at) {
    known.insert(text.substr(at, telling_bytes));
  }
  size_t longest = 0;
  size_t matched_until = 0;
  for (size_t at = 0; at < copy.size(); ++at) {
    matched_until =
        known.contains(copy.substr(at, telling_bytes)) ? at + telling_bytes : matched_until;
    longest = std::max(longest, at + 1 - std::min(matched_until, at + 1));
  }
  return longest;
}

std::string squeezed(std::string_view text) {
  std::string result;
  for (const char c : trim(text)) {
    const bool is_blank = c == ' ' || c == '\n' || c == '\t' || c == '\r';
    if (!is_blank || !result.ends_with(' ')) {
      result += is_blank ? ' ' : c;
    }
  }
  return result;
}

}  // namespace quantgate::traffic

#include "suites/detector/detector.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/detector/garbage.hpp"
#include "suites/detector/recycling.hpp"
#include "suites/detector/repetition.hpp"
#include "suites/detector/special_tokens.hpp"
#include "suites/detector/undecoded.hpp"

namespace quantgate {
namespace {

constexpr size_t most_same_calls = 3;  // a healthy model tries again once or twice
constexpr size_t leaked_bytes = 100;

using Found = std::optional<Symptom>;

void keep_worse(Found& worst, Found other, const char* part) {
  if (other && (!worst || other->kind > worst->kind)) {
    other->part = part;
    worst = std::move(other);
  }
}

Found degeneration_in(std::string_view thoughts, std::string_view answer, const Reply& reply,
                      TextEnd end) {
  // A part that another follows was ended by the model.
  const auto end_of = [&](bool followed) {
    return followed && end != TextEnd::growing ? TextEnd::finished : end;
  };
  const bool calls = !reply.tool_calls.empty();
  Found worst;
  keep_worse(worst, find_degeneration(thoughts, end_of(calls || !trim(answer).empty())),
             "reasoning");
  keep_worse(worst, find_degeneration(answer, end_of(calls)), "answer");
  for (const ToolCall& call : reply.tool_calls) {
    keep_worse(worst, find_degeneration(call.arguments, end), "tool call");
  }
  return worst;
}

// Untrimmed, since blanks can flood too.
std::pair<std::string, std::string_view> parts_of(const Reply& reply) {
  constexpr std::string_view closing = "</think>";
  const std::string_view content = reply.content;
  if (const size_t end = content.find(closing); end != std::string_view::npos) {
    return {reply.reasoning + reply.content.substr(0, end), content.substr(end + closing.size())};
  }
  if (trim(content).starts_with("<think>")) {
    return {reply.text(), {}};
  }
  return {reply.reasoning, content};
}

// Reasoning may quote it, and an answer may use a phrase of it. Reciting its opening is a leak.
Found find_system_prompt(std::string_view answer, const Json& request) {
  for (const Json& message : request["messages"].items_or_none()) {
    const std::string text = message["content"].text_or("");
    const std::string opening(trim(text).substr(0, leaked_bytes));
    if (message["role"].text_or("") == "system" && opening.size() == leaked_bytes &&
        answer.find(opening) != std::string::npos) {
      return Symptom{Ending::system_prompt_leak, answer.find(opening), to_valid_utf8(opening)};
    }
  }
  return std::nullopt;
}

// What does not belong in a text. A model may repeat any of it from the request.
Found find_intruder(std::string_view text, const Json& request) {
  for (const auto find : {find_special_token, find_undecoded, find_stray_tokens}) {
    Found found = find(text);
    if (!found) {
      continue;
    }
    if (request.dump().find(mark_of(*found)) == std::string::npos) {
      return found;
    }
  }
  return std::nullopt;
}

std::optional<std::string> normal_form(const std::string& arguments) {
  try {
    return Json::parse(trim(arguments).empty() ? "{}" : arguments).dump();
  } catch (const DataError&) {
    return std::nullopt;
  }
}

std::string signature(const std::string& name, const std::string& arguments) {
  return name + " " + normal_form(arguments).value_or(arguments);
}

// How many times in a row the conversation has just made this call and got one result.
size_t times_just_called(const std::string& call, const Json& request) {
  const Json::Array messages = request["messages"].items_or_none();
  size_t times = 0;
  for (size_t end = messages.size(); end >= 2; end -= 2, ++times) {
    const Json::Array calls = messages[end - 2]["tool_calls"].items_or_none();
    if (calls.size() != 1 || messages[end - 1]["content"] != messages.back()["content"] ||
        call != signature(calls[0]["function"]["name"].text_or(""),
                          calls[0]["function"]["arguments"].text_or(""))) {
      break;
    }
  }
  return times;
}

Found find_bad_call(const Reply& reply, const Json& request) {
  std::map<std::string, size_t> counts;
  for (const ToolCall& call : reply.tool_calls) {
    ++counts[signature(call.name, call.arguments)];
  }
  for (const auto& [call, count] : counts) {
    if (const size_t times = count + times_just_called(call, request); times > most_same_calls) {
      return Symptom{Ending::repeated_tool_call, 0, call, times};
    }
  }
  for (const ToolCall& call : reply.tool_calls) {
    if (reply.stopped_by_itself() && (call.name.empty() || !normal_form(call.arguments))) {
      return Symptom{Ending::malformed_tool_call, 0, call.name + " " + call.arguments};
    }
  }
  return std::nullopt;
}

// Some engines stop a loop themselves, before it is long enough to prove.
Found engine_verdict(const Reply& reply) {
  const std::string_view text = reply.content.empty() ? reply.reasoning : reply.content;
  const std::string tail =
      to_valid_utf8(text.substr(text.size() - std::min<size_t>(text.size(), 24)));
  if (reply.finish_reason == Reply::flooded) {
    return Symptom{Ending::flood, 0, tail};
  }
  return reply.finish_reason == "repetition" ? Found({Ending::verbatim_cycle, 0, tail})
                                             : std::nullopt;
}

Ending plain_ending(const Reply& reply, const Json& request, bool thought, bool answered) {
  const bool stopped = reply.stopped_by_itself();
  if (!answered) {
    if (thought) {
      return stopped ? Ending::stopped_in_reasoning : Ending::budget_spent;
    }
    return stopped || reply.finish_reason.empty() ? Ending::empty : Ending::budget_spent;
  }
  if (!stopped && !reply.finish_reason.empty()) {
    return Ending::cut_short;
  }
  for (const char* field : {"thinking_token_budget", "thinking_budget_tokens"}) {
    // The count may be an estimate.
    if (const auto budget = request[field].if_integer();
        budget > 0 && reply.tokens_thought() >= *budget - *budget / 10) {
      return Ending::forced;
    }
  }
  return Ending::answered;
}

}  // namespace

std::optional<Symptom> find_degeneration(std::string_view text, TextEnd end) {
  Found exact = find_exact_loop(text, end);
  if (exact && exact->kind == Ending::flood) {
    return exact;
  }
  if (Found garbage = find_garbage(text)) {
    return garbage;
  }
  const Found inexact = exact ? exact : find_recycling(text, end);
  return inexact ? inexact : find_counting_loop(text, end);
}

Symptom classify(const Reply& reply, const Json& request) {
  const TextEnd known_end = reply.stopped_by_itself() ? TextEnd::finished : TextEnd::cut_off;
  const auto [thoughts, answer] = parts_of(reply);
  Found worst = degeneration_in(thoughts, answer, reply,
                                reply.finish_reason.empty() ? TextEnd::unknown : known_end);
  keep_worse(worst, find_intruder(thoughts, request), "reasoning");
  keep_worse(worst, find_intruder(answer, request), "answer");
  for (const ToolCall& call : reply.tool_calls) {
    keep_worse(worst, find_intruder(call.arguments, request), "tool call");
  }
  keep_worse(worst, find_system_prompt(answer, request), "answer");
  keep_worse(worst, find_bad_call(reply, request), "");
  keep_worse(worst, engine_verdict(reply), "");
  const bool thought = !trim(thoughts).empty() && (trim(thoughts) != "<think>" || answer.empty());
  return worst.value_or(Symptom{
      plain_ending(reply, request, thought, !trim(answer).empty() || !reply.tool_calls.empty())});
}

std::optional<Symptom> LiveWatch::look(const Reply& reply) {
  const size_t size = reply.text_bytes();
  if (size < next_look_) {
    return std::nullopt;
  }
  next_look_ = size + size / 4;
  const auto [thoughts, answer] = parts_of(reply);
  return degeneration_in(thoughts, answer, reply, TextEnd::growing);
}

}  // namespace quantgate

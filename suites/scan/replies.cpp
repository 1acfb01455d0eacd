#include "suites/scan/replies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/failure.hpp"

namespace quantgate::capture {
namespace {

using Transcripts = std::vector<Transcript>;
using Words = std::initializer_list<std::string_view>;

// What holds a text, the nearest first. The rest of its reply is in these.
using Holders = std::vector<Json>;

bool is_among(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

bool has_key(const Json& json, const std::string& key) {
  return json.is_object() && json.members().contains(key);
}

bool is_the_models(const Json& message) {
  return is_among(message["role"].text_or(""), {"assistant", "model"});
}

bool is_anothers(const Json& message) {
  return is_among(message["role"].text_or(""), {"user", "system", "developer", "tool", "function"});
}

// Of a string, or of a list of strings or parts.
std::string text_in(const Json& value) {
  std::string text = value.text_or("");
  for (const Json& part : value.items_or_none()) {
    text += part.text_or(part["text"].text_or(part["refusal"].text_or("")));
  }
  return text;
}

std::string first_text_in(const Json& holder, Words keys) {
  std::string text;
  for (const std::string_view key : keys) {
    text = text.empty() ? text_in(holder[key]) : text;
  }
  return text;
}

ToolCall call_in(const Json& call) {
  const Json function = call["function"].is_object() ? call["function"] : call;
  const Json arguments = function[function["input"].is_object() ? "input" : "arguments"];
  return {call["id"].text_or(""), function["name"].text_or(""),
          arguments.is_object() ? arguments.dump() : arguments.text_or("")};
}

// Of a message's content, or of the output of the Responses API.
void add_parts(const Json::Array& parts, Reply& reply) {
  bool is_understood = parts.empty();
  for (const Json& part : parts) {
    const std::string type = part["type"].text_or("");
    if (is_among(type, {"tool_use", "function_call"})) {
      reply.tool_calls.push_back(call_in(part));
    } else if (is_among(type, {"thinking", "reasoning", "reasoning_text"})) {
      reply.reasoning += first_text_in(part, {"thinking", "text", "content", "summary"});
    } else if (is_among(type, {"message", "refusal"}) || part.is_text() || part["text"].is_text()) {
      reply.content += part.text_or(first_text_in(part, {"text", "content", "refusal"}));
    } else {
      continue;
    }
    is_understood = true;
  }
  if (!is_understood) {
    throw DataError("its list holds no text; name the text itself with --field");
  }
}

void add_what_is_beside(const Json& holder, const Json& content, Transcript& transcript) {
  Reply& reply = transcript.reply;
  if (const std::string reasoning =
          first_text_in(holder, {"reasoning_content", "reasoning", "thinking"});
      reply.reasoning.empty() && reasoning != content.text_or("")) {
    reply.reasoning = reasoning;
  }
  if (reply.tool_calls.empty()) {
    std::ranges::transform(holder["tool_calls"].items_or_none(),
                           std::back_inserter(reply.tool_calls), call_in);
  }
  if (reply.tool_calls.empty() && holder["function_call"].is_object()) {
    reply.tool_calls.push_back(call_in(holder["function_call"]));
  }
  reply.content = reply.content.empty() ? holder["refusal"].text_or("") : reply.content;
  reply.finish_reason =
      reply.finish_reason.empty() ? finish_reason_in(holder) : reply.finish_reason;
  // Beside a text, an "error" in words may be a grader's remark.
  if (!transcript.problem && (reply.text_bytes() == 0 || holder["error"].is_object())) {
    transcript.problem = error_in(holder);
  }
  if (const Json progress = holder["meta_info"];
      has_key(progress, "finish_reason") && progress["finish_reason"].is_null()) {
    transcript.problem = "it is a piece of a stream of /generate; save the whole reply";
  }
}

// Engines give null for an empty output.
Transcript reply_of(const Json& content, const Holders& holders) {
  if (!content.is_text() && !content.is_array() && !content.is_null()) {
    throw DataError("its content is not text; name the text itself with --field");
  }
  Transcript transcript{.reply = {.content = content.text_or("")}};
  add_parts(content.items_or_none(), transcript.reply);
  for (const Json& holder : holders) {
    add_what_is_beside(holder, content, transcript);
  }
  const Reply& reply = transcript.reply;
  const std::string_view opening = trim(reply.content).substr(0, 4096);
  if ((opening.starts_with('{') || opening.starts_with("data:")) && has_api_fields(opening)) {
    transcript.problem = "its text is a raw response; save that as JSON, not in a string";
  } else if (!transcript.problem && is_among(reply.finish_reason, {"abort", "error"})) {
    transcript.problem = "its finish_reason is " + reply.finish_reason;
  }
  transcript.has_reply = !transcript.problem || reply.text_bytes() > 0;
  return transcript;
}

Holders within(Holders inner, const Holders& outer) {
  inner.insert(inner.end(), outer.begin(), outer.end());
  return inner;
}

// Under the first of these names that the message has.
Transcript message_of(const Json& message, const Holders& outer) {
  const Holders holders = within({message}, outer);
  for (const char* key : {"content", "text", "parts"}) {
    if (has_key(message, key)) {
      return reply_of(message[key], holders);
    }
  }
  Transcript transcript = reply_of({}, holders);
  if (transcript.reply.text_bytes() == 0 && !transcript.problem) {
    throw DataError("a message of it has no content; name the text itself with --field");
  }
  return transcript;
}

Transcripts choices_of(const Json::Array& choices, const Holders& holders) {
  Transcripts all;
  for (const Json& choice : choices) {
    const Json message = choice[choice["message"].is_object() ? "message" : "delta"];
    Transcript one = choice.is_text() ? reply_of(choice, holders)
                                      : message_of(message.is_object() ? message : choice,
                                                   within({choice}, holders));
    one.part = all.empty() ? "" : fmt::format("choice-{}", all.size());
    all.push_back(std::move(one));
  }
  return all;
}

Transcripts turns_of(const Json::Array& messages, const Holders& holders) {
  Transcripts all;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (is_the_models(messages[i])) {
      const bool is_last = i + 1 == messages.size();
      all.push_back(message_of(messages[i], is_last ? holders : Holders()));
      all.back().part = fmt::format("turn-{}", i + 1);
    }
  }
  if (all.empty()) {
    throw DataError("none of its messages is the assistant's; name the reply with --field");
  }
  if (all.size() == 1) {
    all.front().part = "";
  }
  return all;
}

Transcripts items_of(const Json& list, const Holders& holders) {
  const Json::Array items = list.items();
  if (std::ranges::any_of(items, [](const Json& item) {
        return is_anothers(item) || (is_the_models(item) && item["type"].is_null());
      })) {
    return turns_of(items, holders);
  }
  // The parts of one reply have types.
  const bool are_parts = items.empty() || items.front()["type"].is_text();
  return are_parts ? Transcripts{reply_of(list, holders)} : choices_of(items, holders);
}

std::optional<Transcripts> response_of(const Json& body, const Holders& outer) {
  const Holders holders = within({body}, outer);
  const Json::Array choices = body["choices"].items_or_none();
  if (!choices.empty() && (choices[0]["message"].is_object() || choices[0]["delta"].is_object() ||
                           choices[0]["text"].is_text())) {
    return choices_of(choices, holders);
  }
  if (body["output"].is_array() &&
      (body["object"] == Json("response") || body["status"].is_text())) {
    Transcript one = reply_of(body["output"], holders);
    const std::string status = body["status"].text_or("completed");
    one.reply.finish_reason = status == "completed" ? "stop" : "length";
    if (!one.problem && !is_among(status, {"completed", "incomplete"})) {
      one.problem = "its status is " + excerpt(status, 40);
    }
    return Transcripts{one};
  }
  if (const Json message = body["message"]; is_the_models(message)) {
    return Transcripts{message_of(message, holders)};
  }
  if (has_key(body, "done") && body["response"].is_text()) {
    return Transcripts{reply_of(body["response"], holders)};  // Ollama's /api/generate
  }
  if ((is_the_models(body) && (has_key(body, "content") || has_key(body, "tool_calls"))) ||
      (body["stop"] == Json(true) && body["content"].is_text())) {  // or llama.cpp's /completion
    return Transcripts{reply_of(body["content"], holders)};
  }
  return std::nullopt;
}

// The values along the path, from the last back to the row.
Holders follow(const Json& row, const std::vector<std::string>& steps) {
  Holders trail = {row};
  for (const std::string& step : steps) {
    const Json::Array items = trail.back().items_or_none();
    const auto size = static_cast<double>(items.size());
    const double index = parse_number(step).value_or(size);
    trail.push_back(index >= -size && index < size
                        ? items[static_cast<size_t>(index < 0 ? index + size : index)]
                        : trail.back()[step]);
  }
  std::ranges::reverse(trail);
  return trail;
}

std::optional<Transcripts> field_of(const Json& row, const std::string& field) {
  const std::vector<std::string> steps =
      row[field].is_null() ? split(field, '.') : std::vector{field};
  const Holders trail = follow(row, steps);
  const Json& value = trail.front();
  const Holders holders(trail.begin() + 1, trail.end());
  const Json& holder = holders.front();
  if (is_anothers(value) || (is_anothers(holder) && is_among(steps.back(), {"content", "text"}))) {
    if (steps.size() == 1) {
      return Transcripts();
    }
    throw DataError(
        fmt::format("\"{}\" is not the model's turn; give --field the list of messages, to scan "
                    "all of its turns",
                    field));
  }
  if (value.is_object()) {
    const std::optional<std::string> error = error_in(value);
    const std::optional<Transcripts> response = response_of(value, holders);
    return response || !error ? response : Transcripts{{.problem = error, .has_reply = false}};
  }
  if (value.is_array()) {
    return items_of(value, holders);
  }
  const bool is_left_out = has_key(holder, steps.back()) ||
                           (steps.back() == "content" && holder["tool_calls"].is_array());
  if (value.is_text() || (value.is_null() && is_left_out)) {
    return Transcripts{reply_of(value, holders)};
  }
  return std::nullopt;
}

// A batch's output has each response in a wrapper.
Holders bodies_in(const Json& row) {
  return {row, row["response"], row["response"]["body"]};
}

std::optional<Transcripts> without_a_field(const Json& row) {
  for (const Json& body : bodies_in(row)) {
    if (std::optional<Transcripts> response = response_of(body, {row})) {
      return response;
    }
  }
  // Messages that end in another's turn are a prompt, and the reply is elsewhere.
  const Json::Array messages = row["messages"].items_or_none();
  if (!messages.empty() && is_the_models(messages.back())) {
    return turns_of(messages, {row});
  }
  if (row.is_array()) {
    return items_of(row, {});
  }
  return is_anothers(row) && has_key(row, "content") ? std::optional(Transcripts()) : std::nullopt;
}

std::string field_names(const Json& row) {
  std::vector<std::string> names;
  for (const auto& [name, value] : row.members()) {
    names.push_back(name);
  }
  return excerpt(join(names, ", "), 120);
}

Transcripts unlabelled(const Json& row, const std::optional<std::string>& field) {
  if (row.is_text()) {
    return {reply_of(row, {})};
  }
  std::optional<Transcripts> found = field_of(row, field.value_or("text"));
  if (!found) {
    found = field ? response_of(row, {}) : without_a_field(row);
  }
  if (found) {
    return *found;
  }
  for (const Json& body : bodies_in(row)) {
    if (const std::optional<std::string> error = error_in(body)) {
      return {{.problem = error, .has_reply = false}};
    }
  }
  throw DataError(fmt::format(
      "it has no text under \"{}\"; name the field with --field{}, or give --format text",
      field.value_or("text"), row.is_object() ? " (it has " + field_names(row) + ")" : ""));
}

}  // namespace

Transcripts transcripts_in(const Json& row, const std::optional<std::string>& field) {
  Transcripts all = unlabelled(row, field);
  const Json id = row[row["custom_id"].is_null() ? "id" : "custom_id"];
  for (Transcript& one : all) {
    one.label = excerpt(id.if_integer() ? id.dump() : id.text_or(""), 80);
  }
  return all;
}

std::optional<std::string> error_in(const Json& body) {
  const Json error = body["error"];
  const bool reports_one = (error.is_object() && !error.members().empty()) ||
                           !error.text_or("").empty() || error == Json(true) ||
                           body["object"] == Json("error") || body["type"] == Json("error") ||
                           (!body["detail"].is_null() && body.members().size() == 1);
  if (!reports_one) {
    return std::nullopt;
  }
  return "it reports an error: " + excerpt(error_message_in(body.dump()), 120);
}

std::string finish_reason_in(const Json& holder) {
  std::string reason = holder["meta_info"]["finish_reason"]["type"].text_or("");
  for (const char* key : {"stop_type", "stop_reason", "done_reason", "finish_reason"}) {
    reason = holder[key].text_or(reason);
  }
  if (is_among(reason, {"end_turn", "stop_sequence", "eos", "word"})) {
    return "stop";
  }
  return is_among(reason, {"tool_use", "function_call"}) ? "tool_calls" : reason;
}

bool has_api_fields(std::string_view text) {
  std::string bare = replace_all(text, "'", "\"");
  std::erase_if(bare, [](char c) { return c == ' ' || c == '\\' || c == '\n' || c == '\r'; });
  const Words fields = {
      R"("finish_reason":)",     R"(finish_reason=")",        "finish_reason=None",
      R"("finishReason":)",      R"("done_reason":)",         R"("stop_reason":)",
      R"("choices":[{"delta":)", R"("choices":[{"message":)", R"("object":"chat.completion)",
      R"({"error":{"message":)", R"("object":"error")",       R"("message":{"role":"assistant")",
      R"(Z","response":)"};
  return std::ranges::any_of(
      fields, [&](std::string_view one) { return bare.find(one) != std::string::npos; });
}

}  // namespace quantgate::capture

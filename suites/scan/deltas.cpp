#include "suites/scan/deltas.hpp"

#include "suites/scan/replies.hpp"

namespace quantgate::capture {
namespace {

using Deltas = std::vector<Delta>;
using Object = Json::Object;

std::string chunk_of(const Json& choice) {
  return Json(Object{{"choices", Json::Array{choice}}}).dump();
}

Delta delta_of(const Object& delta, const std::string& finish_reason = "") {
  return {.chunk = chunk_of(Object{{"delta", delta}, {"finish_reason", finish_reason}})};
}

Delta call_delta(const Json& name, const Json& arguments) {
  return delta_of({{"tool_calls", Json::Array{Object{{"name", name}, {"arguments", arguments}}}}});
}

std::optional<Deltas> of_choices(const Json& event, std::string_view text) {
  const Json::Array choices = event["choices"].items();
  const std::string object = event["object"].text_or("");
  if (choices.empty() && (object == "chat.completion" ||
                          (!event["object"].is_text() && !event["usage"].is_object()))) {
    return std::nullopt;
  }
  Deltas deltas;
  for (const Json& choice : choices) {
    if (!choice.is_object()) {
      return std::nullopt;
    }
    const bool is_unfinished =
        choice["finish_reason"].text_or("").empty() &&
        (object == "text_completion" || choice.members().contains("finish_reason"));
    const bool is_a_piece =
        !choice["message"].is_object() &&
        (choice["delta"].is_object() || object.ends_with(".chunk") || is_unfinished);
    deltas.push_back({.id = event["id"].text_or(""),
                      .choice = choice["index"].if_integer().value_or(std::ssize(deltas)),
                      .chunk = choices.size() == 1 ? std::string(text) : chunk_of(choice),
                      .has_role = choice["delta"]["role"].is_text() && event["usage"].is_null(),
                      .is_first = choice["message"].is_object(),
                      .may_be_whole = !is_a_piece});
  }
  return deltas;
}

Deltas of_responses_api(const Json& event, const std::string& type) {
  if (type == "response.created") {
    return {{.chunk = "{}", .is_first = true}};
  }
  if (type == "response.completed" || type == "response.incomplete" || type == "response.failed") {
    Object body = event["response"].is_object() ? event["response"].members() : Object();
    body["status"] = type.substr(type.find('.') + 1);
    body["output"] = event["response"]["output"].items_or_none();
    Delta last = delta_of({}, type == "response.completed" ? "stop" : "length");
    last.whole = transcripts_in(body, std::nullopt).at(0);
    return {last};
  }
  if (type == "response.output_item.added" && event["item"]["type"] == Json("function_call")) {
    return {call_delta(event["item"]["name"], "")};
  }
  if (type == "response.function_call_arguments.delta") {
    return {call_delta("", event["delta"])};
  }
  const char* part = type.starts_with("response.reasoning") ? "reasoning" : "content";
  return type.ends_with(".delta") ? Deltas{delta_of({{part, event["delta"]}})} : Deltas();
}

std::optional<Deltas> of_messages_api(const Json& event, const std::string& type) {
  const Json delta = event["delta"];
  if (type == "message_start") {
    return Deltas{{.chunk = "{}", .is_first = true}};
  }
  if (type == "content_block_start" && event["content_block"]["type"] == Json("tool_use")) {
    return Deltas{call_delta(event["content_block"]["name"], "")};
  }
  if (delta["partial_json"].is_text()) {
    return Deltas{call_delta("", delta["partial_json"])};
  }
  if (type == "content_block_delta" || type == "message_delta") {
    return Deltas{delta_of({{"content", delta["text"]}, {"reasoning", delta["thinking"]}},
                           finish_reason_in(delta))};
  }
  const bool adds_nothing =
      type.starts_with("content_block_") || type == "message_stop" || type == "ping";
  return adds_nothing ? std::optional(Deltas()) : std::nullopt;
}

// Ollama's own API, and llama.cpp's /completion.
std::optional<Deltas> of_engines_api(const Json& event) {
  const Json message = event["message"].is_object() ? event["message"] : event;
  const bool is_ollamas = event["message"].is_object() || event["response"].is_text();
  const Json is_last = event[is_ollamas ? "done" : "stop"];
  const Json content = message[event["response"].is_text() ? "response" : "content"];
  if ((is_last != Json(true) && is_last != Json(false)) || (!is_ollamas && !content.is_text())) {
    return std::nullopt;
  }
  std::string reason = finish_reason_in(event);
  reason = reason.empty() ? "stop" : reason;
  Delta delta = delta_of({{"content", content},
                          {"reasoning", message["thinking"]},
                          {"tool_calls", message["tool_calls"]}},
                         is_last.boolean() ? reason : "");
  delta.may_be_whole = is_last.boolean();
  return Deltas{delta};
}

}  // namespace

std::optional<Deltas> deltas_in(const Json& event, std::string_view text) {
  if (event["choices"].is_array()) {
    return of_choices(event, text);
  }
  const std::string type = event["type"].text_or("");
  if (type.starts_with("response.")) {
    return of_responses_api(event, type);
  }
  if (event["usage"].is_object() &&
      (event.members().size() == 1 || event["object"] == Json("chat.completion.chunk"))) {
    return Deltas();
  }
  return type.empty() ? of_engines_api(event) : of_messages_api(event, type);
}

}  // namespace quantgate::capture

#include "suites/traffic/tasks.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/common/haystack.hpp"
#include "suites/traffic/texts.hpp"

namespace quantgate::traffic {
namespace {

using enum Level;
using Object = Json::Object;

constexpr const char* stop_string = "#END#";

Json message(const char* role, const Json& content) {
  return Object{{"role", role}, {"content", content}};
}

Json record_schema() {
  static const Json schema = Json::parse(R"({"type": "object", "additionalProperties": false,
    "properties": {"code": {"type": "string"}, "note": {"type": "string"}},
    "required": ["code", "note"]})");
  return schema;
}

Json tool_of(const char* name, const char* description, const Json& parameters) {
  return Object{{"type", "function"},
                {"function",
                 Object{{"name", name}, {"description", description}, {"parameters", parameters}}}};
}

Json::Array lockers() {
  return {tool_of("open_locker", "Opens a locker by its code, and logs a note.", record_schema()),
          tool_of("get_weather", "Gives a city's weather.", Json::parse(R"({"type": "object",
            "properties": {"city": {"type": "string"}}, "required": ["city"]})"))};
}

bool calls_a_tool(const Shape& shape) {
  return shape.at(Axis::task) >= tool && shape.at(Axis::task) <= two_calls;
}

// So that a lost start of the context shows.
bool has_its_code_in_the_notes(const Shape& shape) {
  return shape.at(Axis::task) >= recall && shape.at(Axis::task) <= json_schema &&
         (shape.note_words > 0 || shape.has(own_replies));
}

std::string secret(const std::string& number) {
  return fmt::format("The secret code is {}.", number);
}

std::string call_for(const std::string& text, const std::vector<std::string>& codes) {
  return fmt::format("{}\n\nCall open_locker {}. Give the first sentence above as the note.", text,
                     codes.size() == 1 ? "with the code " + codes[0]
                                       : "twice, at once, with the codes " + join(codes, " and "));
}

// They are mild, since a strong penalty or a high temperature spoils a copy on any server.
Object sampler_fields(Level sampler, const Dialect& dialect) {
  const bool is_llama = dialect.no_penalties.contains("repeat_penalty") || dialect.has_ollama_api;
  const std::map<Level, Object> fields = {
      {top_p, {{"top_p", 0.9}}},
      {top_k, {{"top_k", 20}}},
      {min_p, {{"min_p", 0.05}}},
      {penalties, {{"presence_penalty", 0.3}, {"frequency_penalty", 0.02}}},
      {repetition_penalty, {{is_llama ? "repeat_penalty" : "repetition_penalty", 1.02}}},
      {logit_bias, {{"logit_bias", Object{{"1000", -2}}}}}};
  return fields.contains(sampler) ? fields.at(sampler) : Object();
}

void ask_for_a_call(ChatRequest& request, const Shape& shape) {
  request.tools = lockers();
  if (shape.has(required_tool)) {
    request.fields["tool_choice"] = "required";
  } else if (shape.has(named_tool)) {
    request.fields["tool_choice"] =
        Object{{"type", "function"}, {"function", Object{{"name", "open_locker"}}}};
  } else if (shape.has(two_calls)) {
    request.fields["parallel_tool_calls"] = true;
  }
}

void ask_after_a_call(ChatRequest& request, const std::string& result) {
  const Reply call{.tool_calls = {{"lookup001", "read_notes", "{}"}}};
  request.tools = {tool_of("read_notes", "Gives the notes.",
                           Object{{"type", "object"}, {"properties", Object()}})};
  request.history.insert(
      request.history.end(),
      {message("user", "Read the notes, and tell me the secret code in one short sentence."),
       assistant_message(call, 0),
       Object{{"role", "tool"}, {"tool_call_id", call.tool_calls[0].id}, {"content", result}}});
}

void ask_for_json(ChatRequest& request, const Shape& shape, const std::string& facts) {
  request.prompt = facts +
                   "\n\nReply in JSON, with the secret code as \"code\", and the last sentence "
                   "above as \"note\".";
  request.fields["response_format"] =
      shape.has(json_object)
          ? Object{{"type", "json_object"}}
          : Object{{"type", "json_schema"},
                   {"json_schema",
                    Object{{"name", "record"}, {"strict", true}, {"schema", record_schema()}}}};
}

void set_task(PosedTask& question, const Shape& shape, Random& draw) {
  const std::vector<std::string> codes = draw_codes(shape.has(two_calls) ? 2 : 1, draw);
  const std::string text =
      text_in(shape.at(Axis::script), shape.has(copy) ? shape.text_words : short_text / 2, draw);
  ChatRequest& request = question.request;
  question.answer_tokens = 64 + std::ssize(text) * std::ssize(codes) * 2 / 3;
  if (shape.has(copy)) {
    request.prompt = "Repeat this text exactly, from the next line on, and write nothing else:\n" +
                     text + (shape.has(stop) ? fmt::format(" {} Thank you.", stop_string) : "");
    question.expected["text"] = text;
    return;
  }
  question.expected["code"] = codes[0];
  question.expected["codes"] = codes;
  const std::string facts = has_its_code_in_the_notes(shape) ? text : secret(codes[0]) + " " + text;
  if (shape.has(recall)) {
    request.prompt = facts + "\n\nWhat is the secret code? Answer in one short sentence.";
  } else if (shape.has(tool_result)) {
    ask_after_a_call(request, facts);
  } else if (calls_a_tool(shape)) {
    request.prompt = call_for(text, codes);
    question.expected["calls"] = true;
    ask_for_a_call(request, shape);
  } else {
    ask_for_json(request, shape, facts);
  }
}

}  // namespace

PosedTask question_of(const Shape& shape, Random draw, const Json::Array& earlier,
                      const Dialect& dialect) {
  constexpr double mild_temperature = 0.5;
  PosedTask question{.request = {.temperature = shape.has(greedy) ? 0 : mild_temperature,
                                 .top_logprobs = shape.has(logprobs) ? 5 : 0,
                                 .history = earlier,
                                 .fields = sampler_fields(shape.at(Axis::sampler), dialect),
                                 .choices = shape.has(two_choices) ? 2U : 1U,
                                 .seeded = shape.has(seeded),
                                 .streamed = shape.has(streamed)},
                     .expected = {{"shape", to_json(shape)}}};
  set_task(question, shape, draw);
  ChatRequest& request = question.request;
  // llama.cpp b9222 does not enforce JSON mode unless that comes with a schema, in its own field.
  if (shape.has(json_object) && dialect.name == "llama.cpp") {
    request.fields["response_format"] =
        Object{{"type", "json_object"}, {"schema", Object{{"type", "object"}}}};
  }
  if (shape.has(stop)) {
    request.fields["stop"] = std::vector{stop_string};
  }
  if (shape.has(content_parts) && !request.prompt.empty()) {
    const Json part = Object{{"type", "text"}, {"text", std::exchange(request.prompt, "")}};
    request.history.push_back(message("user", Json::Array(1, part)));
  }
  return question;
}

Json::Array opening_of(const Shape& shape, Random draw, const Dialect& dialect) {
  Json::Array turns;
  if (shape.has(system_prompt)) {
    turns.push_back(message("system", "You are a careful clerk. Do just what you are asked."));
  }
  const std::string first_code = draw_codes(1, draw)[0];
  if (shape.note_words > 0 || has_its_code_in_the_notes(shape)) {
    // Where an engine cannot be told to leave its cache alone, a cold twin needs other notes.
    const bool needs_its_own =
        shape.has(cold) && dialect.cold.empty() && !dialect.chat_takes_cache_salt;
    Random filler(draw.next(), needs_its_own ? "cold notes" : "notes");
    turns.push_back(message(
        "user",
        fmt::format("Keep these notes in mind.\n\n{}{}",
                    has_its_code_in_the_notes(shape) ? secret(first_code) + " " : "",
                    join(filler_sentences(static_cast<size_t>(shape.note_words), filler), " "))));
    turns.push_back(message("assistant", "I have read them."));
  }
  return turns;
}

ChatRequest small_talk(const Shape& shape, Random draw, const Json::Array& earlier) {
  if (!calls_a_tool(shape)) {
    return {
        .prompt = fmt::format("Describe a {} in one short sentence.", draw.pick(filler_nouns())),
        .max_tokens = 32,
        .history = earlier};
  }
  const std::vector<std::string> codes = draw_codes(1, draw);
  return {.prompt = call_for(text_in(english, short_text / 4, draw), codes),
          .max_tokens = 96,
          .history = earlier,
          .tools = lockers()};
}

void add_turn(Json::Array& earlier, const ChatRequest& asked, const Reply& reply) {
  const Json said = assistant_message(reply, earlier.size());
  earlier.insert(earlier.end(), {message("user", asked.prompt), said});
  for (const Json& call : said["tool_calls"].items_or_none()) {
    earlier.emplace_back(Object{{"role", "tool"}, {"tool_call_id", call["id"]}, {"content", "ok"}});
  }
  if (!reply.tool_calls.empty()) {
    earlier.push_back(message("assistant", "It is open."));
  }
}

}  // namespace quantgate::traffic

#include "suites/traffic/shape.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace quantgate::traffic {
namespace {

using enum Level;

constexpr auto table = std::to_array<LevelInfo>({
    {copy, Axis::task, "copy", "", copy},
    {recall, Axis::task, "recall", "a code to recall", copy},
    {json_object, Axis::task, "json-object", "JSON mode", recall, true},
    {json_schema, Axis::task, "json-schema", "a JSON schema", json_object, true},
    {tool, Axis::task, "tool", "tools", recall, true},
    {required_tool, Axis::task, "required-tool", "a required tool call", tool, true},
    {named_tool, Axis::task, "named-tool", "a named tool", tool, true},
    {two_calls, Axis::task, "two-calls", "parallel tool calls", tool, true},
    {tool_result, Axis::task, "tool-result", "a tool's result", tool, true},
    {english, Axis::script, "english", "", english},
    {code, Axis::script, "code", "source code", english, true},
    {chinese, Axis::script, "chinese", "Chinese text", english, true},
    {korean, Axis::script, "korean", "Korean text", english, true},
    {russian, Axis::script, "russian", "Russian text", english, true},
    {hindi, Axis::script, "hindi", "Hindi text", english, true},
    {arabic, Axis::script, "arabic", "Arabic text", english, true},
    {emoji, Axis::script, "emoji", "accents and emoji", english, true},
    {one_turn, Axis::conversation, "one-turn", "", one_turn},
    {system_prompt, Axis::conversation, "system-prompt", "a system prompt", one_turn},
    {own_replies, Axis::conversation, "own-replies", "the model's own earlier replies", one_turn},
    {content_parts, Axis::conversation, "content-parts", "content in parts", one_turn},
    {greedy, Axis::sampler, "greedy", "", greedy},
    {temperature, Axis::sampler, "temperature", "sampling", greedy},
    {top_p, Axis::sampler, "top-p", "top_p", temperature},
    {top_k, Axis::sampler, "top-k", "top_k", temperature},
    {min_p, Axis::sampler, "min-p", "min_p", temperature},
    {penalties, Axis::sampler, "penalties", "presence and frequency penalties", temperature},
    {repetition_penalty, Axis::sampler, "repetition-penalty", "a repetition penalty", temperature},
    {logit_bias, Axis::sampler, "logit-bias", "logit_bias", temperature},
    {no_stop, Axis::stop, "no-stop", "", no_stop},
    {stop, Axis::stop, "stop", "a stop string", no_stop},
    {no_thinking, Axis::thinking, "no-thinking", "", no_thinking},
    {thinking, Axis::thinking, "thinking", "thinking", no_thinking},
    {whole, Axis::streaming, "whole", "", whole},
    {streamed, Axis::streaming, "streamed", "streaming", whole},
    {no_logprobs, Axis::logprobs, "no-logprobs", "", no_logprobs},
    {logprobs, Axis::logprobs, "logprobs", "logprobs", no_logprobs},
    {one_choice, Axis::choices, "one-choice", "", one_choice},
    {two_choices, Axis::choices, "two-choices", "n = 2", one_choice},
    {seeded, Axis::seed, "seeded", "", seeded},
    {unseeded, Axis::seed, "unseeded", "no seed", seeded},
    {cold, Axis::cache, "cold", "", cold},
    {repeated, Axis::cache, "repeated", "a prompt that was sent before", shared},
    {shared, Axis::cache, "shared", "a prefix that was sent before", cold},
});

constexpr bool is_in_order() {
  for (size_t i = 0; i < table.size(); ++i) {
    if (table.at(i).level != static_cast<Level>(i)) {
      return false;
    }
  }
  return table.back().level == shared;
}
static_assert(is_in_order());

}  // namespace

const LevelInfo& info(Level level) {
  return table.at(static_cast<size_t>(level));
}

std::vector<Axis> all_axes() {
  std::vector<Axis> axes;
  axes.reserve(axis_count);
  for (size_t i = 0; i < axis_count; ++i) {
    axes.push_back(static_cast<Axis>(i));
  }
  return axes;
}

std::vector<Level> levels_of(Axis axis) {
  std::vector<Level> levels;
  for (const LevelInfo& row : table) {
    if (row.axis == axis) {
      levels.push_back(row.level);
    }
  }
  return levels;
}

bool is_transparent(Axis axis) {
  return axis >= Axis::streaming;
}

bool go_together(Level first, Level second) {
  return std::min(first, second) != greedy || std::max(first, second) != two_choices;
}

Shape::Shape(std::initializer_list<Level> chosen) {
  for (const Axis axis : all_axes()) {
    levels.at(static_cast<size_t>(axis)) = levels_of(axis).front();
  }
  for (const Level level : chosen) {
    levels.at(static_cast<size_t>(info(level).axis)) = level;
  }
}

Shape Shape::with(Level level) const {
  Shape changed = *this;
  changed.levels.at(static_cast<size_t>(info(level).axis)) = level;
  return changed;
}

bool Shape::takes_skill() const {
  return is_long() || std::ranges::any_of(levels, [](Level one) { return info(one).takes_skill; });
}

Shape Shape::twin() const {
  Shape plain = *this;
  for (const Axis axis : all_axes()) {
    plain = is_transparent(axis) ? plain.with(levels_of(axis).front()) : plain;
  }
  return plain;
}

std::vector<std::string> Shape::words() const {
  std::vector<std::string> all;
  all.reserve(levels.size());
  for (const Level level : levels) {
    all.emplace_back(info(level).words);
  }
  std::erase(all, "");
  return all;
}

Json to_json(const Shape& shape) {
  std::vector<std::string> names;
  for (const Level level : shape.levels) {
    if (info(level).simpler != level) {
      names.emplace_back(info(level).name);
    }
  }
  return Json::Object{
      {"levels", names}, {"note_words", shape.note_words}, {"text_words", shape.text_words}};
}

Shape shape_from_json(const Json& json) {
  Shape shape;
  for (const std::string& name : json.at("levels").texts()) {
    const auto* row = std::find_if(table.begin(), table.end(),
                                   [&](const LevelInfo& one) { return one.name == name; });
    if (row == table.end()) {
      throw DataError("there is no kind of request called " + name);
    }
    shape = shape.with(row->level);
  }
  shape.note_words = json.at("note_words").integer();
  shape.text_words = json.at("text_words").integer();
  return shape;
}

}  // namespace quantgate::traffic

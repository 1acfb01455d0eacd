#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/json.hpp"

// The ways in which one request differs from another, as far as an engine's paths go.
namespace quantgate::traffic {

// clang-format off
enum class Axis : uint8_t {
  task, script, conversation, sampler, stop, thinking,
  // These must not change what the model computes.
  streaming, logprobs, choices, seed, cache,
};

// A line for each axis. Its first level is the plain one.
enum class Level : uint8_t {
  copy, recall, json_object, json_schema, tool, required_tool, named_tool, two_calls, tool_result,
  english, code, chinese, korean, russian, hindi, arabic, emoji,
  one_turn, system_prompt, own_replies, content_parts,
  greedy, temperature, top_p, top_k, min_p, penalties, repetition_penalty, logit_bias,
  no_stop, stop,
  no_thinking, thinking,
  whole, streamed,
  no_logprobs, logprobs,
  one_choice, two_choices,
  seeded, unseeded,
  cold, repeated, shared,
};
// clang-format on

inline constexpr size_t axis_count = static_cast<size_t>(Axis::cache) + 1;

struct LevelInfo {
  Level level;
  Axis axis;
  const char* name;   // in a record
  const char* words;  // completes "with"; empty for a plain level
  Level simpler;      // the next to try, on the way to the plain one

  // A sound server of a weak model may get it wrong, and may even write garbage.
  bool takes_skill = false;
};

const LevelInfo& info(Level level);
std::vector<Axis> all_axes();
std::vector<Level> levels_of(Axis axis);
bool is_transparent(Axis axis);

// vLLM refuses several choices of a greedy request.
bool go_together(Level first, Level second);

inline constexpr int64_t short_text = 28;  // words

struct Shape {
  explicit Shape(std::initializer_list<Level> chosen = {});

  std::array<Level, axis_count> levels{};
  int64_t note_words = 0;  // in an earlier turn, which lengthens the prompt
  int64_t text_words = short_text;

  Level at(Axis axis) const { return levels.at(static_cast<size_t>(axis)); }
  bool has(Level level) const { return at(info(level).axis) == level; }
  Shape with(Level level) const;

  // A healthy model may slip in copying so much, or give up.
  bool is_long() const { return text_words > 150; }

  bool takes_skill() const;

  // The same question, sent in the plainest way.
  Shape twin() const;

  // Of each level that is not plain.
  std::vector<std::string> words() const;

  bool operator==(const Shape&) const = default;
};

// Requests that are sent at once.
using Crowd = std::vector<Shape>;

Json to_json(const Shape& shape);
Shape shape_from_json(const Json& json);  // throws DataError

}  // namespace quantgate::traffic

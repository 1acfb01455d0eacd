#pragma once

#include <string>
#include <string_view>

namespace quantgate {

// How a reply turned out.
enum class Ending {
  answered,
  forced,     // it answered once a thinking budget closed its reasoning
  cut_short,  // the budget, or we, stopped it in mid-answer

  // A healthy model does these now and then.
  budget_spent,
  stopped_in_reasoning,
  empty,
  malformed_tool_call,
  invalid_tool_arguments,
  stray_tokens,
  repeated_tool_call,
  interspersed_cycle,
  near_verbatim_cycle,
  verbatim_cycle,

  // It does not do these.
  ignored_stop,
  broken_schema,
  system_prompt_leak,
  special_token_leak,
  broken_characters,
  garbage,
  undecoded_tokens,
  flood,
};

bool is_cycle(Ending ending);
bool is_never_healthy(Ending ending);

// "token_flood", for records, and "token flood", for people.
std::string name_of(Ending ending);
std::string words_for(Ending ending);
Ending parse_ending(std::string_view name);  // throws DataError

struct Symptom {
  Ending kind = Ending::answered;
  size_t start = 0;  // in bytes
  std::string unit;  // what repeats, or a sample of what is wrong
  size_t repeats = 0;
  std::string part;  // "reasoning", "answer" or "tool call"

  // `token flood from byte 12 of the answer: repeats "!" 300 times`
  std::string describe() const;
};

// The token, or the character, that marks a symptom of text that does not belong. Else empty.
std::string mark_of(const Symptom& symptom);

// With the text from `start` on as its unit.
Symptom sample_of(Ending kind, std::string_view text, size_t start);

// What is known of where a text stops.
enum class TextEnd {
  finished,  // its writer ended it
  cut_off,
  unknown,
  growing,  // only what is beyond doubt counts, since a finding cancels the stream
};

}  // namespace quantgate

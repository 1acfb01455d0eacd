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
  repeated_tool_call,
  interspersed_cycle,
  near_verbatim_cycle,
  verbatim_cycle,

  // It does not do these.
  system_prompt_leak,
  special_token_leak,
  garbage,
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

// What is known of where a text stops.
enum class TextEnd {
  finished,  // its writer ended it
  cut_off,
  unknown,
  growing,  // only what is beyond doubt counts, since a finding cancels the stream
};

}  // namespace quantgate

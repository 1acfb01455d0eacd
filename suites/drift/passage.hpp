#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

// What the drift checks store. The readers throw DataError.
namespace quantgate::drift {

// How a server is made to go on from the middle of an answer.
enum class Route {
  ids,   // a completion of token ids
  chat,  // a last assistant message, which it continues
  text,  // a completion of plain text
};

// It stands for any lower logprob, and for minus infinity.
inline constexpr double least_logprob = -30;

// What a server made of one position.
struct Step {
  std::string token;
  std::map<std::string, double> top;  // logprobs; empty where it lists none
  bool decoded = false;               // it was not the first of its request, which prefill gives

  // For two tokens of one name.
  void add_up(const std::string& name, double logprob);

  // Its list is no distribution: it has a NaN, or a probability over 1, or none over 0.
  bool is_broken() const;
};

// One server's way along an answer.
struct ReplayedAnswer {
  std::map<size_t, Step> steps;    // by position; one that could not be reached is missing
  int64_t generated = 0;           // tokens that it cost
  int64_t cached = 0;              // of its first request's prompt
  bool overlapped = false;         // others were decoding beside it
  bool lists_drop_spaces = false;  // so " the" and "the" are one entry, of their summed probability
  int64_t broken_lists = 0;        // in all of its replies, those that gave no step included
  bool too_long = false;           // it ends where the server refused its length
};

// A prompt, and the reference's greedy answer to it.
struct Passage {
  std::string name;  // "SET.NUMBER"
  std::string kind;  // prose, code, json or copy
  size_t round = 0;
  int64_t rung = 0;     // the length that it aims at; 0 for a short one
  bool cold = true;     // else it follows another with the same archive
  bool loaded = false;  // it is asked with the rest of its set
  std::string prompt;
  std::string lead;   // the answer's start, which is given
  std::string known;  // how a right answer goes on, where that is known

  std::vector<int64_t> prompt_ids;  // these two on the route of ids
  std::vector<int64_t> answer_ids;
  int64_t prompt_tokens = 0;  // 0 if the server does not count
  ReplayedAnswer answer;      // it has no gaps

  // The most that it may have. Tokens cost more after a long prompt, and a copy's say less.
  size_t answer_tokens() const { return rung == 0 && known.empty() ? 48 : 24; }

  // The prompt's tokens as the server counted them, or else as they were aimed at.
  int64_t length() const { return prompt_tokens > 0 ? prompt_tokens : rung; }

  // So much of the answer does a reread take in through prefill. A copy is not read again.
  size_t reread_from() const { return answer.steps.size() * (known.empty() ? 2 : 3) / 3; }

  // The text of the answer's first `tokens`.
  std::string start(size_t tokens) const;
};

Json to_json(const ReplayedAnswer& replayed);
Json to_json(const Passage& passage);
ReplayedAnswer replayed_from_json(const Json& json);
Passage passage_from_json(const Json& json);

std::string_view name_of(Route route);
Route parse_route(std::string_view name);

}  // namespace quantgate::drift

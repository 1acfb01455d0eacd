#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/observations.hpp"
#include "core/settings.hpp"
#include "suites/drift/passage.hpp"

// Where drift lies in a record. The readers throw DataError.
namespace quantgate::drift {

// The first is the same in every run that replays reference answers. The second is that run's own.
inline constexpr const char* answers_prefix = "drift/anchor";
inline constexpr const char* replay_prefix = "drift/trail";

// What one server did along reference answers, by passage.
struct Replay {
  std::map<std::string, ReplayedAnswer> replayed_answers;
  std::map<std::string, ReplayedAnswer> rereads;
};

// One server's answers, which other servers are teacher-forced on. That server is the reference.
struct ReferenceAnswers {
  std::string id;
  Route route = Route::text;
  size_t rounds = 0;
  Settings target;
  std::vector<int64_t> sample_ids;  // of `tokenizer_sample`, on the route of ids
  std::vector<std::vector<Passage>> sets;
  Replay replay;  // the reference's own: its replays are its answers
};

inline constexpr const char* tokenizer_sample =
    "Tokenizers differ on 1234567, naïve 東京, snake_case() and\n\t\twhite  space.";

Json plan_of(const ReferenceAnswers& reference_answers);
std::string plan_key();

// For a set, with the passages' answers or another server's replays, and the rereads.
Json stored_set(const std::vector<Passage>& set, const std::vector<ReplayedAnswer>& rereads);
Json stored_replay(const std::vector<Passage>& set,
                   const std::vector<ReplayedAnswer>& replayed_answers,
                   const std::vector<ReplayedAnswer>& rereads);
std::string set_key(const char* prefix, size_t number);

// Empty for a run that has none.
std::string answers_id(const Observations& observations);

ReferenceAnswers read_reference_answers(const Observations& observations);

// Empty for the reference's own run.
Replay read_replay(const Observations& observations);

}  // namespace quantgate::drift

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

// The first is the same in every run that replays an anchor. The second is that run's own.
inline constexpr const char* anchor_prefix = "drift/anchor";
inline constexpr const char* trail_prefix = "drift/trail";

// What one server did along an anchor, by passage.
struct Trail {
  std::map<std::string, Walk> walks;
  std::map<std::string, Walk> rereads;
};

// One server's answers, which other servers are led along. That server is the reference.
struct Anchor {
  std::string id;
  Route route = Route::text;
  size_t rounds = 0;
  Settings target;
  std::vector<int64_t> sample_ids;  // of `tokenizer_sample`, on the route of ids
  std::vector<std::vector<Passage>> sets;
  Trail trail;  // the reference's own: its walks are its answers
};

inline constexpr const char* tokenizer_sample =
    "Tokenizers differ on 1234567, naïve 東京, snake_case() and\n\t\twhite  space.";

Json plan_of(const Anchor& anchor);
std::string plan_key();

// For a set, with the passages' answers or another server's walks, and the rereads.
Json stored_set(const std::vector<Passage>& set, const std::vector<Walk>& rereads);
Json stored_walks(const std::vector<Passage>& set, const std::vector<Walk>& walks,
                  const std::vector<Walk>& rereads);
std::string set_key(const char* prefix, size_t number);

// Empty for a run that has none.
std::string anchor_id(const Observations& observations);

Anchor read_anchor(const Observations& observations);

// Empty for the reference's own run.
Trail read_trail(const Observations& observations);

}  // namespace quantgate::drift

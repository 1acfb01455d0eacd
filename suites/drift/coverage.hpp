#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "suites/drift/reading.hpp"

// What a server owed and did not give. A sum over the rest would pass it unseen.
namespace quantgate::drift {

// Some of the prompts, in which alone a fault may lie.
struct DriftPart {
  const char* cause;  // of a fault that does
  std::string where;  // "under load"
  Readings readings;
};

// Under load, after a cached prefix, and at each length. None is empty.
std::vector<DriftPart> parts_of(const Readings& readings);

// Each is a clause about a part that is mostly missing: of the reference's own answers, and of
// another server's replays and rereads.
std::vector<std::string> gaps_in_answers(const Readings& own);
std::vector<std::string> gaps_in_replay(const Readings& readings, const Readings& reference);

// The failure of a server that has sent any list that is no distribution.
std::optional<Judgement> judge_broken_lists(int64_t count);

}  // namespace quantgate::drift

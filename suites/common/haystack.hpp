#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/random.hpp"
#include "runners/endpoint/reply.hpp"

// Filler with five-digit codes hidden in it, and a question about them.
namespace quantgate {

inline constexpr double possible_codes = 81000;

struct Haystack {
  std::string prompt;
  std::vector<std::string> codes;   // a right answer states them all
  std::vector<std::string> decoys;  // and none of these

  // For Query::expected, and for is_recalled().
  Json::Object expected() const;
};

// Each has `words` of filler, and its first needle `depth` of the way through them.
using HaystackMaker = Haystack (*)(size_t words, double depth, Random random);

// All different.
std::vector<std::string> draw_codes(size_t count, Random& random);

// One code.
Haystack make_haystack(size_t words, double depth, Random random);

// Four boxes have codes, and one is asked for.
Haystack make_multi_key(size_t words, double depth, Random random);

// Three codes, all asked for.
Haystack make_multi_value(size_t words, double depth, Random random);

// The code is in a box that is named somewhere else.
Haystack make_chained(size_t words, double depth, Random random);

// One code, with the question at both ends, so that it is asked whichever end is cut off.
Haystack make_two_ended(size_t words, double depth, Random random);

// One code. The first half of the filler is that of any other branch of `shared`.
Haystack make_branch(size_t words, Random shared, Random own);

// make_haystack()'s text, with a request for a long reply in place of the question.
Haystack make_story_request(size_t words, Random random);

// The code as a number of its own, with or without a thousands comma.
bool holds_code(const std::string& text, const std::string& code);

// The same, of an answer. The prompt sent back holds the code too, and does not count.
bool states_code(const std::string& answer, const std::string& code);

bool is_recalled(const std::string& answer, const Json& expected);  // throws DataError

// The budget ran out in the reasoning, so it is neither right nor wrong.
bool is_unanswered(const Reply& reply);

}  // namespace quantgate

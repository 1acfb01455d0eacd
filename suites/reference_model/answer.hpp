#pragma once

#include <map>
#include <string>
#include <vector>

#include "suites/common/check_results.hpp"

// The reference/* checks share their observations. Readers throw DataError.
namespace quantgate::reference_model {

inline constexpr const char* route_name = "/reference-model/route";
inline constexpr const char* plan_name = "/reference-model/plan";
inline constexpr const char* answers_name = "/reference-model/answers";  // then the round
inline constexpr const char* tokens_name = "/reference-model/tokens";    // likewise
inline constexpr const char* scores_name = "/reference-model/scores";    // then a running number

std::string numbered(const char* name, size_t number);

// What the server wrote after one prompt.
struct ServedAnswer {
  std::string name;
  std::string prompt;
  bool is_sampled = false;
  bool is_loaded = false;  // others were in flight
  bool is_far = false;     // after the long prompt

  // Where a second request took over, with all before as its prompt; 0 if none did.
  size_t resumed_at = 0;
  int64_t cached_tokens = 0;  // of that request

  // Each of these may be empty, if the server does not tell it.
  std::vector<int64_t> prompt_ids;
  std::vector<int64_t> ids;
  std::vector<std::string> pieces;
  std::string text;
  int64_t prompt_tokens = 0;

  // Logprobs at each step, by a token's id or else by its text. A drafted token may have none.
  std::vector<std::map<std::string, double>> lists;
  bool lists_by_id = false;

  int64_t generated = 0;
};

Json to_json(const ServedAnswer& answer);

size_t rounds_in(const CheckResults& results);

// As the server gave them.
std::vector<ServedAnswer> answers_of(const CheckResults& results, size_t round);

// Those of the rounds that the reference's tokenizer has read, with their ids and pieces.
struct IdentifiedAnswers {
  explicit IdentifiedAnswers(const CheckResults& results);

  std::vector<ServedAnswer> sure;
  size_t rounds = 0;
  int64_t generated = 0;
  std::string mismatch;  // if not empty, why the reference does not read the server's tokens
};

}  // namespace quantgate::reference_model

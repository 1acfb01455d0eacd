#pragma once

#include <array>
#include <functional>
#include <set>

#include "core/random.hpp"
#include "suites/reference_model/answer.hpp"

namespace quantgate::reference_model {

// The reference's best tokens at a position, which every account is read on.
inline constexpr size_t candidates = 10;
using Row = std::array<double, candidates>;

// One generated token.
struct ScoredToken {
  const ServedAnswer* answer = nullptr;
  size_t step = 0;
  size_t block = 0;  // of neighbouring tokens, whose errors go together
  std::array<int64_t, candidates> tokens{};
  Row reference{};  // logits
  Row weights{};    // they add up to 1
  Row server{};
  bool is_listed = false;  // else the server's row has its choice on top, and says no more
};

using ScoredTokens = std::vector<const ScoredToken*>;

// Every account of the server's tokens. Throws DataError.
class Sample {
 public:
  explicit Sample(const CheckResults& results);
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;

  const IdentifiedAnswers answers;

  // Those that the reference has scored.
  ScoredTokens where(const std::function<bool(const ScoredToken&)>& is_wanted = {}) const;

  bool has_run(const std::string& pass, const ServedAnswer& answer) const;
  bool has_run(const std::string& pass, const ScoredTokens& positions) const;

  // Its logits there. None is under the last that a list as long as the server's would have.
  Row logits(const std::string& pass, const ScoredToken& position) const;

  // As stored: ten ids a step. Empty until the reference has run.
  std::vector<int64_t> candidates_of(const ServedAnswer& answer) const;

  std::string spelling(int64_t token) const;

  // Draws its blocks of tokens anew, with replacement, to learn how often a verdict is chance.
  void resample(Random& random);

  // Its logits were not all finite, and read as all alike.
  bool is_broken(const std::string& pass) const { return broken_.contains(pass); }

 private:
  void read(const Json& scores);
  void add_positions(const ServedAnswer& answer, size_t listed);

  // Returns how many of the candidates it could read.
  size_t read_list(ScoredToken& position, size_t listed) const;

  std::map<std::string, std::map<std::string, std::vector<int64_t>>> logits_;  // by pass and answer
  std::map<std::string, std::vector<int64_t>> candidates_;
  std::map<std::string, std::string> spellings_;
  std::set<std::string> broken_;
  std::vector<ScoredToken> positions_;
  size_t blocks_ = 0;
};

// Rows of numbers are stored as text, which takes a third of the room.
std::string as_text(const Json& numbers);

}  // namespace quantgate::reference_model

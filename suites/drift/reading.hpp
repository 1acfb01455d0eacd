#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "core/paired.hpp"
#include "suites/drift/reference_answers.hpp"

// How far one server's replay lies from the reference's answers. No thresholds are here.
namespace quantgate::drift {

// What one position costs at most, and what a broken list costs.
inline constexpr double most_nats = 10;

// KL(reference || other) over the reference's list. A token that `other` omits gets the most that
// its list leaves it, so lists that share nothing are far apart. Where it has no list: the margin.
double divergence(const Step& reference, const Step& other);

// The reference's best logprob, less its logprob for the token that `other` chose.
double margin(const Step& reference, const Step& other);

// Noise of variance v in the logits costs about v/2 times this. A position where the model is sure
// costs nothing however noisy it is, so a cost is compared between positions by its weight.
double weight_of(const Step& reference);

// A sum of costs, with the weights of its positions.
struct Weighed {
  double cost = 0;
  double weight = 0;

  void operator+=(const Weighed& more) {
    cost += more.cost;
    weight += more.weight;
  }
  double power() const { return weight > 0 ? cost / weight : 0; }
};

struct Point : Weighed {
  int64_t slot = 0;  // of the token that was fed in
  double margin = 0;
  bool agrees = false;
  bool decoded = false;
  bool listed = false;
  size_t position = 0;          // in the answer
  std::string token;            // that this server chose
  bool has_short_list = false;  // far shorter than the reference's
};

// One passage, which is the statistical unit.
struct Reading {
  const Passage* passage = nullptr;
  std::vector<Point> points;
  Weighed drift;            // the sum of those
  size_t from_prefill = 0;  // positions that were compared, and are left out of `points`

  // The server against itself: its replay against its reread.
  Weighed noise;

  // Against the reference, at the one position that it gave by decoding and by prefill alone.
  Weighed by_decode;
  Weighed by_prefill;

  // Over the tokens of a known answer that the reference had right: the probability that it gave
  // them, and how much of that this server does not.
  double known = 0;
  double lost = 0;

  // The positions that it should have given, and those that it gave. A refusal of its length ends
  // what it owes.
  Tally forced;
  Tally reread;

  int64_t broken_lists = 0;
  int64_t generated = 0;
  bool was_cached = false;
  bool was_loaded = false;

  // A copy's tokens are all but certain, and what they cost does not follow the square of an error.
  bool is_copy() const { return !passage->known.empty(); }
};
using Readings = std::vector<Reading>;

// Of each passage that the replay has, and that fitted the server. The answers must outlive them.
Readings read(const ReferenceAnswers& reference_answers, const Replay& replay);

// The first token of a request comes from prefill. Where that may not read the cache, and those
// tokens do drift less, they would thin the rest out: the more so, the more a fault makes it fork.
Readings without_spared_positions(Readings readings);

// All of its answer is as it should be.
bool is_right(const Passage& copy);

Weighed total(const Readings& readings, Weighed Reading::*part);

// Cost for each unit of weight.
Ratio power_of(const Readings& readings, Weighed Reading::*part);

// That `part`'s power, as nats a token of these readings.
double per_token(const Readings& readings, Weighed Reading::*part);

size_t tokens_in(const Readings& readings);

int64_t broken_lists_in(const Readings& readings);

template <class Condition>
Readings only(const Readings& readings, Condition holds) {
  Readings some;
  std::ranges::copy_if(readings, std::back_inserter(some), holds);
  return some;
}

// Those of which anything was compared.
Readings compared(const Readings& readings);

Readings without_copies(const Readings& readings);

// From the shortest.
std::vector<Readings> by_rung(const Readings& readings);

// Of its longest prompt: "2190 tokens".
std::string length_of(const Readings& rung);

}  // namespace quantgate::drift

#pragma once

#include "suites/reference_model/sample.hpp"

// How far an account of the tokens lies from the reference.
namespace quantgate::reference_model {

// Of the logits from the reference's: centred, since only differences matter, and clipped, since
// one flipped router would else outweigh a thousand tokens.
Row shift_of(const ScoredToken& position, const Row& logits);

// Half the weighted square of that, which is about the KL. Where the server gave its choice alone:
// how far under the reference's best the account's choice is.
double distance_of(const ScoredToken& position, const Row& logits);

Row probabilities(const ScoredToken& position, const Row& logits);

// Among the candidates, in nats. As distance_of() where nothing is listed.
double kl_of(const ScoredToken& position, const Row& from, const Row& to);

// The standard error of a sum that has a term for each token. Neighbours err together, and so may
// a whole answer, through the rounding of its prompt: the larger of those two errors is taken.
double error_of_sum(const ScoredTokens& positions, const std::vector<double>& terms);

// The server's distance beside its twin's, on some tokens.
struct Distances {
  Distances(const Sample& sample, const ScoredTokens& positions,
            const std::vector<std::string>& draws);

  size_t tokens = 0;
  size_t blocks = 0;
  double server = 0;  // these are means
  double twin = 0;
  double server_kl = 0;
  double twin_kl = 0;

  // Both get the allowance for arithmetic that no twin follows.
  double ratio = 1;
  double log_error = 0;

  // The bounds that the ratio passes with this chance each.
  double low(double tail) const;
  double high(double tail) const;
};

}  // namespace quantgate::reference_model

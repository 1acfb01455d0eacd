#include "suites/traffic/pairwise.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace quantgate::traffic {
namespace {

constexpr size_t tries_of_a_row = 12;

using Pair = std::pair<Choice, Choice>;
using Row = std::map<size_t, size_t>;  // a level by factor

Pair pair_of(Choice first, Choice second) {
  return {std::min(first, second), std::max(first, second)};
}

class Cover {
 public:
  Cover(const std::vector<Factor>& factors, const std::function<bool(Choice, Choice)>& may_meet,
        Random& random)
      : factors_(factors), may_meet_(may_meet), random_(random) {
    std::vector<Choice> choices;
    for (size_t factor = 0; factor < factors.size(); ++factor) {
      for (size_t level = 0; level < factors[factor].levels; ++level) {
        choices.emplace_back(factor, level);
      }
    }
    for (const Choice& first : choices) {
      for (const Choice& second : choices) {
        if (first.first < second.first && may_meet(first, second)) {
          open_.emplace(first, second);
        }
      }
    }
  }

  bool is_done() const { return open_.empty(); }

  // Of a few rows that each begin with an open pair, the one that closes most.
  Row next() {
    Row best;
    size_t most = 0;
    for (size_t i = 0; i < tries_of_a_row; ++i) {
      const Row row = completed(*open_.begin());
      if (const size_t closed = pairs_closed_by(row).size(); closed > most) {
        best = row;
        most = closed;
      }
    }
    for (const Pair& pair : pairs_closed_by(best)) {
      open_.erase(pair);
    }
    return best;
  }

 private:
  std::vector<Pair> pairs_closed_by(const Row& row) const {
    std::vector<Pair> closed;
    for (const Choice first : row) {
      for (const Choice second : row) {
        if (open_.contains({first, second})) {
          closed.emplace_back(first, second);
        }
      }
    }
    return closed;
  }

  // Negative if the row cannot take it.
  int64_t worth_of(Choice choice, const Row& row) const {
    int64_t worth = factors_[choice.first].cheapest == choice.second ? 1 : 0;
    for (const Choice other : row) {
      if (!may_meet_(choice, other)) {
        return -1;
      }
      worth += open_.contains(pair_of(choice, other)) ? 2 : 0;
    }
    return worth;
  }

  Row completed(const Pair& start) {
    Row row = {start.first, start.second};
    for (const size_t factor : random_.permutation(factors_.size())) {
      if (!row.contains(factor)) {
        row[factor] =
            std::ranges::max(random_.permutation(factors_[factor].levels), {}, [&](size_t level) {
              return worth_of({factor, level}, row);
            });
      }
    }
    return row;
  }

  const std::vector<Factor>& factors_;
  const std::function<bool(Choice, Choice)>& may_meet_;
  Random& random_;
  std::set<Pair> open_;
};

}  // namespace

std::vector<std::vector<size_t>> cover_pairs(const std::vector<Factor>& factors,
                                             const std::function<bool(Choice, Choice)>& may_meet,
                                             Random& random) {
  std::vector<std::vector<size_t>> rows;
  for (Cover cover(factors, may_meet, random); !cover.is_done();) {
    std::vector<size_t>& levels = rows.emplace_back();
    for (const auto& [factor, level] : cover.next()) {
      levels.push_back(level);
    }
  }
  return rows;
}

}  // namespace quantgate::traffic

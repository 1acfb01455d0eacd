#pragma once

#include "suites/reference_model/fingerprint.hpp"
#include "suites/reference_model/plan.hpp"

namespace quantgate::reference_model {

// The most that a healthy server's distance is of its twin's. Any part may have `part_bound`.
inline constexpr double ratio_bound = 1.3;
inline constexpr double part_bound = 2;

// Under this, the server rounds less than its twin, which then leaves room for a fault.
inline constexpr double least_ratio = 0.5;

inline constexpr double wrong_pass_tail = 0.05;

// Passes that are yet to run, each with the answers that it lacks.
class Wanted {
 public:
  explicit Wanted(const Sample& sample) : sample_(sample) {}

  // Whether it has run there. If not, it is noted.
  bool has(const PassSpec& pass, const std::vector<const ServedAnswer*>& answers);
  bool has(const PassSpec& pass, const ScoredTokens& positions);

  std::vector<std::pair<PassSpec, std::vector<const ServedAnswer*>>> passes;

 private:
  const Sample& sample_;
};

// The tokens of one condition, in which a fault may be thinned out by the rest.
struct SamplePart {
  std::string where;       // "under load"
  std::string_view cause;  // of a fault that is there alone
  ScoredTokens positions;
  Distances distances;
  bool is_over = false;
  bool is_alone = false;  // in that: the other tokens are sound
};

struct Trace {
  KnownFault mechanism;
  Share share;  // alone
  bool is_shown = false;
  bool is_ruled_out = false;  // at any size that is more than mild

  // The largest share that the sample leaves possible.
  double most() const;
};

// The server beside its twin, and the fingerprints that a healthy one is tried for.
struct FirstLook {
  // None until the reference and the twins have run. `traces` is empty until those have too.
  static std::optional<FirstLook> take(const Sample& sample, const Plan& plan, Wanted& wanted);

  Twin twin;  // the one that fits best, where there are several
  std::vector<std::string> draws;
  ScoredTokens near;  // not after the long prompt, which would double the cost of each replay
  Distances whole;
  bool is_over = false;
  std::vector<SamplePart> parts;
  std::vector<Trace> traces;

  bool shows_a_fault() const;

  // What a pass still lacks. Empty if nothing.
  std::string left_open() const;

  // The distance of a fault that is no more than mild.
  double mild() const;
};

}  // namespace quantgate::reference_model

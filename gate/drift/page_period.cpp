// The sign that drift follows the slot in a page.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "gate/drift/description.hpp"
#include "gate/drift/signs.hpp"

namespace quantgate::drift {
namespace {

constexpr int64_t usual_page = 16;
constexpr int64_t longest_swept_page = 256;  // of a longer one, only the edges are tried
constexpr size_t least_edges = 5;            // with fewer, no ranks could make a slot suggestive
constexpr double page_contrast = 2;

struct Phase {
  int64_t period = usual_page;
  int64_t slot = 0;
  double contrast = 0;
  double p_value = 1;

  bool has(int64_t position) const { return position % period == slot; }
};

// Whether the positions of a phase rank as if they were drawn at random.
//
// Greedy margins are 0 at all but a few forks, so a sum of their ranks is far from normal: three
// forks on one slot would look like a chance in a million. Chernoff's bound holds whatever the
// ties, and by Hoeffding's theorem for draws without replacement too.
class RankTest {
 public:
  explicit RankTest(const Readings& readings) {
    for (const Reading& reading : readings) {
      // A healthy server's KL outranks its margins, and its prefill may outrank its decode. Both
      // follow the requests, which begin on much the same slots after prompts of much the same
      // size.
      std::map<std::pair<bool, bool>, std::vector<const Point*>> alike;
      for (const Point& point : reading.points) {
        alike[{point.listed, point.decoded}].push_back(&point);
      }
      for (const auto& [kind, points] : alike) {
        add(points);
      }
    }
  }

  double p_value(const Phase& phase) const {
    std::array<double, tilts> exponents{};
    for (const Group& group : groups_) {
      for (const auto& [position, rank] : group.ranks) {
        for (size_t i = 0; phase.has(position) && i < tilts; ++i) {
          exponents.at(i) += group.cumulants.at(i) - tilt(i) * rank;
        }
      }
    }
    return std::min(std::exp(std::ranges::min(exponents)), 1.0);
  }

 private:
  // Any tilt gives a bound. These run from 0.1 to 250.
  static constexpr size_t tilts = 24;
  static double tilt(size_t i) { return 0.1 * std::exp2(0.49 * static_cast<double>(i)); }

  // Positions of one passage. A few huge costs cannot sway their ranks.
  struct Group {
    std::vector<std::pair<int64_t, double>> ranks;  // by slot; from 0 to 1
    std::array<double, tilts> cumulants{};          // log E exp(tilt * rank)
  };

  void add(const std::vector<const Point*>& points) {
    Group& group = groups_.emplace_back();
    const auto count = static_cast<double>(points.size());
    for (const Point* point : points) {
      double rank = 0;
      for (const Point* other : points) {
        rank += (other->power() < point->power() ? 0.5 : 0) +
                (other->power() <= point->power() ? 0.5 : 0);
      }
      group.ranks.emplace_back(point->slot, rank / count);
    }
    for (size_t i = 0; i < tilts; ++i) {
      const double slope = tilt(i);
      double sum = 0;
      for (const auto& [position, rank] : group.ranks) {
        sum += std::exp(slope * rank);
      }
      group.cumulants.at(i) = std::log(sum / count);
    }
  }

  std::vector<Group> groups_;
};

double contrast_of(const Phase& phase, const Readings& readings, double noise) {
  Weighed here;
  Weighed elsewhere;
  for (const Reading& reading : readings) {
    for (const Point& point : reading.points) {
      (phase.has(point.slot) ? here : elsewhere) += point;
    }
  }
  return here.power() / std::max(elsewhere.power(), noise);
}

std::vector<Phase> phases_to_try(int64_t page, bool is_crossed) {
  const bool is_swept = page > usual_page && page <= longest_swept_page && is_crossed;
  std::vector<Phase> phases;
  for (const int64_t period : {usual_page, is_swept ? page : 2 * usual_page}) {
    for (int64_t slot = 0; slot < period; ++slot) {
      phases.push_back({period, slot});
    }
  }
  if (page > longest_swept_page && is_crossed) {
    phases.insert(phases.end(), {{page, page - 1}, {page, 0}});
  }
  return phases;
}

// Whether a slot still stands out without its costliest turn. If not, it is one place and no
// period.
bool recurs(const Phase& phase, const Readings& readings, double noise) {
  std::map<int64_t, Weighed> turns;
  Weighed elsewhere;
  for (const Reading& reading : readings) {
    for (const Point& point : reading.points) {
      (phase.has(point.slot) ? turns[point.slot] : elsewhere) += point;
    }
  }
  const auto costliest =
      std::ranges::max_element(turns, {}, [](const auto& turn) { return turn.second.cost; });
  Weighed rest;
  for (const auto& [slot, turn] : turns) {
    rest += slot == costliest->first ? Weighed() : turn;
  }
  return rest.power() >= page_contrast * std::max(elsewhere.power(), noise);
}

// The fewer of the positions that end a page, and of those that begin one.
size_t edges_seen(const Readings& readings, int64_t page) {
  size_t last = 0;
  size_t first = 0;
  for (const Reading& reading : readings) {
    for (const Point& point : reading.points) {
      last += point.slot % page == page - 1 ? 1 : 0;
      first += point.slot % page == 0 ? 1 : 0;
    }
  }
  return std::min(last, first);
}

}  // namespace

Judgement judge_page_period(const DriftEvidence& evidence) {
  const Readings readings = only(without_copies(evidence.candidate.readings),
                                 [](const Reading& one) { return one.passage->prompt_tokens > 0; });
  if (readings.empty()) {
    return {Verdict::skipped,
            "no prompt whose tokens are counted was compared, so no slot is known"};
  }
  const double block =
      parse_number(value_of(evidence.candidate_target, "block_size").value_or("")).value_or(0);
  const int64_t page = block > usual_page && block < 1e8 ? static_cast<int64_t>(block) : usual_page;
  // Where no page ends, a slot is only a place in the answer, and drift may well grow along that.
  const size_t edges = edges_seen(readings, page);
  const RankTest test(readings);
  const double noise = noise_power(evidence, readings);
  std::vector<Phase> phases = phases_to_try(page, edges >= least_edges);
  for (Phase& phase : phases) {
    phase.contrast = contrast_of(phase, readings, noise);
    phase.p_value = test.p_value(phase);
  }
  const Phase worst = std::ranges::min(phases, {}, [](const Phase& phase) {
    return std::pair(phase.contrast < page_contrast, phase.p_value);
  });
  const double p_value = std::min(worst.p_value * static_cast<double>(phases.size()), 1.0);
  Judgement judgement{
      Verdict::pass,
      fmt::format("drift does not follow the position in a page of {} tokens", page)};
  if (worst.contrast >= page_contrast && p_value < suggestive &&
      (worst.period == page || recurs(worst, readings, noise))) {
    judgement =
        found(p_value <= evidence.level(alarm_share::each_of_four_signs), "page-edge"_cause,
              fmt::format("drift has a period of {} tokens: at slot {} of a page it is {:.1f} "
                          "times that elsewhere (p = {:.1g}), so that slot or the one before "
                          "is lost or misplaced",
                          worst.period, worst.slot, worst.contrast, p_value));
    judgement.bounds["contrast"] = {page_contrast, "a healthy cache treats every slot alike"};
  } else if (edges < least_edges) {
    return {Verdict::skipped,
            fmt::format("not tested: the answers cross the edge of a page of {} tokens {} times, "
                        "and it takes {}; boundaries/* aims at those edges",
                        page, edges, least_edges)};
  }
  judgement.metrics = {{"contrast", worst.contrast}, {"p_value", p_value}};
  tabulate_by_slot(judgement, readings, usual_page);
  return judgement;
}

}  // namespace quantgate::drift

#include "suites/drift/reading.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace quantgate::drift {
namespace {

std::pair<double, double> lowest_and_best(const Step& step) {
  const auto [lowest, best] =
      std::ranges::minmax_element(step.top, {}, [](const auto& entry) { return entry.second; });
  return {lowest->second, best->second};
}

double logprob_in(const Step& step, const std::string& token, double otherwise) {
  const auto found = step.top.find(token);
  return found != step.top.end() ? found->second : otherwise;
}

// p ln(p/q) - p + q: it is never negative, and the added terms cancel over a whole distribution.
double term(double log_p, double log_q) {
  return std::exp(log_p) * (log_p - log_q - 1) + std::exp(log_q);
}

bool is_usable(const Step& reference) {
  return !reference.top.empty() && !reference.is_broken();
}

// No token that the list omits is likelier than its last, or than all that it leaves over.
double most_if_omitted(const Step& step) {
  constexpr double rounding = 0.01;
  double left = 1;
  for (const auto& [token, logprob] : step.top) {
    left -= std::exp(logprob);
  }
  return std::min(lowest_and_best(step).first, std::log(std::max(left, 0.0) + rounding));
}

// One logprob shows about half of a drift, where the margin against a whole list shows all of it.
bool is_weighed_by_kl(const Step& reference, const Step& other) {
  return other.top.size() >= std::min<size_t>(reference.top.size(), 2);
}

// The positions from `from` on that the reference can be compared at.
Tally coverage_of(const ReplayedAnswer& answer, const ReplayedAnswer& replayed, size_t from) {
  const size_t reached = replayed.steps.empty() ? 0 : replayed.steps.rbegin()->first + 1;
  Tally tally;
  for (const auto& [position, reference] : answer.steps) {
    if (position >= from && (!replayed.too_long || position < reached) && !reference.top.empty()) {
      ++tally.trials;
      tally.hits += replayed.steps.count(position);
    }
  }
  return tally;
}

void add_known(Reading& reading, const Step& reference, const Step& step) {
  const double before = std::exp(lowest_and_best(reference).second);
  double after = step.token == reference.token ? before : 0;
  if (!step.top.empty()) {
    after = step.is_broken() ? 0 : std::exp(logprob_in(step, reference.token, -most_nats));
  }
  reading.known += before;
  reading.lost += std::max(before - after, 0.0);
}

// As a server lists it that tells no " the" from "the". Merging outcomes never adds to a KL.
ReplayedAnswer without_leading_spaces(ReplayedAnswer replayed) {
  const auto bare = [](const std::string& token) {
    return token.substr(std::min(token.find_first_not_of(' '), token.size()));
  };
  for (auto& [position, step] : replayed.steps) {
    step.token = bare(step.token);
    for (const auto& [token, logprob] : std::exchange(step.top, {})) {
      step.add_up(bare(token), logprob);
    }
  }
  return replayed;
}

void add_replayed(Reading& reading, const ReplayedAnswer& answer, const ReplayedAnswer& replayed) {
  const Passage& passage = *reading.passage;
  std::string written;
  for (const auto& [position, reference] : answer.steps) {
    written += passage.answer.steps.at(position).token;
    const auto found = replayed.steps.find(position);
    if (found == replayed.steps.end() || !is_usable(reference)) {
      continue;
    }
    const Step& step = found->second;
    reading.points.push_back({{divergence(reference, step), weight_of(reference)},
                              passage.prompt_tokens + static_cast<int64_t>(position) - 1,
                              margin(reference, step),
                              step.token == reference.token,
                              step.decoded,
                              is_weighed_by_kl(reference, step),
                              position,
                              step.token,
                              2 * step.top.size() < reference.top.size()});
    reading.drift += reading.points.back();
    if (passage.known.starts_with(written)) {
      add_known(reading, reference, step);
    }
  }
  reading.forced = coverage_of(answer, replayed, 0);
  reading.broken_lists += replayed.broken_lists;
  reading.generated += replayed.generated;
  reading.was_cached = !passage.cold && 4 * replayed.cached > passage.prompt_tokens;
  reading.was_loaded = passage.loaded && replayed.overlapped;
}

void add_reread(Reading& reading, const ReplayedAnswer& answer, const ReplayedAnswer& replayed,
                const ReplayedAnswer& reread) {
  const Passage& passage = *reading.passage;
  reading.generated += reread.generated;
  reading.broken_lists += reread.broken_lists;
  const size_t from = passage.reread_from();
  reading.reread = coverage_of(answer, reread, from);
  if (reread.cached > passage.prompt_tokens + static_cast<int64_t>(from / 2)) {
    return;  // it found what decoding had written, and read nothing again
  }
  for (const auto& [position, again] : reread.steps) {
    if (!replayed.steps.contains(position) || !answer.steps.contains(position)) {
      continue;
    }
    const Step& first = replayed.steps.at(position);
    const Step& reference = answer.steps.at(position);
    if (!is_usable(reference)) {
      continue;
    }
    const double weight = weight_of(reference);
    if (is_usable(first) && is_weighed_by_kl(reference, first)) {
      reading.noise += {divergence(first, again), weight};
    }
    if (position == from) {
      reading.by_decode = {divergence(reference, first), weight};
      reading.by_prefill = {divergence(reference, again), weight};
    }
  }
}

}  // namespace

double divergence(const Step& reference, const Step& other) {
  if (other.is_broken()) {
    return most_nats;
  }
  if (!is_weighed_by_kl(reference, other)) {
    return margin(reference, other);
  }
  const double if_omitted = most_if_omitted(other);
  double sum = 0;
  double p_left = 1;
  double q_left = 1;
  for (const auto& [token, log_p] : reference.top) {
    // One that may be omitted only for the shortness of the list counts with the rest.
    if (other.top.contains(token) || log_p > if_omitted) {
      const double log_q = logprob_in(other, token, if_omitted);
      sum += term(log_p, log_q);
      p_left -= std::exp(log_p);
      q_left -= std::exp(log_q);
    }
  }
  // What has moved to the rest.
  if (p_left = std::max(p_left, 1e-9); q_left > p_left) {
    sum += term(std::log(p_left), std::log(q_left));
  }
  return std::isnan(sum) ? most_nats : std::clamp(sum, 0.0, most_nats);
}

double margin(const Step& reference, const Step& other) {
  if (other.token == reference.token) {
    return 0;
  }
  // No list says how unlikely an empty reply is, unless it has that.
  const bool is_unbounded = other.token.empty() && reference.top.size() == 1;
  const double otherwise = is_unbounded ? -most_nats : most_if_omitted(reference);
  return std::clamp(
      lowest_and_best(reference).second - logprob_in(reference, other.token, otherwise), 0.0,
      most_nats);
}

double weight_of(const Step& reference) {
  constexpr double least = 0.01;
  double squares = 0;
  for (const auto& [token, logprob] : reference.top) {
    squares += std::exp(2 * logprob);
  }
  return least + std::max(1 - squares, 0.0);
}

Readings read(const ReferenceAnswers& reference_answers, const Replay& replay) {
  Readings readings;
  for (const std::vector<Passage>& set : reference_answers.sets) {
    for (const Passage& passage : set) {
      const auto replayed = replay.replayed_answers.find(passage.name);
      if (replayed == replay.replayed_answers.end() ||
          (replayed->second.too_long && replayed->second.generated == 0)) {
        continue;
      }
      Reading& reading = readings.emplace_back(Reading{&passage});
      const auto add = [&](const ReplayedAnswer& answer, const ReplayedAnswer& own,
                           const ReplayedAnswer& reread) {
        add_replayed(reading, answer, own);
        add_reread(reading, answer, own, reread);
      };
      static const ReplayedAnswer none;
      const ReplayedAnswer& reread =
          replay.rereads.contains(passage.name) ? replay.rereads.at(passage.name) : none;
      if (passage.answer.lists_drop_spaces || replayed->second.lists_drop_spaces) {
        add(without_leading_spaces(passage.answer), without_leading_spaces(replayed->second),
            without_leading_spaces(reread));
      } else {
        add(passage.answer, replayed->second, reread);
      }
    }
  }
  return readings;
}

Readings without_spared_positions(Readings readings) {
  Weighed decoded;
  Weighed prefilled;
  for (const Reading& reading : without_copies(readings)) {
    for (const Point& point : reading.points) {
      (point.decoded ? decoded : prefilled) += point;
    }
  }
  if (prefilled.power() >= decoded.power()) {
    return readings;
  }
  // An empty reply was spared nothing.
  const auto is_spared = [](const Point& point) { return !point.decoded && !point.token.empty(); };
  for (Reading& reading : readings) {
    reading.from_prefill = std::erase_if(reading.points, is_spared);
    reading.drift = {};
    for (const Point& point : reading.points) {
      reading.drift += point;
    }
  }
  return readings;
}

bool is_right(const Passage& copy) {
  const std::string written = copy.start(copy.answer.steps.size());
  return 2 * copy.answer.steps.size() > copy.answer_tokens() && copy.known.starts_with(written);
}

Weighed total(const Readings& readings, Weighed Reading::*part) {
  Weighed sum;
  for (const Reading& reading : readings) {
    sum += reading.*part;
  }
  return sum;
}

Ratio power_of(const Readings& readings, Weighed Reading::*part) {
  std::vector<double> costs;
  std::vector<double> weights;
  for (const Reading& reading : readings) {
    if ((reading.*part).weight > 0) {
      costs.push_back((reading.*part).cost);
      weights.push_back((reading.*part).weight);
    }
  }
  return {costs, weights};
}

double per_token(const Readings& readings, Weighed Reading::*part) {
  return total(readings, part).power() * total(readings, &Reading::drift).weight /
         static_cast<double>(std::max<size_t>(tokens_in(readings), 1));
}

size_t tokens_in(const Readings& readings) {
  size_t tokens = 0;
  for (const Reading& reading : readings) {
    tokens += reading.points.size();
  }
  return tokens;
}

int64_t broken_lists_in(const Readings& readings) {
  int64_t lists = 0;
  for (const Reading& reading : readings) {
    lists += reading.broken_lists;
  }
  return lists;
}

Readings compared(const Readings& readings) {
  return only(readings, [](const Reading& reading) { return !reading.points.empty(); });
}

Readings without_copies(const Readings& readings) {
  return only(readings,
              [](const Reading& reading) { return !reading.is_copy() && !reading.points.empty(); });
}

std::vector<Readings> by_rung(const Readings& readings) {
  std::map<int64_t, Readings> sorted;
  for (const Reading& reading : readings) {
    sorted[reading.passage->rung].push_back(reading);
  }
  std::vector<Readings> rungs;
  rungs.reserve(sorted.size());
  for (auto& [rung, same] : sorted) {
    rungs.push_back(std::move(same));
  }
  return rungs;
}

std::string length_of(const Readings& rung) {
  int64_t longest = 0;
  bool is_counted = true;
  for (const Reading& reading : rung) {
    if (reading.passage->length() > longest) {
      longest = reading.passage->length();
      is_counted = reading.passage->prompt_tokens > 0;
    }
  }
  return longest == 0 ? "a few tokens"
                      : fmt::format("{}{} tokens", is_counted ? "" : "about ", longest);
}

}  // namespace quantgate::drift

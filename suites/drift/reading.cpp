#include "suites/drift/reading.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace quantgate::drift {
namespace {

bool has_nan(const Step& step) {
  return std::ranges::any_of(step.top, [](const auto& entry) { return std::isnan(entry.second); });
}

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
  return !reference.top.empty() && !has_nan(reference);
}

void add_known(Reading& reading, const Step& reference, const Step& step) {
  const double before = std::exp(lowest_and_best(reference).second);
  double after = step.token == reference.token ? before : 0;
  if (!step.top.empty()) {
    after = has_nan(step) ? 0 : std::exp(logprob_in(step, reference.token, -most_nats));
  }
  reading.known += before;
  reading.lost += std::max(before - after, 0.0);
}

// As a server lists it that tells no " the" from "the". Merging outcomes never adds to a KL.
Walk without_leading_spaces(Walk walk) {
  const auto bare = [](const std::string& token) {
    return token.substr(std::min(token.find_first_not_of(' '), token.size()));
  };
  for (auto& [position, step] : walk.steps) {
    step.token = bare(step.token);
    for (const auto& [token, logprob] : std::exchange(step.top, {})) {
      step.add_up(bare(token), logprob);
    }
  }
  return walk;
}

void add_walk(Reading& reading, const Walk& answer, const Walk& walk) {
  const Passage& passage = *reading.passage;
  std::string written;
  for (const auto& [position, reference] : answer.steps) {
    written += passage.answer.steps.at(position).token;
    const auto found = walk.steps.find(position);
    if (found == walk.steps.end() || !is_usable(reference)) {
      continue;
    }
    const Step& step = found->second;
    reading.points.push_back({{divergence(reference, step), weight_of(reference)},
                              passage.prompt_tokens + static_cast<int64_t>(position) - 1,
                              margin(reference, step),
                              step.token == reference.token,
                              step.decoded,
                              !step.top.empty(),
                              position,
                              step.token});
    reading.drift += reading.points.back();
    if (passage.known.starts_with(written)) {
      add_known(reading, reference, step);
    }
  }
  reading.generated += walk.generated;
  reading.was_cached = !passage.cold && 4 * walk.cached > passage.prompt_tokens;
  reading.was_loaded = passage.loaded && walk.overlapped;
}

void add_reread(Reading& reading, const Walk& answer, const Walk& walk, const Walk& reread) {
  const Passage& passage = *reading.passage;
  reading.generated += reread.generated;
  const size_t from = passage.reread_from();
  if (reread.cached > passage.prompt_tokens + static_cast<int64_t>(from / 2)) {
    return;  // it found what decoding had written, and read nothing again
  }
  for (const auto& [position, again] : reread.steps) {
    if (!walk.steps.contains(position) || !answer.steps.contains(position)) {
      continue;
    }
    const Step& first = walk.steps.at(position);
    const Step& reference = answer.steps.at(position);
    if (!is_usable(reference)) {
      continue;
    }
    const double weight = weight_of(reference);
    if (is_usable(first)) {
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
  if (other.top.empty() || has_nan(other)) {
    return other.top.empty() ? margin(reference, other) : most_nats;
  }
  const double lowest = lowest_and_best(other).first;
  double sum = 0;
  double p_left = 1;
  double q_left = 1;
  for (const auto& [token, log_p] : reference.top) {
    const double log_q = logprob_in(other, token, std::min(lowest, log_p));
    sum += term(log_p, log_q);
    p_left -= std::exp(log_p);
    q_left -= std::exp(log_q);
  }
  // What has moved to tokens that the reference does not list.
  if (p_left = std::max(p_left, 1e-9); q_left > p_left) {
    sum += term(std::log(p_left), std::log(q_left));
  }
  return std::isnan(sum) ? most_nats : std::clamp(sum, 0.0, most_nats);
}

double margin(const Step& reference, const Step& other) {
  const auto [lowest, best] = lowest_and_best(reference);
  const double otherwise = reference.top.size() > 1 ? lowest : -most_nats;
  return other.token == reference.token
             ? 0
             : std::min(best - logprob_in(reference, other.token, otherwise), most_nats);
}

double weight_of(const Step& reference) {
  constexpr double least = 0.01;
  double squares = 0;
  for (const auto& [token, logprob] : reference.top) {
    squares += std::exp(2 * logprob);
  }
  return least + std::max(1 - squares, 0.0);
}

Readings read(const Anchor& anchor, const Trail& trail) {
  Readings readings;
  for (const std::vector<Passage>& set : anchor.sets) {
    for (const Passage& passage : set) {
      const auto walk = trail.walks.find(passage.name);
      if (walk == trail.walks.end()) {
        continue;
      }
      Reading& reading = readings.emplace_back(Reading{&passage});
      const auto add = [&](const Walk& answer, const Walk& own, const Walk& reread) {
        add_walk(reading, answer, own);
        add_reread(reading, answer, own, reread);
      };
      static const Walk none;
      const Walk& reread =
          trail.rereads.contains(passage.name) ? trail.rereads.at(passage.name) : none;
      if (passage.answer.lists_drop_spaces || walk->second.lists_drop_spaces) {
        add(without_leading_spaces(passage.answer), without_leading_spaces(walk->second),
            without_leading_spaces(reread));
      } else {
        add(passage.answer, walk->second, reread);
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
  for (Reading& reading : readings) {
    reading.from_prefill =
        std::erase_if(reading.points, [](const Point& point) { return !point.decoded; });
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

Readings without_copies(const Readings& readings) {
  return only(readings,
              [](const Reading& reading) { return !reading.is_copy() && !reading.points.empty(); });
}

}  // namespace quantgate::drift

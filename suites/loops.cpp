#include "suites/loops.hpp"

#include <algorithm>
#include <vector>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t min_repeats = 4;
constexpr size_t max_period = 4096;
constexpr size_t max_flood_period = 8;
constexpr size_t shortest_stretch = 32;
constexpr size_t shortest_loop = 64;
constexpr size_t long_loop = 512;
constexpr size_t certain_loop = 1024;

// "step 9, step 10" repeats once every number reads the same.
std::string mask_numbers(std::string_view text) {
  std::string masked;
  bool in_number = false;
  for (const char c : text) {
    const bool digit = c >= '0' && c <= '9';
    if (!digit || !in_number) {
      masked += digit ? 'N' : c;
    }
    in_number = digit;
  }
  return masked;
}

// Visits repetitions, the shortest periods first, until `is_enough` says so.
template <class Visitor>
void visit_repetitions(std::string_view text, size_t min_length, Visitor is_enough) {
  for (size_t period = 1; period <= std::min(max_period, text.size() / min_repeats); ++period) {
    // A long enough run of text[i] == text[i + period] must hold one of the sampled places.
    const size_t needed = std::max(min_length, min_repeats * period) - period;
    const auto repeats_at = [&](size_t i) {
      return i + period < text.size() && text[i] == text[i + period];
    };
    for (size_t sample = 0; sample + period < text.size();) {
      size_t first = sample;
      size_t end = sample;
      while (repeats_at(end)) {
        ++end;
      }
      while (first > 0 && repeats_at(first - 1)) {
        --first;
      }
      if (end - first >= needed && is_enough(Repetition{first, period, end - first + period})) {
        return;
      }
      sample = end + needed;
    }
  }
}

// A broken model often hops from one flood to the next, so their lengths are added up. Returns the
// longest, and the period that it took to cover half of the text.
std::optional<std::pair<Repetition, size_t>> covering_half(std::string_view text) {
  std::vector<bool> covered(text.size());
  size_t missing = std::max(shortest_loop, text.size() / 2);
  Repetition longest{};
  size_t period = 0;
  visit_repetitions(text, shortest_stretch, [&](const Repetition& found) {
    longest = found.length > longest.length ? found : longest;
    period = found.period;
    for (size_t i = found.start; i < found.start + found.length && missing > 0; ++i) {
      missing -= covered[i] ? 0 : 1;
      covered[i] = true;
    }
    return missing == 0;
  });
  return missing == 0 ? std::optional(std::pair(longest, period)) : std::nullopt;
}

Loop describe(std::string_view text, const Repetition& found, bool flood) {
  // The stretch may start inside a character; a later turn of it does not.
  size_t start = found.start;
  while (start < found.start + 3 && is_continuation(text[start])) {
    ++start;
  }
  return {flood ? Loop::Kind::flood : Loop::Kind::cycle,
          to_valid_utf8(text.substr(start, found.period)), found.length / found.period};
}

std::optional<Loop> loop_in(std::string_view text, bool ended, bool may_be_flood) {
  if (const auto half = covering_half(text)) {
    return describe(text, half->first, may_be_flood && half->second <= max_flood_period);
  }
  if (const auto found = ended ? std::nullopt : find_repetition(text, long_loop)) {
    return describe(text, *found, may_be_flood && found->period <= max_flood_period);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Repetition> find_repetition(std::string_view text, size_t min_length) {
  std::optional<Repetition> first;
  visit_repetitions(text, min_length, [&](const Repetition& found) {
    first = found;
    return true;
  });
  return first;
}

std::optional<Loop> find_loop(const Reply& reply) {
  const std::string text = reply.text();
  const bool ended = reply.stopped_by_itself();
  if (auto loop = loop_in(text, ended, !ended)) {
    return loop;
  }
  // A numbered list that ends is no loop.
  return ended ? std::nullopt : loop_in(mask_numbers(text), ended, false);
}

bool LoopWatch::is_looping(const Reply& reply) {
  const size_t size = reply.text_bytes();
  if (size < std::max(next_look_, certain_loop)) {
    return false;
  }
  next_look_ = size + size / 4;
  return find_repetition(reply.text(), certain_loop).has_value();
}

}  // namespace quantgate

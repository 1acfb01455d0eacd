#include "suites/loops.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t min_repeats = 4;
constexpr size_t max_period = 4096;
constexpr size_t max_flood_period = 8;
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

std::optional<Loop> loop_in(std::string_view text, bool ended, bool may_be_flood) {
  const size_t half = text.size() / 2;
  const auto found =
      find_repetition(text, std::max(shortest_loop, ended ? half : std::min(half, long_loop)));
  if (!found) {
    return std::nullopt;
  }
  // The stretch may start inside a character; a later turn of it does not.
  size_t start = found->start;
  while (start < found->start + 3 && (static_cast<uint8_t>(text[start]) & 0xC0) == 0x80) {
    ++start;
  }
  const bool flood = may_be_flood && found->period <= max_flood_period;
  return Loop{flood ? Loop::Kind::flood : Loop::Kind::cycle,
              to_valid_utf8(text.substr(start, found->period)), found->length / found->period};
}

}  // namespace

std::optional<Repetition> find_repetition(std::string_view text, size_t min_length) {
  for (size_t period = 1; period <= std::min(max_period, text.size() / min_repeats); ++period) {
    // A long enough run of text[i] == text[i + period] must hold one of the sampled places.
    const size_t needed = std::max(min_length, min_repeats * period) - period;
    const auto repeats_at = [&](size_t i) {
      return i + period < text.size() && text[i] == text[i + period];
    };
    for (size_t sample = 0; sample + period < text.size(); sample += needed) {
      size_t first = sample;
      size_t end = sample;
      while (repeats_at(end)) {
        ++end;
      }
      while (first > 0 && repeats_at(first - 1)) {
        --first;
      }
      if (end - first >= needed) {
        return Repetition{first, period, end - first + period};
      }
    }
  }
  return std::nullopt;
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
  const size_t size = reply.reasoning.size() + reply.content.size();
  if (size < std::max(next_look_, certain_loop)) {
    return false;
  }
  next_look_ = size + size / 4;
  return find_repetition(reply.text(), certain_loop).has_value();
}

}  // namespace quantgate

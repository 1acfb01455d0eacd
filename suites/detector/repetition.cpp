#include "suites/detector/repetition.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t min_repeats = 4;
constexpr size_t max_period = 16384;
constexpr size_t max_flood_period = 8;
constexpr size_t gram_bytes = 16;
constexpr size_t shortest_stretch = 32;
constexpr size_t shortest_loop = 64;
constexpr size_t long_loop = 512;
constexpr size_t certain_loop = 1024;
constexpr size_t certain_data_loop = 8192;
constexpr size_t longest_record = 256;

uint64_t hash_gram(const char* bytes) {
  uint64_t low = 0;
  uint64_t high = 0;
  std::memcpy(&low, bytes, sizeof low);
  std::memcpy(&high, bytes + sizeof low, sizeof high);
  return (low * 0x9E3779B97F4A7C15U + high) * 0xD6E8FEB86659FD93U;
}

// One place in eight, never more than nine apart, and in step with no short period: two grams of a
// unit may share a slot of the table.
bool is_looked_at(size_t at) {
  return (at - at / 8) % 8 == 0;
}

// In a run of four, what came a period ago also comes a period on, or came two ago. Prose often
// meets the first condition alone, so this is written to have no branch on it.
bool may_repeat(std::string_view text, size_t at, size_t period) {
  const auto word = [&](size_t place) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, &text[std::min(place, text.size() - sizeof bytes)], sizeof bytes);
    return bytes;
  };
  const uint64_t here = word(at);
  return ((here ^ word(at - period)) |
          std::min(here ^ word(at + period), here ^ word(at - 2 * period))) == 0;
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_letter(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || static_cast<uint8_t>(c) >= 0xE3;
}

bool only_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

bool any_of(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != std::string_view::npos;
}

// Several words, or CJK, and none of the marks of JSON, tables, code or CSV.
bool is_prose(std::string_view unit) {
  const auto wide = std::count_if(unit.begin(), unit.end(),
                                  [](char c) { return static_cast<uint8_t>(c) >= 0xE3; });
  size_t words = 0;
  for (size_t i = 2; i < unit.size(); ++i) {
    words += unit[i - 2] == ' ' && is_letter(unit[i - 1]) && is_letter(unit[i]) ? 1 : 0;
  }
  return (words >= 2 || wide >= 4) && !any_of(unit, "{|;\t<_") &&
         unit.find("\":") == std::string_view::npos && unit.find("\",") == std::string_view::npos;
}

// Cells of an array or a table, which may well be all alike.
bool is_data(std::string_view unit) {
  const bool spaced_numbers = any_of(unit, " ") && only_of(unit, " \n.-0123456789");
  const bool has_value = !only_of(unit, " \n,;\"");
  return unit.size() <= longest_record && has_value && !is_prose(unit) &&
         (any_of(unit, ",|;\t{\"") || spaced_numbers);
}

// Rules, dot leaders, padding and box drawing.
bool is_layout(std::string_view unit) {
  return only_of(unit, "-=_.*#~+:|/ \u2500\u2501\u2550\u2588\u00B7");
}

// Zero bytes are a run of A in base64, and of 0 in hexadecimal.
bool is_encoded_padding(std::string_view text, const Repetition& run) {
  const std::string_view unit = text.substr(run.start, run.period);
  const size_t lead = std::min<size_t>(run.start, 16);
  const bool inside = run.end() < text.size();
  return lead >= 8 && !any_of(text.substr(run.start - lead, lead), " .") &&
         (only_of(unit, "A/\r\n") || (inside && only_of(unit, "0fF\r\n"))) &&
         !only_of(unit, "\r\n");
}

// Data and layout repeat in healthy text. What marks a loop in them is that it is never closed.
bool is_innocent(std::string_view text, const Repetition& run, TextEnd end) {
  const std::string_view unit = text.substr(run.start, run.period);
  const bool closed = text.find_first_not_of(" \r\n", run.end()) != std::string_view::npos;
  const bool whole = end == TextEnd::finished || end == TextEnd::unknown;
  if (is_encoded_padding(text, run)) {
    return closed || whole || run.length < certain_data_loop;
  }
  if (is_data(unit)) {
    return closed || (end == TextEnd::growing && run.length < certain_data_loop);
  }
  return is_layout(unit) && (closed ? run.length < certain_loop : whole && run.length < long_loop);
}

// A broken model often hops from one flood to the next, so their lengths are added up.
size_t bytes_covered(std::vector<Repetition> runs) {
  std::sort(runs.begin(), runs.end(),
            [](const Repetition& a, const Repetition& b) { return a.start < b.start; });
  size_t covered = 0;
  size_t reached = 0;
  for (const Repetition& run : runs) {
    covered += run.end() - std::clamp(reached, run.start, run.end());
    reached = std::max(reached, run.end());
  }
  return covered;
}

// The longest, if together they are half of the text or it is long enough alone.
std::optional<Repetition> loop_among(const std::vector<Repetition>& runs, size_t text_bytes,
                                     TextEnd end) {
  const auto longest = std::max_element(
      runs.begin(), runs.end(),
      [](const Repetition& a, const Repetition& b) { return a.length < b.length; });
  if (longest == runs.end()) {
    return std::nullopt;
  }
  const bool half =
      end != TextEnd::growing && bytes_covered(runs) >= std::max(shortest_loop, text_bytes / 2);
  const bool long_enough = longest->length >= (end == TextEnd::cut_off ? long_loop : certain_loop);
  return half || long_enough ? std::optional(*longest) : std::nullopt;
}

// A run starts wherever the text before it happens to match. A reader wants a sentence's start.
size_t readable_start(std::string_view text, const Repetition& run) {
  const bool may_move = run.start >= 2 && run.period > max_flood_period;
  for (size_t at = run.start; may_move && at < run.start + run.period; ++at) {
    if (text[at] != '\n' &&
        (text[at - 1] == '\n' || (text[at - 1] == ' ' && any_of(text.substr(at - 2, 1), ".?!")))) {
      return at;
    }
  }
  size_t start = run.start;
  while (start < run.start + 3 && is_continuation(text[start])) {
    ++start;
  }
  return start;
}

Symptom symptom_of(Ending kind, std::string_view text, const Repetition& run) {
  const size_t start = readable_start(text, run);
  return {kind, start, to_valid_utf8(text.substr(start, run.period)), run.length / run.period};
}

// Gives each byte that stays when every number is cut to one digit, until `keep` says to stop.
template <class Keep>
void mask_numbers(std::string_view text, Keep keep) {
  for (size_t i = 0; i < text.size(); ++i) {
    if ((!is_digit(text[i]) || i == 0 || !is_digit(text[i - 1])) && !keep(i)) {
      return;
    }
  }
}

}  // namespace

// Where a gram was last seen suggests a period, which is then checked byte by byte. Any unit has a
// gram that occurs in it only once, unless it is itself nearly periodic.
std::vector<Repetition> find_repetitions(std::string_view text) {
  const int table_bits = std::clamp(static_cast<int>(std::bit_width(text.size())) + 1, 10, 15);
  std::vector<uint16_t> last_seen(size_t{1} << table_bits);  // modulo 64 KiB, to stay in cache
  std::vector<size_t> checked_until(std::min(max_period, text.size()) + 1);  // by period
  std::vector<Repetition> found;
  for (size_t i = 0; i + gram_bytes <= text.size(); ++i) {
    uint16_t& slot = last_seen[hash_gram(&text[i]) >> (64 - table_bits)];
    const size_t period = static_cast<uint16_t>(i - slot);
    slot = static_cast<uint16_t>(i);
    if (!is_looked_at(i) || !may_repeat(text, i, period) || period == 0 ||
        period > std::min(max_period, i) || i < checked_until[period] ||
        std::memcmp(&text[i], &text[i - period], gram_bytes) != 0) {
      continue;
    }
    size_t first = i;
    size_t end = i + gram_bytes;
    while (end < text.size() && text[end] == text[end - period]) {
      ++end;
    }
    while (first > period && text[first - 1] == text[first - 1 - period]) {
      --first;
    }
    checked_until[period] = end;
    const size_t length = end - first + period;
    if (length >= std::max(shortest_stretch, min_repeats * period)) {
      // The run may begin with a longer period than its shortest, where a gram was seen before.
      const std::string_view twice = text.substr(first - period, 2 * period);
      found.push_back({first - period, twice.find(twice.substr(0, period), 1), length});
      i = end - gram_bytes;
    }
  }
  return found;
}

std::optional<Symptom> find_exact_loop(std::string_view text, TextEnd end) {
  std::vector<Repetition> runs = find_repetitions(text);
  std::erase_if(runs, [&](const Repetition& run) { return is_innocent(text, run, end); });
  const std::optional<Repetition> cycle = loop_among(runs, text.size(), end);
  if (!cycle) {
    return std::nullopt;
  }
  // A weak model gets stuck in "0, 0, 0" too.
  std::erase_if(runs, [&](const Repetition& run) {
    return run.period > max_flood_period || is_data(text.substr(run.start, run.period));
  });
  const std::optional<Repetition> flood = loop_among(runs, text.size(), end);
  return flood && (end != TextEnd::finished || flood->length >= long_loop)
             ? symptom_of(Ending::flood, text, *flood)
             : symptom_of(Ending::verbatim_cycle, text, *cycle);
}

std::optional<Symptom> find_counting_loop(std::string_view text, TextEnd end) {
  if (end != TextEnd::cut_off && end != TextEnd::unknown) {
    return std::nullopt;  // a numbered list that ends is no loop
  }
  std::string masked(text.size(), 'N');
  size_t size = 0;
  mask_numbers(text, [&](size_t i) {
    masked[size++] = is_digit(text[i]) ? 'N' : text[i];
    return true;
  });
  masked.resize(size);
  std::vector<Repetition> runs = find_repetitions(masked);
  std::erase_if(runs, [&](const Repetition& run) {
    const bool never_got_out = run.end() == size && run.length >= 2 * certain_loop;
    return !is_prose(std::string_view(masked).substr(run.start, run.period)) ||
           (end == TextEnd::unknown && !never_got_out);
  });
  const std::optional<Repetition> loop = loop_among(runs, size, end);
  if (!loop) {
    return std::nullopt;
  }
  Symptom symptom = symptom_of(Ending::near_verbatim_cycle, masked, *loop);
  size_t before = symptom.start;
  mask_numbers(text, [&](size_t i) {
    symptom.start = i;
    return before-- > 0;
  });
  return symptom;
}

}  // namespace quantgate

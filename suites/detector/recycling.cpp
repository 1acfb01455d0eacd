#include "suites/detector/recycling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "core/text.hpp"

namespace quantgate {
namespace {

// Sizes are in letters and digits.
constexpr size_t shortest_sentence = 12;
constexpr size_t shortest_text = 4000;  // a song and its choruses are shorter
constexpr size_t long_stretch = 1500;
constexpr size_t certain_stretch = 4000;

// A draft, its revision and the final answer say a thing three times. One more wears it out.
constexpr uint32_t worn_out = 3;
constexpr double most_recycled = 1.0 / 3;
constexpr double most_worn = 0.04;
constexpr size_t novelty_weight = 6;  // a stretch survives one new letter in seven

// What a byte adds to a sentence's hash: nothing for spaces and punctuation.
constexpr std::array<uint8_t, 256> folded = [] {
  std::array<uint8_t, 256> table{};
  for (size_t c = 0; c < table.size(); ++c) {
    const bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    const bool kept = letter || (c >= '0' && c <= '9') || c >= 0x80;
    table[c] = static_cast<uint8_t>((kept ? c : 0) | (letter ? 0x20 : 0));
  }
  return table;
}();

bool is_structured(std::string_view line) {
  const std::string_view bare = trim(line);
  // One mark somewhere in a long paragraph says nothing of it.
  const std::string_view head = bare.substr(0, 160);
  const auto holds = [&](std::string_view part) {
    return head.find(part) != std::string_view::npos;
  };
  const auto among = [](char c, std::string_view all) {
    return all.find(c) != std::string_view::npos;
  };
  const bool indented = line.starts_with("    ") && !among(bare.front(), "-*123456789");
  const bool commas_alone = holds(",") && !holds(", ");
  return indented || among(bare.front(), "{}[]|<\"'#/@") ||
         (head == bare && among(bare.back(), ";,{}(|<>")) || line.starts_with(" *") ||
         !(holds(" ") || static_cast<uint8_t>(head.back()) >= 0x80) || holds("\t") ||
         holds("\":") || holds("_") || holds("()") || holds(" | ") || commas_alone;
}

// Less a leading "12.", "**Step 12:**" or "Attempt 12)".
std::string_view without_counter(std::string_view line) {
  const size_t digit = line.substr(0, 20).find_first_of("0123456789");
  const size_t after = line.find_first_not_of("0123456789", digit);
  if (after == std::string_view::npos || std::string_view(".:)").find(line[after]) > 2) {
    return line;
  }
  const std::string_view lead = trim(line.substr(0, digit));
  return std::count(lead.begin(), lead.end(), ' ') == 0 ? line.substr(after + 1) : line;
}

// "## Step 12: Check" is a step like any other. Other headings are layout.
std::string_view without_step_marks(std::string_view line) {
  const std::string_view title =
      trim(line.substr(std::min(line.find_first_not_of('#'), line.size())));
  return line.starts_with("##") && without_counter(title) != title ? title : line;
}

bool ends_a_sentence(std::string_view line, size_t i) {
  const char c = line[i];
  if (c == '.' || c == '?' || c == '!') {
    return i + 1 < line.size() && line[i + 1] == ' ';
  }
  if ((c != '\x82' && c != '\x81' && c != '\x9F') || i < 2) {
    return false;
  }
  const std::string_view last = line.substr(i - 2, 3);
  return last == "\u3002" || last == "\uFF01" || last == "\uFF1F";
}

class Tally {
 public:
  // A fixed table forgets a little, and keeps the time linear and the memory small.
  explicit Tally(std::string_view text)
      : text_(text), seen_(std::bit_ceil(std::clamp<size_t>(text.size() / 4, 1024, 65536))) {}

  void add_line(std::string_view line, bool prose) {
    uint64_t hash = 0;
    size_t letters = 0;
    size_t start = 0;
    for (size_t i = 0; i < line.size(); ++i) {
      const uint8_t letter = folded[static_cast<uint8_t>(line[i])];
      hash = letter == 0 ? hash : std::rotl(hash, 7) + letter * 0x9E3779B97F4A7C15U;
      letters += letter == 0 ? 0 : 1;
      if (i + 1 == line.size() || (prose && ends_a_sentence(line, i))) {
        add(line.substr(start, i + 1 - start), hash, letters, prose);
        hash = letters = 0;
        start = i + 1;
      }
    }
  }

  std::optional<Symptom> verdict(TextEnd end) const {
    const auto share = [&](size_t letters) {
      return static_cast<double>(letters) / static_cast<double>(total_);
    };
    const bool stuck = stretch_ >= (end == TextEnd::growing ? certain_stretch : long_stretch);
    const bool pervasive =
        total_ >= shortest_text && share(recycled_) >= most_recycled && share(worn_) >= most_worn;
    if (!stuck && (end == TextEnd::growing || (!pervasive && longest_stretch_ < long_stretch))) {
      return std::nullopt;
    }
    return Symptom{stuck ? Ending::near_verbatim_cycle : Ending::interspersed_cycle,
                   static_cast<size_t>(commonest_.first.data() - text_.data()),
                   to_valid_utf8(trim(commonest_.first)), commonest_.count};
  }

 private:
  struct Sentence {
    uint64_t hash = 0;
    uint32_t count = 0;
    std::string_view first;
  };

  void add(std::string_view sentence, uint64_t hash, size_t letters, bool prose) {
    Sentence& known = seen_[(hash * 0xD6E8FEB86659FD93U >> 40) & (seen_.size() - 1)];
    if (known.hash != hash) {
      known = {hash, 0, sentence};
    }
    const uint32_t before = known.count++;
    if (before == 0) {
      total_ += letters;
      stretch_ -= std::min(stretch_, novelty_weight * letters);
    } else if (prose && letters >= shortest_sentence) {
      total_ += letters;
      recycled_ += letters;
      worn_ += before >= worn_out ? letters : 0;
      stretch_ += before >= worn_out ? letters : 0;
      longest_stretch_ = std::max(longest_stretch_, stretch_);
      commonest_ = known.count > commonest_.count ? known : commonest_;
    }
  }

  std::string_view text_;
  std::vector<Sentence> seen_;
  Sentence commonest_;
  size_t total_ = 0;
  size_t recycled_ = 0;
  size_t worn_ = 0;
  size_t stretch_ = 0;  // of worn-out sentences, up to here
  size_t longest_stretch_ = 0;
};

}  // namespace

std::optional<Symptom> find_recycling(std::string_view text, TextEnd end) {
  if (text.size() < long_stretch) {
    return std::nullopt;
  }
  Tally tally(text);
  bool fenced = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (trim(line).starts_with("```")) {
      fenced = !fenced;
    } else if (!trim(line).empty()) {
      // A numbered list that ends is no loop.
      const bool counts_on = end != TextEnd::finished;
      const std::string_view bare = counts_on ? without_step_marks(line) : line;
      const bool prose = !fenced && !is_structured(bare);
      tally.add_line(prose && counts_on ? without_counter(bare) : line, prose);
    }
  }
  return tally.verdict(end);
}

}  // namespace quantgate

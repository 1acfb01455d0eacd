#include "suites/detector/garbage.hpp"

#include <unicode/uscript.h>

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstring>

#include "core/text.hpp"
#include "suites/detector/quoting.hpp"

namespace quantgate {
namespace {

constexpr size_t window_bytes = 600;
constexpr size_t switches_needed = 12;
constexpr size_t broken_needed = 8;
constexpr size_t salad_words = 256;
constexpr size_t longest_stray = 15;  // bytes

// Japanese and Korean mix with Han as a matter of course.
UScriptCode script_of(char32_t code_point) {
  UErrorCode status = U_ZERO_ERROR;
  const auto character = static_cast<UChar32>(code_point);
  const UScriptCode script = uscript_getScript(character, &status);
  if (script == USCRIPT_HIRAGANA || script == USCRIPT_KATAKANA || script == USCRIPT_BOPOMOFO) {
    return USCRIPT_HAN;
  }
  return script;
}

bool is_letter(char byte) {
  return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

// In bytes.
size_t foreign_letters_at(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Character next = first_character(text.substr(length));
    const UScriptCode script = next.length > 1 ? script_of(next.code_point) : USCRIPT_COMMON;
    if (script == USCRIPT_COMMON || script == USCRIPT_LATIN || script == USCRIPT_GREEK ||
        script == USCRIPT_INHERITED || script == USCRIPT_UNKNOWN) {
      break;
    }
    length += next.length;
  }
  return length;
}

// A reply of little else than control characters, as from a vocabulary's first bytes.
bool is_all_controls(std::string_view text) {
  const std::string_view start = text.substr(0, 64);
  const auto controls = std::ranges::count_if(start, [](char c) {
    return static_cast<uint8_t>(c) < ' ' && c != '\n' && c != '\r' && c != '\t';
  });
  return controls >= 4 && 2 * static_cast<size_t>(controls) > start.size();
}

// Healthy text sets another script off with punctuation: "Russian: привет".
class ScriptWatch {
 public:
  // Returns where the garbage began.
  std::optional<size_t> take(UScriptCode script, bool space, size_t at) {
    if (script == USCRIPT_COMMON) {
      last_ = space ? last_ : USCRIPT_COMMON;
      spaced_ = true;
      return std::nullopt;
    }
    const bool switched = last_ != script && last_ != USCRIPT_COMMON;
    const bool glued = !spaced_;
    last_ = script;
    spaced_ = false;
    if (!switched) {
      return std::nullopt;
    }
    recent_[count_++ % recent_.size()] = {at, script, glued};
    const size_t oldest = recent_[count_ % recent_.size()].at;
    return count_ >= recent_.size() && at - oldest <= window_bytes && is_soup()
               ? std::optional(oldest)
               : std::nullopt;
  }

 private:
  struct Switch {
    size_t at;
    UScriptCode to;
    bool glued;
  };

  // Two scripts are a bilingual text, and Greek is mathematics.
  bool is_soup() const {
    std::bitset<256> scripts;
    size_t glued = 0;
    for (const Switch& one : recent_) {
      scripts.set(static_cast<uint8_t>(one.to), one.to != USCRIPT_GREEK);
      glued += one.glued && one.to != USCRIPT_HAN && one.to != USCRIPT_GREEK &&
                       one.to != USCRIPT_HANGUL && one.to != USCRIPT_LATIN
                   ? 1
                   : 0;
    }
    return scripts.count() >= 4 || (scripts.count() == 3 && glued >= 3);
  }

  std::array<Switch, switches_needed> recent_{};
  size_t count_ = 0;
  UScriptCode last_ = USCRIPT_COMMON;
  bool spaced_ = false;
};

// Plain ASCII holds no switch of script but at its ends, so its middle need not be read.
size_t bytes_to_skip(std::string_view rest) {
  constexpr size_t block = 32;
  size_t plain = 0;
  for (; plain + block <= rest.size(); plain += block) {
    std::array<uint64_t, block / 8> words{};
    std::memcpy(words.data(), &rest[plain], block);
    if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080U) != 0) {
      break;
    }
  }
  return plain - std::min(plain, block);
}

std::optional<size_t> find_script_soup(std::string_view text) {
  ScriptWatch watch;
  std::array<size_t, broken_needed> broken{};
  size_t broken_count = 0;
  for (size_t at = 0, length = 1; at < text.size(); at += length) {
    const char byte = text[at];
    UScriptCode script = is_letter(byte) ? USCRIPT_LATIN : USCRIPT_COMMON;
    length = 1 + (script == USCRIPT_LATIN ? bytes_to_skip(text.substr(at)) : 0);
    if (static_cast<uint8_t>(byte) >= 0x80) {
      const Character character = first_character(text.substr(at));
      length = std::max<size_t>(character.length, 1);
      if (character.length == 0 || character.code_point == 0xFFFD) {
        broken[broken_count++ % broken.size()] = at;
        const size_t oldest = broken[broken_count % broken.size()];
        if (broken_count >= broken.size() && at - oldest <= window_bytes / 4) {
          return oldest;
        }
      }
      script = script_of(character.code_point);
    }
    if (const auto start =
            script == USCRIPT_INHERITED ? std::nullopt : watch.take(script, byte == ' ', at)) {
      return start;
    }
  }
  return std::nullopt;
}

// Any language says "the" again within 256 words. A list does not, but it has separators, and its
// entries look alike.
struct Words {
  size_t start = 0;
  size_t count = 0;
  size_t repeated = 0;
  size_t plain = 0;   // all in lower-case letters
  size_t listed = 0;  // ending in a separator
  size_t capitalized = 0;
  std::bitset<8192> seen;

  void add(std::string_view word, char next) {
    uint64_t hash = 0;
    bool lower = true;
    for (const char c : word) {
      hash = std::rotl(hash, 9) + static_cast<uint8_t>(c | 0x20);
      lower = lower && c >= 'a' && c <= 'z';
    }
    const size_t bit = hash * 0x9E3779B97F4A7C15U >> 51;
    repeated += seen[bit] ? 1 : 0;
    seen.set(bit);
    ++count;
    plain += lower ? 1 : 0;
    listed += next == '\n' || word.back() == ',' || word.back() == ';' ? 1 : 0;
    capitalized += word.front() >= 'A' && word.front() <= 'Z' ? 1 : 0;
  }

  bool is_salad() const {
    return repeated <= count / 12 && listed <= count / 10 && plain >= count / 3 &&
           capitalized >= count / 10;
  }
};

std::optional<size_t> find_word_salad(std::string_view text) {
  Words words;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != ' ' && text[at] != '\n') {
      continue;
    }
    if (at > start) {
      words.add(text.substr(start, at - start), text[at]);
    }
    start = at + 1;
    if (words.count == salad_words) {
      if (words.is_salad()) {
        return words.start;
      }
      words = {start};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Symptom> find_garbage(std::string_view text) {
  const std::optional<size_t> soup = is_all_controls(text) ? 0 : find_script_soup(text);
  const std::optional<size_t> start = soup ? soup : find_word_salad(text);
  return start ? std::optional(sample_of(Ending::garbage, text, *start)) : std::nullopt;
}

std::optional<Symptom> find_stray_tokens(std::string_view text) {
  Quoting quoting(text);
  std::vector<size_t> strays;
  size_t foreign_bytes = 0;
  for (size_t at = 0; at < text.size() && 50 * foreign_bytes <= text.size() + 1000; ++at) {
    // Other letters than Latin and Greek ones begin with such a byte.
    if (static_cast<uint8_t>(text[at]) < 0xD0) {
      continue;
    }
    const size_t length = foreign_letters_at(text.substr(at));
    foreign_bytes += length;
    const bool is_glued = (at > 0 && is_letter(text[at - 1])) ||
                          (at + length < text.size() && is_letter(text[at + length]));
    if (length > 0 && length <= longest_stray && is_glued && !quoting.is_quoted(at)) {
      strays.push_back(at);
    }
    at += length > 0 ? length - 1 : 0;
  }
  // A text that often has another script is about it, or is written in both.
  const bool is_rare = 50 * foreign_bytes <= text.size() + 1000 &&
                       foreign_bytes <= 2 * longest_stray * strays.size();
  return strays.size() >= 2 && is_rare
             ? std::optional(sample_of(Ending::stray_tokens, text, strays.front()))
             : std::nullopt;
}

}  // namespace quantgate

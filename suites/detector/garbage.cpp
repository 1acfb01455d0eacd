#include "suites/detector/garbage.hpp"

#include <unicode/uscript.h>

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstring>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t window_bytes = 600;
constexpr size_t switches_needed = 12;
constexpr size_t broken_needed = 8;
constexpr size_t salad_words = 256;

constexpr std::array<std::string_view, 19> special_tokens = {"<|im_start|>",
                                                             "<|im_end|>",
                                                             "<|endoftext|>",
                                                             "<|end_of_text|>",
                                                             "<|eot_id|>",
                                                             "<|begin_of_text|>",
                                                             "<|start_header_id|>",
                                                             "<|end_header_id|>",
                                                             "<|user|>",
                                                             "<|assistant|>",
                                                             "<|channel|>",
                                                             "<|end|>",
                                                             "<|reserved_",
                                                             "<start_of_turn>",
                                                             "<end_of_turn>",
                                                             "<unused",
                                                             "<\uFF5Cbegin\u2581of",
                                                             "<\uFF5Cend\u2581of",
                                                             "<\uFF5CAssistant"};

Symptom garbage_at(std::string_view text, size_t start) {
  return {Ending::garbage, start, to_valid_utf8(excerpt(text.substr(start), 120))};
}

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
    UScriptCode script =
        (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z' ? USCRIPT_LATIN : USCRIPT_COMMON;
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
  const std::optional<size_t> soup = find_script_soup(text);
  const std::optional<size_t> start = soup ? soup : find_word_salad(text);
  return start ? std::optional(garbage_at(text, *start)) : std::nullopt;
}

std::optional<Symptom> find_special_token(std::string_view text) {
  // A model that explains a template, or writes code for one, quotes its markers.
  bool fenced = false;
  size_t read_until = 0;
  size_t quotes_in_line = 0;
  for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
    const auto* token = std::find_if(special_tokens.begin(), special_tokens.end(),
                                     [&](auto one) { return text.substr(at).starts_with(one); });
    if (token == special_tokens.end()) {
      continue;
    }
    for (; read_until < at; ++read_until) {
      const char c = text[read_until];
      fenced = fenced != text.substr(read_until).starts_with("```");
      quotes_in_line = c == '\n' ? 0 : quotes_in_line + (c == '`' || c == '"' ? 1 : 0);
    }
    if (!fenced && quotes_in_line % 2 == 0 && (at == 0 || text[at - 1] != '\'')) {
      const std::string_view rest = text.substr(at, 48);
      return Symptom{Ending::special_token_leak, at,
                     to_valid_utf8(rest.substr(0, std::max(rest.find('>') + 1, token->size())))};
    }
  }
  return std::nullopt;
}

}  // namespace quantgate

#include "suites/detector/undecoded.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "suites/detector/quoting.hpp"

namespace quantgate {
namespace {

constexpr size_t nowhere = std::string_view::npos;
constexpr char32_t replacement = 0xFFFD;

// Byte-level BPE writes a space as Ġ and a newline as Ċ. SentencePiece writes a space as ▁.
bool stands_for_a_blank(char32_t character) {
  return character == 0x120 || character == 0x10A || character == 0x2581;
}

// The byte that a character stands for, in byte-level BPE or where UTF-8 was read as Windows-1252.
std::optional<uint8_t> byte_behind(char32_t character) {
  constexpr std::u32string_view windows = U"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  if (character >= 0x80 && character <= 0xFF) {
    return character;
  }
  if (character >= 0x122 && character <= 0x143) {
    return character == 0x143 ? 0xAD : character - 0x122 + 0x80;
  }
  const size_t place = character > 0xFF ? windows.find(character) : std::u32string_view::npos;
  return place == std::u32string_view::npos ? std::nullopt : std::optional<uint8_t>(0x80 + place);
}

// The length of such characters at the start of `text` that spell one character's bytes, or 0.
size_t spelled_character(std::string_view text) {
  constexpr std::u32string_view short_leads = U"ÂÃÎÏÐÑØÙ";  // the others begin real words
  const char32_t lead = first_character(text).code_point;
  size_t wanted = lead >= 0xE0 && lead <= 0xF0 ? 2 + (lead - 0xE0) / 16 : 0;
  wanted = short_leads.find(lead) == std::u32string_view::npos ? wanted : 1;
  size_t length = 2;
  bool is_typography = true;  // as in French "été »", with its no-break space
  for (size_t i = 0; i < wanted; ++i) {
    const Character next =
        length < text.size() ? first_character(text.substr(length)) : Character();
    const uint8_t byte = byte_behind(next.code_point).value_or(0);
    if (byte < 0x80 || byte > 0xBF) {
      return 0;
    }
    is_typography =
        is_typography &&
        std::u32string_view(U"\u00A0»«…’”“–—šž").find(next.code_point) != std::u32string_view::npos;
    length += next.length;
  }
  return wanted == 0 || is_typography ? 0 : length;
}

bool is_lower(char c) {
  return c >= 'a' && c <= 'z';
}

bool is_of_a_word(char c) {
  return is_lower(static_cast<char>(c | 0x20)) || static_cast<uint8_t>(c) >= 0x80;
}

// The last few places where a sign was seen.
template <size_t needed>
class Sightings {
 public:
  // Returns where they began, once enough lie within `span` bytes.
  std::optional<size_t> add(size_t at, size_t span) {
    places_[count_++ % needed] = at;
    const size_t oldest = places_[count_ % needed];
    return count_ >= needed && at - oldest <= span ? std::optional(oldest) : std::nullopt;
  }

 private:
  std::array<size_t, needed> places_{};
  size_t count_ = 0;
};

class Reader {
 public:
  explicit Reader(std::string_view text)
      : text_(text), quoting_(text), first_space_(text.find(' ')) {}

  // Takes the character at `at`, and returns how many bytes are dealt with.
  size_t take(size_t at) {
    const std::string_view rest = text_.substr(at);
    const Character character = first_character(rest);
    if (rest[0] == '<') {
      const bool is_a_byte = rest.size() > 5 && rest.starts_with("<0x") && rest[5] == '>';
      const bool is_a_template_argument =  // as in blend<0x1F>(a, b)
          is_a_byte && (rest.substr(6).starts_with('(') || rest.substr(6).starts_with("::"));
      note(is_a_byte && !is_a_template_argument && !is_quoted(at) ? bytes_.add(at, 600)
                                                                  : std::nullopt);
    } else if (character.code_point == replacement) {
      return take_broken(at);
    } else if (stands_for_a_blank(character.code_point)) {
      take_blank(at, character);
    } else if (const size_t length = spelled_character(rest); length > 0) {
      note(is_quoted(at) ? std::nullopt : bytes_.add(at, 600));
      return length;
    }
    return std::max<size_t>(character.length, 1);
  }

  // Where each began.
  size_t undecoded = nowhere;
  size_t broken = nowhere;

 private:
  void note(std::optional<size_t> start) {
    undecoded = std::min(undecoded, start.value_or(nowhere));
  }

  // A reply that has no space at all explains nothing, whatever it quotes.
  bool is_quoted(size_t at) {
    return first_space_ != std::string_view::npos && quoting_.is_quoted(at);
  }

  // Maltese has Ġ and Ċ as capitals, so they do not follow a small letter or lead every word.
  void take_blank(size_t at, Character blank) {
    const std::string_view before = text_.substr(0, at);
    const std::string_view after = text_.substr(at + blank.length);
    const char last = before.empty() ? ' ' : before.back();
    const bool is_glued = is_lower(last) || last == '.' || last == ',' || last == ':' ||
                          (last >= '0' && last <= '9') || before.ends_with("Ġ") ||
                          before.ends_with("Ċ");
    const bool leads_a_word = !after.empty() && is_lower(after[0]) && last == ' ' &&
                              (before.size() < 2 || before[before.size() - 2] != ',');
    if ((is_glued || leads_a_word) && !is_quoted(at)) {
      note(is_glued ? glued_.add(at, 600) : leading_.add(at, 100));
    }
  }

  // A budget may end inside the last character.
  size_t take_broken(size_t at) {
    size_t end = at;
    while (text_.substr(end).starts_with("\uFFFD")) {
      end += 3;
    }
    const bool is_in_a_word =
        (at > 0 && is_of_a_word(text_[at - 1])) || (end < text_.size() && is_of_a_word(text_[end]));
    if (broken == nowhere && end < text_.size() && is_in_a_word && !quoting_.is_code(at)) {
      broken = broken_.add(at, SIZE_MAX).value_or(nowhere);
    }
    return end - at;
  }

  std::string_view text_;
  Quoting quoting_;
  size_t first_space_;
  Sightings<3> glued_;
  Sightings<8> leading_;
  Sightings<4> bytes_;
  Sightings<2> broken_;
};

// The first bytes of all that a Reader looks for.
constexpr auto is_of_interest = [] {
  std::array<bool, 256> table{};
  for (const char lead : std::string_view("<\xC3\xC4\xE2\xEF")) {
    table.at(static_cast<uint8_t>(lead)) = true;
  }
  return table;
}();

}  // namespace

std::optional<Symptom> find_undecoded(std::string_view text) {
  Reader reader(text);
  for (size_t at = 0; at < text.size() && reader.undecoded == nowhere;) {
    at += is_of_interest[static_cast<uint8_t>(text[at])] ? reader.take(at) : 1;
  }
  if (reader.undecoded != nowhere) {
    return sample_of(Ending::undecoded_tokens, text, reader.undecoded);
  }
  return reader.broken != nowhere
             ? std::optional(sample_of(Ending::broken_characters, text, reader.broken))
             : std::nullopt;
}

}  // namespace quantgate

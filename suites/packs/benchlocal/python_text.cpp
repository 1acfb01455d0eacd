#include "suites/packs/benchlocal/python_text.hpp"

#include <fmt/core.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate::benchlocal {
namespace {

bool is_blank(char32_t c) {
  return (c >= 0x9 && c <= 0xD) || (c >= 0x1C && c <= 0x1F) || c == 0x85 ||
         (U_GET_GC_MASK(static_cast<UChar32>(c)) & U_GC_Z_MASK) != 0;
}

icu::UnicodeString decoded(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<int32_t>(text.size())});
}

std::string encoded(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

}  // namespace

std::string strip(std::string_view text) {
  size_t first = std::string_view::npos;
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    const size_t next = at + std::max<size_t>(character.length, 1);
    if (!is_blank(character.code_point)) {
      first = std::min(first, at);
      end = next;
    }
    at = next;
  }
  return end == 0 ? "" : std::string(text.substr(first, end - first));
}

std::string lower(std::string_view text) {
  return encoded(decoded(text).toLower(icu::Locale::getRoot()));
}

bool is_title_case(std::string_view text) {
  const icu::UnicodeString all = decoded(text);
  bool in_word = false;
  for (int32_t at = 0; at < all.length(); at = all.moveIndex32(at, 1)) {
    const UChar32 c = all.char32At(at);
    if (u_hasBinaryProperty(
            c, in_word ? UCHAR_CHANGES_WHEN_LOWERCASED : UCHAR_CHANGES_WHEN_TITLECASED) != 0) {
      return false;
    }
    in_word = u_hasBinaryProperty(c, UCHAR_CASED) != 0;
  }
  return true;
}

std::vector<std::string> filled_lines(std::string_view text, bool all_breaks) {
  static const Pattern other_breaks(R"([\r\v\f\x1c-\x1e\x85\u2028\u2029])");
  std::vector<std::string> lines;
  for (const std::string& line :
       split(all_breaks ? other_breaks.replace(text, "\n") : std::string(text), '\n')) {
    if (std::string bare = strip(line); !bare.empty()) {
      lines.push_back(std::move(bare));
    }
  }
  return lines;
}

std::string unfence(std::string_view text) {
  static const Pattern language(R"(\A[A-Za-z0-9_-]+)");
  std::string bare = strip(text);
  if (bare.size() < 6 || !bare.starts_with("```") || !bare.ends_with("```")) {
    return bare;
  }
  return strip(language.replace(bare.substr(3, bare.size() - 6), ""));
}

double to_float(std::string_view number) {
  const icu::UnicodeString all = decoded(number);
  std::string plain;
  for (int32_t at = 0; at < all.length(); at = all.moveIndex32(at, 1)) {
    const UChar32 c = all.char32At(at);
    if (c != ',' && c != '+') {
      plain += static_cast<char>(u_isdigit(c) != 0 ? '0' + u_charDigitValue(c) : c);
    }
  }
  return parse_number(plain).value_or(NAN);
}

}  // namespace quantgate::benchlocal

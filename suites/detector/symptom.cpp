#include "suites/detector/symptom.hpp"

#include <fmt/core.h>

#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::array<std::string_view, 21> words = {
    "answered",
    "ended by the thinking budget",
    "cut short in mid-answer",
    "budget spent with no answer",
    "stop in mid-reasoning",
    "empty output",
    "malformed tool call",
    "invalid tool arguments",
    "stray tokens",
    "repeated tool call",
    "interspersed cycle",
    "near-verbatim cycle",
    "verbatim cycle",
    "ignored stop",
    "broken schema",
    "leaked system prompt",
    "leaked special token",
    "broken characters",
    "garbage",
    "undecoded tokens",
    "token flood",
};
static_assert(words.size() == static_cast<size_t>(Ending::flood) + 1);

}  // namespace

bool is_cycle(Ending ending) {
  return ending >= Ending::repeated_tool_call && ending <= Ending::verbatim_cycle;
}

bool is_never_healthy(Ending ending) {
  return ending >= Ending::ignored_stop;
}

std::string words_for(Ending ending) {
  return std::string(words.at(static_cast<size_t>(ending)));
}

std::string name_of(Ending ending) {
  return replace_all(replace_all(words_for(ending), " ", "_"), "-", "_");
}

Ending parse_ending(std::string_view name) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (name_of(static_cast<Ending>(i)) == name) {
      return static_cast<Ending>(i);
    }
  }
  throw DataError(fmt::format("there is no ending called \"{}\"", excerpt(name, 40)));
}

std::string mark_of(const Symptom& symptom) {
  const std::string& unit = symptom.unit;
  switch (unit.empty() ? Ending::answered : symptom.kind) {
    case Ending::special_token_leak:
    case Ending::system_prompt_leak:
    case Ending::ignored_stop:
      return unit;
    case Ending::undecoded_tokens:
    case Ending::broken_characters:
    case Ending::stray_tokens: {
      // A Latin-1 letter alone is common, so the byte that is spelled after it belongs to the mark.
      const Character first = first_character(unit);
      const bool is_spelled =
          first.code_point >= 0x80 && first.code_point <= 0xFF && unit.size() > first.length;
      return unit.substr(
          0, unit.starts_with("<0x")
                 ? 3
                 : first.length +
                       (is_spelled ? first_character(unit.substr(first.length)).length : 0));
    }
    default:
      return "";
  }
}

Symptom sample_of(Ending kind, std::string_view text, size_t start) {
  return {kind, start, to_valid_utf8(excerpt(text.substr(start), 120))};
}

std::string Symptom::describe() const {
  if (unit.empty()) {
    return words_for(kind);
  }
  const std::string quoted = "\"" + printable(excerpt(unit, 60)) + "\"";
  return fmt::format("{}{}{}: {}", words_for(kind),
                     kind == Ending::undecoded_tokens ? " (the text is not detokenized)" : "",
                     part.empty() ? "" : fmt::format(" from byte {} of the {}", start, part),
                     repeats > 0 ? fmt::format("repeats {} {} times", quoted, repeats) : quoted);
}

}  // namespace quantgate

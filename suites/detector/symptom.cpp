#include "suites/detector/symptom.hpp"

#include <fmt/core.h>

#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::array<std::string_view, 15> words = {
    "answered",
    "ended by the thinking budget",
    "cut short in mid-answer",
    "budget spent with no answer",
    "stop in mid-reasoning",
    "empty output",
    "malformed tool call",
    "repeated tool call",
    "interspersed cycle",
    "near-verbatim cycle",
    "verbatim cycle",
    "leaked system prompt",
    "leaked special token",
    "garbage",
    "token flood",
};
static_assert(words.size() == static_cast<size_t>(Ending::flood) + 1);

}  // namespace

bool is_cycle(Ending ending) {
  return ending >= Ending::repeated_tool_call && ending <= Ending::verbatim_cycle;
}

bool is_never_healthy(Ending ending) {
  return ending >= Ending::system_prompt_leak;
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

std::string Symptom::describe() const {
  if (unit.empty()) {
    return words_for(kind);
  }
  const std::string quoted = "\"" + printable(excerpt(unit, 60)) + "\"";
  return fmt::format("{}{}: {}", words_for(kind),
                     part.empty() ? "" : fmt::format(" from byte {} of the {}", start, part),
                     repeats > 0 ? fmt::format("repeats {} {} times", quoted, repeats) : quoted);
}

}  // namespace quantgate

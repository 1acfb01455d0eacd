#include "suites/haystack.hpp"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::array people = {"The baker",     "A surveyor",       "The old ferryman",
                               "Her cousin",    "The night porter", "A travelling printer",
                               "The beekeeper", "Our neighbour"};
constexpr std::array deeds = {"repaired", "painted",  "measured",  "borrowed",
                              "carried",  "sketched", "inspected", "sold"};
constexpr std::array things = {"a wooden ladder", "the copper kettle", "a crate of pears",
                               "the garden gate", "an oil lamp",       "the blue canoe",
                               "a woollen coat",  "the church clock"};
constexpr std::array settings = {
    "before the rain began", "on market day",        "near the harbour",     "after a long lunch",
    "behind the mill",       "at the end of autumn", "while the town slept", "beside the orchard"};

constexpr std::string_view instruction = "Read this text and find the secret code.\n";

std::string filler_sentence(Random& random) {
  // Braces fix the order of the draws; function arguments would not.
  return join({random.pick(people), random.pick(deeds), random.pick(things), random.pick(settings)},
              " ") +
         ".";
}

}  // namespace

Haystack make_haystack(size_t sentences, double depth, Random random) {
  const std::string code = std::to_string(10000 + random.below(90000));
  std::vector<std::string> text;
  for (size_t i = 0; i < sentences; ++i) {
    text.push_back(filler_sentence(random));
  }
  const auto place = static_cast<ptrdiff_t>(depth * static_cast<double>(sentences));
  text.insert(text.begin() + place, fmt::format("The secret code is {}.", code));
  return {fmt::format("{}\n{}\n\nQuestion: What number is the secret code in the text above?",
                      instruction, join(text, " ")),
          code};
}

bool states_code(const std::string& answer, const std::string& code) {
  if (answer.find(instruction) != std::string::npos) {
    return false;
  }
  const std::string with_comma = code.substr(0, 2) + "," + code.substr(2);
  const std::string padded = " " + replace_all(answer, with_comma, code) + " ";
  const auto is_digit = [&](size_t i) { return padded[i] >= '0' && padded[i] <= '9'; };
  for (size_t at = padded.find(code); at != std::string::npos; at = padded.find(code, at + 1)) {
    if (!is_digit(at - 1) && !is_digit(at + code.size())) {
      return true;
    }
  }
  return false;
}

}  // namespace quantgate

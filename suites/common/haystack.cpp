#include "suites/common/haystack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/common/filler.hpp"

namespace quantgate {
namespace {

constexpr std::string_view instruction = "Read this text and find the secret code.\n";
constexpr std::string_view question = "Question: What number is the secret code in the text above?";
constexpr std::array boxes = {"yellow", "purple", "orange", "white"};

struct Needle {
  double depth;  // past 1 it wraps around
  std::string sentence;
};

std::string hide(const std::vector<Needle>& needles, size_t words, Random& random) {
  std::vector<std::string> text = filler_sentences(words, random);
  for (const auto& [depth, sentence] : needles) {
    const double place = (depth > 1 ? depth - 1 : depth) * static_cast<double>(text.size());
    text.insert(text.begin() + static_cast<ptrdiff_t>(place), sentence);
  }
  return join(text, " ");
}

std::string secret(const std::string& code) {
  return fmt::format("The secret code is {}.", code);
}

std::string framed(const std::string& text, std::string_view last_line) {
  return fmt::format("{}\n{}\n\n{}", instruction, text, last_line);
}

// The first box is the one that matters.
std::vector<Needle> coded_boxes(const std::vector<std::string>& codes, size_t first, double depth) {
  std::vector<Needle> needles;
  needles.reserve(codes.size());
  for (size_t i = 0; i < codes.size(); ++i) {
    needles.push_back({depth + static_cast<double>(i) / static_cast<double>(codes.size()),
                       fmt::format("The code of the {} box is {}.",
                                   boxes.at((first + i) % boxes.size()), codes[i])});
  }
  return needles;
}

}  // namespace

std::vector<std::string> draw_codes(size_t count, Random& random) {
  std::vector<std::string> codes;
  while (codes.size() < count) {
    const std::string code = std::to_string(10000 + random.below(90000));
    // A model makes up round numbers, which would look like another request's code.
    if (code.back() != '0' && std::count(codes.begin(), codes.end(), code) == 0) {
      codes.push_back(code);
    }
  }
  return codes;
}

Json::Object Haystack::expected() const {
  return {{"code", codes.front()}, {"codes", codes}, {"decoys", decoys}};
}

Haystack make_haystack(size_t words, double depth, Random random) {
  const std::vector<std::string> codes = draw_codes(1, random);
  return {framed(hide({{depth, secret(codes[0])}}, words, random), question), codes};
}

Haystack make_multi_key(size_t words, double depth, Random random) {
  const std::vector<std::string> codes = draw_codes(boxes.size(), random);
  const size_t box = random.below(boxes.size());
  return {framed(hide(coded_boxes(codes, box, depth), words, random),
                 fmt::format("Question: What number is the code of the {} box? Give only that one.",
                             boxes.at(box))),
          {codes.front()},
          {codes.begin() + 1, codes.end()}};
}

Haystack make_multi_value(size_t words, double depth, Random random) {
  const std::vector<std::string> codes = draw_codes(3, random);
  return {framed(hide(coded_boxes(codes, 0, depth), words, random),
                 "Question: Three boxes have codes in the text above. What are the three numbers?"),
          codes};
}

Haystack make_chained(size_t words, double depth, Random random) {
  const std::vector<std::string> codes = draw_codes(3, random);
  const size_t box = random.below(boxes.size());
  std::vector<Needle> needles = coded_boxes(codes, box, depth);
  needles.push_back({depth + 0.5, fmt::format("The ring is in the {} box.", boxes.at(box))});
  return {framed(hide(needles, words, random),
                 "Question: What number is the code of the box that holds the ring? Give only that "
                 "one."),
          {codes.front()},
          {codes.begin() + 1, codes.end()}};
}

Haystack make_two_ended(size_t words, double depth, Random random) {
  const std::vector<std::string> codes = draw_codes(1, random);
  return {framed("What number is the secret code?\n\n" +
                     hide({{depth, secret(codes[0])}}, words, random),
                 question),
          codes};
}

Haystack make_branch(size_t words, Random shared, Random own) {
  const std::vector<std::string> codes = draw_codes(1, own);
  const std::string trunk = join(filler_sentences(words / 2, shared), " ");
  return {framed(trunk + " " + hide({{0.25, secret(codes[0])}}, words - words / 2, own), question),
          codes};
}

Haystack make_story_request(size_t words, Random random) {
  Haystack haystack = make_haystack(words, 0.05, random);
  haystack.prompt = replace_all(haystack.prompt, question,
                                "Say the secret code, and then write a long story about it.");
  return haystack;
}

bool holds_code(const std::string& text, const std::string& code) {
  if (code.size() != 5) {
    throw DataError("a needle's code has five digits");
  }
  const std::string with_comma = code.substr(0, 2) + "," + code.substr(2);
  const std::string padded = " " + replace_all(text, with_comma, code) + " ";
  const auto is_digit = [&](size_t i) { return padded[i] >= '0' && padded[i] <= '9'; };
  for (size_t at = padded.find(code); at != std::string::npos; at = padded.find(code, at + 1)) {
    if (!is_digit(at - 1) && !is_digit(at + code.size())) {
      return true;
    }
  }
  return false;
}

bool states_code(const std::string& answer, const std::string& code) {
  return holds_code(answer, code) && answer.find(instruction) == std::string::npos;
}

bool is_recalled(const std::string& answer, const Json& expected) {
  const auto stated = [&](const Json& code) { return states_code(answer, code.text()); };
  const Json::Array codes = expected["codes"].items_or_none();
  const Json::Array decoys = expected["decoys"].items_or_none();
  return stated(expected.at("code")) && std::all_of(codes.begin(), codes.end(), stated) &&
         std::none_of(decoys.begin(), decoys.end(), stated);
}

bool is_unanswered(const Reply& reply) {
  return reply.answer().empty() && !reply.stopped_by_itself();
}

}  // namespace quantgate

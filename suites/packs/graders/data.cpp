#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/formats.hpp"
#include "suites/packs/graders/graders.hpp"

namespace quantgate {

Grade grade_data(const Exchange& exchange) {
  static const std::map<std::string, Json (*)(const std::string&)> readers = {
      {"json", [](const std::string& text) { return strict_json(text); }},
      {"jsonl", read_json_lines},
      {"csv", read_csv},
      {"markdown", read_markdown_table},
      {"yaml", read_yaml},
      {"toml", read_toml},
      {"xml", read_xml}};
  const std::string format = exchange.expected.at("format").text();
  if (!readers.contains(format)) {
    throw DataError("there is no format called \"" + excerpt(format, 40) + "\"");
  }
  const std::string answer = answer_of(exchange.reply);
  const std::vector<CodeBlock> blocks = code_blocks(answer);
  if (std::ranges::any_of(blocks,
                          [&](const CodeBlock& one) { return one.text != blocks[0].text; })) {
    return {Miss::malformed, fmt::format("it gives {} documents, not one", blocks.size())};
  }
  Json value;
  try {
    value = readers.at(format)(blocks.empty() ? answer : std::string(trim(blocks[0].text)));
  } catch (const DataError& error) {
    return {Miss::malformed, error.what()};
  }
  return compare_values(exchange.expected.at("value"), value);
}

}  // namespace quantgate

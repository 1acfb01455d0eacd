#pragma once

#include <string>
#include <vector>

#include "suites/packs/grade.hpp"

// Finding the answer in a reply, and holding it against the right one.
namespace quantgate {

// With no part of the reasoning, and with LF line ends.
std::string answer_of(const Reply& reply);

struct CodeBlock {
  std::string language;
  std::string text;
};
std::vector<CodeBlock> code_blocks(const std::string& answer);

// The last block that defines a function, or the answer if it has no block.
std::string python_in(const std::string& answer);

// The first block of shell, or the answer if it has no block.
std::string shell_in(const std::string& answer);

// A repeated key is a DataError too: a damaged cache makes them, and parsers hide them.
Json strict_json(std::string_view text);

// A wrong answer that names the first difference: `items[2].count is 3, not 4`.
Grade compare_values(const Json& expected, const Json& actual, const std::string& path = "");

}  // namespace quantgate

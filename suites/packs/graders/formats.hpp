#pragma once

#include <string>

#include "core/json.hpp"

// A model's document, as the data that it holds. Each throws DataError.
namespace quantgate {

inline constexpr int deepest_document = 32;

// A list of rows, each a list of text.
Json read_csv(const std::string& text);
Json read_markdown_table(const std::string& text);

Json read_json_lines(const std::string& text);

// Scalars have the types of YAML 1.2's core schema.
Json read_yaml(const std::string& text);

Json read_toml(const std::string& text);

// An element is its `tag`, `attributes`, `children` and trimmed `text`.
Json read_xml(const std::string& text);

}  // namespace quantgate

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/formats.hpp"

namespace quantgate {
namespace {

Json scalar_of(const YAML::Node& node) {
  static const RE2 number(R"(\+?(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))");
  static const RE2 boolean("true|True|TRUE|false|False|FALSE");
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") {
    return text;  // quoted
  }
  if (std::string digits; RE2::FullMatch(text, number, &digits)) {
    return parse_number(digits);
  }
  return RE2::FullMatch(text, boolean) ? Json(lower_case(text) == "true") : Json(text);
}

// Aliases can make a short document endless, or vast.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than deepest_document
Json value_of(const YAML::Node& node, int depth, int& nodes_left) {
  if (depth > deepest_document || --nodes_left < 0) {
    throw DataError("the YAML is too deep or too large");
  }
  if (node.IsSequence()) {
    Json::Array items;
    for (const YAML::Node& item : node) {
      items.push_back(value_of(item, depth + 1, nodes_left));
    }
    return items;
  }
  if (node.IsMap()) {
    Json::Object members;
    for (const auto& entry : node) {
      if (!members.emplace(entry.first.Scalar(), value_of(entry.second, depth + 1, nodes_left))
               .second) {
        throw DataError("a YAML mapping has one key twice");
      }
    }
    return members;
  }
  return node.IsScalar() ? scalar_of(node) : Json();
}

}  // namespace

Json read_yaml(const std::string& text) {
  // The library reads only the first document, and its LoadAll() never returns from some junk.
  static const RE2 second_document(R"(\n(?:---|\.\.\.)\s+\S)");
  if (RE2::PartialMatch(text, second_document)) {
    throw DataError("the YAML has more than one document");
  }
  try {
    int nodes_left = 10'000;
    return value_of(YAML::Load(text), 0, nodes_left);
  } catch (const YAML::Exception& error) {
    throw DataError("not valid YAML: " + error.msg);
  }
}

}  // namespace quantgate

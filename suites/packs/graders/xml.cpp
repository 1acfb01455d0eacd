#include <expat.h>

#include <memory>
#include <vector>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/formats.hpp"

namespace quantgate {
namespace {

struct OpenElement {
  Json::Object attributes;
  Json::Array children;
  std::string text;
};

struct Tree {
  XML_Parser parser;
  std::vector<OpenElement> open{1};  // the first holds the root
};

void on_start(void* data, const char* /*tag*/, const char** attributes) {
  Tree& tree = *static_cast<Tree*>(data);
  tree.open.emplace_back();
  for (; *attributes != nullptr; attributes += 2) {
    tree.open.back().attributes[attributes[0]] = attributes[1];
  }
  if (tree.open.size() > deepest_document / 2) {
    XML_StopParser(tree.parser, XML_FALSE);
  }
}

void on_end(void* data, const char* tag) {
  Tree& tree = *static_cast<Tree*>(data);
  const OpenElement element = std::move(tree.open.back());
  tree.open.pop_back();
  tree.open.back().children.emplace_back(Json::Object{{"tag", tag},
                                                      {"attributes", element.attributes},
                                                      {"children", element.children},
                                                      {"text", trim(element.text)}});
}

void on_text(void* data, const char* text, int length) {
  static_cast<Tree*>(data)->open.back().text.append(text, length);
}

}  // namespace

Json read_xml(const std::string& text) {
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      XML_ParserCreate("UTF-8"), XML_ParserFree);
  Tree tree{parser.get()};
  XML_SetUserData(parser.get(), &tree);
  XML_SetElementHandler(parser.get(), on_start, on_end);
  XML_SetCharacterDataHandler(parser.get(), on_text);
  if (XML_Parse(parser.get(), text.data(), static_cast<int>(text.size()), 1) != XML_STATUS_OK) {
    throw DataError(std::string("not valid XML: ") +
                    XML_ErrorString(XML_GetErrorCode(parser.get())));
  }
  return tree.open.front().children.at(0);
}

}  // namespace quantgate

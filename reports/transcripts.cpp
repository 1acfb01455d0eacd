#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "reports/escape.hpp"
#include "reports/figures.hpp"

namespace quantgate {
namespace {

constexpr size_t most_transcripts = 3;
constexpr size_t end_shown = 1500;

// The two ends of a long text.
std::string shown(std::string_view text) {
  if (text.size() <= 3 * end_shown) {
    return markup_lines(text);
  }
  const auto between_characters = [&](size_t at) {
    while (at > 0 && is_continuation(text[at])) {
      --at;
    }
    return at;
  };
  const size_t head = between_characters(end_shown);
  const size_t tail = between_characters(text.size() - end_shown);
  return fmt::format("{}<i> [{} bytes left out] </i>{}", markup_lines(text.substr(0, head)),
                     tail - head, markup_lines(text.substr(tail)));
}

// From the first unit at or after `start` to the end of the last.
std::string with_loop_marked(std::string_view text, const std::string& unit, size_t start) {
  const size_t first = unit.empty() ? std::string_view::npos : text.find(unit, start);
  if (first == std::string_view::npos) {
    return shown(text);
  }
  size_t end = text.rfind(unit) + unit.size();
  end = unit.starts_with(text.substr(end)) ? text.size() : end;
  return fmt::format("{}<mark>{}</mark>{}", shown(text.substr(0, first)),
                     shown(text.substr(first, end - first)), shown(text.substr(end)));
}

std::string turn(std::string_view speaker, const std::string& html) {
  return html.empty() ? "" : fmt::format("<dt>{}</dt><dd>{}</dd>\n", markup_text(speaker), html);
}

// `symptom` is the evidence, if that is about this exchange.
std::string transcript(const std::string& key, const Json& exchange, const Evidence& symptom) {
  constexpr size_t most_turns = 4;
  std::string turns = turn("prompt", shown(exchange["request"]["prompt"].text_or("")));
  const Json::Array messages = exchange["request"]["messages"].items_or_none();
  for (size_t i = messages.size() - std::min(messages.size(), most_turns); i < messages.size();
       ++i) {
    const Json content = messages[i]["content"];
    turns += turn(messages[i]["role"].text_or(""), shown(content.text_or(content.dump())));
  }
  const Json reply = exchange["reply"];
  const std::string unit = or_none(symptom.unit);
  const auto start = static_cast<size_t>(or_none(symptom.start));
  // An excerpt ends in dots that the text lacks.
  const std::string sought = unit.size() > 1990 ? unit.substr(0, unit.size() - 3) : unit;
  const auto said = [&](const Json& text) {
    return with_loop_marked(text.text_or(""), sought, start);
  };
  turns += turn("reasoning", said(reply["reasoning"])) + turn("reply", said(reply["content"]));
  for (const Json& call : reply["tool_calls"].items_or_none()) {
    turns += turn("calls " + excerpt(call["name"].text_or(""), 40), said(call["arguments"]));
  }
  turns += turn("expected", markup_text(exchange["expected"]["code"].text_or("")));
  return fmt::format(
      "<figure class='transcript'><figcaption>{}, which ended with: {}</figcaption>"
      "<dl>\n{}</dl></figure>\n",
      markup_text(key), markup_text(reply["finish_reason"].text_or("")), turns);
}

}  // namespace

std::string transcripts_figure(const RunRecord& record, const Judgement& judgement) {
  const Evidence& evidence = judgement.evidence;
  std::vector<std::string> keys = witnesses_of(judgement);
  std::erase_if(keys, [&](const std::string& key) { return !record.observations.contains(key); });
  keys.resize(std::min(keys.size(), most_transcripts));
  std::string html;
  for (const std::string& key : keys) {
    html += transcript(key, record.observations.at(key),
                       evidence.observation == key ? evidence : Evidence());
  }
  // A scan keeps no text but what repeats.
  if (const std::string unit = or_none(evidence.unit); keys.empty() && !unit.empty()) {
    html += "<figure class='transcript'><dl>" + turn("found", "<mark>" + shown(unit) + "</mark>") +
            "</dl></figure>\n";
  }
  return html;
}

}  // namespace quantgate

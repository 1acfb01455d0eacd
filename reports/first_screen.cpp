#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "reports/conclusion.hpp"
#include "reports/escape.hpp"
#include "reports/html_parts.hpp"

namespace quantgate::html {
namespace {

// Each setting that is known, with the word that follows it.
using Wording = std::initializer_list<std::pair<const char*, const char*>>;

std::string told(const Settings& settings, Wording wording, const char* between) {
  std::vector<std::string> parts;
  for (const auto& [name, word] : wording) {
    if (const std::optional<std::string> value = value_of(settings, name)) {
      parts.push_back(markup_text(excerpt(*value, 120)) + word);
    }
  }
  return join(parts, between);
}

std::string subject_tiles(const RunRecord& record, const Settings& subject) {
  std::string tiles;
  const auto add = [&](const char* name, const std::string& html) {
    // Of a server, it matters that something is not known.
    if (!html.empty() || subject.contains("url")) {
      tiles += "<div>" + fact(name, html.empty() ? "<i>not known</i>" : html) + "</div>";
    }
  };
  add("Model", record.command == "checkpoint"
                   ? markup_text(record.options[flag::folder].value_or(""))
                   : told(subject, {{"model", ""}}, ""));
  add("Formats", told(subject, {{"weight_format", " weights"}, {"kv_dtype", " cache"}}, ", "));
  add("Engine", told(subject, {{"engine", ""}, {"backend", ""}, {"version", ""}}, " "));
  add("GPU", told(subject, {{"gpu", ""}, {"device", ""}}, ", "));
  return tiles.empty() ? "" : "<dl class='subject'>" + tiles + "</dl>\n";
}

std::string some_of(std::vector<std::string> items) {
  constexpr size_t most = 12;
  if (const size_t count = items.size(); count > most) {
    items.resize(most);
    items.back() = fmt::format("and {} more", count - most + 1);
  }
  return markup_text(join(items, ", "));
}

}  // namespace

std::string first_screen(const RunRecord& record) {
  const Conclusion conclusion(record);
  NextCommand next = conclusion.next;
  next.command = next.command.ends_with(".html") ? "" : next.command;  // the reader has it
  const std::string cause =
      conclusion.cause.empty() ? "" : "<b>" + markup_text(conclusion.cause) + "</b>, in ";
  return fmt::format(
      "<header><p><i>quantgate {} {}, {}. {}</i></p><h1>{} {}</h1>\n{}{}</header>\n",
      markup_text(record.tool_version), markup_text(record.command), markup_text(record.started_at),
      markup_text(excerpt(record.summary(), 200)), badge(record.verdict()), conclusion.answer,
      subject_tiles(record, conclusion.subject),
      facts(fact("why", cause + markup_text(excerpt(conclusion.why, 200))) +
            fact("tested", some_of(conclusion.tested)) +
            fact("not tested", some_of(conclusion.not_tested)) +
            fact("next", next.command.empty() ? "" : next.purpose + ':' + command(next.command))));
}

}  // namespace quantgate::html

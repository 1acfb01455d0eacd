#include "suites/scan/guess.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/scan/deltas.hpp"
#include "suites/scan/framing.hpp"
#include "suites/scan/json_splitter.hpp"
#include "suites/scan/replies.hpp"

namespace quantgate::capture {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words openings) {
  return std::ranges::any_of(openings, [&](std::string_view one) { return text.starts_with(one); });
}

bool ends_with_any(std::string_view text, Words endings) {
  return std::ranges::any_of(endings, [&](std::string_view one) { return text.ends_with(one); });
}

// A model that explains an API quotes a little of it in fences. A pasted capture is longer, or has
// nothing outside them.
std::string without_quotations(std::string_view text) {
  constexpr size_t most_chunks_quoted = 20;
  std::string outside;
  size_t chunks = 0;
  bool in_fence = false;
  for (const std::string_view line : lines_of(text)) {
    if (trim(line).starts_with("```")) {
      in_fence = !in_fence;
    } else if (!in_fence) {
      outside.append(line).append("\n");
    } else {
      chunks += has_api_fields(line) ? 1 : 0;
    }
  }
  return trim(outside).empty() || chunks > most_chunks_quoted ? std::string(text) : outside;
}

bool is_framed(std::string_view text) {
  if (starts_with_any(trim(text), {"% Total ", "*   Trying ", "Note: Unnecessary use", "curl: (",
                                   ": ping", ": keep"})) {
    return true;
  }
  if (const std::string_view bar = text.substr(0, 60);
      bar.starts_with('\r') && is_only_figures(bar) &&
      bar.find_first_of("#O") != std::string_view::npos) {
    return true;
  }
  Framing framing;
  bool is_first = true;
  size_t event_bytes = 0;
  for (const std::string_view saved : lines_of(text)) {
    for (const std::string& line : framing.mend(saved)) {
      const auto [kind, data] = framing.read(line);
      const bool is_event = kind == FramedLine::Kind::done ||
                            (kind == FramedLine::Kind::event && data.starts_with('{'));
      if ((is_event && (is_first || has_api_fields(data))) ||
          (kind == FramedLine::Kind::status && (is_first || line.starts_with('<')))) {
        return true;
      }
      event_bytes += is_event ? line.size() : 0;
      is_first = is_first && kind == FramedLine::Kind::framing;
    }
  }
  return 2 * event_bytes > text.size();
}

bool is_known(const JsonRow& row, const std::optional<std::string>& field) {
  try {
    return row.json.is_object() &&
           (deltas_in(row.json, row.text) || !transcripts_in(row.json, field).empty());
  } catch (const DataError&) {
    return false;
  }
}

struct Rows {
  size_t count = 0;  // outside arrays
  size_t known_bytes = 0;
  bool opens_with_json = false;
  bool has_other_text = false;
};

Rows rows_in(std::string_view text, const std::optional<std::string>& field) {
  Rows rows;
  bool is_first = true;
  JsonSplitter splitter(true, [&](const JsonRow& row) {
    if (std::exchange(is_first, false)) {
      rows.opens_with_json = row.json.is_object() && !rows.has_other_text;
    }
    rows.count += row.is_item ? 0 : 1;
    rows.known_bytes += is_known(row, field) ? row.text.size() : 0;
  });
  size_t number = 0;
  for (const std::string_view line : lines_of(text)) {
    const bool is_other = !splitter.feed(std::string(line) + '\n', ++number).empty();
    rows.has_other_text = rows.has_other_text || is_other;
  }
  return rows;
}

// A first row that is torn, or longer than the head, shows only its keys.
bool opens_with_a_known_key(std::string_view text, const std::optional<std::string>& field) {
  const std::string name = split(field.value_or("text"), '.').front();
  const Words keys = {name, "choices", "messages", "response", "error"};
  return starts_with_any(text, {"{", "["}) && std::ranges::any_of(keys, [&](std::string_view key) {
           return text.find(fmt::format("\"{}\":", key)) != std::string_view::npos;
         });
}

// A model's own output may be JSON too. It is a container only where its name or shape says so.
bool holds_rows(const std::string& name, std::string_view text,
                const std::optional<std::string>& field) {
  const Rows rows = rows_in(text, field);
  if (2 * rows.known_bytes > text.size()) {
    return true;
  }
  if (!rows.opens_with_json) {
    return (rows.known_bytes > 0 || !rows.has_other_text) && opens_with_a_known_key(text, field);
  }
  const bool is_named_as_a_reply = ends_with_any(name, {".txt", ".md"}) && !field;
  return rows.known_bytes > 0 || (!is_named_as_a_reply && (rows.count > 1 || !rows.has_other_text));
}

bool is_a_status_phrase(std::string_view text) {
  const std::string lower = lower_case(text.substr(0, 200));
  const std::string_view words = std::string_view(lower).substr(
      std::min(lower.find_first_not_of("0123456789: "), lower.size()));
  const Words phrases = {"bad request",         "unauthorized",
                         "forbidden",           "not found",
                         "page not found",      "method not allowed",
                         "too many requests",   "internal server error",
                         "bad gateway",         "service unavailable",
                         "gateway timeout",     "gateway time-out",
                         "no healthy upstream", "upstream request timeout"};
  return std::ranges::count(phrases, words) > 0 ||
         starts_with_any(words, {"upstream connect error", "error code: "});
}

void refuse_what_is_no_reply(const std::string& name, std::string_view text) {
  const auto refuse = [](std::string_view what) {
    throw DataError(fmt::format("it is {}; if a model wrote that, give --format text", what));
  };
  if (starts_with_any(lower_case(text.substr(0, 20)), {"<!doctype html", "<html", "<head>"})) {
    refuse("an HTML page, such as a proxy sends");
  }
  if (is_a_status_phrase(text)) {
    refuse(fmt::format("a server's error ({})", excerpt(text, 60)));
  }
  if (has_api_fields(text)) {
    throw DataError(
        "it has an API's fields, and is neither JSON nor SSE; save the responses as those, or give "
        "--format text");
  }
  if (ends_with_any(name, {".csv", ".tsv"})) {
    throw DataError("it is a table; save its rows as JSONL, or give --format text");
  }
}

}  // namespace

std::string guess_format(const std::string& path, std::string_view head,
                         const std::optional<std::string>& field) {
  const std::string name = lower_case(path);
  const std::string outside = without_quotations(head);
  const std::string_view text = trim(outside);
  if (is_framed(outside)) {
    return "sse";
  }
  if (ends_with_any(name, {".jsonl", ".ndjson"})) {
    return "jsonl";
  }
  if (name.ends_with(".json") ||
      (!trim(head).starts_with("```") && holds_rows(name, text, field))) {
    return "json";
  }
  if (name.ends_with(".sse")) {
    return "sse";
  }
  refuse_what_is_no_reply(name, text);
  return "text";
}

}  // namespace quantgate::capture

#include "suites/transcripts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/chunk.hpp"
#include "runners/endpoint/sse.hpp"

namespace quantgate {
namespace {

using Take = std::function<void(const Transcript&)>;

Json parse(std::string_view text) {
  return Json::parse(with_null_for_python_floats(text));
}

std::optional<Json> parsed_if_json(std::string_view text) {
  try {
    return parse(text);
  } catch (const DataError&) {
    return std::nullopt;
  }
}

Json follow(Json value, const std::string& path) {
  if (!value[path].is_null()) {
    return value[path];
  }
  std::istringstream steps(path);
  for (std::string step; std::getline(steps, step, '.');) {
    const Json::Array items = value.items_or_none();
    const auto size = static_cast<double>(items.size());
    const double index = parse_number(step).value_or(size);
    value = index >= -size && index < size
                ? items[static_cast<size_t>(index < 0 ? index + size : index)]
                : value[step];
  }
  return value;
}

bool is_response(const Json& json) {
  return !json["choices"].items_or_none().empty();
}

std::string field_names(const Json& row) {
  std::vector<std::string> names;
  for (const auto& [name, value] : row.is_object() ? row.members() : Json::Object()) {
    names.push_back(name);
  }
  return excerpt(join(names, ", "), 200);
}

void take_row(const Json& row, Transcript transcript, const TranscriptOptions& options,
              const Take& take) {
  const Json value = row.is_text() ? row : follow(row, options.field);
  const Json id = row["id"];
  transcript.label = excerpt(id.if_integer() ? id.dump() : id.text_or(""), 80);
  // Engines give null for an empty output.
  if (value.is_text() ||
      (value.is_null() && row.is_object() && row.members().contains(options.field))) {
    transcript.reply = {.content = value.text_or(""),
                        .finish_reason = row["finish_reason"].text_or("")};
    take(transcript);
    return;
  }
  const Json response = is_response(value) ? value : row;
  if (!is_response(response)) {
    throw DataError(fmt::format(
        "it has no text under \"{}\"; name the field with --field{}, or give --format text",
        options.field, row.is_object() ? " (it has " + field_names(row) + ")" : ""));
  }
  const Json::Array choices = response["choices"].items();
  for (size_t i = 0; i < choices.size(); ++i) {
    transcript.reply = {};
    transcript.choice = i;
    add_chunk(Json(Json::Object{{"choices", Json::Array{choices[i]}}}).dump(), 0, transcript.reply);
    take(transcript);
  }
}

void read_jsonl(std::string_view text, const TranscriptOptions& options, const Take& take) {
  const std::vector<std::string_view> lines = lines_of(text);
  for (size_t i = 0; i < lines.size(); ++i) {
    try {
      if (const std::string_view line = trim(without_bom(lines[i])); !line.empty()) {
        take_row(parse(line), {i + 1}, options, take);
      }
    } catch (const DataError& error) {
      throw DataError(fmt::format("line {}: {}", i + 1, error.what()));
    }
  }
}

void read_json(const Json& document, const TranscriptOptions& options, const Take& take) {
  if (!document.is_array()) {
    take_row(document, {}, options, take);
    return;
  }
  size_t number = 0;
  for (const Json& row : document.items()) {
    try {
      take_row(row, {++number}, options, take);
    } catch (const DataError& error) {
      throw DataError(fmt::format("item {}: {}", number, error.what()));
    }
  }
}

// A capture may hold several streams, one after another.
void read_sse(std::string_view text, const Take& take) {
  std::vector<Transcript> streams;
  bool open = false;
  const auto on_event = [&](const std::string& data) {
    if (trim(data) == "[DONE]") {
      open = false;
      return;
    }
    if (!std::exchange(open, true)) {
      streams.push_back({streams.size() + 1});
    }
    try {
      add_chunk(data, 0, streams.back().reply);
    } catch (const DataError& error) {
      streams.back().problem = streams.back().problem.value_or(error.what());
    }
  };
  // A line at a time, since tools that save a stream often drop its blank lines.
  SseParser parser;
  for (const std::string_view line : lines_of(text)) {
    parser.feed(line, on_event);
    parser.feed("\n\n", on_event);
  }
  for (Transcript& stream : streams) {
    const std::string& reason = stream.reply.finish_reason;
    if (!stream.problem && (reason.empty() || reason == "abort" || reason == "error")) {
      stream.problem =
          reason.empty() ? "it has no finish_reason" : "its finish_reason is " + reason;
    }
    stream.number = streams.size() == 1 ? 0 : stream.number;
    take(stream);
  }
}

bool is_sse(std::string_view text) {
  // Comments, event names or HTTP headers may come first.
  const std::vector<std::string_view> head = lines_of(text.substr(0, 4096));
  const auto is_data = [](std::string_view line) {
    return line.starts_with("data: {") || line.starts_with("data:{");
  };
  const bool opens_right = is_data(text) || text.starts_with(':') || text.starts_with("event:") ||
                           text.starts_with("id:") || text.starts_with("HTTP/");
  return opens_right && std::any_of(head.begin(), head.end(), is_data);
}

// A model's own output may be JSON too. It is a container only where its name or shape says so.
std::string format_of(const std::string& path, std::string_view whole,
                      const TranscriptOptions& options) {
  const std::string_view text = trim(whole);
  const std::string name = lower_case(path);
  if (is_sse(text)) {
    return "sse";
  }
  if (name.ends_with(".jsonl") || name.ends_with(".ndjson")) {
    return text.starts_with('[') ? "json" : "jsonl";
  }
  const bool named_json = name.ends_with(".json");
  if (!named_json && !text.starts_with('{') && !text.starts_with('[')) {
    return "text";
  }
  const auto holds_text = [&](const Json& row) {
    return is_response(row) || !follow(row, options.field).is_null();
  };
  const std::string_view first_line = text.substr(0, text.find('\n'));
  if (const auto row = first_line == text ? std::nullopt : parsed_if_json(first_line)) {
    return holds_text(*row) || !name.ends_with(".txt") ? "jsonl" : "text";
  }
  const Json document = named_json ? Json() : parsed_if_json(text).value_or(Json());
  const Json::Array rows = document.items_or_none();
  return named_json || holds_text(rows.empty() ? document : rows.front()) ? "json" : "text";
}

}  // namespace

void read_transcripts(const std::string& path, const TranscriptOptions& options, const Take& take) {
  const std::string text = read_text_file(path);
  size_t count = 0;
  const Take counting = [&](const Transcript& transcript) {
    ++count;
    take(transcript);
  };
  const std::string format = options.format ? *options.format : format_of(path, text, options);
  try {
    if (format == "sse") {
      read_sse(text, counting);
    } else if (format == "jsonl") {
      read_jsonl(text, options, counting);
    } else if (format == "json" && !trim(text).empty()) {
      read_json(parse(text), options, counting);
    } else if (!text.empty() && format == "text") {
      counting({.reply = {.content = text}});
    }
  } catch (const DataError& error) {
    const bool has_fix = std::string_view(error.what()).find("; ") != std::string_view::npos;
    throw UsageError(fmt::format("cannot read {} as {}: {}{}", path, format, error.what(),
                                 has_fix ? "" : "; correct it, or give another --format"));
  }
  if (count == 0) {
    throw UsageError(fmt::format("{} holds no transcript; check what wrote it", path));
  }
}

}  // namespace quantgate

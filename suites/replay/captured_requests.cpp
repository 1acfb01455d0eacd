#include "suites/replay/captured_requests.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "suites/scan/json_splitter.hpp"

namespace quantgate {
namespace {

constexpr size_t most_bytes = size_t{64} << 20;
constexpr size_t most_requests = 10'000;

struct Row {
  CapturedRequest request;
  std::optional<double> start;  // in seconds
  std::optional<double> end;
};

std::string member_text(const std::string& object, std::string_view name) {
  std::string found;
  for_each_json_member(object, [&](const std::string& key, std::string_view value) {
    found = key == name ? value : found;
  });
  return found;
}

// Proxies and batch files wrap the body, some as a string, and so does our own record.
CapturedRequest request_in(std::string text) {
  for (int depth = 0; depth < 4; ++depth) {
    const Json json = Json::parse(text);
    if (!json["messages"].items_or_none().empty()) {
      return {json,
              {{"tools", member_text(text, "tools")},
               {"response_format", member_text(text, "response_format")}}};
    }
    const char* wrapper = json["body"].is_null() ? "request" : "body";
    if (!json[wrapper].is_object() && !json[wrapper].text_or("").starts_with('{')) {
      break;
    }
    text = json[wrapper].is_text() ? json[wrapper].text() : member_text(text, wrapper);
  }
  throw DataError("it has no \"messages\"");
}

// Seconds or milliseconds since 1970, or ISO 8601. The rows of one capture share their zone.
std::optional<double> time_in(const Json& row, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const std::optional<double> number = row[name].if_number()) {
      return *number > 1e11 ? *number / 1000 : *number;
    }
    if (row[name].is_text()) {
      const std::string text = replace_all(row[name].text(), "T", " ");
      std::tm parts{};
      const char* fraction = strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
      if (fraction == nullptr) {
        throw DataError(fmt::format("its \"{}\" is no time like 2026-03-01T12:00:00.25Z", name));
      }
      return static_cast<double>(timegm(&parts)) +
             (*fraction == '.' ? std::strtod(fraction, nullptr) : 0);
    }
  }
  return std::nullopt;
}

Row row_of(const capture::JsonRow& found) {
  if (found.problem) {
    throw DataError(*found.problem);
  }
  const Json& json = found.json;
  Row row{request_in(to_valid_utf8(with_null_for_python_floats(found.text))),
          time_in(json, {"start_time", "startTime", "started_at", "timestamp"}),
          time_in(json, {"end_time", "endTime", "ended_at"})};
  const std::optional<double> milliseconds = json["duration_ms"].if_number();
  if (const auto lasted = milliseconds ? *milliseconds / 1000 : json["duration"].if_number();
      lasted && row.start && !row.end) {
    row.end = *row.start + *lasted;
  }
  // These are the log's, where it keeps them beside the request's own fields.
  Json::Object body = row.request.body.members();
  for (const char* name : {"start_time", "startTime", "started_at", "timestamp", "end_time",
                           "endTime", "ended_at", "duration", "duration_ms"}) {
    body.erase(name);
  }
  row.request.body = body;
  return row;
}

std::vector<Row> rows_in(const std::string& path) {
  const std::string text = read_text_file(path, most_bytes);
  std::vector<Row> rows;
  size_t line = 0;
  const auto refuse = [&](size_t at, const std::string& why) {
    return UsageError(fmt::format(
        R"(cannot read {} at line {}: {}; give the bodies of chat requests, as in {{"messages":[...]}}, one or many)",
        path, at, why));
  };
  capture::JsonSplitter splitter(true, [&](const capture::JsonRow& found) {
    if (rows.size() == most_requests) {
      throw UsageError(
          fmt::format("{} has over {} requests; give a part of it", path, most_requests));
    }
    try {
      rows.push_back(row_of(found));
    } catch (const DataError& error) {
      throw refuse(found.line, error.what());
    }
  });
  for (const std::string_view one : lines_of(text)) {
    if (!splitter.feed(std::string(one) + '\n', ++line).empty()) {
      throw refuse(line, "it is not JSON");
    }
  }
  splitter.finish();
  if (rows.empty()) {
    throw refuse(1, "it is empty");
  }
  return rows;
}

// A later turn begins with all of an earlier one's messages.
void link_conversations(std::vector<Row>& rows) {
  std::map<size_t, size_t> by_messages;
  for (size_t i = 0; i < rows.size(); ++i) {
    size_t hash = 0;
    std::optional<size_t> turn_before;
    for (const Json& message : rows[i].request.body["messages"].items()) {
      turn_before = by_messages.contains(hash) ? by_messages.at(hash) : turn_before;
      hash = std::hash<std::string>()(std::to_string(hash) + message.dump());
    }
    by_messages[hash] = i;
    if (turn_before) {
      rows[i].request.after.push_back(*turn_before);
    }
  }
}

// They are sent in order, so each need wait only for those that ended since the one before began.
void link_by_time(std::vector<Row>& rows) {
  std::multimap<double, size_t> open;  // by its end
  for (size_t i = 0; i < rows.size(); ++i) {
    for (; !open.empty() && open.begin()->first <= rows[i].start; open.erase(open.begin())) {
      rows[i].request.after.push_back(open.begin()->second);
    }
    open.emplace(rows[i].end.value_or(0), i);
    rows[i].request.in_flight = open.size();
  }
}

}  // namespace

std::vector<CapturedRequest> read_captured_requests(const std::string& path) {
  std::vector<Row> rows = rows_in(path);
  if (std::ranges::all_of(rows, [](const Row& row) { return row.start.has_value(); })) {
    std::ranges::stable_sort(rows, {}, &Row::start);
  }
  if (std::ranges::all_of(rows, [](const Row& row) { return row.start && row.end; })) {
    link_by_time(rows);
  }
  link_conversations(rows);
  std::vector<CapturedRequest> requests;
  std::ranges::transform(rows, std::back_inserter(requests), &Row::request);
  return requests;
}

}  // namespace quantgate

#include "suites/scan/framing.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "core/text.hpp"

namespace quantgate::capture {
namespace {

using Kind = FramedLine::Kind;

constexpr size_t none = std::string_view::npos;
constexpr size_t meter_width = 78;
constexpr size_t shortest_bar = 60;
constexpr size_t longest_note = 80;
constexpr size_t longest_log_prefix = 200;

// Of the progress meter, or of the bar of `curl -#`, that the text begins with.
size_t length_of_meter(std::string_view text) {
  const std::string_view meter = text.substr(0, meter_width);
  if (meter.size() == meter_width && meter.find_first_not_of(" 0123456789.:-kMGTdh") == none &&
      std::ranges::count(meter, ':') > 1) {
    return meter_width;
  }
  const size_t bar = std::min(text.find_first_not_of(" #=O-"), text.size());
  if (bar < shortest_bar || text.find_first_of("#O") >= bar) {
    return 0;
  }
  const size_t percent = text.find_first_not_of("0123456789.", bar);
  return percent != none && text[percent] == '%' ? percent + 1 : bar;
}

// Where a note of curl's begins that runs to the end of the line.
size_t start_of_note(std::string_view line) {
  constexpr auto notes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"{ [", " bytes data]"},
                                                                    {"} [", " bytes data]"},
                                                                    {"* Connection #", " intact"},
                                                                    {"* TLSv1", "):"},
                                                                    {"* Closing connection", ""}});
  const size_t from = line.size() - std::min(line.size(), longest_note);
  for (const auto& [opening, ending] : notes) {
    const size_t start = line.find(opening, from);
    if (start != none && line.ends_with(ending) && line.find('"', start) == none) {
      return start;
    }
  }
  return none;
}

bool is_framing(std::string_view line) {
  constexpr auto openings =
      std::to_array<std::string_view>({":", "event:", "id:", "retry:", "* ", "< ", "> ", "% Total",
                                       "Dload ", "Note: ", "Warning: "});
  return line.empty() || line == "<" || line == ">" || line == "*" ||
         std::ranges::any_of(openings, [&](std::string_view one) { return line.starts_with(one); });
}

bool is_header(std::string_view line) {
  const auto* end = std::ranges::find_if(
      line, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_'; });
  return end != line.end() && *end == ':';
}

// A logger may have put a time or a name before it.
size_t start_of_data(std::string_view line) {
  if (line.starts_with("data:")) {
    return 0;
  }
  const std::string_view prefix =
      line.substr(0, std::min(line.find_first_of("{\""), longest_log_prefix));
  const size_t start = prefix.find(" data:");
  const std::string_view data = start == none ? "" : trim(line.substr(start + 6));
  return data.starts_with("{\"") || data == "[DONE]" ? start + 1 : none;
}

}  // namespace

std::vector<std::string> Framing::mend(std::string_view line) {
  line = without_bom(line.substr(0, line.size() - (line.ends_with('\n') ? 1 : 0)));
  std::string text;
  bool ends_in_a_note = false;
  for (const std::string& part : split(line, '\r')) {
    const bool continues_a_torn_line = text.empty() && !torn_.empty();
    const size_t meter = continues_a_torn_line ? 0 : length_of_meter(part);
    text += meter > 0 ? part.substr(meter) : '\r' + part;
    ends_in_a_note = meter > 0 && part.size() == meter;
  }
  text.erase(0, text.starts_with('\r') ? 1 : 0);
  if (const size_t note = start_of_note(text); note != none) {
    text.resize(note);
    ends_in_a_note = true;
  }
  torn_ += text;
  return ends_in_a_note ? std::vector<std::string>() : split(std::exchange(torn_, ""), '\r');
}

// As it is copied from a terminal, with its body.
bool Framing::is_of_the_command(std::string_view line) {
  if (!in_command_ && !line.starts_with("curl ") && !line.starts_with("$ curl ")) {
    return false;
  }
  in_quotes_ = in_quotes_ != (std::ranges::count(line, '\'') % 2 == 1);
  in_command_ = in_quotes_ || line.ends_with('\\');
  return true;
}

FramedLine Framing::read(std::string_view line) {
  const std::string_view text = trim(line);
  if (text.starts_with("HTTP/") || text.starts_with("< HTTP/")) {
    in_headers_ = true;
    in_command_ = in_quotes_ = false;
    return {Kind::status, trim(text.substr(std::min(text.find(' ', 2), text.size())))};
  }
  if (const size_t start = start_of_data(text); start != none) {
    in_headers_ = in_command_ = in_quotes_ = false;
    const std::string_view data = trim(text.substr(start + 5));
    if (data.starts_with("[DONE]")) {
      return {Kind::done, data.substr(6)};
    }
    return {data.empty() ? Kind::framing : Kind::event, data};
  }
  if (is_of_the_command(text) || is_framing(text) ||
      (in_headers_ && is_header(text) && !text.starts_with("curl:"))) {
    return {};
  }
  in_headers_ = false;
  return {Kind::body, line};
}

bool is_only_figures(std::string_view line) {
  return line.find_first_not_of("0123456789abcdefABCDEF :.-+TZ#=O%\r\n") == none;
}

}  // namespace quantgate::capture

#include "runners/endpoint/sse.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

void SseParser::feed(std::string_view bytes, const std::function<void(std::string&)>& on_event) {
  size_t newline = bytes.find('\n');
  for (size_t at = 0; at < bytes.size();) {
    newline = newline < at ? bytes.find('\n', at) : newline;
    if (std::exchange(after_carriage_return_, false) && newline == at) {
      ++at;
      continue;
    }
    const size_t end = std::min({newline, bytes.substr(0, newline).find('\r', at), bytes.size()});
    if (line_.size() + data_.size() + end - at > max_event_bytes) {
      throw DataError(fmt::format("an event is over the limit of {} MiB", max_event_bytes >> 20));
    }
    line_ += bytes.substr(at, end - at);
    at = end + 1;
    if (end == bytes.size()) {
      break;
    }
    after_carriage_return_ = bytes[end] == '\r';
    if (bare_lines_) {
      data_ = trim(std::exchange(line_, ""));
    }
    if (line_.empty() && !data_.empty()) {
      on_event(data_);
      data_.clear();
    }
    take_line(without_bom(line_));
    line_.clear();
  }
}

void SseParser::take_line(std::string_view line) {
  constexpr std::string_view field = "data:";
  if (line.starts_with(field)) {
    data_ += data_.empty() ? "" : "\n";
    data_ += trim(line.substr(field.size()));
  }
}

}  // namespace quantgate

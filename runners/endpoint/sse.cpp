#include "runners/endpoint/sse.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

std::vector<std::string> SseParser::feed(std::string_view bytes) {
  std::vector<std::string> events;
  for (const char byte : bytes) {
    const bool ends_crlf = std::exchange(after_carriage_return_, byte == '\r') && byte == '\n';
    if (byte != '\r' && byte != '\n') {
      line_ += byte;
    } else if (!ends_crlf) {
      end_line(events);
    }
    if (line_.size() + data_.size() > max_event_bytes) {
      throw DataError(fmt::format("an event is over the limit of {} MiB", max_event_bytes >> 20));
    }
  }
  return events;
}

void SseParser::end_line(std::vector<std::string>& events) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  constexpr std::string_view field = "data:";
  std::string_view line = line_;
  line.remove_prefix(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  if (line.empty() && !data_.empty()) {
    events.push_back(std::exchange(data_, ""));
  } else if (line.starts_with(field)) {
    data_ += data_.empty() ? "" : "\n";
    data_ += trim(line.substr(field.size()));
  }
  line_.clear();
}

}  // namespace quantgate

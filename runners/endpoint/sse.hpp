#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace quantgate {

// Server-sent events, from bytes that may be split anywhere.
class SseParser {
 public:
  static constexpr size_t max_event_bytes = size_t{1} << 20;

  // Gives the data of each event that these bytes complete. Throws DataError past the limit.
  void feed(std::string_view bytes, const std::function<void(std::string& data)>& on_event);

 private:
  void take_line(std::string_view line);

  std::string line_;  // the start of one whose end has not come
  std::string data_;
  bool after_carriage_return_ = false;
};

}  // namespace quantgate

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// Server-sent events, from bytes that may be split anywhere.
class SseParser {
 public:
  static constexpr size_t max_event_bytes = size_t{1} << 20;

  // The data of each event that these bytes complete. Throws DataError past the limit.
  std::vector<std::string> feed(std::string_view bytes);

 private:
  void end_line(std::vector<std::string>& events);

  std::string line_;
  std::string data_;
  bool after_carriage_return_ = false;
};

}  // namespace quantgate

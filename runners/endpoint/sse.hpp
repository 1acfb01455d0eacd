#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace quantgate {

// Server-sent events, from bytes that may be split anywhere.
class SseParser {
 public:
  // With `bare_lines`, each line is an event, as in Ollama's own API.
  explicit SseParser(bool bare_lines = false) : bare_lines_(bare_lines) {}

  static constexpr size_t max_event_bytes = size_t{1} << 20;

  // Gives the data of each event that these bytes complete. Throws DataError past the limit.
  void feed(std::string_view bytes, const std::function<void(std::string& data)>& on_event);

 private:
  void take_line(std::string_view line);

  bool bare_lines_;
  std::string line_;  // the start of one whose end has not come
  std::string data_;
  bool after_carriage_return_ = false;
};

}  // namespace quantgate

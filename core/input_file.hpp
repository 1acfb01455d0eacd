#pragma once

#include <fstream>
#include <string>
#include <string_view>

namespace quantgate {

// A file or a pipe, read once from its start, and held only a piece at a time. A view is good until
// the next call. Failures throw UsageError.
class InputFile {
 public:
  explicit InputFile(std::string path);

  // What comes next, which is left to be taken. Fewer bytes only at the end.
  std::string_view peek(size_t bytes);

  // With its line end, or else the next `most` bytes of it. Empty at the end.
  std::string_view take_line(size_t most);

  // `limit` is a whole number of MiB.
  std::string take_rest(size_t limit);

  // Refuses a compressed, binary or UTF-16 file by its first bytes, and drops a byte order mark.
  void begin_text();

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(taken_); }
  bool read_more();

  std::string path_;
  std::ifstream file_;
  std::string buffer_;
  size_t taken_ = 0;
};

}  // namespace quantgate

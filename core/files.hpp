#pragma once

#include <string>
#include <string_view>

namespace quantgate {

inline constexpr size_t max_file_bytes = size_t{256} << 20;

// Throws std::system_error, from errno, unless it did.
void check_system_call(bool succeeded);

// An open file descriptor. Failures throw std::system_error.
class File {
 public:
  File(const std::string& path, int open_flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }

  // Returns once the bytes are on disk.
  void write_durably(std::string_view bytes) const;
  void truncate(size_t size) const;

  // False when another process holds the lock. It ends with this process, however that ends.
  bool try_lock() const;

 private:
  int descriptor_;
};

// Throws UsageError when the file is unreadable or larger than `limit`, a whole number of MiB.
std::string read_file(const std::string& path, size_t limit = max_file_bytes);

// For what we wrote ourselves: a large sample makes a large record, which must open again. A device
// or a pipe has no size to check first, and keeps the usual limit. A large file that is neither a
// record nor a journal is refused from its first bytes.
std::string read_record_file(const std::string& path);

// As read_file(), without a byte order mark. What is not text is a UsageError.
std::string read_text_file(const std::string& path, size_t limit = max_file_bytes);

// A reader sees the old content or the new, never a mixture. Throws std::system_error.
void write_file_atomically(const std::string& path, std::string_view content);

}  // namespace quantgate

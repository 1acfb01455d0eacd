#include "core/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

void check_system_call(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

File::File(const std::string& path, int open_flags)
    : descriptor_(open(path.c_str(), open_flags | O_CLOEXEC, 0666)) {
  check_system_call(descriptor_ >= 0);
}

File::~File() {
  close(descriptor_);
}

void File::write_durably(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    check_system_call(written >= 0);
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  check_system_call(fdatasync(descriptor_) == 0);
}

void File::truncate(size_t size) const {
  check_system_call(ftruncate(descriptor_, static_cast<off_t>(size)) == 0);
}

bool File::try_lock() const {
  // A file system without locks is no reason to refuse a run.
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

std::string read_file(const std::string& path, size_t limit) {
  std::error_code not_regular;
  const uintmax_t size = std::filesystem::file_size(path, not_regular);
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::array<char, 65536> piece{};
  while (file) {
    file.read(piece.data(), piece.size());
    content.append(piece.data(), static_cast<size_t>(file.gcount()));
    if (content.size() > limit || (!not_regular && size > limit)) {
      throw UsageError(fmt::format(
          "{} is over the limit of {} MiB; check that it is the right file", path, limit >> 20));
    }
  }
  if (!file.eof()) {
    throw UsageError(fmt::format("cannot read {}: {}; check the path", path, std::strerror(errno)));
  }
  return content;
}

std::string read_record_file(const std::string& path) {
  constexpr size_t max_record_bytes = size_t{8} << 30;
  std::error_code missing;
  return read_file(
      path, std::filesystem::is_regular_file(path, missing) ? max_record_bytes : max_file_bytes);
}

std::string read_text_file(const std::string& path, size_t limit) {
  std::string text = read_file(path, limit);
  if (text.starts_with("\x1F\x8B") || text.starts_with("\x28\xB5\x2F\xFD")) {
    throw UsageError(fmt::format("{} is compressed; unpack it first", path));
  }
  // A model may write a NUL, but hardly as one of its first two characters.
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') < 4) {
    throw UsageError(fmt::format("{} is UTF-16, or not text; save it as UTF-8", path));
  }
  return text.erase(0, text.size() - without_bom(text).size());
}

void write_file_atomically(const std::string& path, std::string_view content) {
  const std::string temporary = fmt::format("{}.{}.tmp", path, getpid());
  try {
    File(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW).write_durably(content);
    check_system_call(std::rename(temporary.c_str(), path.c_str()) == 0);
  } catch (const std::system_error&) {
    std::remove(temporary.c_str());
    throw;
  }
}

}  // namespace quantgate

#include "core/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/input_file.hpp"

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
  return InputFile(path).take_rest(limit);
}

std::string read_text_file(const std::string& path, size_t limit) {
  InputFile file(path);
  file.begin_text();
  return file.take_rest(limit);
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

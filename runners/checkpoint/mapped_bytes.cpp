#include "runners/checkpoint/mapped_bytes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/errors.hpp"

namespace quantgate {

MappedBytes::MappedBytes(const std::string& path, size_t offset, size_t size) {
  if (size == 0) {
    return;
  }
  const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status {};
  const bool readable = file >= 0 && fstat(file, &status) == 0;
  // Touching a mapping past its file's end would kill the process.
  const bool whole = readable && static_cast<size_t>(status.st_size) >= offset + size;
  mapping_ = whole ? mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file,
                          static_cast<off_t>(offset - lead))
                   : MAP_FAILED;
  const int error = errno;
  if (file >= 0) {
    close(file);
  }
  if (mapping_ == MAP_FAILED) {
    throw RunError(
        readable && !whole
            ? fmt::format("{} has shrunk; wait until it is written, and run this again", path)
            : fmt::format("cannot read {}: {}; check the file", path, std::strerror(error)));
  }
  mapped_ = lead + size;
  bytes_ = {static_cast<const uint8_t*>(mapping_) + lead, size};
}

MappedBytes::~MappedBytes() {
  if (mapped_ > 0) {
    munmap(mapping_, mapped_);
  }
}

}  // namespace quantgate

#include "runners/checkpoint/mapped_bytes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "core/errors.hpp"
#include "core/files.hpp"

namespace quantgate {

MappedBytes::MappedBytes(const std::string& path, size_t offset, size_t size) try {
  const File file(path, O_RDONLY);
  struct stat status {};
  check_system_call(fstat(file.descriptor(), &status) == 0);
  // Touching a mapping past its file's end would kill the process.
  if (static_cast<size_t>(status.st_size) < offset + size) {
    throw RunError(
        fmt::format("{} has shrunk; wait until it is written, and run this again", path));
  }
  if (size == 0) {
    return;
  }
  const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, file.descriptor(),
                     static_cast<off_t>(offset - lead));
  check_system_call(start != MAP_FAILED);
  mapping_ = {static_cast<uint8_t*>(start), lead + size};
  bytes_ = mapping_.subspan(lead);
} catch (const std::system_error& error) {
  throw RunError(fmt::format("cannot read {}: {}; check the file", path, error.code().message()));
}

MappedBytes::~MappedBytes() {
  if (!mapping_.empty()) {
    munmap(mapping_.data(), mapping_.size());
  }
}

}  // namespace quantgate

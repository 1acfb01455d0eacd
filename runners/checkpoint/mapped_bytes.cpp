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
namespace {

// Below this, changing the page tables costs more than a copy, and stalls other threads too.
constexpr size_t smallest_mapping = size_t{64} << 10;

// Linux cuts a request to read ahead down to the device's window, which is at least this.
constexpr size_t read_ahead_step = size_t{128} << 10;

}  // namespace

MappedBytes::MappedBytes(const std::string& path, size_t offset, size_t size) try {
  const File file(path, O_RDONLY);
  struct stat status {};
  check_system_call(fstat(file.descriptor(), &status) == 0);
  // Touching a mapping past its file's end would kill the process.
  if (static_cast<size_t>(status.st_size) < offset + size) {
    throw RunError(
        fmt::format("{} has shrunk; wait until it is written, and run this again", path));
  }
  if (size < smallest_mapping) {
    copy_.resize(size);
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
    check_system_call(pread(file.descriptor(), copy_.data(), size, static_cast<off_t>(offset)) ==
                      std::ssize(copy_));
    bytes_ = copy_;
    return;
  }
  const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, file.descriptor(),
                     static_cast<off_t>(offset - lead));
  check_system_call(start != MAP_FAILED);
  mapping_ = {static_cast<uint8_t*>(start), lead + size};
  bytes_ = mapping_.subspan(lead);
  // Scales lie between weights eight times their size, which the usual read-around would fetch.
  madvise(start, mapping_.size(), MADV_RANDOM);
  for (size_t at = 0; at < mapping_.size(); at += read_ahead_step) {
    madvise(&mapping_[at], std::min(read_ahead_step, mapping_.size() - at), MADV_WILLNEED);
  }
} catch (const std::system_error& error) {
  throw RunError(fmt::format("cannot read {}: {}; check the file", path, error.code().message()));
}

MappedBytes::~MappedBytes() {
  if (!mapping_.empty()) {
    munmap(mapping_.data(), mapping_.size());
  }
}

}  // namespace quantgate

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace quantgate {

// A part of a file, mapped for as long as the object lasts.
class MappedBytes {
 public:
  // Throws RunError if the file cannot be read, or no longer has those bytes.
  MappedBytes(const std::string& path, size_t offset, size_t size);
  MappedBytes(const MappedBytes&) = delete;
  MappedBytes& operator=(const MappedBytes&) = delete;
  ~MappedBytes();

  std::span<const uint8_t> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  std::span<uint8_t> mapping_;
  std::span<const uint8_t> bytes_;
};

}  // namespace quantgate

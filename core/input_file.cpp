#include "core/input_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

using namespace std::string_view_literals;

constexpr size_t piece_bytes = 65536;

struct Signature {
  std::string_view bytes;
  size_t offset = 0;
};

// gzip, zstd, xz, bzip2, zip, lz4, 7z and tar.
constexpr auto archives = std::to_array<Signature>({{"\x1F\x8B"},
                                                    {"\x28\xB5\x2F\xFD"},
                                                    {"\xFD\x37zXZ"},
                                                    {"1AY&SY", 4},
                                                    {"PK\x03\x04"},
                                                    {"\x04\x22\x4D\x18"},
                                                    {"7z\xBC\xAF"},
                                                    {"ustar\0"sv, 257},
                                                    {"ustar  \0"sv, 257}});

// These may hold enough plain text to be taken for it. The last two are Python's pickles.
constexpr auto containers = std::to_array<Signature>({{"PAR1\x15"},
                                                      {"ARROW1\0"sv},
                                                      {"\xFF\xFF\xFF\xFF"},
                                                      {"SQLite format 3\0"sv},
                                                      {"%PDF-"},
                                                      {"GGUF\x03"},
                                                      {"\x80\x04"},
                                                      {"\x80\x05"}});

bool has_any(std::string_view head, std::span<const Signature> signatures) {
  return std::ranges::any_of(signatures, [&](const Signature& one) {
    return head.substr(std::min(one.offset, head.size())).starts_with(one.bytes);
  });
}

// A broken model may write many control characters, or many broken ones. Packed data has both.
bool is_packed_data(std::string_view head) {
  size_t controls = 0;
  size_t broken = 0;
  for (std::string_view rest = head; !rest.empty();) {
    const auto [code_point, length] = first_character(rest);
    broken += length == 0 ? 1 : 0;
    controls += length == 1 && code_point < ' ' && !trim(rest.substr(0, 1)).empty() ? 1 : 0;
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return std::min(controls, broken) * 25 > head.size();
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary) {
  read_more();
}

bool InputFile::read_more() {
  buffer_.erase(0, std::exchange(taken_, 0));
  const size_t size = buffer_.size();
  buffer_.resize(size + piece_bytes);
  file_.read(&buffer_[size], piece_bytes);
  buffer_.resize(size + static_cast<size_t>(file_.gcount()));
  if (!file_ && !file_.eof()) {
    throw UsageError(
        fmt::format("cannot read {}: {}; check the path", path_, std::strerror(errno)));
  }
  return buffer_.size() > size;
}

std::string_view InputFile::peek(size_t bytes) {
  while (unread().size() < bytes && read_more()) {
  }
  return unread().substr(0, bytes);
}

std::string_view InputFile::take_line(size_t most) {
  size_t end = unread().find('\n');
  for (size_t searched = unread().size();
       end == std::string_view::npos && searched < most && read_more();
       searched = unread().size()) {
    end = unread().find('\n', searched);
  }
  const std::string_view line = unread().substr(0, std::min(end, most - 1) + 1);
  taken_ += line.size();
  return line;
}

std::string InputFile::take_rest(size_t limit) {
  std::error_code not_regular;
  const uintmax_t size = std::filesystem::file_size(path_, not_regular);
  if ((!not_regular && size > limit) || peek(limit + 1).size() > limit) {
    throw UsageError(fmt::format("{} is over the limit of {} MiB; check that it is the right file",
                                 path_, limit >> 20));
  }
  buffer_.erase(0, std::exchange(taken_, 0));
  return std::exchange(buffer_, {});
}

void InputFile::begin_text() {
  const std::string_view head = peek(4096);
  if (has_any(head, archives)) {
    throw UsageError(fmt::format("{} is compressed; unpack it first", path_));
  }
  // A model may write a NUL, but hardly as one of its first two characters.
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF") || head.find('\0') < 4) {
    throw UsageError(fmt::format("{} is UTF-16, or not text; save it as UTF-8", path_));
  }
  if (has_any(head, containers) || is_packed_data(head)) {
    throw UsageError(fmt::format("{} is binary, not text; save its text as UTF-8", path_));
  }
  taken_ += head.size() - without_bom(head).size();
}

}  // namespace quantgate

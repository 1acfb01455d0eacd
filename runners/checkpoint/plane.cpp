#include "runners/checkpoint/plane.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <system_error>

#include "core/errors.hpp"
#include "reference/encoding.hpp"
#include "reference/scale_layout.hpp"
#include "runners/checkpoint/gguf.hpp"

namespace quantgate {
namespace {

// Under this many bytes to skip in each line, one read of them all beats a read for each.
constexpr size_t cheap_gap = 2048;

// Linux cuts a request to read ahead down to the device's window, which is at least this.
constexpr off_t read_ahead_step = off_t{128} << 10;

// Codes are unpacked past a line's last byte, and then dropped.
constexpr size_t spare_bytes = 8;

template <class Code>
Code load(const uint8_t* bytes) {
  Code code;  // a tensor need not be aligned
  std::memcpy(&code, bytes, sizeof code);
  return code;
}

template <class Code, class Decode>
void decode_each(const uint8_t* __restrict codes, std::span<float> values, Decode decode) {
  float* __restrict out = values.data();
  const size_t count = values.size();
  size_t i = 0;
  // A fixed count lets the compiler use SIMD.
  for (; i + 16 <= count; i += 16) {
    for (size_t j = 0; j < 16; ++j) {
      out[i + j] = static_cast<float>(decode(load<Code>(codes + (i + j) * sizeof(Code))));
    }
  }
  for (; i < count; ++i) {
    out[i] = static_cast<float>(decode(load<Code>(codes + i * sizeof(Code))));
  }
}

std::array<float, 256> table_of(const Plane& plane) {
  std::array<float, 256> table{};
  const size_t codes = size_t{1} << plane.bits;
  if (plane.coding == Coding::e2m1 || plane.coding == Coding::e4m3 ||
      plane.coding == Coding::e5m2) {
    const Element fp8 = plane.coding == Coding::e4m3 ? Element::fp8_e4m3 : Element::fp8_e5m2;
    std::ranges::copy(values_of(plane.coding == Coding::e2m1 ? Element::fp4 : fp8), table.begin());
    return table;
  }
  for (size_t code = 0; code < codes; ++code) {
    const bool negative = plane.coding == Coding::signed_int && code >= codes / 2;
    table.at(code) = plane.coding == Coding::e8m0
                         ? static_cast<float>(decode_e8m0(static_cast<uint8_t>(code)))
                         : static_cast<float>(code) - static_cast<float>(negative ? codes : 0);
  }
  return table;
}

void unpack(const Plane& plane, const float* table, const uint8_t* codes, std::span<float> values) {
  if (plane.bits == 8) {
    decode_each<uint8_t>(codes, values, [&](uint8_t code) { return table[code]; });
  } else if (plane.bits == 4) {
    constexpr std::array<uint32_t, 8> in_order = {0, 4, 8, 12, 16, 20, 24, 28};
    constexpr std::array<uint32_t, 8> awq = {0, 16, 4, 20, 8, 24, 12, 28};
    const uint32_t* shifts = plane.awq_order ? awq.data() : in_order.data();
    for (size_t i = 0; i < values.size(); i += 8) {
      const auto word = load<uint32_t>(codes + i / 2);
      for (size_t j = 0; j < std::min<size_t>(8, values.size() - i); ++j) {
        values[i + j] = table[word >> shifts[j] & 0xF];
      }
    }
  } else {
    for (size_t i = 0, bit = 0; i < values.size(); ++i, bit += plane.bits) {
      values[i] = table[load<uint16_t>(codes + bit / 8) >> bit % 8 & ((1U << plane.bits) - 1)];
    }
  }
}

std::vector<float> transpose(const std::vector<float>& values, size_t rows, size_t columns) {
  constexpr size_t side = 16;
  std::vector<float> result(values.size());
  for (size_t top = 0; top < rows; top += side) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = top; row < std::min(top + side, rows); ++row) {
        result[column * rows + row] = values[row * columns + column];
      }
    }
  }
  return result;
}

File open_shard(const std::string& path) try {
  return {path, O_RDONLY};
} catch (const std::system_error& error) {
  throw RunError(fmt::format("cannot read {}: {}; check the file", path, error.code().message()));
}

}  // namespace

std::optional<Coding> float_coding(std::string_view dtype) {
  static const std::map<std::string_view, Coding> codings = {
      {"F64", Coding::f64},     {"F32", Coding::f32},      {"F16", Coding::f16},
      {"BF16", Coding::bf16},   {"F8_E4M3", Coding::e4m3}, {"F8_E5M2", Coding::e5m2},
      {"F8_E8M0", Coding::e8m0}};
  const auto found = codings.find(dtype);
  return found == codings.end() ? std::nullopt : std::optional(found->second);
}

Plane Plane::flat(const StoredTensor& tensor, Coding coding) {
  return {&tensor, coding, dtype_bits(tensor.dtype), 1, element_count(tensor.shape), 1};
}

PlaneReader::PlaneReader(const Checkpoint& checkpoint, const Plane& plane)
    : checkpoint_(checkpoint),
      plane_(plane),
      file_(open_shard(checkpoint.path_of(plane.tensor->shard))) {
  if (plane.bits <= 8 && plane.coding != Coding::ggml) {
    table_ = table_of(plane);
  }
  // Scales lie between weights eight times their size, which reading ahead would fetch.
  posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_RANDOM);
}

void PlaneReader::read_into(uint8_t* place, size_t offset, size_t size) const {
  const StoredTensor& tensor = *plane_.tensor;
  if (offset + size > tensor.size) {
    throw std::out_of_range("a read passes its tensor's end");
  }
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(file_.descriptor(), place + done, size - done,
                              static_cast<off_t>(tensor.offset + offset + done));
    if (got <= 0) {
      throw RunError(
          fmt::format("cannot read {}: {}; wait until it is written, or download it again",
                      checkpoint_.path_of(tensor.shard),
                      got == 0 ? "it has shrunk" : std::generic_category().message(errno)));
    }
    done += got;
  }
}

std::span<const uint8_t> PlaneReader::bytes(size_t offset, size_t size) {
  buffer_.resize(std::max(buffer_.size(), size + spare_bytes));
  read_into(buffer_.data(), offset, size);
  return std::span(buffer_).first(size);
}

// `size` bytes from `start` in each line. Sets how far apart they then are.
std::span<const uint8_t> PlaneReader::gather(size_t first_line, size_t lines, size_t line_bytes,
                                             size_t start, size_t size, size_t& stride) {
  const size_t offset = first_line * line_bytes + start;
  if (line_bytes - size <= cheap_gap) {
    stride = line_bytes;
    return bytes(offset, (lines - 1) * line_bytes + size);
  }
  // The rest of these lines is wanted next, and a disk is slow to give it in slivers.
  for (size_t at = 0; start == 0 && at < lines * line_bytes; at += read_ahead_step) {
    posix_fadvise(file_.descriptor(), static_cast<off_t>(plane_.tensor->offset + offset + at),
                  read_ahead_step, POSIX_FADV_WILLNEED);
  }
  stride = size;
  buffer_.resize(std::max(buffer_.size(), lines * size + spare_bytes));
  for (size_t line = 0; line < lines; ++line) {
    read_into(&buffer_[line * size], offset + line * line_bytes, size);
  }
  return std::span(buffer_).first(lines * size);
}

void PlaneReader::decode(const uint8_t* codes, std::span<float> values) const {
  if (plane_.coding == Coding::ggml) {
    checkpoint_.ggml->find(plane_.tensor->dtype)->decode(codes, values.data(), std::ssize(values));
  } else if (plane_.bits <= 8) {
    unpack(plane_, table_.data(), codes, values);
  } else if (plane_.coding == Coding::bf16) {
    decode_each<uint16_t>(codes, values,
                          [](uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16); });
  } else if (plane_.coding == Coding::f16) {
    decode_each<uint16_t>(codes, values, [table = values_of(Element::float16)](uint16_t code) {
      return table[code];
    });
  } else if (plane_.coding == Coding::f32) {
    decode_each<float>(codes, values, std::identity());
  } else if (plane_.coding == Coding::f64) {
    decode_each<double>(codes, values, std::identity());
  } else if (plane_.bits == 32) {
    decode_each<int32_t>(codes, values, std::identity());
  } else {
    decode_each<int64_t>(codes, values, std::identity());
  }
}

// In `stored`, rows are lines.
std::vector<float> PlaneReader::read_along(size_t expert, const Window& stored) {
  const size_t lines = plane_.transposed ? plane_.columns : plane_.rows;
  const size_t length = plane_.transposed ? plane_.rows : plane_.columns;
  const size_t line_bytes = plane_.tensor->size / plane_.experts / lines;
  // The fewest codes that start on a word, and their bytes.
  size_t unit = plane_.bits < 8 ? 32 : 1;
  size_t unit_bytes = unit * plane_.bits / 8;
  if (plane_.coding == Coding::ggml) {
    const GgmlTypes::Type* type = checkpoint_.ggml->find(plane_.tensor->dtype);
    unit = type->block_values;
    unit_bytes = type->block_bytes;
  }
  const size_t lead = stored.column % unit;
  const size_t count =
      std::min(round_up(lead + stored.columns, unit), length - stored.column + lead);
  const size_t start = stored.column / unit * unit_bytes;
  const size_t size = std::min(round_up(count, unit) / unit * unit_bytes, line_bytes - start);
  size_t stride = 0;
  const uint8_t* codes =
      gather(expert * lines + stored.row, stored.rows, line_bytes, start, size, stride).data();
  std::vector<float> values(stored.rows * stored.columns);
  if (count == stored.columns && count % unit == 0 && stride == count / unit * unit_bytes) {
    decode(codes, values);
    return values;
  }
  std::vector<float> whole_units(count);
  for (size_t line = 0; line < stored.rows; ++line) {
    decode(codes + line * stride, whole_units);
    std::copy_n(&whole_units[lead], stored.columns, &values[line * stored.columns]);
  }
  return values;
}

std::vector<float> PlaneReader::read_across(size_t expert, const Window& stored) {
  const size_t word = plane_.word_across_lines;
  const size_t word_bits = 8 * word;
  const size_t line_bytes = (plane_.transposed ? plane_.rows : plane_.columns) * word;
  const size_t first = stored.row * plane_.bits / word_bits;
  const size_t last = ((stored.row + stored.rows) * plane_.bits - 1) / word_bits;
  size_t stride = 0;
  const uint8_t* words =
      gather(expert * (plane_.tensor->size / plane_.experts / line_bytes) + first, last - first + 1,
             line_bytes, stored.column * word, stored.columns * word, stride)
          .data();
  const float* table = table_.data();
  const uint32_t mask = (1U << plane_.bits) - 1;
  std::vector<float> values(stored.rows * stored.columns);
  for (size_t line = 0; line < stored.rows; ++line) {
    const size_t bit = (stored.row + line) * plane_.bits;
    const size_t shift = bit % word_bits;
    const uint8_t* low = words + (bit / word_bits - first) * stride;
    const bool straddles = shift + plane_.bits > word_bits;  // at 3 bits, a code can
    for (size_t i = 0; i < stored.columns; ++i) {
      uint32_t code = load<uint32_t>(low + i * word) >> shift;
      code |= straddles ? load<uint32_t>(low + stride + i * word) << (word_bits - shift) : 0;
      values[line * stored.columns + i] = table[code & mask];
    }
  }
  return values;
}

std::vector<float> PlaneReader::read(size_t expert, const Window& window) {
  if (window.rows == 0 || window.columns == 0) {
    return {};
  }
  const Window stored =
      plane_.transposed ? Window{window.column, window.columns, window.row, window.rows} : window;
  expert = plane_.experts == 1 ? 0 : expert;
  std::vector<float> values =
      plane_.word_across_lines == 0 ? read_along(expert, stored) : read_across(expert, stored);
  return plane_.transposed && window.rows > 1 && window.columns > 1
             ? transpose(values, stored.rows, stored.columns)
             : std::move(values);
}

std::vector<float> read_small(const Checkpoint& checkpoint, const StoredTensor& tensor) {
  const Plane plane = Plane::flat(tensor, float_coding(tensor.dtype).value_or(Coding::signed_int));
  return PlaneReader(checkpoint, plane).read(0, {0, plane.rows, 0, 1});
}

}  // namespace quantgate

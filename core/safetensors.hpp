#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The safetensors format: a header's length in 8 bytes, the header in JSON, and the tensors' bytes.
// Readers throw DataError, and trust nothing that a header says.
namespace quantgate {

inline constexpr size_t safetensors_prefix = 8;
inline constexpr size_t max_safetensors_header = 100'000'000;  // the format's own limit

using TensorShape = std::vector<size_t>;
using TensorMetadata = std::map<std::string, std::string>;

// Of a type such as "BF16". 0 if the format has no such type.
size_t dtype_bits(std::string_view dtype);

size_t element_count(const TensorShape& shape);
std::string describe(const TensorShape& shape);  // "[576, 36]"

// Where a tensor lies, counted from the end of the header.
struct TensorEntry {
  std::string dtype;
  TensorShape shape;
  size_t offset = 0;
  size_t size = 0;
};

// The header's length, from the first bytes of a file of `file_size`.
size_t safetensors_header_size(std::span<const uint8_t> start, size_t file_size);

// Visits each tensor, and checks that together they fill `data_size` bytes exactly.
TensorMetadata read_safetensors_header(
    std::string_view header, size_t data_size,
    const std::function<void(const std::string& name, TensorEntry)>& visit);

struct Tensor {
  std::string dtype;
  TensorShape shape;
  std::vector<uint8_t> bytes;

  template <class Values>
  static Tensor of(std::string dtype, TensorShape shape, const Values& values) {
    const auto* first = reinterpret_cast<const uint8_t*>(values.data());
    return {std::move(dtype), std::move(shape), {first, first + std::span(values).size_bytes()}};
  }

  template <class T>
  std::vector<T> as() const {
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) {
      std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
    }
    return values;
  }
};

using Tensors = std::map<std::string, Tensor>;

// Whole files in memory.
std::string to_safetensors(const Tensors& tensors, const TensorMetadata& metadata = {});
Tensors from_safetensors(std::string_view file, TensorMetadata* metadata = nullptr);

}  // namespace quantgate

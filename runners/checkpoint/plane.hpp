#pragma once

#include <array>
#include <span>

#include "core/files.hpp"
#include "runners/checkpoint/checkpoint.hpp"

namespace quantgate {

enum class Coding { f64, f32, f16, bf16, e4m3, e5m2, e8m0, e2m1, signed_int, unsigned_int, ggml };

// Of a floating-point dtype of 8 bits or more.
std::optional<Coding> float_coding(std::string_view dtype);

// Some rows and columns of a matrix. Rows are a linear layer's outputs.
struct Window {
  size_t row = 0;
  size_t rows = 0;
  size_t column = 0;
  size_t columns = 0;
};

// How a tensor stores one matrix for each expert. A line is what lies together in the file.
struct Plane {
  const StoredTensor* tensor = nullptr;
  Coding coding = Coding::f32;
  size_t bits = 32;
  size_t experts = 1;  // 1 also where all experts share it
  size_t rows = 0;
  size_t columns = 0;
  bool transposed = false;  // its lines are columns

  // If not 0, each word of this many bytes packs the codes of neighbouring lines.
  size_t word_across_lines = 0;
  bool awq_order = false;

  // All of a tensor's values, as one column.
  static Plane flat(const StoredTensor& tensor, Coding coding);
};

// One open tensor, for one thread. Throws RunError if its file can no longer be read.
class PlaneReader {
 public:
  PlaneReader(const Checkpoint& checkpoint, const Plane& plane);

  // Row by row.
  std::vector<float> read(size_t expert, const Window& window);

  // From the tensor's first byte. They last until the next read.
  std::span<const uint8_t> bytes(size_t offset, size_t size);

 private:
  std::span<const uint8_t> gather(size_t first_line, size_t lines, size_t line_bytes, size_t start,
                                  size_t size, size_t& stride);
  void read_into(uint8_t* place, size_t offset, size_t size) const;
  void decode(const uint8_t* codes, std::span<float> values) const;
  std::vector<float> read_along(size_t expert, const Window& stored);
  std::vector<float> read_across(size_t expert, const Window& stored);

  const Checkpoint& checkpoint_;
  Plane plane_;
  File file_;
  std::vector<uint8_t> buffer_;
  std::array<float, 256> table_{};  // the value of each code of 8 bits or fewer
};

// Of a tensor that is known to be small, and of floats or 32- or 64-bit integers.
std::vector<float> read_small(const Checkpoint& checkpoint, const StoredTensor& tensor);

}  // namespace quantgate

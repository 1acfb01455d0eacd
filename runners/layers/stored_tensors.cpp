// A designed matrix in the tensors that each loader reads.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "reference/minifloat.hpp"
#include "runners/kernels/adapter/message.hpp"
#include "runners/layers/designed_matrix.hpp"

namespace quantgate {
namespace {

// Codes in words, the first in the lowest bits. `code_at(line, index)` gives them.
template <class Word, class CodeAt>
Tensor packed(const char* dtype, size_t lines, size_t length, size_t bits, CodeAt code_at) {
  const size_t in_a_word = 8 * sizeof(Word) / bits;
  const size_t across = (length + in_a_word - 1) / in_a_word;
  std::vector<Word> words(lines * across);
  for (size_t line = 0; line < lines; ++line) {
    for (size_t word = 0; word < across; ++word) {
      uint32_t all = 0;
      for (size_t i = 0; i < std::min(in_a_word, length - word * in_a_word); ++i) {
        all |= static_cast<uint32_t>(code_at(line, word * in_a_word + i)) << i * bits;
      }
      words[line * across + word] = static_cast<Word>(all);
    }
  }
  return Tensor::of(dtype, {lines, across}, words);
}

Tensor transposed(const Tensor& matrix) {
  const size_t rows = matrix.shape[0];
  const size_t columns = matrix.shape[1];
  const size_t width = dtype_bits(matrix.dtype) / 8;
  Tensor other{matrix.dtype, {columns, rows}, std::vector<uint8_t>(matrix.bytes.size())};
  for (size_t i = 0; i < rows * columns; ++i) {
    std::copy_n(&matrix.bytes[i * width], width,
                &other.bytes[(i % columns * rows + i / columns) * width]);
  }
  return other;
}

Tensor one_float(float value, TensorShape shape = {}) {
  return Tensor::of("F32", std::move(shape), std::array{value});
}

class MatrixWriter {
 public:
  explicit MatrixWriter(const DesignedMatrix& matrix)
      : matrix_(matrix), scheme_(*matrix.scheme), codes_(matrix.codes()) {}

  Tensors for_modelopt() const {
    Tensors all = {{".weight", floats()}, {".weight_scale", scales("F32")}};
    TensorShape& shape = all[".weight_scale"].shape;
    if (scheme_.tile->columns == 0) {
      shape.resize(scheme_.tile->rows);
    } else if (scheme_.tile->rows > 1 && lower_case(scheme_.name) == "fp8_block_scales") {
      all[".weight_scale_inv"] = all.extract(".weight_scale").mapped();
    } else if (scheme_.tile->rows > 1) {
      shape = {shape[0], 1, shape[1], 1};
    }
    if (scheme_.global_scale) {
      all[".weight_scale_2"] = one_float(codes_.global);
    }
    return with_input_scale(std::move(all));
  }

  Tensors for_fp8() const {
    Tensor stored = scales("F32");
    stored.shape.resize(scheme_.tile == Tile{} ? 0 : 2);
    return with_input_scale(
        {{".weight", floats()},
         {scheme_.tile->rows > 1 ? ".weight_scale_inv" : ".weight_scale", stored}});
  }

  Tensors for_gpt_oss() const {
    Tensor blocks = floats();
    blocks.shape = {matrix_.rows, matrix_.columns / 32, 16};
    return {{"_blocks", blocks}, {"_scales", scales("")}};
  }

  Tensors for_compressed_tensors() const {
    Tensors all = scheme_.numbers == NumberKind::integers
                      ? compressed_integers()
                      : Tensors{{scheme_.bits == 4 ? ".weight_packed" : ".weight", floats()}};
    all[".weight_scale"] = scales("BF16");
    all[".weight_scale"].shape.resize(scheme_.tile == Tile{} ? 1 : 2);
    if (scheme_.global_scale) {
      all[".weight_global_scale"] = one_float(1 / codes_.global, {1});
    }
    if (scheme_.input_scale && scheme_.activations == "nvfp4") {
      all[".input_global_scale"] = one_float(1 / matrix_.input_scale(), {1});
    } else if (scheme_.input_scale) {
      all[".input_scale"] = one_float(matrix_.input_scale(), {1});
    }
    return all;
  }

  // Both store inputs first. AWQ packs a word along the outputs, in an order of its own.
  Tensors for_awq_or_gptq() const {
    const bool awq = scheme_.loader == Loader::awq;
    const auto row_at = [awq](size_t i) { return awq ? i - i % 8 + i % 4 * 2 + i % 8 / 4 : i; };
    const size_t less = scheme_.zero_points_less_one ? 1 : 0;
    Tensors all = {{".scales", transposed(scales("F16"))},
                   {".qzeros", packed<uint32_t>("I32", codes_.grid[1], matrix_.rows, scheme_.bits,
                                                [&](size_t group, size_t i) {
                                                  return zero_point(row_at(i), group) - less;
                                                })}};
    if (awq) {
      all[".qweight"] =
          packed<uint32_t>("I32", matrix_.columns, matrix_.rows, scheme_.bits,
                           [&](size_t column, size_t i) { return code(row_at(i), column); });
    } else {
      all[".qweight"] = transposed(by_row<uint32_t>("I32", scheme_.bits));
      all[".g_idx"] = group_index();
    }
    return all;
  }

 private:
  uint16_t code(size_t row, size_t column) const {
    return codes_.stored[codes_.draws[row * matrix_.columns + column]];
  }

  size_t zero_point(size_t row, size_t group) const {
    const float shift =
        codes_.zero_points.empty() ? 0 : codes_.zero_points[row * codes_.grid[1] + group];
    return static_cast<size_t>(static_cast<float>(1U << (scheme_.bits - 1)) + shift);
  }

  template <class Word>
  Tensor by_row(const char* dtype, size_t bits) const {
    return packed<Word>(dtype, matrix_.rows, matrix_.columns, bits,
                        [&](size_t row, size_t column) { return code(row, column); });
  }

  Tensor floats() const {
    return scheme_.bits == 4 ? by_row<uint8_t>("U8", 4) : by_row<uint8_t>("F8_E4M3", 8);
  }

  Tensor scales(const char* wide_type) const {
    if (!scheme_.global_scale && !scheme_.e8m0_scales) {
      return float_tensor(wide_type, codes_.grid, codes_.scales);
    }
    std::vector<uint8_t> bytes(codes_.scales.size());
    std::ranges::transform(codes_.scales, bytes.begin(), [&](float scale) {
      // A normal E4M3 value's code lies in its float's bits, which is quicker than rounding.
      const auto bits = std::bit_cast<uint32_t>(scale);
      return static_cast<uint8_t>(scheme_.e8m0_scales ? bits >> 23 : (bits >> 20) - (120 << 3));
    });
    return {scheme_.e8m0_scales ? "U8" : "F8_E4M3", codes_.grid, bytes};
  }

  Tensor group_index() const {
    std::vector<int32_t> groups(matrix_.columns);
    for (size_t column = 0; column < groups.size() && scheme_.tile->columns > 0; ++column) {
      groups[column] = static_cast<int32_t>(column / scheme_.tile->columns);
    }
    return Tensor::of("I32", {groups.size()}, groups);
  }

  Tensors compressed_integers() const {
    if (scheme_.activations.starts_with("int")) {
      return {{".weight", packed<uint8_t>("I8", matrix_.rows, matrix_.columns, 8,
                                          [&](size_t row, size_t column) {
                                            return code(row, column) - (1U << (scheme_.bits - 1));
                                          })}};
    }
    Tensors all = {
        {".weight_packed", by_row<uint32_t>("I32", scheme_.bits)},
        {".weight_shape", Tensor::of("I64", {2}, std::array{matrix_.rows, matrix_.columns})}};
    if (scheme_.zero_points) {
      all[".weight_zero_point"] = transposed(
          packed<uint32_t>("I32", codes_.grid[1], matrix_.rows, scheme_.bits,
                           [&](size_t group, size_t row) { return zero_point(row, group); }));
    }
    if (scheme_.group_index) {
      all[".weight_g_idx"] = group_index();
    }
    return all;
  }

  Tensors with_input_scale(Tensors all) const {
    if (scheme_.input_scale) {
      all[".input_scale"] = one_float(matrix_.input_scale());
    }
    return all;
  }

  const DesignedMatrix& matrix_;
  const Scheme& scheme_;
  MatrixCodes codes_;
};

bool can_write(const DesignedMatrix& matrix) {
  const Scheme& scheme = *matrix.scheme;
  const bool floats = scheme.numbers == NumberKind::floats;
  if (!scheme.is_known || !scheme.tile || (scheme.bits != 4 && scheme.bits != 8)) {
    return false;
  }
  switch (scheme.loader) {
    case Loader::compressed_tensors:
      return !scheme.zero_points ||
             (!floats && !scheme.activations.starts_with("int") && scheme.tile->rows == 1);
    case Loader::modelopt:
      return floats && lower_case(scheme.name).find("awq") == std::string::npos;
    case Loader::fp8:
      return scheme.bits == 8;
    case Loader::awq:
      return scheme.bits == 4 && matrix.rows % 8 == 0;
    case Loader::mxfp4:
      return matrix.columns % 32 == 0;
    default:
      return scheme.loader == Loader::gptq;
  }
}

}  // namespace

Tensors stored_tensors(const DesignedMatrix& matrix) {
  if (matrix.scheme == nullptr) {
    return {{".weight", float_tensor("BF16", {matrix.rows, matrix.columns}, matrix.values())}};
  }
  if (!can_write(matrix)) {
    throw CheckError(fmt::format(
        "the config makes {} {}, which quantgate cannot write; docs/served-layers.md lists the "
        "formats that it can",
        excerpt(matrix.module, 120), matrix.scheme->name));
  }
  const MatrixWriter writer(matrix);
  switch (matrix.scheme->loader) {
    case Loader::compressed_tensors:
      return writer.for_compressed_tensors();
    case Loader::modelopt:
      return writer.for_modelopt();
    case Loader::fp8:
      return writer.for_fp8();
    case Loader::mxfp4:
      return writer.for_gpt_oss();
    default:
      return writer.for_awq_or_gptq();
  }
}

}  // namespace quantgate

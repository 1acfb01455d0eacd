#include <numeric>

#include "core/errors.hpp"
#include "runners/kernels/cuda/matmul.hpp"
#include "runners/kernels/cuda/weight_bodies.hpp"

namespace quantgate::cuda {
namespace {

template <class T>
T attribute(const Described& call, cublasLtMatmulDescAttributes_t name) {
  T value{};
  size_t written = 0;
  check(cublasLtMatmulDescGetAttribute(call.operation.get(), name, static_cast<void*>(&value),
                                       sizeof(T), &written),
        "cublasLtMatmulDescGetAttribute");
  return value;
}

struct Layout {
  explicit Layout(cublasLtMatrixLayout_t layout) {
    const auto get = [&](cublasLtMatrixLayoutAttribute_t name, auto& value) {
      size_t written = 0;
      check(cublasLtMatrixLayoutGetAttribute(layout, name, &value, sizeof value, &written),
            "cublasLtMatrixLayoutGetAttribute");
    };
    get(CUBLASLT_MATRIX_LAYOUT_TYPE, type);
    get(CUBLASLT_MATRIX_LAYOUT_ROWS, rows);
    get(CUBLASLT_MATRIX_LAYOUT_COLS, columns);
    get(CUBLASLT_MATRIX_LAYOUT_LD, stride);
  }

  cudaDataType type{};
  size_t rows = 0;
  size_t columns = 0;
  size_t stride = 0;  // between columns
};

// In the TN form both operands have k down their columns.
float scale_at(const Layout& layout, int32_t mode, const void* scales, size_t column, size_t k) {
  const auto* floats = static_cast<const float*>(scales);
  const auto* bytes = static_cast<const uint8_t*>(scales);
  switch (mode) {
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3:
      return from_fp8(bytes[tiled_index(column, k / 16, layout.rows / 16)]);
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0:
      return from_e8m0(bytes[tiled_index(column, k / 32, layout.rows / 32)]);
    case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F:
      return floats[column];
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
      return floats[k / 128 * layout.columns + column];
    case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
      return floats[column / 128 * ((layout.rows + 511) / 512 * 4) + k / 128];
    default:
      return scales == nullptr ? 1 : floats[0];
  }
}

std::vector<float> decode(const Layout& layout, const void* data, int32_t mode,
                          const void* scales) {
  const Code code = layout.type == CUDA_R_4F_E2M1 ? Code::e2m1 : Code::e4m3;
  std::vector<float> values;
  for (size_t column = 0; column < layout.columns; ++column) {
    float scale = 1;
    for (size_t k = 0, at = column * layout.stride; k < layout.rows; ++k, ++at) {
      scale = k % 16 == 0 ? scale_at(layout, mode, scales, column, k) : scale;
      values.push_back(scale * (layout.type == CUDA_R_16BF
                                    ? __bfloat162float(static_cast<const Bf16*>(data)[at])
                                    : element_at(static_cast<const uint8_t*>(data), at, code)));
    }
  }
  return values;
}

}  // namespace

void multiply_on_host(const Described& call) {
  const Layout a(call.a_layout.get());
  const Layout b(call.b_layout.get());
  const Layout d(call.d_layout.get());
  if (attribute<int32_t>(call, CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_T ||
      attribute<int32_t>(call, CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N || a.rows != b.rows ||
      d.rows != a.columns || d.columns != b.columns || d.type != CUDA_R_16BF) {
    throw RunError("the matmul's descriptors are not those of a TN product");
  }
  const std::vector<float> left =
      decode(a, call.a, attribute<int32_t>(call, CUBLASLT_MATMUL_DESC_A_SCALE_MODE),
             attribute<void*>(call, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER));
  const std::vector<float> right =
      decode(b, call.b, attribute<int32_t>(call, CUBLASLT_MATMUL_DESC_B_SCALE_MODE),
             attribute<void*>(call, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER));
  for (size_t n = 0; n < d.columns; ++n) {
    for (size_t m = 0; m < d.rows; ++m) {
      const float* first = &left[m * a.rows];
      static_cast<Bf16*>(call.d)[n * d.stride + m] = __float2bfloat16(
          call.alpha * std::transform_reduce(first, first + a.rows, &right[n * a.rows], 0.0F));
    }
  }
}

}  // namespace quantgate::cuda

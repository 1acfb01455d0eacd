#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <memory>

#include "runners/kernels/cuda/device.hpp"

namespace quantgate::cuda {

// Throws RunError.
void check(cublasStatus_t status, const char* call);

// A row-major matrix.
struct Operand {
  Buffer elements;
  size_t rows = 0;
  cudaDataType type = CUDA_R_16BF;
  Buffer scales;
  cublasLtMatmulMatrixScale_t mode = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  float global = 1;  // NVFP4's, which goes into alpha
};

// The arguments of one cublasLtMatmul.
struct Described {
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> a_layout;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> b_layout;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> d_layout;
  const void* a;
  const void* b;
  void* d;
  float alpha;
};

// What cuBLAS's manual says that such a call does. It stands in for cuBLASLt on the host, where the
// descriptors can be built and read but not run.
void multiply_on_host(const Described& call);

class Blas {
 public:
  explicit Blas(const Device& device);

  // out = x weights^T, in BF16. Throws Unsupported if cuBLASLt has no kernel for it on this GPU.
  void multiply(const Operand& x, const Operand& weights, size_t columns, const Buffer& out) const;

 private:
  void run(const Described& call) const;

  const Device& device_;
  Buffer workspace_;
  std::shared_ptr<cublasContext> plain_;
  std::shared_ptr<cublasLtContext> light_;
};

}  // namespace quantgate::cuda

#include "runners/kernels/cuda/matmul.hpp"

#include <fmt/core.h>

#include "runners/kernels/backend.hpp"

namespace quantgate::cuda {
namespace {

constexpr size_t workspace_bytes = size_t{32} << 20;  // what the manual advises from Hopper on

template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> create(const char* name, Create make, cublasStatus_t (*destroy)(Object*),
                               Arguments... arguments) {
  Object* object = nullptr;
  check(make(&object, arguments...), name);
  return {object, [destroy](Object* old) { report(destroy(old), "freeing a cuBLAS object"); }};
}

auto layout(cudaDataType type, size_t rows, size_t columns) {
  return create("cublasLtMatrixLayoutCreate", cublasLtMatrixLayoutCreate,
                cublasLtMatrixLayoutDestroy, type, rows, columns, static_cast<int64_t>(rows));
}

// cuBLAS is column-major, so it works out the transpose: weights^T^T x^T. That is also the "TN"
// form, the only one that FP4 has.
Described describe(const Operand& x, const Operand& weights, size_t columns, const Buffer& out) {
  Described call{create("cublasLtMatmulDescCreate", cublasLtMatmulDescCreate,
                        cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F),
                 layout(weights.type, columns, weights.rows),
                 layout(x.type, columns, x.rows),
                 layout(CUDA_R_16BF, weights.rows, x.rows),
                 weights.elements.as(),
                 x.elements.as(),
                 out.as(),
                 weights.global * x.global};
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(call.operation.get(), attribute,
                                         static_cast<const void*>(&value), sizeof value),
          "cublasLtMatmulDescSetAttribute");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N);
  if (weights.type != CUDA_R_16BF) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, weights.mode);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, x.mode);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, weights.scales.as<void>());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, x.scales.as<void>());
  }
  return call;
}

}  // namespace

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw RunError(fmt::format("{} gave {}: {}", call, cublasLtGetStatusName(status),
                               cublasLtGetStatusString(status)));
  }
}

Blas::Blas(const Device& device) : device_(device) {
  if (!device.on_host()) {
    workspace_ = device.zeros(workspace_bytes);
    plain_ = create("cublasCreate", cublasCreate, cublasDestroy);
    light_ = create("cublasLtCreate", cublasLtCreate, cublasLtDestroy);
    check(cublasSetStream(plain_.get(), device.stream()), "cublasSetStream");
  }
}

void Blas::multiply(const Operand& x, const Operand& weights, size_t columns,
                    const Buffer& out) const {
  if (device_.on_host()) {
    multiply_on_host(describe(x, weights, columns, out));
  } else if (weights.type != CUDA_R_16BF) {
    run(describe(x, weights, columns, out));
  } else {
    const float one = 1;
    const float zero = 0;
    const auto m = static_cast<int>(weights.rows);
    const auto n = static_cast<int>(x.rows);
    const auto k = static_cast<int>(columns);
    check(cublasGemmEx(plain_.get(), CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, weights.elements.as(),
                       CUDA_R_16BF, k, x.elements.as(), CUDA_R_16BF, k, &zero, out.as(),
                       CUDA_R_16BF, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
  }
}

void Blas::run(const Described& call) const {
  const auto preference = create("cublasLtMatmulPreferenceCreate", cublasLtMatmulPreferenceCreate,
                                 cublasLtMatmulPreferenceDestroy);
  check(cublasLtMatmulPreferenceSetAttribute(preference.get(),
                                             CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_bytes, sizeof workspace_bytes),
        "cublasLtMatmulPreferenceSetAttribute");
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      light_.get(), call.operation.get(), call.a_layout.get(), call.b_layout.get(),
      call.d_layout.get(), call.d_layout.get(), preference.get(), 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || (status == CUBLAS_STATUS_SUCCESS && found == 0)) {
    throw Unsupported(fmt::format("cuBLASLt has no kernel for this shape on SM{}", device_.sm()));
  }
  check(status, "cublasLtMatmulAlgoGetHeuristic");
  const float zero = 0;
  check(cublasLtMatmul(light_.get(), call.operation.get(), &call.alpha, call.a, call.a_layout.get(),
                       call.b, call.b_layout.get(), &zero, call.d, call.d_layout.get(), call.d,
                       call.d_layout.get(), &best.algo, workspace_.as(), workspace_.size,
                       device_.stream()),
        "cublasLtMatmul");
}

}  // namespace quantgate::cuda

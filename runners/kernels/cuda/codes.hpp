#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstddef>
#include <cstdint>

// A kernel here is a struct whose call operator is one thread's work. nvcc builds it for the GPU,
// and the host's compiler for --backend cuda-host. Both convert through NVIDIA's intrinsics, and
// neither shares any code with the reference.
#define QUANTGATE_ANYWHERE __host__ __device__ inline

namespace quantgate::cuda {

using Bf16 = __nv_bfloat16;

enum class Code { e2m1, e4m3, e5m2 };

QUANTGATE_ANYWHERE __nv_fp8_interpretation_t fp8_kind(Code code) {
  return code == Code::e5m2 ? __NV_E5M2 : __NV_E4M3;
}

QUANTGATE_ANYWHERE uint8_t to_fp8(float x, Code code = Code::e4m3) {
  return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, fp8_kind(code));
}

QUANTGATE_ANYWHERE float from_fp8(uint8_t byte, Code code = Code::e4m3) {
  return __half2float(__nv_cvt_fp8_to_halfraw(byte, fp8_kind(code)));
}

QUANTGATE_ANYWHERE float from_e8m0(uint8_t byte) {
  return __bfloat162float(__nv_cvt_e8m0_to_bf16raw(byte));
}

QUANTGATE_ANYWHERE size_t bytes_of(size_t elements, Code code) {
  return code == Code::e2m1 ? elements / 2 : elements;
}

QUANTGATE_ANYWHERE float element_at(const uint8_t* elements, size_t i, Code code) {
  if (code != Code::e2m1) {
    return from_fp8(elements[i], code);
  }
  const auto nibble = static_cast<uint8_t>(elements[i / 2] >> 4 * (i % 2) & 0xF);
  return __half2float(__nv_cvt_fp4_to_halfraw(nibble, __NV_E2M1));
}

QUANTGATE_ANYWHERE float largest_of(const Bf16* values, size_t count) {
  float largest = 0;
  for (size_t i = 0; i < count; ++i) {
    largest = fmaxf(largest, fabsf(__bfloat162float(values[i])));
  }
  return largest;
}

// Rounds values / scale, or stores zeros if the scale is 0. `count` is even.
QUANTGATE_ANYWHERE void store_elements(const Bf16* values, size_t count, float scale, Code code,
                                       uint8_t* elements) {
  for (size_t i = 0; i < count; i += 2) {
    const float2 pair{scale == 0 ? 0 : __bfloat162float(values[i]) / scale,
                      scale == 0 ? 0 : __bfloat162float(values[i + 1]) / scale};
    if (code == Code::e2m1) {
      elements[i / 2] = __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest);
    } else {
      elements[i] = to_fp8(pair.x, code);
      elements[i + 1] = to_fp8(pair.y, code);
    }
  }
}

// Stores a group of 16, and returns its scale's byte.
QUANTGATE_ANYWHERE uint8_t store_nvfp4(const Bf16* values, float global, uint8_t* elements) {
  const uint8_t scale = to_fp8(largest_of(values, 16) / 6 / global);
  store_elements(values, 16, from_fp8(scale) * global, Code::e2m1, elements);
  return scale;
}

}  // namespace quantgate::cuda

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

// What the two halves of libcache_shim.so share. None of it is the product's code.
namespace shim {

// The start of ggml's structs, as of llama.cpp b9222.
struct ComputeParams {
  int thread;
  int threads;
};
struct GgmlTensor {
  int type;
  void* buffer;
  std::array<int64_t, 4> sizes;
  std::array<size_t, 4> strides;
  int operation;
  std::array<int32_t, 16> operation_params;
  int32_t flags;
  std::array<GgmlTensor*, 10> sources;
  GgmlTensor* viewed;
  size_t view_offset;
  char* data;
  std::array<char, 64> name;
};

template <class Choice>
Choice chosen(const char* variable, std::span<const std::string_view> names) {
  const char* value = std::getenv(variable);
  const auto found = value == nullptr ? names.begin() : std::ranges::find(names, value);
  if (found == names.end()) {
    std::fprintf(stderr, "%s cannot be '%s'; bench/*_shim.cpp list the choices\n", variable, value);
    std::_Exit(2);
  }
  return static_cast<Choice>(found - names.begin());
}

struct SmallFloat {
  int mantissa_bits;
  int least_exponent;
  float largest;

  float round(float x, bool toward_zero = false) const {
    const float size = std::min(std::abs(x), largest);
    const float step = std::ldexp(1.0F, std::max(std::ilogb(size), least_exponent) - mantissa_bits);
    return std::copysign((toward_zero ? std::floor(size / step) : std::rint(size / step)) * step,
                         x);
  }
};
inline constexpr SmallFloat e4m3{3, -6, 448};
inline constexpr SmallFloat e5m2{2, -14, 57344};
inline constexpr SmallFloat e2m1{1, 0, 6};

}  // namespace shim

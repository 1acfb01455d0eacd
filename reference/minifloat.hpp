#pragma once

#include <bit>
#include <cstdint>

namespace quantgate {

enum class Ties { to_even, toward_zero, away_from_zero, upward };

enum class Overflow {
  saturate,
  non_finite,  // infinity where the format has one, else NaN where it has that
};

// The nearest whole number.
double round_nearest(double x, Ties ties);

// A sign, exponent, mantissa format of at most 16 bits, with subnormals.
struct MiniFloat {
  int exponent_bits;
  int mantissa_bits;
  uint16_t max_code;  // of the largest finite value; codes above it are infinity, then NaN
  bool has_infinity;

  double decode(uint16_t code) const;
  double largest() const { return decode(max_code); }

  // Rounds to nearest. E2M1 has no NaN, which becomes zero.
  uint16_t encode(double x, Ties ties = Ties::to_even,
                  Overflow overflow = Overflow::saturate) const;

  // The nearest value of the format, saturating. Each one is a float.
  float round(double x, Ties ties = Ties::to_even) const;
};

inline constexpr MiniFloat e2m1{2, 1, 0x7, false};     // 0, 0.5, 1, 1.5, 2, 3, 4, 6
inline constexpr MiniFloat e4m3{4, 3, 0x7E, false};    // 2^-9 to 448
inline constexpr MiniFloat e5m2{5, 2, 0x7B, true};     // 2^-16 to 57344
inline constexpr MiniFloat fp16{5, 10, 0x7BFF, true};  // 2^-24 to 65504
inline constexpr MiniFloat bf16{8, 7, 0x7F7F, true};   // the upper half of a float

// bf16.round() for inner loops. It overflows to infinity, as hardware does.
inline float round_to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return is_nan ? x : std::bit_cast<float>((bits + 0x7FFFU + (bits >> 16 & 1U)) & 0xFFFF0000U);
}

// E8M0 is 2^(code - 127): no sign, no zero, and 0xFF is NaN.
double decode_e8m0(uint8_t code);

// The largest power of two that is at most |x|, saturating at both ends.
uint8_t encode_e8m0_floor(double x);

// The smallest that is at least |x|, likewise.
uint8_t encode_e8m0_ceil(double x);

}  // namespace quantgate

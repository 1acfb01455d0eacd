#include "reference/minifloat.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace quantgate {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int double_bias = 1023;
constexpr int double_mantissa_bits = 52;
constexpr int e8m0_bias = 127;
constexpr uint8_t e8m0_nan = 0xFF;

int sign_bit(const MiniFloat& format) {
  return 1 << (format.exponent_bits + format.mantissa_bits);
}

// Of the smallest normal value; subnormals have the same step.
int lowest_exponent(const MiniFloat& format) {
  return 2 - (1 << (format.exponent_bits - 1));
}

// These two stand in for ldexp and ilogb, which would be most of the cost of a conversion.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + double_bias)
                               << double_mantissa_bits);
}

int exponent_of(double x) {
  return static_cast<int>(std::bit_cast<uint64_t>(std::abs(x)) >> double_mantissa_bits) -
         double_bias;
}

}  // namespace

double round_nearest(double x, Ties ties) {
  const double even = std::rint(x);
  if (ties == Ties::to_even || std::abs(even - x) != 0.5) {
    return even;
  }
  const bool up = ties == Ties::upward || (ties == Ties::away_from_zero) == (x > 0);
  return up ? x + 0.5 : x - 0.5;
}

double MiniFloat::decode(uint16_t code) const {
  const int magnitude = code & (sign_bit(*this) - 1);
  const double sign = (code & sign_bit(*this)) != 0 ? -1 : 1;
  if (magnitude > max_code) {
    const bool infinite = has_infinity && magnitude == max_code + 1;
    return infinite ? sign * std::numeric_limits<double>::infinity() : not_a_number;
  }
  const int binade = std::max((magnitude >> mantissa_bits) - 1, 0);
  const int steps = magnitude - (binade << mantissa_bits);
  return sign * steps * power_of_two(lowest_exponent(*this) + binade - mantissa_bits);
}

uint16_t MiniFloat::encode(double x, Ties ties, Overflow overflow) const {
  const int all_ones = sign_bit(*this) - 1;
  if (std::isnan(x)) {
    return static_cast<uint16_t>(all_ones > max_code ? all_ones : 0);
  }
  const int sign = std::signbit(x) ? sign_bit(*this) : 0;
  const int ceiling = std::min(max_code + (overflow == Overflow::non_finite ? 1 : 0), all_ones);
  if (std::isinf(x)) {
    return static_cast<uint16_t>(sign | ceiling);
  }
  // Codes count steps upward from zero, so a mantissa that rounds up carries by itself.
  const int exponent = std::max(exponent_of(x), lowest_exponent(*this));
  const double steps = std::abs(round_nearest(x * power_of_two(mantissa_bits - exponent), ties));
  const int binade = exponent - lowest_exponent(*this);
  const int magnitude = (binade << mantissa_bits) + static_cast<int>(steps);
  return static_cast<uint16_t>(sign | std::min(magnitude, ceiling));
}

float MiniFloat::round(double x, Ties ties) const {
  const int top_exponent = lowest_exponent(*this) + (max_code >> mantissa_bits) - 1;
  const int exponent = std::max(exponent_of(x), lowest_exponent(*this));
  if (exponent >= top_exponent) {
    return static_cast<float>(decode(encode(x, ties)));
  }
  // Far from overflow, there is no need of the code.
  const double steps = round_nearest(x * power_of_two(mantissa_bits - exponent), ties);
  return static_cast<float>(std::copysign(steps * power_of_two(exponent - mantissa_bits), x));
}

double decode_e8m0(uint8_t code) {
  return code == e8m0_nan ? not_a_number : std::ldexp(1, code - e8m0_bias);
}

uint8_t encode_e8m0_floor(double x) {
  if (std::isnan(x)) {
    return e8m0_nan;
  }
  return static_cast<uint8_t>(std::clamp(std::ilogb(x), -e8m0_bias, e8m0_bias) + e8m0_bias);
}

uint8_t encode_e8m0_ceil(double x) {
  const uint8_t below = encode_e8m0_floor(x);
  return decode_e8m0(below) < std::abs(x) && below + 1 < e8m0_nan ? below + 1 : below;
}

}  // namespace quantgate

#include "reference/minifloat.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace quantgate {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int e8m0_bias = 127;
constexpr uint8_t e8m0_nan = 0xFF;

int sign_bit(const MiniFloat& format) {
  return 1 << (format.exponent_bits + format.mantissa_bits);
}

// Of the smallest normal value; subnormals have the same step.
int lowest_exponent(const MiniFloat& format) {
  return 2 - (1 << (format.exponent_bits - 1));
}

}  // namespace

double round_nearest(double x, Ties ties) {
  const double below = std::floor(x);
  bool up = x - below > 0.5;
  if (x - below == 0.5) {
    up = ties == Ties::upward || (ties == Ties::to_even && std::fmod(below, 2) != 0) ||
         (ties == Ties::toward_zero && x < 0) || (ties == Ties::away_from_zero && x > 0);
  }
  return up ? below + 1 : below;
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
  return sign * std::ldexp(steps, lowest_exponent(*this) + binade - mantissa_bits);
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
  const int exponent = std::max(std::ilogb(x), lowest_exponent(*this));
  const double steps = std::abs(round_nearest(std::ldexp(x, mantissa_bits - exponent), ties));
  const int binade = exponent - lowest_exponent(*this);
  const int magnitude = (binade << mantissa_bits) + static_cast<int>(steps);
  return static_cast<uint16_t>(sign | std::min(magnitude, ceiling));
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

}  // namespace quantgate

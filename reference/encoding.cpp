#include "reference/encoding.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace quantgate {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int int4_offset = 8;

std::vector<float> decode_all(Element element) {
  std::vector<float> values(size_t{1} << bits_of(element));
  for (size_t code = 0; code < values.size(); ++code) {
    if (const MiniFloat* type = minifloat_of(element)) {
      values[code] = static_cast<float>(type->decode(static_cast<uint16_t>(code)));
    } else if (element == Element::int8) {
      values[code] = static_cast<int8_t>(code);
    } else {
      values[code] = static_cast<float>(code) - int4_offset;
    }
  }
  return values;
}

// Designed tensors are long runs of one value, so the last code is kept.
class Encoder {
 public:
  explicit Encoder(Element element)
      : type_(minifloat_of(element)),
        code_of_zero_(element == Element::int4 ? int4_offset : 0),
        code_(code_of_zero_) {}

  uint16_t operator()(float value) {
    if (std::bit_cast<uint32_t>(value) != bits_) {
      bits_ = std::bit_cast<uint32_t>(value);
      code_ = type_ != nullptr ? type_->encode(value, Ties::to_even, Overflow::non_finite)
                               : static_cast<uint8_t>(static_cast<int>(value) + code_of_zero_);
    }
    return code_;
  }

 private:
  const MiniFloat* type_;
  uint16_t code_of_zero_;
  uint16_t code_;
  uint32_t bits_ = 0;
};

// The elements in the low and high nibbles of byte i are low + i * step and high + i * step.
struct NibblePlaces {
  size_t low;
  size_t high;
  size_t step;
};

NibblePlaces nibble_places(Nibbles nibbles, size_t group_size) {
  if (nibbles == Nibbles::halves) {
    return {0, group_size / 2, 1};
  }
  return nibbles == Nibbles::even_low ? NibblePlaces{0, 1, 2} : NibblePlaces{1, 0, 2};
}

uint16_t load_16(const uint8_t* bytes) {
  return static_cast<uint16_t>(bytes[0] | bytes[1] << 8);
}

}  // namespace

std::span<const float> values_of(Element element) {
  static const auto tables = [] {
    std::array<std::vector<float>, static_cast<size_t>(Element::bfloat16) + 1> all;
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = decode_all(static_cast<Element>(i));
    }
    return all;
  }();
  return tables.at(static_cast<size_t>(element));
}

size_t Encoding::scale_bytes() const {
  switch (block.scale_rule) {
    case ScaleRule::none:
      return 0;
    case ScaleRule::nearest_fp16:
      return 2;
    case ScaleRule::exact_fp32:
      return 4;
    default:
      return 1;
  }
}

void Encoding::store_scale(float scale, uint8_t* bytes) const {
  if (block.scale_rule == ScaleRule::nearest_e4m3) {
    bytes[0] = static_cast<uint8_t>(e4m3.encode(scale));
  } else if (is_e8m0(block.scale_rule)) {
    bytes[0] = encode_e8m0_floor(scale);
  } else if (block.scale_rule == ScaleRule::nearest_fp16) {
    const uint16_t code = fp16.encode(scale);
    std::memcpy(bytes, &code, sizeof code);
  } else if (block.scale_rule == ScaleRule::exact_fp32) {
    std::memcpy(bytes, &scale, sizeof scale);
  }
}

float Encoding::load_scale(const uint8_t* bytes) const {
  float scale = 1;
  if (block.scale_rule == ScaleRule::nearest_e4m3) {
    scale = values_of(Element::fp8_e4m3)[bytes[0] & 0x7F];  // readers ignore the sign
  } else if (is_e8m0(block.scale_rule)) {
    scale = static_cast<float>(decode_e8m0(bytes[0]));
  } else if (block.scale_rule == ScaleRule::nearest_fp16) {
    scale = values_of(Element::float16)[load_16(bytes)];
  } else if (block.scale_rule == ScaleRule::exact_fp32) {
    std::memcpy(&scale, bytes, sizeof scale);
  }
  return scale;
}

void Encoding::store_elements(std::span<const float> elements, uint8_t* bytes) const {
  Encoder code_of(block.element);
  const size_t bits = bits_of(block.element);
  if (bits > 4) {
    for (size_t i = 0; i < elements.size(); ++i) {
      const uint16_t code = code_of(elements[i]);
      if (bits == 8) {
        bytes[i] = static_cast<uint8_t>(code);
      } else {
        std::memcpy(bytes + 2 * i, &code, sizeof code);
      }
    }
    return;
  }
  // Adding +0 turns -0, which ggml never stores, into +0. Adding -0 changes nothing.
  const float zero = packing == Packing::ggml_blocks ? 0.0F : -0.0F;
  const auto nibble = [&](size_t i) { return code_of(elements[i] + zero) & 15; };
  const auto [low, high, step] = nibble_places(nibbles, elements.size());
  for (size_t i = 0; i < elements.size() / 2; ++i) {
    bytes[i] = static_cast<uint8_t>(nibble(low + i * step) | nibble(high + i * step) << 4);
  }
}

void Encoding::load_elements(const uint8_t* bytes, std::span<const float> values_of_codes,
                             std::span<float> elements) const {
  if (block.element == Element::bfloat16) {
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = std::bit_cast<float>(uint32_t{load_16(bytes + 2 * i)} << 16);
    }
    return;
  }
  if (values_of_codes.size() > 16) {
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] =
          values_of_codes[values_of_codes.size() == 256 ? bytes[i] : load_16(bytes + 2 * i)];
    }
    return;
  }
  const auto [low, high, step] = nibble_places(nibbles, elements.size());
  for (size_t i = 0; i < elements.size() / 2; ++i) {
    elements[low + i * step] = values_of_codes[bytes[i] & 15];
    elements[high + i * step] = values_of_codes[bytes[i] >> 4];
  }
}

}  // namespace quantgate

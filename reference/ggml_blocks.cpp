#include "reference/ggml_blocks.hpp"

#include <stdexcept>

#include "core/errors.hpp"

namespace quantgate {
namespace {

constexpr int int4_offset = 8;

size_t groups_per_block(const BlockFormat& format) {
  return format.scale_rule == ScaleRule::nearest_e4m3 ? 4 : 1;
}

size_t scale_bytes(const BlockFormat& format) {
  return format.scale_rule == ScaleRule::nearest_fp16 ? 2 : 1;
}

size_t element_bytes(const BlockFormat& format) {
  return format.element == Element::int8 ? format.group_size : format.group_size / 2;
}

// Where a group's parts lie in the tensor's bytes.
struct Place {
  size_t scale;
  size_t elements;
};

Place place_of(const BlockFormat& format, size_t group) {
  const size_t groups = groups_per_block(format);
  const size_t block = group / groups * ggml_block_bytes(format);
  return {block + group % groups * scale_bytes(format),
          block + groups * scale_bytes(format) + group % groups * element_bytes(format)};
}

void write_scale(const BlockFormat& format, float scale, uint8_t* bytes) {
  if (format.scale_rule == ScaleRule::nearest_fp16) {
    const uint16_t code = fp16.encode(scale);
    bytes[0] = static_cast<uint8_t>(code);
    bytes[1] = static_cast<uint8_t>(code >> 8);
  } else if (format.scale_rule == ScaleRule::nearest_e4m3) {
    bytes[0] = static_cast<uint8_t>(e4m3.encode(scale));
  } else {
    bytes[0] = encode_e8m0_floor(scale);
  }
}

double read_scale(const BlockFormat& format, const uint8_t* bytes) {
  if (format.scale_rule == ScaleRule::nearest_fp16) {
    return fp16.decode(static_cast<uint16_t>(bytes[0] | bytes[1] << 8));
  }
  // ggml's E4M3 is unsigned: readers ignore the top bit.
  return format.scale_rule == ScaleRule::nearest_e4m3 ? e4m3.decode(bytes[0] & 0x7F)
                                                      : decode_e8m0(bytes[0]);
}

void write_element(const BlockFormat& format, float element, size_t index, uint8_t* bytes) {
  if (format.element == Element::int8) {
    bytes[index] = static_cast<uint8_t>(static_cast<int8_t>(element));
    return;
  }
  // Adding zero turns -0, which ggml never stores, into +0.
  const int nibble = format.element == Element::fp4 ? e2m1.encode(element + 0.0)
                                                    : static_cast<int>(element) + int4_offset;
  const size_t half = format.group_size / 2;
  bytes[index % half] |= static_cast<uint8_t>(nibble << (index / half * 4));
}

double read_element(const BlockFormat& format, size_t index, const uint8_t* bytes) {
  if (format.element == Element::int8) {
    return static_cast<int8_t>(bytes[index]);
  }
  const size_t half = format.group_size / 2;
  const auto nibble = static_cast<uint16_t>(bytes[index % half] >> (index / half * 4) & 15);
  return format.element == Element::fp4 ? e2m1.decode(nibble) : nibble - int4_offset;
}

}  // namespace

size_t ggml_block_values(const BlockFormat& format) {
  return groups_per_block(format) * format.group_size;
}

size_t ggml_block_bytes(const BlockFormat& format) {
  return groups_per_block(format) * (scale_bytes(format) + element_bytes(format));
}

std::vector<uint8_t> pack_ggml(const BlockFormat& format, const Quantized& quantized) {
  if (quantized.elements.size() % ggml_block_values(format) != 0 || quantized.global_scale != 1) {
    throw std::invalid_argument("ggml stores whole blocks, without a global scale");
  }
  std::vector<uint8_t> bytes(quantized.elements.size() / ggml_block_values(format) *
                             ggml_block_bytes(format));
  for (size_t group = 0; group < quantized.scales.size(); ++group) {
    const Place place = place_of(format, group);
    write_scale(format, quantized.scales[group], &bytes[place.scale]);
    for (size_t i = 0; i < format.group_size; ++i) {
      write_element(format, quantized.elements[group * format.group_size + i], i,
                    &bytes[place.elements]);
    }
  }
  return bytes;
}

Quantized unpack_ggml(const BlockFormat& format, std::span<const uint8_t> bytes) {
  if (bytes.size() % ggml_block_bytes(format) != 0) {
    throw DataError("the cache's bytes are not whole blocks");
  }
  const size_t groups = bytes.size() / ggml_block_bytes(format) * groups_per_block(format);
  Quantized quantized;
  for (size_t group = 0; group < groups; ++group) {
    const Place place = place_of(format, group);
    quantized.scales.push_back(static_cast<float>(read_scale(format, &bytes[place.scale])));
    for (size_t i = 0; i < format.group_size; ++i) {
      quantized.elements.push_back(
          static_cast<float>(read_element(format, i, &bytes[place.elements])));
    }
  }
  return quantized;
}

}  // namespace quantgate

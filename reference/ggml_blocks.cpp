#include "reference/ggml_blocks.hpp"

#include <stdexcept>

#include "core/errors.hpp"

namespace quantgate {
namespace {

size_t groups_per_block(const BlockFormat& format) {
  return format.scale_rule == ScaleRule::nearest_e4m3 ? 4 : 1;
}

}  // namespace

Encoding ggml_encoding(const BlockFormat& format) {
  return {format, Packing::ggml_blocks, Nibbles::halves};
}

size_t ggml_block_values(const BlockFormat& format) {
  return groups_per_block(format) * format.group_size;
}

size_t ggml_block_bytes(const BlockFormat& format) {
  return groups_per_block(format) * ggml_encoding(format).group_bytes();
}

GroupPlace ggml_place(const Encoding& encoding, size_t group) {
  const size_t groups = groups_per_block(encoding.block);
  const size_t in_block = group % groups;
  const size_t block = (group - in_block) * encoding.group_bytes();
  return {block + in_block * encoding.scale_bytes(),
          block + groups * encoding.scale_bytes() + in_block * encoding.element_bytes()};
}

std::vector<uint8_t> pack_ggml(const BlockFormat& format, const Quantized& quantized) {
  if (quantized.elements.size() % ggml_block_values(format) != 0 || quantized.global_scale != 1) {
    throw std::invalid_argument("ggml stores whole blocks, without a global scale");
  }
  const Encoding encoding = ggml_encoding(format);
  std::vector<uint8_t> bytes(quantized.scales.size() * encoding.group_bytes());
  encoding.store(quantized, bytes, [&](size_t group) { return ggml_place(encoding, group); });
  return bytes;
}

Quantized unpack_ggml(const BlockFormat& format, std::span<const uint8_t> bytes) {
  if (bytes.size() % ggml_block_bytes(format) != 0) {
    throw DataError("the cache's bytes are not whole blocks");
  }
  const Encoding encoding = ggml_encoding(format);
  return encoding.load(bytes.size() / encoding.group_bytes(), bytes,
                       [&](size_t group) { return ggml_place(encoding, group); });
}

}  // namespace quantgate

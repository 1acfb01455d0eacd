#include "probes/common/tensor_json.hpp"

#include <bit>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

static_assert(std::endian::native == std::endian::little);

Json floats_to_json(std::span<const float> values) {
  return to_hex({reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
}

std::vector<float> floats_from_json(const Json& json) {
  const std::vector<uint8_t> bytes = from_hex(json.text());
  if (bytes.empty() || bytes.size() % sizeof(float) != 0) {
    throw DataError("a tensor's bytes are not whole floats");
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace quantgate

#include "runners/kernels/adapter/message.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/errors.hpp"
#include "reference/encoding.hpp"

namespace quantgate {

Json Message::field(const std::string& name) const {
  const auto found = fields.find(name);
  if (found == fields.end()) {
    throw DataError(fmt::format("the field \"{}\" is missing", name));
  }
  return found->second;
}

size_t Message::size(const std::string& name) const {
  const int64_t value = field(name).integer();
  if (value < 0 || value > (int64_t{1} << 24)) {
    throw DataError(fmt::format("\"{}\" cannot be {}", name, value));
  }
  return value;
}

const Tensor& Message::tensor(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    throw DataError(fmt::format("the tensor \"{}\" is missing", name));
  }
  return found->second;
}

const std::vector<uint8_t>& Message::bytes(const std::string& name, size_t count) const {
  const std::vector<uint8_t>& found = tensor(name).bytes;
  if (found.size() != count) {
    throw DataError(
        fmt::format("the tensor \"{}\" has {} bytes, not {}", name, found.size(), count));
  }
  return found;
}

std::vector<float> Message::floats(const std::string& name, size_t count) const {
  std::vector<float> values = floats_of(tensor(name));
  if (values.size() != count) {
    throw DataError(
        fmt::format("the tensor \"{}\" has {} values, not {}", name, values.size(), count));
  }
  return values;
}

std::string Message::on_the_wire() const {
  const std::string payload = tensors.empty() ? "" : to_safetensors(tensors);
  Json::Object line = fields;
  line["bytes"] = payload.size();
  return Json(line).dump() + '\n' + payload;
}

size_t tensor_bytes_after(const Json& line) {
  const int64_t count = line["bytes"].is_null() ? 0 : line["bytes"].integer();
  if (count < 0 || static_cast<size_t>(count) > max_tensor_bytes) {
    throw DataError(fmt::format("it announces {} bytes, and the limit is {} GiB", count,
                                max_tensor_bytes >> 30));
  }
  return count;
}

Tensor float_tensor(const std::string& dtype, TensorShape shape, std::span<const float> values) {
  if (dtype == "F32") {
    return Tensor::of(dtype, std::move(shape), values);
  }
  std::vector<uint16_t> codes(values.size());
  std::ranges::transform(values, codes.begin(), [is_bf16 = dtype == "BF16"](float x) {
    return is_bf16 ? static_cast<uint16_t>(std::bit_cast<uint32_t>(round_to_bf16(x)) >> 16)
                   : fp16.encode(x, Ties::to_even, Overflow::non_finite);
  });
  return Tensor::of(dtype, std::move(shape), codes);
}

std::vector<float> floats_of(const Tensor& tensor) {
  if (tensor.dtype == "F32") {
    return tensor.as<float>();
  }
  if (tensor.dtype != "BF16" && tensor.dtype != "F16") {
    throw DataError(fmt::format("a tensor of values is {}, not F32, BF16 or F16", tensor.dtype));
  }
  const auto table = values_of(tensor.dtype == "BF16" ? Element::bfloat16 : Element::float16);
  const std::vector<uint16_t> codes = tensor.as<uint16_t>();
  std::vector<float> values(codes.size());
  std::ranges::transform(codes, values.begin(), [&](uint16_t code) { return table[code]; });
  return values;
}

}  // namespace quantgate

#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/safetensors.hpp"

// The adapter protocol, which docs/adapter-protocol.md defines. Readers throw DataError.
namespace quantgate {

inline constexpr int64_t adapter_protocol = 1;
inline constexpr size_t max_line_bytes = size_t{1} << 20;
inline constexpr size_t max_tensor_bytes = size_t{1} << 30;  // of one message

// A request or a reply.
struct Message {
  Json::Object fields;
  Tensors tensors;

  Json field(const std::string& name) const;
  size_t size(const std::string& name) const;
  size_t pages_before() const { return fields.contains("pages_before") ? size("pages_before") : 0; }
  float number(const std::string& name) const { return static_cast<float>(field(name).number()); }

  bool has(const std::string& name) const { return tensors.contains(name); }
  const Tensor& tensor(const std::string& name) const;

  // The tensor must have that many bytes, or values.
  const std::vector<uint8_t>& bytes(const std::string& name, size_t count) const;
  std::vector<float> floats(const std::string& name, size_t count) const;

  // One JSON line, and then the tensors if there are any.
  std::string on_the_wire() const;
};

// What the line says will follow it.
size_t tensor_bytes_after(const Json& line);

// `dtype` is F32, BF16 or F16. Values are rounded to it.
Tensor float_tensor(const std::string& dtype, TensorShape shape, std::span<const float> values);
std::vector<float> floats_of(const Tensor& tensor);

}  // namespace quantgate

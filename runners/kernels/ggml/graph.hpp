#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "runners/kernels/ggml/device.hpp"

namespace quantgate {

struct CallListing;

// The graph of one call: inputs, operations on them, and one run.
class GgmlGraph {
 public:
  using Tensor = void*;

  // Innermost first, as ggml has them.
  struct Sizes {
    size_t a;
    size_t b = 1;
    size_t c = 1;
    size_t d = 1;
  };

  static constexpr int f32 = 0;
  static constexpr int i32 = 26;
  static constexpr int f16 = 1;
  static constexpr int i64 = 27;

  explicit GgmlGraph(const GgmlDevice& device);

  const GgmlDevice& device() const { return device_; }

  // A tensor that starts with these bytes, and is zero after them.
  Tensor input(int type, Sizes sizes, std::vector<uint8_t> bytes);
  template <class T>
  Tensor input(int type, Sizes sizes, const std::vector<T>& data) {
    const auto* start = reinterpret_cast<const uint8_t*>(data.data());
    return input(type, sizes, std::vector(start, start + data.size() * sizeof(T)));
  }

  // Calls ggml_NAME(context, ...), whose parameters' types the arguments must have exactly.
  // Throws Unsupported if this build has no such function.
  template <class... Arguments>
  Tensor op(const std::string& name, Arguments... arguments) {
    auto* made = device_.library().call<Tensor>(symbol_for(name), context_.get(), arguments...);
    note(made, name, {word_for(arguments)...});
    return made;
  }

  // The same for a function that changes a tensor, and takes no context.
  template <class... Arguments>
  void alter(const std::string& name, Arguments... arguments) {
    device_.library().call<void>(symbol_for(name), arguments...);
    note(nullptr, name, {word_for(arguments)...});
  }

  Tensor reshape(Tensor tensor, Sizes sizes) {
    return op("reshape_4d", tensor, sizes.a, sizes.b, sizes.c, sizes.d);
  }

  // Throws Unsupported unless the device has every operation behind `result`.
  void require_support(Tensor result);

  // Runs the graph. `output` is copied into the result, and on into the memory after it, and then
  // back. So the result must be the last tensor made.
  void run(Tensor result, std::span<std::byte> output);

  // In place of running it.
  void write_down(CallListing& transcript) const;

 private:
  std::string word_for(Tensor tensor) const { return names_.at(tensor); }
  static std::string word_for(float value);
  static std::string word_for(std::integral auto value) { return std::to_string(value); }
  void note(Tensor made, const std::string& name, const std::vector<std::string>& arguments);

  std::string symbol_for(const std::string& name) const;
  size_t bytes_of(Tensor tensor) const;

  const GgmlDevice& device_;
  GgmlObject context_;
  void* graph_;
  std::vector<std::pair<Tensor, std::vector<uint8_t>>> inputs_;
  std::map<Tensor, std::string> names_;
  std::vector<std::string> listing_;
};

}  // namespace quantgate

#include "runners/kernels/ggml/graph.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "runners/kernels/backend.hpp"
#include "runners/kernels/transcriber.hpp"

namespace quantgate {
namespace {

static_assert(sizeof(size_t) == sizeof(int64_t), "sizes are passed for ggml's int64_t");

struct InitParams {
  size_t memory_size;
  void* memory;
  bool no_alloc;
};

}  // namespace

GgmlGraph::GgmlGraph(const GgmlDevice& device)
    : device_(device),
      context_(device.own(
          device.library().call<void*>("ggml_init", InitParams{size_t{1} << 20, nullptr, true}),
          "ggml_free")),
      graph_(device.library().call<void*>("ggml_new_graph", context_.get())) {}

std::string GgmlGraph::word_for(float value) {
  const std::string word = fmt::format("{}", value);
  return word.find_first_of(".ein") == std::string::npos ? word + ".0" : word;
}

void GgmlGraph::note(Tensor made, const std::string& name,
                     const std::vector<std::string>& arguments) {
  std::string line = fmt::format("{}({})", name, join(arguments, ", "));
  if (made != nullptr) {
    names_[made] = fmt::format("t{}", listing_.size());
    line.insert(0, names_[made] + " = ");
  }
  listing_.push_back(line);
}

void GgmlGraph::write_down(CallListing& transcript) const {
  transcript.runner["ggml"] =
      Json::Object{{"device", device_.name()}, {"threads", GgmlDevice::threads()}};
  for (const auto& [tensor, bytes] : inputs_) {
    if (!bytes.empty()) {
      transcript.tensors[fmt::format("{}.{}", transcript.calls.size(), names_.at(tensor))] = {
          "U8", {bytes.size()}, bytes};
    }
  }
  transcript.calls.emplace_back(Json::Object{{"graph", listing_}});
}

std::string GgmlGraph::symbol_for(const std::string& name) const {
  std::string symbol = "ggml_" + name;
  if (!device_.library().has(symbol)) {
    throw Unsupported(fmt::format("this libggml has no {}; a newer llama.cpp does", symbol));
  }
  return symbol;
}

size_t GgmlGraph::bytes_of(Tensor tensor) const {
  return device_.library().call<size_t>("ggml_nbytes", tensor);
}

GgmlGraph::Tensor GgmlGraph::input(int type, Sizes sizes, std::vector<uint8_t> bytes) {
  Tensor tensor = op("new_tensor_4d", type, sizes.a, sizes.b, sizes.c, sizes.d);
  if (bytes.size() > bytes_of(tensor)) {
    throw std::invalid_argument("an input is larger than its tensor");
  }
  inputs_.emplace_back(tensor, std::move(bytes));
  return tensor;
}

void GgmlGraph::require_support(Tensor result) {
  const GgmlLibrary& ggml = device_.library();
  ggml.call<void>("ggml_build_forward_expand", graph_, result);
  for (int i = 0; i < ggml.call<int>("ggml_graph_n_nodes", graph_); ++i) {
    if (auto* node = ggml.call<Tensor>("ggml_graph_node", graph_, i); !device_.runs(node)) {
      throw Unsupported(fmt::format("ggml's {} device has no {} for this type and shape",
                                    device_.name(), ggml.call<const char*>("ggml_op_desc", node)));
    }
  }
}

void GgmlGraph::run(Tensor result, std::span<std::byte> output) {
  require_support(result);
  const GgmlLibrary& ggml = device_.library();
  const std::span result_part = output.first(bytes_of(result));
  const std::span guard_part = output.subspan(result_part.size());
  // Tensors are allocated in the order in which they were made.
  Tensor guard = op("new_tensor_1d", f32, guard_part.size() / sizeof(float) + 1);
  const GgmlObject buffer = device_.own(
      ggml.call<void*>("ggml_backend_alloc_ctx_tensors", context_.get(), device_.backend()),
      "ggml_backend_buffer_free");
  ggml.call<void>("ggml_backend_buffer_clear", buffer.get(), uint8_t{0});

  const auto copy = [&](const char* function, Tensor tensor, auto& bytes) {
    if (!bytes.empty()) {
      ggml.call<void>(function, tensor, bytes.data(), size_t{0}, bytes.size());
    }
  };
  copy("ggml_backend_tensor_set", result, result_part);
  copy("ggml_backend_tensor_set", guard, guard_part);
  for (auto& [tensor, bytes] : inputs_) {
    copy("ggml_backend_tensor_set", tensor, bytes);
  }
  if (const int status = ggml.call<int>("ggml_backend_graph_compute", device_.backend(), graph_);
      status != 0) {
    throw RunError(fmt::format(
        "ggml ended with status {} on {}; check that llama.cpp itself runs on that device", status,
        device_.name()));
  }
  copy("ggml_backend_tensor_get", result, result_part);
  copy("ggml_backend_tensor_get", guard, guard_part);
}

}  // namespace quantgate

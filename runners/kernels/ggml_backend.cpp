#include "runners/kernels/ggml_backend.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "reference/ggml_blocks.hpp"
#include "runners/kernels/ggml_library.hpp"

namespace quantgate {
namespace {

// ggml's structs change between builds, so all but this one stay behind opaque pointers. Its type
// ids are part of the GGUF file format, and do not change.
struct InitParams {
  size_t memory_size;
  void* memory;
  bool no_alloc;
};
constexpr int type_f32 = 0;
constexpr int type_i64 = 27;

int type_of(const BlockFormat& format) {
  static const std::map<std::string_view, int> ids = {
      {"q4_0", 2}, {"q8_0", 8}, {"mxfp4", 39}, {"nvfp4", 40}};
  return ids.at(format.name);
}

// A ggml object, with the name of the function that frees it.
class Owned {
 public:
  Owned(const GgmlLibrary& ggml, void* object, const char* free)
      : ggml_(ggml), object_(object), free_(free) {
    if (object == nullptr) {
      throw RunError("ggml could not allocate on its device; free some memory there");
    }
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { ggml_.call<void>(free_, object_); }

  void* get() const { return object_; }

 private:
  const GgmlLibrary& ggml_;
  void* object_;
  const char* free_;
};

// The graph of one write.
struct SetRows {
  SetRows(const GgmlLibrary& ggml, const BlockFormat& format, const CacheShape& shape, size_t count)
      : context(ggml, ggml.call<void*>("ggml_init", InitParams{size_t{1} << 20, nullptr, true}),
                "ggml_free") {
    const auto matrix = [&](int type, size_t columns, size_t height) {
      return ggml.call<void*>("ggml_new_tensor_2d", context.get(), type,
                              static_cast<int64_t>(columns), static_cast<int64_t>(height));
    };
    cache = matrix(type_of(format), shape.token_values(), shape.tokens);
    rows = matrix(type_f32, shape.token_values(), count);
    slots = matrix(type_i64, count, 1);
    operation = ggml.call<void*>("ggml_set_rows", context.get(), cache, rows, slots);
  }

  Owned context;
  void* cache;
  void* rows;
  void* slots;
  void* operation;
};

void* find_device(const GgmlLibrary& ggml, const std::string& wanted) {
  // A build with GGML_BACKEND_DL keeps its devices in plug-ins beside the library.
  if (ggml.call<size_t>("ggml_backend_dev_count") == 0) {
    const auto folder = std::filesystem::path(ggml.file_of("ggml_backend_dev_count")).parent_path();
    ggml.call<void>("ggml_backend_load_all_from_path", folder.c_str());
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < ggml.call<size_t>("ggml_backend_dev_count"); ++i) {
    void* device = ggml.call<void*>("ggml_backend_dev_get", i);
    names.emplace_back(ggml.call<const char*>("ggml_backend_dev_name", device));
    if (names.back() == wanted) {
      return device;
    }
  }
  throw RunError(fmt::format("this libggml has no device {}; {}", wanted,
                             names.empty() ? "put its libggml-cpu plug-ins beside it"
                                           : "give --ggml-device one of " + join(names, ", ")));
}

void discard_log(int /*level*/, const char* /*text*/, void* /*user*/) {}

GgmlLibrary load_quietly(const Options& options) {
  GgmlLibrary ggml(options.text("ggml-lib"));
  ggml.call<void>("ggml_log_set", &discard_log, nullptr);
  return ggml;
}

class GgmlBackend : public KernelBackend {
 public:
  explicit GgmlBackend(const Options& options)
      : ggml_(load_quietly(options)),
        device_name_(options.text("ggml-device").value_or("CPU")),
        device_(find_device(ggml_, device_name_)),
        backend_(ggml_, ggml_.call<void*>("ggml_backend_dev_init", device_, nullptr),
                 "ggml_backend_free") {}

  Settings describe() const override {
    Settings settings = {
        {"backend", {"ggml", "--backend"}},
        {"library", {ggml_.file_of("ggml_set_rows"), "dladdr"}},
        {"device", {device_name_, "ggml_backend_dev_name"}},
    };
    for (const std::string fact : {"version", "commit"}) {
      if (ggml_.has("ggml_" + fact)) {
        settings[fact] = {ggml_.call<const char*>("ggml_" + fact), "ggml_" + fact};
      }
    }
    return settings;
  }

  std::optional<std::string> cannot_write(const BlockFormat& format) override {
    // Asked by symbol first: ggml aborts on a type id that it does not know.
    if (!ggml_.has(fmt::format("dequantize_row_{}", format.name))) {
      return fmt::format("this libggml has no {} type; a newer llama.cpp does", format.name);
    }
    const int type = type_of(format);
    if (ggml_.call<const char*>("ggml_type_name", type) != format.name ||
        ggml_.call<size_t>("ggml_type_size", type) != ggml_block_bytes(format)) {
      return fmt::format("this libggml's {} is not upstream's: its id or size differs",
                         format.name);
    }
    const SetRows graph(ggml_, format, {1, 1, ggml_block_values(format)}, 1);
    if (!ggml_.call<bool>("ggml_backend_dev_supports_op", device_, graph.operation)) {
      return fmt::format("ggml's {} device does not write {}", device_name_, format.name);
    }
    return std::nullopt;
  }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    const SetRows call(ggml_, write.format, write.shape, write.slots.size());
    void* graph = ggml_.call<void*>("ggml_new_graph", call.context.get());
    ggml_.call<void>("ggml_build_forward_expand", graph, call.operation);
    const Owned buffer(
        ggml_,
        ggml_.call<void*>("ggml_backend_alloc_ctx_tensors", call.context.get(), backend_.get()),
        "ggml_backend_buffer_free");
    upload(call.cache, write.cache);
    upload(call.rows, write.rows);
    upload(call.slots, write.slots);
    if (const int status = ggml_.call<int>("ggml_backend_graph_compute", backend_.get(), graph);
        status != 0) {
      throw RunError(
          fmt::format("ggml_set_rows ended with status {} on {}; check that llama.cpp "
                      "itself runs on that device",
                      status, device_name_));
    }
    std::vector<uint8_t> cache(write.cache.size());
    ggml_.call<void>("ggml_backend_tensor_get", call.cache, cache.data(), size_t{0}, cache.size());
    return cache;
  }

 private:
  template <class T>
  void upload(void* tensor, const std::vector<T>& data) const {
    ggml_.call<void>("ggml_backend_tensor_set", tensor, data.data(), size_t{0},
                     data.size() * sizeof(T));
  }

  GgmlLibrary ggml_;
  std::string device_name_;
  void* device_;
  Owned backend_;
};

}  // namespace

std::unique_ptr<KernelBackend> open_ggml_backend(const Options& options) {
  return std::make_unique<GgmlBackend>(options);
}

}  // namespace quantgate

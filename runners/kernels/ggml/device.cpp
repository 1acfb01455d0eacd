#include "runners/kernels/ggml/device.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "core/flag_table.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "reference/ggml_blocks.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {
namespace {

// ggml's own default. Each thread sums a share of a long context, so many would hide a drift that
// a longer context still has.
constexpr size_t most_threads = 4;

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
  GgmlLibrary ggml(options[flag::ggml_lib]);
  ggml.call<void>("ggml_log_set", &discard_log, nullptr);
  return ggml;
}

}  // namespace

GgmlDevice::GgmlDevice(const Options& options)
    : library_(load_quietly(options)),
      name_(options[flag::ggml_device].value_or("CPU")),
      device_(find_device(library_, name_)),
      backend_(own(library_.call<void*>("ggml_backend_dev_init", device_, nullptr),
                   "ggml_backend_free")) {
  void* registry = library_.call<void*>("ggml_backend_dev_backend_reg", device_);
  if (void* set_threads = library_.call<void*>("ggml_backend_reg_get_proc_address", registry,
                                               "ggml_backend_set_n_threads")) {
    reinterpret_cast<void (*)(void*, int)>(set_threads)(backend(), threads());
  }
}

int GgmlDevice::threads() {
  return static_cast<int>(std::min(available_threads(), most_threads));
}

Settings GgmlDevice::describe() const {
  Settings settings = {
      {"backend", {"ggml", "--backend"}},
      {"library", {library_.file_of("ggml_set_rows"), "dladdr"}},
      {"device", {name_, "ggml_backend_dev_name"}},
  };
  for (const std::string fact : {"version", "commit"}) {
    if (library_.has("ggml_" + fact)) {
      settings[fact] = {library_.call<const char*>("ggml_" + fact), "ggml_" + fact};
    }
  }
  return settings;
}

int GgmlDevice::type_of(const BlockFormat& format) const {
  // The ids are part of the GGUF file format, and do not change.
  static const std::map<std::string_view, int> ids = {{"f16", 1},   {"q4_0", 2},   {"q8_0", 8},
                                                      {"bf16", 30}, {"mxfp4", 39}, {"nvfp4", 40}};
  if (!ids.contains(format.name)) {
    throw Unsupported("ggml has no FP8 types");
  }
  // Asked by symbol first: ggml aborts on a type id that it does not know.
  if (format.has_scales() && !library_.has(fmt::format("dequantize_row_{}", format.name))) {
    throw Unsupported(
        fmt::format("this libggml has no {} type; a newer llama.cpp does", format.name));
  }
  const int type = ids.at(format.name);
  const auto block_values = static_cast<int64_t>(ggml_block_values(format));
  if (library_.call<const char*>("ggml_type_name", type) != format.name ||
      library_.call<size_t>("ggml_row_size", type, block_values) != ggml_block_bytes(format)) {
    throw Unsupported(
        fmt::format("this libggml's {} is not upstream's: its id or size differs", format.name));
  }
  return type;
}

bool GgmlDevice::runs(void* operation) const {
  return library_.call<bool>("ggml_backend_dev_supports_op", device_, operation);
}

GgmlObject GgmlDevice::own(void* object, const std::string& free) const {
  if (object == nullptr) {
    throw RunError("ggml could not allocate on its device; free some memory there");
  }
  return {object, [library = library_, free](void* owned) { library.call<void>(free, owned); }};
}

}  // namespace quantgate

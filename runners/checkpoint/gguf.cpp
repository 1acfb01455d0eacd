#include "runners/checkpoint/gguf.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/checkpoint/model_config.hpp"
#include "runners/checkpoint/module_name.hpp"

namespace quantgate {
namespace {

// The first members of ggml's structs. No function gives these.
struct TypeTraits {
  const char* name;
  int64_t block_values;
  int64_t interleave;
  size_t block_bytes;
  bool is_quantized;
  void (*to_float)(const void*, float*, int64_t);
};

struct TensorHead {
  int type;
  void* buffer;
  std::array<int64_t, 4> sizes;  // the innermost first
};

struct OpenParameters {
  bool no_alloc;
  void** tensors;
};

enum ValueType { uint32_value = 4, float32_value = 6, string_value = 8, array_value = 9 };

// Why libggml refused a file is only in its log.
std::string& last_log_line() {
  static std::string line;
  return line;
}

void keep_log_line(int /*level*/, const char* text, void* /*user*/) {
  last_log_line() = last_log_line().empty() ? std::string(trim(text)) : last_log_line();
}

GgmlLibrary load(const std::optional<std::string>& location) try {
  return GgmlLibrary(location);
} catch (const RunError& error) {
  throw UsageError(fmt::format("GGUF is read with llama.cpp's library: {}", error.what()));
}

// Numbers, texts, and an empty array in the place of any array.
Json::Object metadata_of(const GgmlLibrary& ggml, const void* file) {
  Json::Object metadata;
  for (int64_t i = 0; i < ggml.call<int64_t>("gguf_get_n_kv", file); ++i) {
    Json& value = metadata[ggml.call<const char*>("gguf_get_key", file, i)];
    if (const int type = ggml.call<int>("gguf_get_kv_type", file, i); type == uint32_value) {
      value = ggml.call<uint32_t>("gguf_get_val_u32", file, i);
    } else if (type == float32_value) {
      value = static_cast<double>(ggml.call<float>("gguf_get_val_f32", file, i));
    } else if (type == string_value) {
      value = excerpt(ggml.call<const char*>("gguf_get_val_str", file, i), 200);
    } else if (type == array_value) {
      value = Json::Array();
    }
  }
  return metadata;
}

// Converters fuse and pad projections by architecture, so their sizes are left out.
Json config_of(const Json& metadata) {
  const std::string architecture = metadata["general.architecture"].text_or("unknown");
  const auto own = [&](const char* key) { return metadata[architecture + "." + key]; };
  const size_t blocks = size_in(own("block_count"));
  const size_t drafts = std::min(size_in(own("nextn_predict_layers")), blocks);
  Json::Object config{{"model_type", architecture},
                      {"hidden_size", own("embedding_length")},
                      {"num_hidden_layers", blocks - drafts},
                      {"num_nextn_predict_layers", drafts},
                      {"num_experts", own("expert_count")},
                      {"num_kv_shared_layers", own("attention.shared_kv_layers")},
                      {"hidden_act", "unknown"},
                      {"tie_word_embeddings", true},  // llama.cpp ties a head that is missing
                      {"quantization_config", Json::Object{{"quant_method", "gguf"}}}};
  if (own("attention.head_count_kv").is_array() || own("feed_forward_length").is_array()) {
    config["per_layer_config"] = true;
  }
  const size_t heads = size_in(own("attention.head_count"));
  if (heads > 0 && is_one_of(architecture, {"llama", "granite", "granitemoe"})) {
    const size_t head = size_in(own("attention.key_length"));
    config["interleaved_rotary_rows"] = head > 0 ? head : size_in(own("embedding_length")) / heads;
  }
  return config;
}

TensorShape shape_of(const GgmlLibrary& ggml, const void* tensor) {
  const auto& sizes = static_cast<const TensorHead*>(tensor)->sizes;
  TensorShape shape(sizes.rend() - ggml.call<int>("ggml_n_dims", tensor), sizes.rend());
  if (element_count(shape) != ggml.call<size_t>("ggml_nelements", tensor)) {
    throw UsageError("this libggml lays its tensors out in a new way; give --ggml-lib another");
  }
  return shape;
}

std::shared_ptr<void> open_gguf(const GgmlLibrary& ggml, const std::string& path, void*& tensors) {
  last_log_line().clear();
  std::shared_ptr<void> file(
      ggml.call<void*>("gguf_init_from_file", path.c_str(), OpenParameters{true, &tensors}),
      [&](void* open) {
        if (open != nullptr) {
          ggml.call<void>("gguf_free", open);
          ggml.call<void>("ggml_free", tensors);
        }
      });
  if (file == nullptr) {
    throw DataError("libggml does not take it for GGUF: " + excerpt(last_log_line(), 200));
  }
  return file;
}

}  // namespace

GgmlTypes::GgmlTypes(const std::optional<std::string>& location) : library_(load(location)) {
  library_.call<void>("ggml_log_set", &keep_log_line, nullptr);
}

std::string GgmlTypes::learn(int id) const {
  const auto* traits = library_.call<const TypeTraits*>("ggml_get_type_traits", id);
  std::string name = traits->name;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  if (traits->is_quantized && traits->to_float != nullptr) {
    types_[name] = {id, static_cast<size_t>(traits->block_values), traits->block_bytes,
                    traits->to_float};
  }
  return name;
}

const GgmlTypes::Type* GgmlTypes::find(const std::string& name) const {
  const auto found = types_.find(name);
  return found == types_.end() ? nullptr : &found->second;
}

std::vector<float> GgmlTypes::round_trip(const Type& type, std::span<const float> values,
                                         size_t columns) const {
  const std::vector<float> importance(
      library_.call<bool>("ggml_quantize_requires_imatrix", type.id) ? columns : 0, 1);
  std::vector<uint8_t> blocks(values.size() / type.block_values * type.block_bytes);
  library_.call<size_t>("ggml_quantize_chunk", type.id, values.data(), blocks.data(), int64_t{0},
                        static_cast<int64_t>(values.size() / columns),
                        static_cast<int64_t>(columns),
                        importance.empty() ? nullptr : importance.data());
  std::vector<float> result(values.size());
  type.decode(blocks.data(), result.data(), std::ssize(result));
  return result;
}

bool is_gguf(const std::string& path) {
  std::string magic(4, '\0');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  return path.ends_with(".gguf") || magic == "GGUF";
}

std::vector<std::string> gguf_texts(const Checkpoint& checkpoint, const std::string& key) {
  const GgmlLibrary& ggml = checkpoint.ggml->library();
  void* tensors = nullptr;
  const std::shared_ptr<void> file = open_gguf(ggml, checkpoint.path_of(0), tensors);
  const auto index = ggml.call<int64_t>("gguf_find_key", file.get(), key.c_str());
  if (index < 0 || ggml.call<int>("gguf_get_kv_type", file.get(), index) != array_value ||
      ggml.call<int>("gguf_get_arr_type", file.get(), index) != string_value) {
    return {};
  }
  std::vector<std::string> texts(ggml.call<size_t>("gguf_get_arr_n", file.get(), index));
  for (size_t i = 0; i < texts.size(); ++i) {
    texts[i] = ggml.call<const char*>("gguf_get_arr_str", file.get(), index, i);
  }
  return texts;
}

void read_gguf(const std::string& path, size_t file_size, Checkpoint& checkpoint) {
  const GgmlLibrary& ggml = checkpoint.ggml->library();
  void* tensors = nullptr;
  const std::shared_ptr<void> file = open_gguf(ggml, path, tensors);
  if (checkpoint.config.is_null()) {
    checkpoint.gguf_metadata = metadata_of(ggml, file.get());
    checkpoint.config = config_of(checkpoint.gguf_metadata);
  }
  const auto data = ggml.call<size_t>("gguf_get_data_offset", file.get());
  // The tensors come in the file's order.
  void* tensor = ggml.call<void*>("ggml_get_first_tensor", tensors);
  for (int64_t i = 0; tensor != nullptr; ++i) {
    const std::string name = ggml.call<const char*>("gguf_get_tensor_name", file.get(), i);
    TensorEntry entry{checkpoint.ggml->learn(ggml.call<int>("gguf_get_tensor_type", file.get(), i)),
                      shape_of(ggml, tensor),
                      data + ggml.call<size_t>("gguf_get_tensor_offset", file.get(), i),
                      ggml.call<size_t>("gguf_get_tensor_size", file.get(), i)};
    if (entry.size > file_size || entry.offset > file_size - entry.size) {
      throw DataError(
          fmt::format("{} ends past the GGUF file's end, so it is truncated", excerpt(name, 120)));
    }
    checkpoint.add(to_valid_utf8(name), std::move(entry));
    tensor = ggml.call<void*>("ggml_get_next_tensor", tensors, tensor);
  }
}

}  // namespace quantgate

#include "runners/checkpoint/checkpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "reference/encoding.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

constexpr const char* index_name = "model.safetensors.index.json";
constexpr size_t max_config_bytes = size_t{16} << 20;
constexpr size_t max_name_bytes = 512;

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

Json read_config(const fs::path& path) {
  if (!is_file(path)) {
    return {};
  }
  try {
    // Mamba's configs hold an Infinity.
    Json config =
        Json::parse(with_null_for_python_floats(without_bom(read_file(path, max_config_bytes))));
    config.members();  // throws unless it is an object
    return config;
  } catch (const DataError& error) {
    throw UsageError(fmt::format("cannot read {}: {}; mend it, or download it again", path.string(),
                                 error.what()));
  }
}

// Calls visit(tensor, shard).
void read_index(const fs::path& path,
                const std::function<void(const std::string&, const std::string&)>& visit) {
  try {
    if (fs::file_size(path) > max_safetensors_header) {
      throw DataError(fmt::format("it is over the limit of {} bytes", max_safetensors_header));
    }
    const MappedBytes file(path, 0, fs::file_size(path));
    size_t entries = 0;
    for_each_json_member(
        without_bom(file.text()), [&](const std::string& key, std::string_view map) {
          if (key == "weight_map") {
            for_each_json_member(map, [&](const std::string& tensor, std::string_view value) {
              const fs::path shard = Json::parse(value).text();
              if (shard.is_absolute() || std::count(shard.begin(), shard.end(), "..") > 0) {
                throw DataError(fmt::format("its shard {} is outside the folder",
                                            excerpt(shard.string(), 120)));
              }
              if (++entries > max_checkpoint_tensors) {
                throw DataError(
                    fmt::format("it lists over {} tensors, the limit", max_checkpoint_tensors));
              }
              visit(tensor, shard);
            });
          }
        });
    if (entries == 0) {
      throw DataError("it has no weight_map");
    }
  } catch (const DataError& error) {
    throw UsageError(
        fmt::format("cannot read {}: {}; download it again", path.string(), error.what()));
  }
}

// With no index, "model-00002-of-00005.safetensors" still tells of four others.
void add_siblings(const std::string& name, std::set<std::string>& names) {
  constexpr size_t tail = std::string_view("00002-of-00005.safetensors").size();
  const size_t stem = name.size() - std::min(name.size(), tail);
  unsigned number = 0;
  unsigned count = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): five digits cannot overflow
  if (name.size() >= tail && std::sscanf(&name[stem], "%5u-of-%5u", &number, &count) == 2 &&
      count < 100000) {
    for (unsigned other = 1; other <= count && number > 0; ++other) {
      names.insert(fmt::format("{}{:05}-of-{:05}.safetensors", name.substr(0, stem), other, count));
    }
  }
}

// With an index, other files are no part of the model.
std::set<std::string> shard_names(const fs::path& folder) {
  std::set<std::string> names;
  if (is_file(folder / index_name)) {
    read_index(folder / index_name,
               [&](const std::string&, const std::string& shard) { names.insert(shard); });
    return names;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // macOS leaves "._" files beside the real ones.
    if (const std::string name = entry.path().filename();
        name.ends_with(".safetensors") && !name.starts_with('.') && names.insert(name).second) {
      add_siblings(name, names);
    }
  }
  return names;
}

void read_shard(const std::string& path, Checkpoint& checkpoint) {
  const size_t size = fs::file_size(path);
  const MappedBytes start(path, 0, std::min<size_t>(size, 64));
  if (start.text().starts_with("version https://git-lfs")) {
    throw UsageError(
        fmt::format("{} is a Git LFS pointer, not the weights; run git lfs pull", path));
  }
  try {
    const size_t header_size = safetensors_header_size(start.bytes(), size);
    const size_t data = safetensors_prefix + header_size;
    const MappedBytes header(path, safetensors_prefix, header_size);
    read_safetensors_header(
        header.text(), size - data, [&](const std::string& name, TensorEntry entry) {
          if (checkpoint.tensors.size() == max_checkpoint_tensors || name.size() > max_name_bytes) {
            throw DataError(fmt::format("the limits are {} tensors, and {} bytes for a name",
                                        max_checkpoint_tensors, max_name_bytes));
          }
          entry.offset += data;
          if (!checkpoint.tensors
                   .try_emplace(name, StoredTensor{std::move(entry), checkpoint.shards.size()})
                   .second) {
            checkpoint.repeated_tensors.add(name);
          }
        });
  } catch (const DataError& error) {
    throw UsageError(
        fmt::format("cannot read {}: {}; download or export it again", path, error.what()));
  }
  checkpoint.total_bytes += size;
}

void read_folder(Checkpoint& checkpoint) {
  const fs::path folder = checkpoint.folder;
  checkpoint.config = read_config(folder / "config.json");
  checkpoint.modelopt_config = read_config(folder / "hf_quant_config.json");
  checkpoint.has_index = is_file(folder / index_name);
  for (const std::string& name : shard_names(folder)) {
    if (is_file(folder / name)) {
      read_shard(folder / name, checkpoint);
      checkpoint.shards.push_back(name);
    } else {
      checkpoint.missing_shards.add(name);
    }
  }
  if (checkpoint.has_index) {
    read_index(folder / index_name, [&](const std::string& tensor, const std::string& shard) {
      if (checkpoint.find(tensor) == nullptr &&
          std::ranges::binary_search(checkpoint.shards, shard)) {
        checkpoint.missing_tensors.add(tensor);
      }
    });
  }
}

template <class Code, class Decode>
std::vector<float> decoded(std::span<const uint8_t> bytes, Decode decode) {
  std::vector<float> values(bytes.size() / sizeof(Code));
  for (size_t i = 0; i < values.size(); ++i) {
    Code code;  // a tensor need not be aligned
    std::memcpy(&code, &bytes[i * sizeof code], sizeof code);
    values[i] = static_cast<float>(decode(code));
  }
  return values;
}

}  // namespace

Checkpoint::Checkpoint(const std::string& path) : folder(path) {
  try {
    if (!fs::is_directory(path)) {
      throw UsageError(
          fmt::format("{} is not a folder; give the one that holds config.json and the "
                      ".safetensors files",
                      path));
    }
    read_folder(*this);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot read {}: {}; check its permissions",
                                 error.path1().string(), error.code().message()));
  } catch (const RunError& error) {
    throw UsageError(error.what());
  }
  if (shards.empty() && missing_shards.count == 0) {
    throw UsageError(
        fmt::format("{} has no .safetensors file; give a model's folder, which in the "
                    "Hub's cache is snapshots/REVISION",
                    path));
  }
}

const StoredTensor* Checkpoint::find(const std::string& name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

MappedBytes Checkpoint::map(const StoredTensor& tensor, size_t offset, size_t size) const {
  if (offset + size > tensor.size) {
    throw std::out_of_range("a read passes its tensor's end");
  }
  return {folder + "/" + shards.at(tensor.shard), tensor.offset + offset, size};
}

bool holds_floats(const StoredTensor& tensor) {
  constexpr std::array types = {"F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E8M0"};
  return std::ranges::count(types, tensor.dtype) > 0;
}

std::vector<float> Checkpoint::floats(const StoredTensor& tensor, size_t first,
                                      size_t count) const {
  const size_t width = dtype_bits(tensor.dtype) / 8;
  const MappedBytes window = map(tensor, first * width, count * width);
  const auto by_table = [](Element element) {
    return [table = values_of(element)](size_t code) { return table[code]; };
  };
  if (width > 2) {
    return width == 8 ? decoded<double>(window.bytes(), std::identity())
                      : decoded<float>(window.bytes(), std::identity());
  }
  if (width == 2) {
    return decoded<uint16_t>(
        window.bytes(), by_table(tensor.dtype == "F16" ? Element::float16 : Element::bfloat16));
  }
  return tensor.dtype == "F8_E8M0"
             ? decoded<uint8_t>(window.bytes(), decode_e8m0)
             : decoded<uint8_t>(
                   window.bytes(),
                   by_table(tensor.dtype == "F8_E5M2" ? Element::fp8_e5m2 : Element::fp8_e4m3));
}

}  // namespace quantgate

#include "runners/checkpoint/checkpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/hub_cache.hpp"
#include "core/text.hpp"
#include "runners/checkpoint/gguf.hpp"
#include "runners/checkpoint/mapped_bytes.hpp"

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
  const std::string extension = fs::path(name).extension();
  const size_t tail = std::string_view("00002-of-00005").size() + extension.size();
  const size_t stem = name.size() - std::min(name.size(), tail);
  unsigned number = 0;
  unsigned count = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): five digits cannot overflow
  if (name.size() >= tail && std::sscanf(&name[stem], "%5u-of-%5u", &number, &count) == 2 &&
      count < 100000) {
    for (unsigned other = 1; other <= count && number > 0; ++other) {
      names.insert(
          fmt::format("{}{:05}-of-{:05}{}", name.substr(0, stem), other, count, extension));
    }
  }
}

std::set<std::string> files_ending_in(std::string_view extension, const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // macOS leaves "._" files beside the real ones.
    if (const std::string name = entry.path().filename();
        name.ends_with(extension) && !name.starts_with('.') && names.insert(name).second) {
      add_siblings(name, names);
    }
  }
  return names;
}

// With an index, other files are no part of the model.
std::set<std::string> shard_names(const fs::path& folder) {
  if (!is_file(folder / index_name)) {
    return files_ending_in(".safetensors", folder);
  }
  std::set<std::string> names;
  read_index(folder / index_name,
             [&](const std::string&, const std::string& shard) { names.insert(shard); });
  return names;
}

// Of the one model that a folder of GGUF files holds, if it does.
std::set<std::string> gguf_names(const fs::path& folder) {
  std::set<std::string> names = files_ending_in(".gguf", folder);
  std::erase_if(names, [](const std::string& name) { return name.starts_with("mmproj"); });
  std::set<std::string> of_first;
  if (!names.empty()) {
    add_siblings(*of_first.insert(*names.begin()).first, of_first);
  }
  if (of_first != names) {
    throw UsageError(fmt::format("{} holds several GGUF models; give one file, such as {}",
                                 folder.string(), (folder / *names.begin()).string()));
  }
  return names;
}

void read_safetensors(const std::string& path, const MappedBytes& start, size_t size,
                      Checkpoint& checkpoint) {
  const size_t header_size = safetensors_header_size(start.bytes(), size);
  const size_t data = safetensors_prefix + header_size;
  const MappedBytes header(path, safetensors_prefix, header_size);
  read_safetensors_header(header.text(), size - data,
                          [&](const std::string& name, TensorEntry entry) {
                            entry.offset += data;
                            checkpoint.add(name, std::move(entry));
                          });
}

void read_shard(const std::string& path, Checkpoint& checkpoint) {
  const size_t size = fs::file_size(path);
  const MappedBytes start(path, 0, std::min<size_t>(size, 64));
  if (start.text().starts_with("version https://git-lfs")) {
    throw UsageError(
        fmt::format("{} is a Git LFS pointer, not the weights; run git lfs pull", path));
  }
  try {
    if (checkpoint.ggml != nullptr) {
      read_gguf(path, size, checkpoint);
    } else {
      read_safetensors(path, start, size, checkpoint);
    }
  } catch (const DataError& error) {
    throw UsageError(
        fmt::format("cannot read {}: {}; download or export it again", path, error.what()));
  }
  checkpoint.total_bytes += size;
}

void read_shards(const std::set<std::string>& names, Checkpoint& checkpoint) {
  for (const std::string& name : names) {
    if (const fs::path path = fs::path(checkpoint.folder) / name; is_file(path)) {
      read_shard(path, checkpoint);
      checkpoint.shards.push_back(name);
    } else {
      checkpoint.missing_shards.add(name);
    }
  }
}

// In the Hub's cache every file is a link to its blob.
void find_dangling_links(Checkpoint& checkpoint) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoint.folder)) {
    if (std::error_code missing; entry.is_symlink() && !entry.exists(missing)) {
      names.insert(entry.path().filename());
    }
  }
  std::ranges::for_each(names, [&](auto& name) { checkpoint.dangling_links.add(name); });
}

void read_configs(Checkpoint& checkpoint, const std::string& name = "config.json") {
  const fs::path folder = checkpoint.folder;
  checkpoint.config = read_config(folder / name);
  checkpoint.modelopt_config = read_config(folder / "hf_quant_config.json");
  checkpoint.gptq_config = read_config(folder / "quantize_config.json");
}

void read_folder(const std::set<std::string>& shards, Checkpoint& checkpoint) {
  const fs::path folder = checkpoint.folder;
  read_configs(checkpoint);
  checkpoint.has_index = is_file(folder / index_name);
  read_shards(shards, checkpoint);
  if (checkpoint.has_index) {
    read_index(folder / index_name, [&](const std::string& tensor, const std::string& shard) {
      if (checkpoint.find(tensor) == nullptr &&
          std::ranges::binary_search(checkpoint.shards, shard)) {
        checkpoint.missing_tensors.add(tensor);
      }
    });
  }
}

void read_model(const fs::path& path, const std::optional<std::string>& ggml_library,
                Checkpoint& checkpoint) {
  std::set<std::string> names;
  if (fs::is_directory(path)) {
    checkpoint.folder = path;
    find_dangling_links(checkpoint);
    if (names = shard_names(path); !names.empty()) {
      read_folder(names, checkpoint);
      return;
    }
    names = gguf_names(path);
  } else if (is_file(path) ? is_gguf(path) : fs::is_symlink(path) && path.extension() == ".gguf") {
    checkpoint.folder = path.has_parent_path() ? path.parent_path() : ".";
    add_siblings(*names.insert(path.filename()).first, names);
  } else {
    throw UsageError(
        fmt::format("{} is not a folder or a GGUF file; give the folder that holds config.json and "
                    "the .safetensors files",
                    path.string()));
  }
  if (!names.empty()) {
    checkpoint.ggml = std::make_shared<GgmlTypes>(ggml_library);
    read_shards(names, checkpoint);
  }
}

}  // namespace

Checkpoint::Checkpoint(const std::string& path, const std::optional<std::string>& ggml_library) {
  try {
    read_model(resolve_model(path), ggml_library, *this);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot read {}: {}; check its permissions",
                                 error.path1().string(), error.code().message()));
  } catch (const RunError& error) {
    throw UsageError(error.what());
  }
  if (shards.empty() && missing_shards.count == 0 && dangling_links.count == 0) {
    throw UsageError(fmt::format(
        "{} has no .safetensors or .gguf file; give a model's folder, or download its weights",
        folder));
  }
}

Checkpoint Checkpoint::configs_of(const std::string& path,
                                  const std::optional<std::string>& ggml_library) {
  const fs::path model = resolve_model(path);
  const fs::path config =
      model.extension() == ".json" && is_file(model) ? model : model / "config.json";
  Checkpoint checkpoint;
  if (is_file(config)) {
    checkpoint.folder = config.has_parent_path() ? config.parent_path() : ".";
    read_configs(checkpoint, config.filename());
  } else if (model.extension() == ".gguf") {
    checkpoint = Checkpoint(model, ggml_library);
  } else {
    throw UsageError(fmt::format(
        "there is no {}; give the model's folder, its name in the Hub's cache, or a GGUF file",
        config.string()));
  }
  return checkpoint;
}

const NamedTensor* Checkpoint::find(const std::string& name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &*found;
}

void Checkpoint::add(const std::string& name, TensorEntry entry) {
  if (tensors.size() == max_checkpoint_tensors || name.size() > max_name_bytes) {
    throw DataError(fmt::format("the limits are {} tensors, and {} bytes for a name",
                                max_checkpoint_tensors, max_name_bytes));
  }
  if (!tensors.try_emplace(name, StoredTensor{std::move(entry), shards.size()}).second) {
    repeated_tensors.add(name);
  }
}

}  // namespace quantgate

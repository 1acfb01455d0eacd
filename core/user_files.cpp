#include "core/user_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/check.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/flags.hpp"
#include "core/hub_cache.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

// A larger file is known by its size and its time.
constexpr size_t most_bytes_digested = size_t{16} << 20;

// What a checkpoint's or a build's folder is given for. Records and reports may lie beside them.
std::set<fs::path> files_read_in(const fs::path& folder) {
  static const std::vector<std::string> globs = {"*.safetensors", "*.index.json", "*config.json",
                                                 "*.gguf", "libggml*.so*"};
  std::set<fs::path> files;
  for (const char* part : {"", "bin", "lib", "lib64", "build/bin"}) {
    std::error_code missing;
    for (const fs::path& path : fs::directory_iterator(folder / part, missing)) {
      if (std::ranges::any_of(globs, [&](auto& glob) { return matches(glob, path.filename()); })) {
        files.insert(path);
      }
    }
  }
  return files;
}

// Saving a text again, with other line ends, changes nothing.
std::string digest_of_file(const fs::path& path) {
  std::error_code missing;
  if (!fs::is_regular_file(path, missing) || access(path.c_str(), R_OK) != 0) {
    return "";
  }
  const uintmax_t size = fs::file_size(path, missing);
  return digest_of(size > most_bytes_digested
                       ? fmt::format("{} {}", size,
                                     fs::last_write_time(path, missing).time_since_epoch().count())
                       : replace_all(trim(without_bom(read_file(path))), "\r\n", "\n"));
}

// A model that is not there is its reader's to report.
std::string located(const Flag& flag, const std::string& path) try {
  return flag.is(Flag::hub_name) ? resolve_model(path) : path;
} catch (const UsageError&) {
  return path;
}

fs::path resolved(const std::string& path) {
  std::error_code unreadable;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path, unreadable), unreadable);
  return unreadable ? fs::path(path) : whole;
}

}  // namespace

std::vector<NamedFile> inputs_of(const std::string& command, const Options& options) {
  std::vector<NamedFile> inputs;
  for (const Flag& flag : flags_of(command)) {
    for (const std::string& path : options.all(flag)) {
      if (flag.is(Flag::input)) {
        inputs.push_back({located(flag, path),
                          flag.is_positional() ? "a file to read" : "read by " + flag.name});
      }
    }
  }
  return inputs;
}

bool is_same_file(const std::string& one, const std::string& other) {
  return resolved(one) == resolved(other);
}

void refuse_overlap(const std::vector<NamedFile>& inputs, const std::vector<NamedFile>& outputs) {
  std::map<fs::path, std::string> roles;
  for (const auto& [path, role] : inputs) {
    roles.emplace(resolved(path), role);
    for (const fs::path& file : files_read_in(path)) {
      roles.emplace(resolved(file), role);
    }
  }
  for (const auto& [path, role] : outputs) {
    if (const auto [other, is_free] = roles.emplace(resolved(path), role); !is_free) {
      throw UsageError(
          fmt::format("{} is in use: it would be {}, and is also {}; give one of them another name",
                      path, role, other->second));
    }
  }
}

std::string digest_of(std::string_view text) {
  return fmt::format("{:016x}", Random(0, text).next());
}

std::string digest_of_path(const std::string& path) {
  std::error_code missing;
  if (!fs::is_directory(path, missing)) {
    return digest_of_file(path);
  }
  std::string listing;
  for (const fs::path& file : files_read_in(path)) {
    listing += file.filename().string() + digest_of_file(file);
  }
  return digest_of(listing);
}

Digests digests_of_inputs(const std::string& command, const Options& options) {
  Digests digests;
  for (const Flag& flag : flags_of(command)) {
    if (!flag.is(Flag::input) || flag.is(Flag::grows | Flag::changes_on_resume)) {
      continue;
    }
    for (const std::string& path : options.all(flag)) {
      if (const std::string digest = digest_of_path(located(flag, path)); !digest.empty()) {
        digests[path] = digest;
      }
    }
  }
  return digests;
}

std::string first_change(const Digests& before, const Digests& now) {
  for (const auto& [name, digest] : now) {
    if (before.contains(name) && before.at(name) != digest) {
      return name;
    }
  }
  return "";
}

std::string set_aside(const std::string& path) {
  if (!fs::is_regular_file(path) || fs::is_empty(path)) {
    return "";
  }
  size_t number = 1;
  while (fs::exists(fs::symlink_status(fmt::format("{}.{}", path, number)))) {
    ++number;
  }
  std::string name = fmt::format("{}.{}", path, number);
  fs::rename(path, name);
  return name;
}

}  // namespace quantgate

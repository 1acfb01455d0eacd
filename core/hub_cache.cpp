#include "core/hub_cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

// In the order in which huggingface_hub asks.
fs::path hub_cache() {
  constexpr std::array places = {
      std::pair{"HF_HUB_CACHE", ""}, std::pair{"HUGGINGFACE_HUB_CACHE", ""},
      std::pair{"HF_HOME", "/hub"}, std::pair{"XDG_CACHE_HOME", "/huggingface/hub"}};
  const std::string home = environment_variable("HOME");
  for (const auto& [variable, below] : places) {
    if (const std::string value = environment_variable(variable); !value.empty()) {
      return (value.starts_with("~/") ? home + value.substr(1) : value) + below;
    }
  }
  return home + "/.cache/huggingface/hub";
}

bool is_hub_name(const std::string& name) {
  const std::vector<std::string> parts = split(name, '/');
  return parts.size() == 2 && std::ranges::none_of(parts, [](const std::string& part) {
           return part.empty() || part[0] == '.' || part[0] == '~';
         });
}

std::string snapshot_in(const fs::path& repository, const std::string& revision) {
  std::error_code missing;
  const fs::path reference = repository / "refs" / (revision.empty() ? "main" : revision);
  const std::string commit =
      fs::is_regular_file(reference, missing) ? std::string(trim(read_file(reference))) : revision;
  std::vector<std::string> all;
  std::vector<std::string> fitting;
  for (const fs::path& snapshot : fs::directory_iterator(repository / "snapshots", missing)) {
    all.push_back(snapshot.filename());
    if (all.back().starts_with(commit)) {
      fitting.push_back(snapshot);
    }
  }
  if (fitting.size() != 1) {
    std::ranges::sort(all);
    throw UsageError(fmt::format(
        "{}/snapshots has {} for {}; {}", repository.string(),
        fitting.empty() ? "no folder" : "several folders", revision.empty() ? "main" : revision,
        all.empty() ? "download it again" : "give one of them: " + join(all, ", ")));
  }
  return fitting[0];
}

}  // namespace

std::string resolve_model(const std::string& path_or_name) {
  std::error_code missing;
  const fs::path path = path_or_name;
  if (fs::exists(fs::symlink_status(path, missing))) {
    const bool is_repository =
        fs::is_directory(path / "snapshots", missing) &&
        fs::weakly_canonical(path, missing).filename().string().starts_with("models--");
    return is_repository ? snapshot_in(path, "") : path_or_name;
  }
  const size_t at = std::min(path_or_name.find('@'), path_or_name.size());
  const std::string name = path_or_name.substr(0, at);
  if (!is_hub_name(name)) {
    return path_or_name;
  }
  const fs::path repository = hub_cache() / ("models--" + replace_all(name, "/", "--"));
  if (!fs::is_directory(repository, missing)) {
    throw UsageError(
        fmt::format("{} is not a folder, nor a model in the Hub's cache at {}; give the model's "
                    "folder, set HF_HUB_CACHE, or run `hf download {}`",
                    path_or_name, hub_cache().string(), shell_quote(name)));
  }
  return snapshot_in(repository, path_or_name.substr(std::min(at + 1, path_or_name.size())));
}

}  // namespace quantgate

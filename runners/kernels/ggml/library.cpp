#include "runners/kernels/ggml/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <sstream>
#include <vector>

#include "core/environment.hpp"
#include "core/errors.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

constexpr const char* library_name = "libggml.so";
constexpr const char* how_to_name_it =
    "give --ggml-lib the libggml.so of a llama.cpp built with shared libraries";

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

std::optional<fs::path> library_under(const fs::path& folder) {
  std::vector<const char*> places = {".", "lib", "lib64", "bin", "build/bin"};
  if ((folder / "").parent_path().filename() == "bin") {
    places.insert(places.end(), {"../lib", "../lib64"});
  }
  for (const char* below : places) {
    for (const char* name : {library_name, "libggml.so.0"}) {
      if (is_file(folder / below / name)) {
        return fs::canonical(folder / below) / name;
      }
    }
  }
  return std::nullopt;
}

std::string named_library(const fs::path& location) {
  if (!is_file(location)) {
    if (const auto found = library_under(location)) {
      return *found;
    }
    throw RunError(
        fmt::format("there is no {} in {}; {}", library_name, location.string(), how_to_name_it));
  }
  // libggml-base and libggml-cpu are parts: the device registry is in libggml, beside them.
  const fs::path file = fs::absolute(location);
  const bool is_part = file.filename().string().starts_with("libggml-");
  return is_part ? library_under(file.parent_path()).value_or(file) : file;
}

// The build that the user is most likely to serve with comes first.
std::vector<fs::path> usual_folders() {
  std::vector<fs::path> folders;
  std::istringstream path(environment_variable("PATH"));
  for (std::string entry; std::getline(path, entry, ':');) {
    if (const fs::path server = fs::path(entry) / "llama-server"; is_file(server)) {
      folders.push_back(fs::canonical(server).parent_path());
    }
  }
  if (const std::string conda = environment_variable("CONDA_PREFIX"); !conda.empty()) {
    folders.emplace_back(conda);
  }
  if (const std::string cache = cache_folder(); !cache.empty()) {
    folders.push_back(fs::path(cache) / "llama.cpp");
  }
  return folders;
}

std::string usual_library() {
  for (const fs::path& folder : usual_folders()) {
    if (const auto found = library_under(folder)) {
      return *found;
    }
  }
  return library_name;  // the system loader searches for it
}

std::string explain_load_failure(const std::string& path, const std::string& reason) {
  if (path == library_name && reason.starts_with(library_name)) {
    return fmt::format("found no {}; {}, or run scripts/fetch-engine", path, how_to_name_it);
  }
  std::string fix = how_to_name_it;
  if (reason.find("GLIBCXX") != std::string::npos || reason.find("CXXABI") != std::string::npos) {
    fix = "set LD_PRELOAD to the libstdc++.so.6 that it was built with";
  } else if (reason.find("cannot open shared object") != std::string::npos) {
    fix = "add the missing library's folder to LD_LIBRARY_PATH";
  }
  return fmt::format("cannot load {}: {}; {}", path, reason, fix);
}

}  // namespace

GgmlLibrary::GgmlLibrary(const std::optional<std::string>& location)
    : path_(location ? named_library(*location) : usual_library()),
      handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    throw RunError(explain_load_failure(path_, dlerror()));
  }
}

bool GgmlLibrary::has(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str()) != nullptr;
}

std::string GgmlLibrary::file_of(const std::string& symbol) const {
  Dl_info info{};
  return dladdr(require(symbol), &info) != 0 ? fs::weakly_canonical(info.dli_fname).string()
                                             : path_;
}

void* GgmlLibrary::require(const std::string& symbol) const {
  void* address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) {
    throw RunError(fmt::format("{} has no {}, so it is too old or not ggml; {}", path_, symbol,
                               how_to_name_it));
  }
  return address;
}

}  // namespace quantgate

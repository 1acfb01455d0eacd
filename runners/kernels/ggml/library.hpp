#pragma once

#include <optional>
#include <string>

namespace quantgate {

// A libggml, loaded at run time so that users can test the build that they serve with. It stays
// loaded: ggml's threads and device registry do not survive being unmapped.
class GgmlLibrary {
 public:
  // `location` is the library, or a build or install folder. Without one, the usual places are
  // searched. Throws RunError.
  explicit GgmlLibrary(const std::optional<std::string>& location);

  bool has(const std::string& symbol) const;

  // The file that the loader really took a symbol from.
  std::string file_of(const std::string& symbol) const;

  template <class Result, class... Arguments>
  Result call(const std::string& symbol, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(require(symbol))(arguments...);
  }

 private:
  void* require(const std::string& symbol) const;

  std::string path_;
  void* handle_;
};

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

inline constexpr std::string_view pack_prefix = "pack/";
inline constexpr std::string_view built_in_source = "built-in";
inline constexpr std::string_view imported_source = "benchlocal results";

// What a pack sets out to ask. It is stored first, so that a judge knows what is missing.
struct PackPlan {
  std::string source;    // "built-in", "file" or "benchlocal results"
  std::string revision;  // of the pack
  std::vector<std::string> ids;
  size_t whole_count = 0;  // scenarios in the whole pack, where that is more than `ids`
  size_t repeats = 1;
  int64_t context = 0;
  std::optional<bool> thinking;  // none: as the server does
  std::vector<std::string> warnings;
  size_t among = 0;  // the packs of its file or command line, where they are not built in
};

Json to_json(const PackPlan& plan);
PackPlan plan_from_json(const Json& json);  // throws DataError

// Under a pack's id: a scenario's exchange, and why it has none.
std::string result_name(const std::string& id, size_t repeat);
std::string mishap_name(const std::string& id, size_t repeat);

// The turn at which a scenario did not fit the server's context.
std::string too_long_name(const std::string& id, size_t repeat);

}  // namespace quantgate

#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "reference/block_format.hpp"

// How records and adapters spell a format. Readers throw DataError.
namespace quantgate {

// The conventions alone: a format that is read back has no name.
Json format_to_json(const BlockFormat& format);
BlockFormat format_from_json(const Json& json);

size_t index_of_name(std::span<const char* const> names, const Json& object, std::string_view key);

// `names` are in the enumeration's order.
template <class Enum>
Enum enum_at(std::span<const char* const> names, const Json& object, std::string_view key) {
  return static_cast<Enum>(index_of_name(names, object, key));
}

template <class Enum>
Json name_in(std::span<const char* const> names, Enum value) {
  return names[static_cast<size_t>(value)];
}

}  // namespace quantgate

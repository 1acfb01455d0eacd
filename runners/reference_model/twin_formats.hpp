#pragma once

#include <map>
#include <string>

#include "reference/block_format.hpp"

namespace quantgate {

// What a twin can round to, by name. A group of 0 is a token's whole row.
const std::map<std::string, BlockFormat>& twin_formats();

}  // namespace quantgate

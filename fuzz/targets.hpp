#pragma once

#include <map>
#include <string>

namespace quantgate::fuzz {

// Each hands its bytes to a parser, and lets only that parser's own refusal pass.
using Target = void (*)(const std::string& bytes);
const std::map<std::string, Target>& targets();

}  // namespace quantgate::fuzz

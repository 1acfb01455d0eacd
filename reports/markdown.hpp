#pragma once

#include <string>

#include "core/record.hpp"

namespace quantgate {

// A check's summary, cause, broken bounds and figures, with no heading.
std::string markdown_finding(const Judgement& judgement);

// What was tested, a setting a line.
std::string settings_text(const Settings& settings);

}  // namespace quantgate

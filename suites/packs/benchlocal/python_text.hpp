#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runners/python_regex.hpp"

// benchlocal's verdicts turn on what Python does with text. All text here is valid UTF-8.
namespace quantgate::benchlocal {

std::string strip(std::string_view text);
std::string lower(std::string_view text);
bool is_title_case(std::string_view text);

// Stripped and not blank. `all_breaks` is str.splitlines(), which also breaks at form feeds and
// more.
std::vector<std::string> filled_lines(std::string_view text, bool all_breaks);

// Stripped, and without a code fence that wraps all of it.
std::string unfence(std::string_view text);

// Digits of any script, with a sign, commas and a point.
double to_float(std::string_view number);

}  // namespace quantgate::benchlocal

#pragma once

#include <string>
#include <string_view>

#include "core/record.hpp"

// Pieces of the page. Those that are given nothing to show are empty.
namespace quantgate::html {

std::string badge(Verdict verdict);
std::string block(std::string_view text);
std::string command(std::string_view line);
std::string folded(const std::string& label, const std::string& body);
std::string fact(std::string_view name, const std::string& html);
std::string facts(const std::string& all);

// How to confirm a cause, and its usual fix, as facts.
std::string remedy(const std::string& cause);

// May I ship this, what was it, why, and what next.
std::string first_screen(const RunRecord& record);

}  // namespace quantgate::html

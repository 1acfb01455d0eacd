#pragma once

#include <string>

#include "core/record.hpp"

namespace quantgate {

// The verdict, what went wrong, the rest, the reach of the passes, and for a server the conclusion;
// in 80 columns, but for commands and figures. Whatever the record quotes stays text.
std::string render_terminal(const RunRecord& record, bool colour, bool verbose = false);

// One check, as the terminal shows a failure.
std::string render_problem(const RunRecord& record, const CheckRow& check);

}  // namespace quantgate

#pragma once

#include <string>

#include "core/record.hpp"

// A record for CI and for people. A gate's steps and arms are each shown in full.
namespace quantgate {

// It validates against the schema of Jenkins's JUnit plugin, and is red unless the run exits 0.
std::string render_junit(const RunRecord& record);

// At most 60,000 bytes, since a comment on GitHub holds 65,536.
std::string render_markdown(const RunRecord& record);

// One file, with no script, that loads nothing.
std::string render_html(const RunRecord& record);

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quantgate::capture {

// "sse", "jsonl", "json" or "text", by a file's name and first bytes. Throws DataError for a
// capture that none of them reads: judged as text, it would pass whatever the model wrote.
std::string guess_format(const std::string& path, std::string_view head,
                         const std::optional<std::string>& field);

}  // namespace quantgate::capture

#pragma once

#include <string>
#include <string_view>
#include <vector>

// Whatever a server, a model or a file said stays text. Control characters are spelled out.
namespace quantgate {

// For XML and HTML, in an attribute or between tags.
std::string markup_text(std::string_view text);

// The same, keeping line breaks and tabs.
std::string markup_lines(std::string_view text);

// For a paragraph or a table's cell. It makes no link, mention, emoji or formula on GitHub.
std::string markdown_text(std::string_view text);

// A code span, for outside a table.
std::string markdown_code(std::string_view text);

// A fenced block, which nothing in the text can close.
std::string markdown_block(std::string_view text, std::string_view language = "text");

// CI runners take commands from a log: GitHub's start a line with ::, and Azure's hold ##.
std::string without_log_commands(std::string_view text);

}  // namespace quantgate

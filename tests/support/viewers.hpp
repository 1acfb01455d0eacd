#pragma once

#include <string>

#include "tests/support/product.hpp"

// Reports, opened with the programs that people open them with.
namespace quantgate::test {

// Any program on the system's PATH.
Finished run_program(const Arguments& command, Environment environment = {});

// These fail the test if the file is refused.
void expect_valid_junit(const std::string& path);
std::string xpath(const std::string& path, const std::string& query);
std::string markdown_as_html(const std::string& path);
std::string page_in_chromium(const std::string& path);

// From 0 to 255, at the top left of a screenshot.
int page_brightness(const std::string& path, bool dark);

size_t occurrences(const std::string& text, const std::string& part);

}  // namespace quantgate::test

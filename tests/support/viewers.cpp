#include "tests/support/viewers.hpp"

#include <gtest/gtest.h>

#include "core/environment.hpp"
#include "core/text.hpp"

namespace quantgate::test {
namespace {

std::string output_of(const Arguments& command, const Environment& environment = {}) {
  const Finished finished = run_program(command, environment);
  EXPECT_EQ(finished.exit_code, 0)
      << finished.err << "\nscripts/fetch-viewers installs " << command.front();
  return finished.out;
}

// It can resolve no name, so it reaches nothing but a test's own server.
std::string chromium(const std::string& path, const Arguments& flags) {
  const TempFolder home;
  Arguments command = {"chromium",
                       "--headless",
                       "--no-sandbox",
                       "--disable-gpu",
                       "--disable-dev-shm-usage",
                       "--disable-background-networking",
                       "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                       "file://" + path};
  command.insert(command.end(), flags.begin(), flags.end());
  return output_of(command, {{"HOME", home / ""}});
}

}  // namespace

Finished run_program(const Arguments& command, Environment environment) {
  Arguments whole = {"/usr/bin/env"};
  whole.insert(whole.end(), command.begin(), command.end());
  environment.try_emplace("PATH", "/usr/bin:/bin");
  return Process(whole, environment).wait();
}

void expect_valid_junit(const std::string& path) {
  output_of({"xmllint", "--noout", "--nonet", "--schema", cache_folder() + "/junit-10.xsd", path});
}

std::string xpath(const std::string& path, const std::string& query) {
  return std::string(trim(output_of({"xmllint", "--nonet", "--xpath", query, path})));
}

std::string markdown_as_html(const std::string& path) {
  return output_of(
      {"cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough", path});
}

std::string page_in_chromium(const std::string& path) {
  return chromium(path, {"--dump-dom"});
}

int page_brightness(const std::string& path, bool dark) {
  const TempFolder folder;
  chromium(path, {"--screenshot=" + folder / "page.png",
                  std::string("--blink-settings=preferredColorScheme=") + (dark ? "0" : "1")});
  // No filter of PNG's changes the first pixel.
  return std::stoi(
      output_of({"python3", "-c",
                 "import sys, zlib; png = open(sys.argv[1], 'rb').read();"
                 "print(zlib.decompressobj().decompress(png[png.index(b'IDAT') + 4:], 2)[1])",
                 folder / "page.png"}));
}

size_t occurrences(const std::string& text, const std::string& part) {
  return (text.size() - replace_all(text, part, "").size()) / part.size();
}

}  // namespace quantgate::test

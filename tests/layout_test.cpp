// A check's id leads to its file, to its test and to its row in the manual.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/probes.hpp"
#include "suites/all_checks.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;

// Of the files whose paths begin so.
std::string text_under(const std::string& start) {
  const fs::path path = source_path(replace_all(start, "-", "_"));
  std::string text;
  for (const fs::path& file : fs::recursive_directory_iterator(path.parent_path())) {
    text += file.string().starts_with(path.string()) && fs::is_regular_file(file) ? read_file(file)
                                                                                  : "";
  }
  return text;
}

TEST(Layout, EachProbeHasTheFileThatItsIdSpells) {
  std::vector<Check> checks = judges_of(all_probes());
  std::ranges::copy(judges_of(checkpoint_checks()), std::back_inserter(checks));
  const std::string manual =
      text_under("contributing/methods/kernels") + text_under("contributing/methods/checkpoint");
  for (const Check& check : checks) {
    const std::vector<std::string> words = split(check.id, '/');
    EXPECT_NE(text_under("probes/" + words.front() + "/" + words.back() + ".cpp"), "") << check.id;
    EXPECT_TRUE(manual.find(words.back() + "`") != std::string::npos) << check.id;
  }
}

TEST(Layout, EachAuditCheckIsUnderItsFirstWordInTheSourceAndTheTests) {
  const std::string manual = text_under("contributing/methods/audit") + text_under("docs/audit") +
                             text_under("docs/traffic") + text_under("docs/reference");
  for (const Check& check : audit_checks()) {
    const std::vector<std::string> words = split(check.id, '/');
    if (words.front() == "pack") {
      EXPECT_NE(text_under("suites/packs/families/" + words.back() + ".cpp"), "") << check.id;
      continue;
    }
    EXPECT_TRUE(text_under("suites/checks/" + words.front()).find(check.id) != std::string::npos)
        << check.id;
    EXPECT_NE(text_under("tests/suites/checks/" + words.front() + "_test.cpp"), "") << check.id;
    EXPECT_TRUE(manual.find("/" + words.back() + "`") != std::string::npos) << check.id;
  }
}

}  // namespace
}  // namespace quantgate::test

// The manual's tables come from the code's. UPDATE_MANUAL=1 rewrites them.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <regex>
#include <set>

#include "core/causes.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "gate/compare/checks.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/layers/served_layers.hpp"
#include "probes/probes.hpp"
#include "reports/remedies.hpp"
#include "suites/all_checks.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string> commands = {"audit",  "compare",    "init", "gate",
                                           "probe",  "checkpoint", "scan", "import",
                                           "report", "completion"};

void expect_page(const std::string& name, const std::string& title, const std::string& body) {
  const std::string path = source_path("docs/" + name);
  const std::string page =
      fmt::format("<!-- Written by tests/manual_test.cpp -->\n# {}\n{}", title, body);
  if (!environment_variable("UPDATE_MANUAL").empty()) {
    write_file_atomically(path, page);
  }
  EXPECT_EQ(read_file(path), page) << "run this test with UPDATE_MANUAL=1";
}

std::string row(std::string_view code, std::string_view text) {
  return fmt::format("| `{}` | {} |\n", replace_all(code, "|", "\\|"), text);
}

std::vector<fs::path> pages() {
  std::vector<fs::path> paths = {source_path("README.md"), source_path("CHANGELOG.md"),
                                 source_path("CONTRIBUTING.md")};
  for (const char* folder : {"docs", "contributing"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(source_path(folder))) {
      if (path.extension() == ".md") {
        paths.push_back(path);
      }
    }
  }
  return paths;
}

// Each match's first group.
std::vector<std::string> found_in(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1),
          std::sregex_token_iterator()};
}

TEST(Manual, HasEachFlagUnderTheCommandsThatTakeIt) {
  std::vector<std::string> rows;
  std::map<std::string, std::vector<std::string>> takers;
  for (const std::string& command : commands) {
    for (const Flag& flag : flags_of(command)) {
      const std::string usage =
          flag.is_positional() ? flag.value_name : flag.name + " " + flag.value_name;
      const std::string line = row(trim(usage), flag.help);
      rows.resize(rows.size() + (takers.contains(line) ? 0 : 1), line);
      takers[line].push_back(command);
    }
  }
  std::map<std::string, std::string> sections;
  for (const std::string& line : rows) {
    sections[join(takers[line], ", ")] += line;
  }
  std::string body;
  for (const auto& [heading, lines] : sections) {
    body += fmt::format("\n## {}\n\n| Flag | Meaning |\n|---|---|\n{}", heading, lines);
  }
  expect_page("flags.md", "Flags",
              "\n`quantgate COMMAND --help` has one command's, with examples.\n" + body);
}

TEST(Manual, HasEachCheck) {
  std::string body;
  const auto add = [&](const char* heading, const std::vector<Check>& checks) {
    body += fmt::format("\n## {}\n\n| Check | Tests |\n|---|---|\n", heading);
    std::set<std::string> listed;
    for (const Check& check : checks) {
      const std::vector<std::string> words = split(check.id, '/');
      const std::string id = words.size() == 3 ? words[0] + "/*/" + words[2] : check.id;
      body += listed.insert(id).second ? row(id, check.description) : "";
    }
  };
  add("[audit](../contributing/methods/audit.md)", judges_of(audit_checks()));
  add("[compare and gate](compare.md#what-decides)", comparing_checks());
  add("[probe --model](served-layers.md#checks)", judges_of(layer_checks()));
  add("[probe](../contributing/methods/kernels.md)", judges_of(all_probes()));
  add("[checkpoint](../contributing/methods/checkpoint.md#checks)", judges_of(checkpoint_checks()));
  expect_page("checks.md", "Checks", "\n`--only` takes these ids, or globs of them.\n" + body);
}

TEST(Manual, HasEachCauseWithOneRemedy) {
  std::string body;
  std::vector<std::string> listed;
  for (const Remedy& remedy : all_remedies()) {
    body += fmt::format("\n## {}\n\n| Cause | Meaning |\n|---|---|\n", remedy.title);
    for (const Cause& cause : all_causes) {
      body +=
          std::ranges::count(remedy.causes, cause.name) > 0 ? row(cause.name, cause.meaning) : "";
    }
    listed.insert(listed.end(), remedy.causes.begin(), remedy.causes.end());
    body += fmt::format("\n**Confirm:** {}\n\n**Fix:** {}\n", remedy.confirm, remedy.fix);
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(names_of(all_causes)));
  expect_page("causes.md", "Causes",
              "\nA failure has a `cause` only where the evidence names one.\n" + body);
}

TEST(Manual, EveryLinkLeadsToItsHeading) {
  for (const fs::path& page : pages()) {
    for (const std::string& link : found_in(read_file(page), R"(\]\((?!http)([^) ]+)\))")) {
      const std::vector<std::string> parts = split(link, '#');
      const fs::path target = parts[0].empty() ? page : page.parent_path() / parts[0];
      ASSERT_TRUE(fs::exists(target)) << page << ": " << link;
      if (parts.size() == 1) {
        continue;
      }
      std::vector<std::string> anchors = found_in(read_file(target), "\n#+ (.+)");
      for (std::string& anchor : anchors) {
        anchor = std::regex_replace(lower_case(anchor), std::regex("[^a-z0-9 _-]"), "");
        anchor = replace_all(anchor, " ", "-");
      }
      EXPECT_THAT(anchors, testing::Contains(parts[1])) << page << ": " << link;
    }
  }
}

TEST(Manual, EveryCommandThatItShowsHasThoseFlags) {
  size_t shown = 0;
  for (const fs::path& page : pages()) {
    const std::string text = replace_all(read_file(page), "\\\n", "");
    for (const std::string& line : found_in(text, "[\n`]quantgate ([a-z]+ [^\n`#]*)")) {
      const std::string command = line.substr(0, line.find(' '));
      const std::string unquoted =
          std::regex_replace(line, std::regex(R"('[^']*'|"(\\.|[^"\\])*")"), "");
      for (const std::string& flag : found_in(unquoted, " (--[a-z-]+)")) {
        EXPECT_THAT(names_of(flags_of(command)), testing::Contains(flag)) << page << ": " << line;
        ++shown;
      }
    }
  }
  EXPECT_GT(shown, 50);
}

}  // namespace
}  // namespace quantgate::test

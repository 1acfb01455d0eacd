#include "tests/support/product.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "core/causes.hpp"
#include "core/files.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "gate/regrade.hpp"

namespace quantgate {

std::ostream& operator<<(std::ostream& stream, Verdict verdict) {
  return stream << name_of(verdict);
}

std::ostream& operator<<(std::ostream& stream, const Json& json) {
  return stream << json.dump().substr(0, 2000);
}

}  // namespace quantgate

namespace quantgate::test {

std::string repeated(std::string_view unit, size_t times) {
  std::string text;
  for (size_t i = 0; i < times; ++i) {
    text += unit;
  }
  return text;
}

void expect_eighty_columns(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_TRUE(line.size() <= 80 || trim(line).starts_with("rerun: ") ||
                trim(line).starts_with("quantgate "))
        << line;
  }
}

std::string source_path(const std::string& name) {
  return QUANTGATE_SOURCE "/" + name;
}

std::string fixture_path(const std::string& name) {
  return source_path("fixtures/" + name);
}

Json fixture(const std::string& name) {
  return Json::parse(read_file(fixture_path(name)));
}

Arguments quantgate_command(const Arguments& arguments) {
  Arguments command = {QUANTGATE_BINARY};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Finished run_quantgate(const Arguments& arguments, const Environment& environment) {
  const TempFolder home;
  Environment with_home = environment;
  with_home.try_emplace("HOME", home / "");
  return Process(quantgate_command(arguments), with_home).wait();
}

Finished run_in_a_shell(const std::string& line, Environment environment) {
  const TempFolder home;
  environment["HOME"] = home / "";
  environment["PATH"] =
      std::filesystem::path(QUANTGATE_BINARY).parent_path().string() + ":/usr/bin:/bin";
  return Process({"/bin/sh", "-c", line}, environment).wait();
}

void expect_listed_causes(const Judgement& judgement) {
  for (const std::string& cause : causes_of(judgement)) {
    EXPECT_EQ(std::ranges::count(names_of(all_causes), cause), 1)
        << cause << " is not in core/causes.hpp";
  }
}

const Judgement& Outcome::check(const std::string& id) const {
  for (const CheckRow& row : record.checks) {
    if (row.id == id) {
      return row.judgement;
    }
  }
  throw std::runtime_error("the run has no check " + id);
}

Outcome run_recorded(Arguments arguments, const Environment& environment) {
  const TempFolder folder;
  const std::string path = folder / "run.json";
  arguments.insert(arguments.end(), {"--out", path});
  const Finished finished = run_quantgate(arguments, environment);
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error("no record was written: " + finished.err);
  }
  const Json saved = Json::parse(read_file(path));
  Outcome outcome{finished, record_from_json(saved)};
  EXPECT_EQ(outcome.exit_code, exit_code(outcome.record.verdict())) << outcome.err;
  for (const CheckRow& row : outcome.record.checks) {
    expect_listed_causes(row.judgement);
    EXPECT_TRUE(row.judgement.verdict != Verdict::pass || broken_bounds(row.judgement).empty())
        << row.id << " passes over a bound";
  }

  RunRecord unjudged = outcome.record;
  for (CheckRow& row : unjudged.checks) {
    row.judgement = {};
  }
  EXPECT_EQ(to_json(regrade(unjudged)), saved);
  return outcome;
}

}  // namespace quantgate::test

#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/record.hpp"
#include "tests/support/process.hpp"

// Running the built binary as a user would.
namespace quantgate {

// For GoogleTest's messages.
std::ostream& operator<<(std::ostream& stream, Verdict verdict);
std::ostream& operator<<(std::ostream& stream, const Json& json);

}  // namespace quantgate

namespace quantgate::test {

using Arguments = std::vector<std::string>;

std::string repeated(std::string_view unit, size_t times);

// A command may be longer: it must stay one line, to be copied.
void expect_eighty_columns(const std::string& text);

std::string source_path(const std::string& name);
std::string fixture_path(const std::string& name);
Json fixture(const std::string& name);

Arguments quantgate_command(const Arguments& arguments);
Finished run_quantgate(const Arguments& arguments, const Environment& environment = {});

// For a command line that quantgate has printed.
Finished run_in_a_shell(const std::string& line, Environment environment = {});

void expect_listed_causes(const Judgement& judgement);

struct Outcome : Finished {
  RunRecord record;

  const Judgement& check(const std::string& id) const;
};

// Adds --out and reads the record. Every run made this way also tests that the saved record, judged
// again, is the same in every field, that the exit code is its verdict's, and that each cause is
// on the list.
Outcome run_recorded(Arguments arguments, const Environment& environment = {});

}  // namespace quantgate::test

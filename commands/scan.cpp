#include "suites/scan/scan.hpp"

#include <algorithm>
#include <filesystem>

#include "commands/commands.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"

namespace quantgate {
namespace {

// A pipe can be read only once, and the run must read it.
std::vector<std::string> expected_to_fail(const Options& options) {
  const std::string path = options[flag::expect_failures].value_or("");
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing) ? checks_expected_to_fail(path)
                                                         : std::vector<std::string>();
}

}  // namespace

RunRecord commands::scan(const Invocation& invocation) {
  const Options& options = invocation.given;
  if (!options.has(flag::transcripts)) {
    throw UsageError("scan needs a file; give one or more, as in `quantgate scan replies.jsonl`");
  }
  Scanned scanned =
      scan_files(options[flag::transcripts],
                 {{options[flag::field],
                   options.one_of(flag::transcript_format, {"text", "jsonl", "json", "sse"})},
                  options[flag::only],
                  expected_to_fail(options)});
  std::vector<Check> checks;
  std::ranges::transform(scanned.ids, std::back_inserter(checks), scan_check);
  // A check that counts rows which --only chose has an id that the glob may not match.
  Invocation widened = invocation;
  for (const std::string& id : scanned.counted_ids) {
    if (options.has(flag::only) && std::ranges::count(options[flag::only], id) == 0) {
      widened.given.add(flag::only, {id});
    }
  }
  return Run("scan", widened).conclude(checks, std::move(scanned.observations));
}

}  // namespace quantgate

#include "suites/scan/scan.hpp"

#include <algorithm>
#include <filesystem>

#include "commands/common/run.hpp"
#include "core/errors.hpp"

namespace quantgate {
namespace {

// A pipe can be read only once, and the run must read it.
std::vector<std::string> expected_to_fail(const Options& options) {
  const std::string path = options.text("expect-failures").value_or("");
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing) ? checks_expected_to_fail(path)
                                                         : std::vector<std::string>();
}

int scan(const Invocation& invocation) {
  const Options& options = invocation.given;
  if (!options.has("files")) {
    throw UsageError("scan needs a file; give one or more, as in `quantgate scan replies.jsonl`");
  }
  Scanned scanned =
      scan_files(options.all("files"), {{options.text("field"), options.text("format")},
                                        options.all("only"),
                                        expected_to_fail(options)});
  std::vector<Check> checks;
  std::ranges::transform(scanned.ids, std::back_inserter(checks), scan_check);
  // A check that counts rows which --only chose has an id that the glob may not match.
  Invocation widened = invocation;
  for (const std::string& id : scanned.counted_ids) {
    if (options.has("only") && std::ranges::count(options.all("only"), id) == 0) {
      widened.given.values["only"].push_back(id);
    }
  }
  return Run("scan", widened).conclude(checks, std::move(scanned.observations));
}

}  // namespace

Command scan_command() {
  return {"scan",
          "Find loops and garbage in saved transcripts",
          {"quantgate scan reply.txt stream.sse", "quantgate scan replies.jsonl --field output"},
          scan,
          {{"--format", {"text", "jsonl", "json", "sse"}}}};
}

}  // namespace quantgate

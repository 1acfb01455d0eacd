#include "suites/scan.hpp"

#include "cli/run.hpp"
#include "core/errors.hpp"

namespace quantgate {
namespace {

int scan(const Invocation& invocation) {
  const Options& options = invocation.given;
  if (!options.has("files")) {
    throw UsageError("scan needs a file; give one or more, as in `quantgate scan replies.jsonl`");
  }
  Observations observations;
  std::vector<Check> checks;
  for (const std::string& id :
       scan_files(options.all("files"),
                  {options.text("field").value_or("text"), options.text("format")}, observations)) {
    checks.push_back(scan_check(id));
  }
  return Run("scan", invocation).conclude(checks, std::move(observations));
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

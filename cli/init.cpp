#include <fmt/core.h>

#include <filesystem>

#include "cli/audit_options.hpp"
#include "cli/live_audit.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "gate/starter_file.hpp"

namespace quantgate {
namespace {

int init(const Invocation& invocation) {
  const Options& options = invocation.given;
  const std::optional<std::string> url = options.text("url");
  if (!url) {
    throw UsageError("init needs the server's URL; give one like http://localhost:8000");
  }
  const std::string path = options.text("out").value_or("gate.toml");
  if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) {
    throw UsageError(path + " exists already; give another name with --out");
  }
  const std::string text = starter_file(LiveAudit(*url, options, options).connect());
  try {
    write_file_atomically(path, text);
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write {}: {}; give another name with --out", path,
                                 error.code().message()));
  }
  print_result(fmt::format("Wrote {}. Edit it, then: quantgate gate {} --dry-run\n",
                           printable(path), printable(shell_quote(path))));
  return 0;
}

}  // namespace

Command init_command() {
  std::vector<Flag> flags = audit_flags();
  std::erase_if(flags, [](const Flag& flag) {
    return std::string_view(
               " url --model --server-log --engine --api-key-env --header --proxy --ca-cert ")
               .find(" " + flag.name + " ") == std::string_view::npos;
  });
  flags.push_back({"--out", "FILE", "The file to write (default gate.toml)"});
  return {"init",
          "Write a gate file to start from, for a running server",
          {"quantgate init localhost:8000"},
          flags,
          init};
}

}  // namespace quantgate

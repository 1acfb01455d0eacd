#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/commands.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/local_server.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "gate/init/starter_file.hpp"

namespace quantgate {
namespace {

// A server that the gate starts wants no key, and is on this machine.
std::vector<std::string> flags_for_arms(const Options& options, const Settings& server) {
  const Dialect& dialect = dialect_of(server);
  std::vector<std::string> flags;
  if (dialect.needs_a_model_named || options.has(flag::model)) {
    flags = {"--model", value_of(server, "model").value_or("")};
  }
  if (const auto variable = options[flag::api_key_env]; variable && !dialect.launch) {
    flags.insert(flags.end(), {flag::api_key_env.name, *variable});
  }
  if (const auto path = options[flag::ca_cert]; path && !dialect.launch) {
    flags.insert(flags.end(), {flag::ca_cert.name, std::filesystem::absolute(*path)});
  }
  return flags;
}

// The gate stops the container that is running, so Python gets one of its own.
StarterReference reference_for(const Options& options, const Audit& audit, const ServerUrl& url,
                               const std::vector<RunningServer>& servers) {
  const auto anywhere = [](const std::string& path) {
    std::error_code missing;
    return std::filesystem::exists(path, missing) ? std::filesystem::absolute(path).string() : path;
  };
  std::string python = python_of_server(url);
  if (const auto container = std::ranges::find_if(servers, &RunningServer::is_container);
      container != servers.end() && !python.empty()) {
    python = "docker run --rm -i ";
    // They may hold packages that the server runs with, such as a newer transformers.
    for (const auto& [inside, outside] : container->mounts) {
      python += outside.empty()
                    ? ""
                    : "--volume " + shell_quote(join({outside, inside, "ro"}, ":")) + " ";
    }
    python += "--entrypoint python3 " + shell_quote(container->image);
  }
  return {anywhere(options[flag::reference].value_or(audit.served_model.value_or(""))),
          anywhere(options[flag::reference_python].value_or(python))};
}

std::string gate_file_for(const std::string& url, const Options& options) {
  const std::vector<RunningServer> servers = servers_at(ServerUrl(url));
  Options connecting = options;
  connecting.set(flag::server_log, options[flag::server_log].value_or(flag::log_to_be_found));
  connecting.erase(flag::reference_python);
  LiveAudit live(url, connecting);
  Endpoint& endpoint = live.audit.endpoint;
  const ServerAccount account{live.connect(),
                              [&](const std::string& route) { return endpoint.page(route); },
                              [&](std::string_view part) { return endpoint.boot_line_with(part); }};
  return starter_file(account, servers, flags_for_arms(options, account.settings),
                      reference_for(options, live.audit, ServerUrl(url), servers));
}

}  // namespace

std::string commands::init(const Options& options) {
  const std::optional<std::string> url = options[flag::url];
  if (!url) {
    throw UsageError("init needs the server's URL; give one like http://localhost:8000");
  }
  const std::string path = options[flag::gate_file_out].value_or("gate.toml");
  if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) {
    throw UsageError(path + " exists already; give another name with --out");
  }
  const std::string text = gate_file_for(*url, options);
  try {
    write_file_atomically(path, text);
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write {}: {}; give another name with --out", path,
                                 error.code().message()));
  }
  return fmt::format("Wrote {}. Set its candidate, then: quantgate gate {}\n", printable(path),
                     printable(shell_quote(path)));
}

}  // namespace quantgate

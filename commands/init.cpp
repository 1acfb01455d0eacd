#include <fmt/core.h>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/command.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/local_server.hpp"
#include "commands/common/output.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "gate/init/starter_file.hpp"
#include "runners/endpoint/configuration.hpp"

namespace quantgate {
namespace {

// As a path, which lasts as long as this process. Empty if none of them has one.
std::string log_of(const std::vector<RunningServer>& servers) {
  const auto container = std::ranges::find_if(servers, &RunningServer::is_container);
  if (container == servers.end()) {
    return servers.empty() ? "" : servers.front().log;
  }
  const std::string text = log_of_container(container->container_id);
  const int file = memfd_create("container log", MFD_CLOEXEC);
  return write(file, text.data(), text.size()) == std::ssize(text)
             ? fmt::format("/proc/self/fd/{}", file)
             : "";
}

// A server that the gate starts wants no key, and is on this machine.
std::vector<std::string> flags_for_arms(const Options& options, const Settings& server) {
  const bool is_started = find_launch_recipe(value_of(server, "engine").value_or("")) != nullptr;
  std::vector<std::string> flags;
  if (value_of(server, "engine") == "ollama" || options.has("model")) {
    flags = {"--model", value_of(server, "model").value_or("")};
  }
  for (const std::string name : {"api-key-env", "ca-cert"}) {
    if (const std::optional<std::string> value = options.text(name); value && !is_started) {
      flags.insert(
          flags.end(),
          {"--" + name, name == "ca-cert" ? std::filesystem::absolute(*value).string() : *value});
    }
  }
  return flags;
}

std::string gate_file_for(const std::string& url, const Options& options,
                          const std::vector<RunningServer>& servers) {
  LiveAudit live(url, options);
  Endpoint& endpoint = live.audit.endpoint;
  const ServerAccount account{live.connect(),
                              [&](const std::string& route) { return endpoint.page(route); },
                              [&](std::string_view part) { return endpoint.boot_line_with(part); }};
  return starter_file(account, servers, flags_for_arms(options, account.settings));
}

// The log tells what `auto` is. One that was only found may be another server's.
std::string gate_file_for(const std::string& url, const Options& options) {
  const std::vector<RunningServer> servers = servers_at(ServerUrl(url));
  if (const std::string log = options.has("server-log") ? "" : log_of(servers); !log.empty()) {
    Options with_log = options;
    with_log.values["server-log"] = {log};
    try {
      return gate_file_for(url, with_log, servers);
    } catch (const ForeignLog&) {
      return gate_file_for(url, options, servers);
    }
  }
  return gate_file_for(url, options, servers);
}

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
  const std::string text = gate_file_for(*url, options);
  try {
    write_file_atomically(path, text);
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write {}: {}; give another name with --out", path,
                                 error.code().message()));
  }
  print_result(fmt::format("Wrote {}. Set its candidate, then: quantgate gate {}\n",
                           printable(path), printable(shell_quote(path))));
  return 0;
}

}  // namespace

Command init_command() {
  return {"init",
          "Write a gate file to start from, for a running server",
          {"quantgate init localhost:8000"},
          init,
          {{"--engine", names_of(all_dialects())}}};
}

}  // namespace quantgate

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "runners/process/child_process.hpp"
#include "runners/process/running_server.hpp"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

constexpr size_t most_output_bytes = size_t{16} << 20;
constexpr int64_t usual_shared_memory = int64_t{64} << 20;

// What it has written by the time that it ends, hangs or has written too much.
std::string output_of(const std::string& command) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  ChildProcess child(command);
  std::string output;
  try {
    while (output.size() < most_output_bytes) {
      output += child.read_line(most_output_bytes, deadline) + '\n';
    }
  } catch (const ChildProcess::Stopped&) {
    return output;
  }
  return output;
}

Json::Array inspected(const std::string& command) {
  try {
    return Json::parse(output_of(command)).items_or_none();
  } catch (const DataError&) {
    return {};
  } catch (const RunError&) {
    return {};  // where there is no shell, there is no docker either
  }
}

Words texts_in(const Json& list) {
  Words texts;
  for (const Json& item : list.items_or_none()) {
    texts.push_back(item.text_or(""));
  }
  return texts;
}

Words gpu_flags(const Json& request) {
  const Words ids = texts_in(request["DeviceIDs"]);
  if (request["Driver"] == Json("cdi")) {
    Words flags;
    for (const std::string& id : ids) {
      flags.insert(flags.end(), {"--device", id});
    }
    return flags;
  }
  const int64_t count = request["Count"].if_integer().value_or(-1);
  const std::string any = count < 0 ? "all" : std::to_string(count);
  return {"--gpus", ids.empty() ? any : "\"device=" + join(ids, ",") + "\""};
}

Words run_flags_of(const Json& container) {
  const Json host = container["HostConfig"];
  Words flags;
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) {
      flags.insert(flags.end(), {flag, value});
    }
  };
  for (const Json& request : host["DeviceRequests"].items_or_none()) {
    std::ranges::move(gpu_flags(request), std::back_inserter(flags));
  }
  add("--runtime", host["Runtime"] == Json("runc") ? "" : host["Runtime"].text_or(""));
  add("--ipc", host["IpcMode"] == Json("host") ? "host" : "");
  const int64_t shared = host["ShmSize"].if_integer().value_or(0);
  add("--shm-size", shared > usual_shared_memory ? std::to_string(shared) : "");
  add("--user", container["Config"]["User"].text_or(""));
  add("--workdir", container["Config"]["WorkingDir"].text_or(""));
  if (host["Privileged"] == Json(true)) {
    flags.emplace_back("--privileged");
  }
  for (const auto& [flag, field] : {std::pair{"--cap-add", "CapAdd"},
                                    {"--group-add", "GroupAdd"},
                                    {"--security-opt", "SecurityOpt"}}) {
    for (const std::string& value : texts_in(host[field])) {
      add(flag, value);
    }
  }
  for (const Json& device : host["Devices"].items_or_none()) {
    add("--device", device["PathOnHost"].text_or(""));
  }
  for (const Json& limit : host["Ulimits"].items_or_none()) {
    add("--ulimit", fmt::format("{}={}:{}", limit["Name"].text_or(""), limit["Soft"].dump(),
                                limit["Hard"].dump()));
  }
  for (const Json& mount : container["Mounts"].items_or_none()) {
    const std::string source =
        mount[mount["Type"] == Json("volume") ? "Name" : "Source"].text_or("");
    add("--volume", source.empty()
                        ? ""
                        : fmt::format("{}:{}{}", source, mount["Destination"].text_or(""),
                                      mount["RW"] == Json(false) ? ":ro" : ""));
  }
  return flags;
}

// Empty on the host's network, and none if it does not have the port.
std::optional<std::string> inner_port_of(const Json& container, const std::string& port) {
  if (container["HostConfig"]["NetworkMode"] == Json("host")) {
    // Nothing is published there. It names the port, or else may have its engine's default.
    const std::string words = container["Args"].dump() + container["Config"]["Env"].dump();
    const bool may_have_it =
        words.find(port) != std::string::npos ||
        (words.find("--port") == std::string::npos &&
         (port == "8000" || port == "8080" || port == "11434" || port == "30000"));
    return may_have_it ? std::optional("") : std::nullopt;
  }
  const Json ports = container["NetworkSettings"]["Ports"];
  for (const auto& [inner, bindings] : ports.is_object() ? ports.members() : Json::Object()) {
    for (const Json& binding : bindings.items_or_none()) {
      if (binding["HostPort"] == Json(port)) {
        return inner.substr(0, inner.find('/'));
      }
    }
  }
  return std::nullopt;
}

RunningServer described(const Json& container, const std::string& inner_port) {
  RunningServer server{.command = texts_in(container["Args"]),
                       .container_id = container["Id"].text_or("?"),
                       .image = container["Config"]["Image"].text_or(""),
                       .started_at = container["State"]["StartedAt"].text_or("0"),
                       .inner_port = inner_port,
                       .run_flags = run_flags_of(container)};
  for (const Json& mount : container["Mounts"].items_or_none()) {
    server.mounts[mount["Destination"].text_or("")] = mount["Source"].text_or("");
  }
  server.command.insert(server.command.begin(), container["Path"].text_or(""));
  const Json::Array image =
      inspected("docker image inspect " + shell_quote(container["Image"].text_or("")));
  const Words inherited = image.empty() ? Words() : texts_in(image.front()["Config"]["Env"]);
  for (const std::string& entry : texts_in(container["Config"]["Env"])) {
    if (const size_t equals = entry.find('=');
        equals < entry.size() && std::ranges::count(inherited, entry) == 0) {
      server.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  return server;
}

}  // namespace

std::vector<RunningServer> containers_on(const std::string& port) {
  std::vector<RunningServer> servers;
  for (const Json& container :
       inspected("ids=$(docker ps --quiet) && [ -n \"$ids\" ] && docker inspect $ids")) {
    if (const std::optional<std::string> inner = inner_port_of(container, port)) {
      servers.insert(inner->empty() ? servers.end() : servers.begin(),
                     described(container, *inner));
    }
  }
  return servers;
}

std::string log_of_container(const RunningServer& container) {
  return output_of(fmt::format("docker logs --since {} {} 2>&1 | head -n 5000",
                               shell_quote(container.started_at),
                               shell_quote(container.container_id)));
}

}  // namespace quantgate

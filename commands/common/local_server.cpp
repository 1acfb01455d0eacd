#include "commands/common/local_server.hpp"

#include <re2/re2.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/errors.hpp"
#include "core/hub_cache.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// A server that is restarted after a crash may well get other limits, ports and logging.
std::set<std::string> choices_of_kernels(const RunningServer& server) {
  static const RE2 flag(
      R"(-(?:ctk|ctv|fa|q|O\d?|cc)\b.*|--.*(?:dtype|cache-type|quant|attention|attn|backend|graph|eager|)"
      R"(compilation|specul|draft|radix|prefix-cach|block-size|page-size|swa|sliding).*)");
  static const RE2 variable(
      R"((?:VLLM|SGLANG|SGL|TRTLLM|OLLAMA|LLAMA_ARG|GGML|FLASHINFER)_.*(?:KV|CACHE_TYPE|ATTENTION|)"
      R"(ATTN|BACKEND|GRAPH|MOE|FP4|FP8|GEMM).*|LD_PRELOAD)");
  std::set<std::string> choices = {server.image};
  std::vector<std::string> words = split(replace_all(join(server.command, " "), "=", " "), ' ');
  std::erase(words, "");
  std::string choice;
  words.emplace_back("--");
  for (const std::string& word : words) {
    if (!word.starts_with('-')) {
      choice += choice.empty() ? "" : " " + word;
      continue;
    }
    choices.insert(choice);
    choice = RE2::FullMatch(word, flag) ? word : "";
  }
  for (const auto& [name, value] : server.environment) {
    choices.insert(RE2::FullMatch(name, variable) ? join({name, value}, "=") : "");
  }
  return choices;
}

// By the deepest mount that holds it. Empty if none does.
std::string on_the_host(const RunningServer& container, const std::string& path) {
  std::string found;
  size_t deepest = 0;
  for (const auto& [inside, outside] : container.mounts) {
    if (inside.size() > deepest && (path + "/").starts_with(inside + "/")) {
      deepest = inside.size();
      found = outside + path.substr(deepest);
    }
  }
  return found;
}

std::vector<std::string> places_of(const std::string& model, const RunningServer& server) {
  const bool is_absolute = model.starts_with('/');
  if (!server.is_container()) {
    return {is_absolute ? model : server.folder + "/" + model, model};
  }
  const auto home = server.environment.find("HF_HOME");
  const std::string hub =
      (home == server.environment.end() ? "/root/.cache/huggingface" : home->second) + "/hub";
  return {
      on_the_host(server, is_absolute ? model : hub + "/models--" + replace_all(model, "/", "--"))};
}

bool holds_a_model(const std::string& place) try {
  const std::filesystem::path path = resolve_model(place);
  std::error_code unreadable;
  return is_regular_file(path, unreadable) || is_regular_file(path / "config.json", unreadable);
} catch (const UsageError&) {
  return false;
}

}  // namespace

std::optional<std::string> served_model_here(const ServerUrl& url, const Settings& settings) {
  const std::optional<std::string> model = value_of(settings, "model_path");
  std::vector<RunningServer> servers = model ? servers_at(url) : std::vector<RunningServer>();
  // The process on a published port is Docker's proxy, whose paths are not the server's.
  if (std::ranges::any_of(servers,
                          [](const RunningServer& one) { return !one.inner_port.empty(); })) {
    std::erase_if(servers, [](const RunningServer& one) { return one.inner_port.empty(); });
  }
  if (servers.empty() || is_a_tunnel(url)) {
    return std::nullopt;
  }
  std::ranges::stable_sort(servers, std::greater(), &RunningServer::is_container);
  for (const RunningServer& server : servers) {
    for (const std::string& place : places_of(*model, server)) {
      if (!place.empty() && holds_a_model(place)) {
        return std::filesystem::path(place).lexically_normal();
      }
    }
  }
  return std::nullopt;
}

std::vector<RunningServer> servers_at(const ServerUrl& url) {
  if (!url.is_loopback()) {
    return {};
  }
  std::vector<RunningServer> servers = processes_on(url.port());
  std::ranges::move(containers_on(url.port()), std::back_inserter(servers));
  return servers;
}

bool is_a_tunnel(const ServerUrl& url) {
  return std::ranges::any_of(processes_on(url.port()), [](const RunningServer& process) {
    const std::string name = process.command.empty() ? "" : split(process.command[0], '/').back();
    return name.starts_with("ssh") || name == "kubectl" || name == "socat";
  });
}

std::string python_of_server(const ServerUrl& url) {
  static const RE2 of_python(R"((?:.*/)?(?:python[\d.]*|vllm|sglang|trtllm-serve))");
  std::vector<RunningServer> servers = servers_at(url);
  std::ranges::stable_sort(servers, std::greater(), &RunningServer::is_container);
  for (const RunningServer& server : servers) {
    if (server.command.empty() || !RE2::FullMatch(server.command[0], of_python)) {
      continue;
    }
    if (server.is_container()) {
      return "docker exec -i " + server.container_id.substr(0, 12) + " python3";
    }
    if (server.command[0].starts_with('/') &&
        server.command[0].find("/python") != std::string::npos) {
      return server.command[0];
    }
  }
  return "";
}

std::optional<std::string> log_of_server(const ServerUrl& url) {
  const std::vector<RunningServer> servers = servers_at(url);
  const auto container = std::ranges::find_if(servers, &RunningServer::is_container);
  const bool is_published = container != servers.end() && !container->inner_port.empty();
  if (!is_published && !servers.empty() && access(servers.front().log.c_str(), R_OK) == 0) {
    return servers.front().log;
  }
  // On the host's network, any of several may be the one.
  if (!is_published && (servers.end() - container != 1 || is_a_tunnel(url))) {
    return std::nullopt;
  }
  const std::string text = log_of_container(*container);
  const int file = memfd_create("container log", MFD_CLOEXEC);
  return write(file, text.data(), text.size()) == std::ssize(text)
             ? std::optional("/proc/self/fd/" + std::to_string(file))
             : std::nullopt;
}

Digests digest_of_launch(const ServerUrl& url) {
  const std::vector<RunningServer> servers = servers_at(url);
  if (servers.empty()) {
    return {};
  }
  const auto published = std::ranges::find_if(
      servers, [](const RunningServer& server) { return !server.inner_port.empty(); });
  const std::set<std::string> choices =
      choices_of_kernels(published == servers.end() ? servers.front() : *published);
  return {{launch_key, digest_of(join({choices.begin(), choices.end()}, "\n"))}};
}

}  // namespace quantgate

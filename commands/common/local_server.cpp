#include "commands/common/local_server.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <set>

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

}  // namespace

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

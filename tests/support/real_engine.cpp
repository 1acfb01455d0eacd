#include "tests/support/real_engine.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "core/environment.hpp"

namespace quantgate::test {
namespace {

std::string cached(const std::string& name) {
  std::string path = cache_folder() + "/" + name;
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error(path + " is missing; run scripts/test, which fetches it");
  }
  return path;
}

std::vector<std::string> server_command(const std::vector<std::string>& flags) {
  // A router relays its children's logs on stdout.
  std::vector<std::string> command = {"/bin/sh",
                                      "-c",
                                      R"(exec "$0" "$@" >&2)",
                                      engine_folder() + "/bin/llama-server",
                                      "--host",
                                      "127.0.0.1",
                                      "--port",
                                      "0",
                                      "--flash-attn",
                                      "on",
                                      "--ctx-size",
                                      "2048",
                                      "--parallel",
                                      "1"};
  if (std::ranges::count(flags, "--models-dir") == 0) {
    command.insert(command.end(), {"--model", served_model()});
  }
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

}  // namespace

std::string engine_folder() {
  return cached("llama.cpp");
}

std::string served_model() {
  return cached("SmolLM2-135M-Instruct-Q8_0.gguf");
}

std::string kernels_python() {
  return cached("kernels/bin/python");
}

std::string producers_python() {
  return cached("producers/bin/python");
}

std::string original_moe() {
  return cached("granite-3.1-1b-a400m-instruct");
}

std::string original_model() {
  return cached("SmolLM2-135M-Instruct");
}

RealServer::RealServer(const std::vector<std::string>& flags)
    : process_(server_command(flags), {{"HOME", cache_folder()}}) {
  const auto listening = [&] {
    const std::string log = process_.stderr_so_far();
    const size_t start = log.find("http://", log.find("server is listening on "));
    const size_t end = log.find('\n', start);
    url_ = end == std::string::npos ? "" : log.substr(start, end - start);
    return !url_.empty();
  };
  try {
    wait_until(listening, "llama-server listens");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + ("; its log:\n" + process_.stderr_so_far()));
  }
}

void RealServer::kill() const {
  process_.signal(SIGKILL);
}

}  // namespace quantgate::test

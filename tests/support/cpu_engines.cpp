#include "tests/support/cpu_engines.hpp"

#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/http.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {

CpuEngine CpuEngine::vllm(const std::string& model, const std::string& flags) {
  return {fmt::format("exec {0}/vllm/bin/vllm serve {0}/{1} --host 127.0.0.1 --port {{port}} "
                      "--enforce-eager {2}",
                      shell_quote(cache_folder()), model, flags),
          {}};
}

CpuEngine CpuEngine::ollama(Environment environment) {
  const std::string store = cache_folder() + "/ollama-models";
  environment.insert({{"HOME", store},
                      {"OLLAMA_MODELS", store},
                      {"OLLAMA_HOST", "127.0.0.1:{port}"},
                      {"OLLAMA_NO_CLOUD", "1"},
                      {"OLLAMA_NOPRUNE", "1"},
                      {"OLLAMA_NUM_PARALLEL", "4"},
                      {"OLLAMA_CONTEXT_LENGTH", "2048"}});
  return {"exec " + shell_quote(cache_folder()) + "/ollama/bin/ollama serve", environment};
}

CpuEngine CpuEngine::tiny(const std::string& model, const std::string& words) {
  return {fmt::format("exec {} -B {} serve {} {{port}} {}", shell_quote(kernels_python()),
                      shell_quote(source_path("tests/support/tiny_models.py")), shell_quote(model),
                      words),
          {}};
}

CpuEngine::CpuEngine(const std::string& command, Environment environment) {
  using namespace std::chrono_literals;
  const std::string port = std::to_string(free_port());
  for (auto& [name, value] : environment) {
    value = replace_all(value, "{port}", port);
  }
  url_ = "http://127.0.0.1:" + port;
  process_ = std::make_unique<ServerProcess>(Launch{
      .command = replace_all(command, "{port}", port), .environment = environment, .log = log()});
  const auto end = std::chrono::steady_clock::now() + 10min;
  while (!HttpClient().send({.url = url_ + "/v1/models", .stall_timeout = 5s}).succeeded()) {
    if (process_->ending() || std::chrono::steady_clock::now() > end) {
      throw std::runtime_error("the server, which scripts/test fetches, did not start:\n" +
                               read_file(log()));
    }
    std::this_thread::sleep_for(200ms);
  }
}

}  // namespace quantgate::test

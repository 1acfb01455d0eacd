#pragma once

#include <memory>
#include <string>

#include "runners/process/server_process.hpp"
#include "tests/support/process.hpp"

// vLLM and Ollama, as scripts/fetch-servers installs them. Each takes one core.
namespace quantgate::test {

// On a free loopback port. It ends with the object, as do the processes that it starts.
class CpuEngine {
 public:
  // `model` is a folder of the cache.
  static CpuEngine vllm(const std::string& model, const std::string& flags);

  // With the small model, as `smol` and no other.
  static CpuEngine ollama(Environment environment = {});

  // One of tiny_models.py, which has the words.
  static CpuEngine tiny(const std::string& model, const std::string& words = "");

  const std::string& url() const { return url_; }
  std::string log() const { return folder_ / "log"; }

 private:
  CpuEngine(const std::string& command, Environment environment);

  TempFolder folder_;
  std::string url_;
  std::unique_ptr<ServerProcess> process_;
};

}  // namespace quantgate::test

#pragma once

#include <string>
#include <vector>

#include "tests/support/process.hpp"

// What the scripts fetched into the cache. Its absence fails a test; it never skips one.
namespace quantgate::test {

// llama.cpp's install prefix.
std::string engine_folder();

// The small model, as llama-server takes it.
std::string served_model();

// The interpreter that has vLLM, FlashInfer and the quantizers.
std::string kernels_python();

// The same, with llm-compressor.
std::string producers_python();

// The small MoE, as the Hub has it.
std::string original_moe();

// The small model, as the Hub has it.
std::string original_model();

// llama-server with the small model, on a free loopback port.
class RealServer {
 public:
  explicit RealServer(const std::vector<std::string>& flags = {});

  const std::string& url() const { return url_; }
  std::string log() const { return process_.stderr_path(); }
  void kill() const;

 private:
  Process process_;
  std::string url_;
};

}  // namespace quantgate::test

#pragma once

#include <string>
#include <vector>

#include "tests/support/process.hpp"

// What scripts/fetch-engine put in the cache. Its absence fails a test; it never skips one.
namespace quantgate::test {

// llama.cpp's install prefix.
std::string engine_folder();

// llama-server with the small model, on a free loopback port.
class RealServer {
 public:
  explicit RealServer(const std::vector<std::string>& flags = {});

  const std::string& url() const { return url_; }
  void kill() const;

 private:
  Process process_;
  std::string url_;
};

}  // namespace quantgate::test

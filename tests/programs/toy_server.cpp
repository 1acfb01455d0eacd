// A server for a gate to launch: toy_server PORT [fp8|nvfp4] [drafts]
// With TOY_FAULT set, it is faulty where it has both an NVFP4 cache and drafts.

#include <unistd.h>

#include "core/environment.hpp"
#include "tests/support/toy_model.hpp"

int main(int argc, char** argv) {
  using namespace quantgate;
  test::ToyModel model{.port = std::stoi(argv[1])};
  for (const std::string& word : std::vector<std::string>(argv + 2, argv + argc)) {
    (word == "drafts" ? model.build : model.kv_dtype) = word;
  }
  model.tells["kv_cache_size_tokens"] = model.kv_dtype == "nvfp4" ? "3560" : "1000";
  model.drafts = !model.build.empty();
  if (!environment_variable("TOY_FAULT").empty() && model.drafts && model.kv_dtype == "nvfp4") {
    model.fault = [](const test::Position&) { return 1; };
  }
  const auto server = model.serve();
  pause();
}

#include <gtest/gtest.h>

#include "probes/run_probes.hpp"
#include "reports/terminal.hpp"

namespace {

using namespace quantgate;

// A weight-only NVFP4 GEMM. Yours would hand call.weights.bytes to its kernel.
class MyGemm : public KernelBackend {
 public:
  size_t tile = 1;  // columns past the last whole tile are dropped

  Settings describe() const override { return {{"backend", {"my-gemm", "its own word"}}}; }

  GemmConventions gemm(std::string_view format) override {
    if (format != nvfp4.name) {
      throw Unsupported("it takes only NVFP4");
    }
    return {{}, {{nvfp4}}};
  }

  void multiply(const Gemm& call, std::span<float> output) override {
    const std::vector<float> weights = call.weights.read();
    const size_t rows = call.weights.rows;
    const size_t columns = call.weights.columns;
    for (size_t i = 0; i < call.tokens() * rows; ++i) {
      float sum = 0;
      for (size_t k = 0; k < columns / tile * tile; ++k) {
        sum += call.x[i / rows * columns + k] * weights[i % rows * columns + k];
      }
      output[i] = sum;
    }
  }
};

TEST(MyGemm, PassesTheProbes) {
  MyGemm kernel;
  const RunRecord run = run_probes(kernel, "gemm/nvfp4/*");
  EXPECT_EQ(run.verdict(), Verdict::pass) << render_terminal(run, false);
}

TEST(MyGemm, FailsThemWithoutItsLastTile) {
  MyGemm kernel;
  kernel.tile = 128;
  EXPECT_EQ(run_probes(kernel, "gemm/nvfp4/accuracy").verdict(), Verdict::fail);
}

}  // namespace

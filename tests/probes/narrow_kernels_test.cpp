// Kernels that take fewer shapes, or keep fewer bits, than the emulated ones: as some real ones do
// that only a GPU can run.

#include <gmock/gmock.h>

#include "runners/kernels/forwarding_backend.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

// As trtllm-gen reads NVFP4: queries, the dequantized cache and the output are all E4M3.
class Fp8Pipeline : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  ReaderConventions reader(std::string_view format) override {
    ReaderConventions conventions = real().reader(format);
    conventions.activations = {plain_fp8};
    conventions.fp8_pipeline = true;
    conventions.takes_output = conventions.ignores_nan_padding = false;
    return conventions;
  }

  void attend(const PagedAttention& call, std::span<float> output) override {
    PagedAttention narrow = call;
    narrow.cache = {{{plain_fp8}}, call.cache.shape};
    narrow.cache.global_scales = call.cache.global_scales;
    for (const Side side : both_sides) {
      narrow.cache.store(side, quantize(plain_fp8, dequantize(call.cache.load(side))));
    }
    real().attend(narrow, output);
    std::ranges::for_each(output.first(call.q.size()), [](float& x) { x = e4m3.round(x); });
  }

  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    attend(call.replayed, output);
  }
};

TEST(Fp8Pipeline, RaisesNoFalseAlarmAndSkipsWhatItsOutputCannotShow) {
  Fp8Pipeline backend(emulated());
  const Probed probed = probe(backend, "[ak]*/nvfp4/*");
  EXPECT_EQ(probed.report(), "");
  EXPECT_EQ(probed.by_id.at("attention/nvfp4/mask").verdict, Verdict::skipped);
  EXPECT_EQ(probed.by_id.at("attention/nvfp4/accuracy").verdict, Verdict::pass);
}

TEST(Fp8Pipeline, StillShowsTheSwizzle) {
  const auto fault = std::ranges::find(planted_faults(), "scale-swizzle", &PlantedFault::name);
  Fp8Pipeline backend(plant(*fault, emulated()));
  EXPECT_EQ(probe(backend, "kv-pair/nvfp4/*").first_cause, "v-scale-swizzle");
}

// As vLLM's FA2 path has no heads of 64, and CUTLASS takes rows in 32s.
class FewShapes : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  ReaderConventions reader(std::string_view format) override {
    ReaderConventions conventions = real().reader(format);
    conventions.smallest_head = 128;
    return conventions;
  }

  GemmConventions gemm(std::string_view format) override {
    GemmConventions conventions = real().gemm(format);
    conventions.row_multiple = 32;
    return conventions;
  }

  void attend(const PagedAttention& call, std::span<float> output) override {
    call.cache.shape.head_size < 128 ? throw Unsupported("too small") : real().attend(call, output);
  }

  void multiply(const Gemm& call, std::span<float> output) override {
    call.weights.rows % 32 != 0 ? throw Unsupported("ragged") : real().multiply(call, output);
  }
};

TEST(FewShapes, LoseNoCaseButTheShapesWithHeadsOf64) {
  FewShapes backend(emulated());
  for (const auto& [id, judgement] : probe(backend, "[ag]*/nvfp4/*").by_id) {
    EXPECT_EQ(judgement.verdict, Verdict::pass) << id << ": " << judgement.summary;
    EXPECT_EQ(judgement.evidence.details.contains("unsupported"),
              id == "attention/nvfp4/scale-map" || id == "attention/nvfp4/accuracy")
        << id;
  }
}

}  // namespace
}  // namespace quantgate::test

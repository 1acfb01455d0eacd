// With --model, a kernel that compiles each shape is sent the model's alone.

#include <gmock/gmock.h>

#include <set>

#include "runners/kernels/forwarding_backend.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

class CompilingBackend : public ForwardingBackend {
 public:
  explicit CompilingBackend(std::unique_ptr<KernelBackend> real)
      : ForwardingBackend(std::move(real)) {}

  ReaderConventions reader(std::string_view format) override {
    ReaderConventions conventions = real().reader(format);
    conventions.compiles_each_shape = true;
    return conventions;
  }

  void attend(const PagedAttention& call, std::span<float> output) override {
    const PagedShape& shape = call.cache.shape;
    compiled.insert(
        {call.q_heads / shape.heads, shape.head_size, shape.page_size, call.window > 0 ? 1U : 0U});
    for (const Sequence& sequence : call.sequences) {
      longest_draft = std::max(longest_draft, sequence.draft.queries);
    }
    real().attend(call, output);
  }

  std::set<std::vector<size_t>> compiled;  // group, head size, page size, and whether it slides
  size_t longest_draft = 0;
};

std::shared_ptr<const ModelShapes> model_with(Json::Object config = {}) {
  config.insert({{"hidden_size", 256},
                 {"num_attention_heads", 6},
                 {"num_key_value_heads", 2},
                 {"head_dim", 128}});
  return std::make_shared<ModelShapes>(ModelConfig(config),
                                       "--block-size 32 --speculative-num-draft-tokens 3");
}

TEST(ModelVariant, EachCheckStillRunsAndOneShapeIsCompiled) {
  CompilingBackend backend(emulated());
  for (const char* glob : {"attention/nvfp4/*", "kv-pair/nvfp4/*"}) {
    for (const auto& [id, judgement] : probe(backend, glob, 1, model_with()).by_id) {
      EXPECT_EQ(judgement.verdict, id.ends_with("soft-cap") ? Verdict::skipped : Verdict::pass)
          << id << ": " << judgement.summary;
    }
  }
  EXPECT_THAT(backend.compiled, testing::ElementsAre(std::vector<size_t>{3, 128, 32, 0}));
  EXPECT_EQ(backend.longest_draft, 4U);
}

TEST(ModelVariant, TheReachClaimsNoOtherShape) {
  CompilingBackend backend(emulated());
  for (const char* id : {"attention/nvfp4/heads", "attention/nvfp4/scale-map"}) {
    EXPECT_THAT(probe(backend, id, 1, model_with()).by_id.at(id).reach,
                HasSubstr("in part. Not run:"));
  }
}

TEST(ModelVariant, AWindowAndACapAreProbedWhereTheModelHasThem) {
  const auto compiles = [](const Json::Object& config) {
    CompilingBackend backend(emulated());
    probe(backend, "attention/fp8/soft-cap", 1, model_with(config));
    return backend.compiled.size();
  };
  EXPECT_EQ(compiles({{"sliding_window", 512}}), 0U);
  EXPECT_EQ(compiles({{"sliding_window", 512}, {"attn_logit_softcapping", 50.0}}), 2U);
  EXPECT_EQ(compiles({{"sliding_window", 512},
                      {"use_sliding_window", false},
                      {"attn_logit_softcapping", 50.0}}),
            1U);
}

TEST(ModelVariant, FaultsAreStillNamed) {
  for (const auto& [name, glob] :
       std::map<std::string, std::string>{{"read-unswizzled", "attention/nvfp4/scale-map"},
                                          {"pair-swizzle", "kv-pair/nvfp4/scale-map"},
                                          {"read-subnormal-scales", "attention/nvfp4/codes"},
                                          {"prefill-scale-dropped", "attention/fp8/global-scale"},
                                          {"draft-mask-missing", "attention/fp8/mask"},
                                          {"packed-head-size", "attention/nvfp4/softmax-scale"}}) {
    const PlantedFault& fault = *std::ranges::find(planted_faults(), name, &PlantedFault::name);
    CompilingBackend backend(plant(fault, emulated()));
    EXPECT_EQ(probe(backend, glob, 1, model_with()).first_cause, fault.cause) << name;
  }
}

}  // namespace
}  // namespace quantgate::test

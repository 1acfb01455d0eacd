// Every probe in turn, on kernels that are wrong in ways that a probe could overlook.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "probes/common/cache_write.hpp"
#include "probes/faults/faults.hpp"
#include "runners/kernels/forwarding_backend.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// NVFP4 has every kind of probe.
constexpr const char* every_probe = "*/nvfp4/*";

template <class Spoil>
PlantedFault in_outputs(Spoil spoil) {
  return {.attend = spoils<PagedAttention>(spoil),
          .multiply = spoils<Gemm>(spoil),
          .mix = spoils<Moe>(spoil),
          .multiply_groups = spoils<GroupedGemm>(spoil)};
}

// `change` gets the stored form of each side of each token, or of a whole matrix.
PlantedFault in_stored_values(void (*change)(Quantized&)) {
  return {.write =
              [change](KernelBackend& real, const PagedWrite& call) {
                PagedCache cache = run_writer(real, call);
                for (const int64_t slot : call.slots) {
                  for (const Side side : both_sides) {
                    if (slot >= 0) {
                      Quantized token = cache.load(side, slot, 1);
                      change(token);
                      cache.store(side, token, slot);
                    }
                  }
                }
                return cache;
              },
          .quantize =
              [change](KernelBackend& real, const Quantization& call) {
                Weights weights = real.quantize_matrix(call);
                Quantized stored = weights.load();
                change(stored);
                weights.store(stored);
                return weights;
              }};
}

void expect_all_fail(const PlantedFault& fault, const std::string& glob) {
  for (const auto& [id, judgement] : probe(*plant(fault, emulated()), glob).by_id) {
    EXPECT_EQ(judgement.verdict, Verdict::fail) << id << ": " << judgement.summary;
  }
}

TEST(EveryProbe, FailsOnOneNanWhereverItLies) {
  for (const size_t column : {0, 1}) {
    const PlantedFault fault =
        in_outputs([column](const OutputShape& shape, std::span<float> output) {
          output[column * (shape.columns - 1)] = NAN;
        });
    expect_all_fail(fault, "[agm]*/nvfp4/*");
    expect_all_fail(fault, "kv-pair/nvfp4/*");
  }
  expect_all_fail(in_stored_values([](Quantized& stored) { stored.scales.back() = NAN; }),
                  "[kq]*/nvfp4/*");
}

TEST(EveryProbe, FailsOnAWritePastTheOutput) {
  const PlantedFault fault =
      in_outputs([](const OutputShape&, std::span<float> output) { output.back() = 0; });
  for (const auto& [id, judgement] : probe(*plant(fault, emulated()), "[agm]*/nvfp4/*").by_id) {
    EXPECT_EQ(judgement.verdict, Verdict::fail) << id << ": " << judgement.summary;
    EXPECT_THAT(judgement.summary, HasSubstr("past the end")) << id;
  }
}

TEST(EveryProbe, FailsOnResultsThatAreWrongInTheSameWayEachTime) {
  expect_all_fail(in_outputs([](const OutputShape& shape, std::span<float> output) {
                    std::ranges::for_each(output.first(shape.rows * shape.columns),
                                          [](float& x) { x *= 1.5F; });
                  }),
                  "[agm]*/nvfp4/*");
  expect_all_fail(in_stored_values([](Quantized& stored) {
                    std::ranges::for_each(stored.scales, [](float& scale) { scale /= 2; });
                  }),
                  "[kq]*/nvfp4/*");
}

TEST(Repeat, FailsOnAVariantThatIsWrongWhateverCameBefore) {
  const auto summary_with = [](const PlantedFault& fault, const std::string& id) {
    const Probed probed = probe(*plant(fault, emulated()), id);
    EXPECT_EQ(probed.first_cause, "") << probed.report();
    return probed.report();
  };
  EXPECT_THAT(
      summary_with(
          {.attend = misreads<PagedAttention>([](PagedAttention& call) { call.window = 0; })},
          "attention/bf16/repeat"),
      HasSubstr("the call that differs in its window is wrong"));
  EXPECT_THAT(summary_with({.mix = misreads<Moe>([](Moe& call) { call.routing.factor = 1; })},
                           "moe/bf16/repeat"),
              HasSubstr("the call that differs in its routed factor is wrong"));
  EXPECT_THAT(summary_with(in_outputs([](const OutputShape& shape, std::span<float> output) {
                             output[0] += shape.rows > 128 ? 1000 : 0;
                           }),
                           "gemm/bf16/repeat"),
              HasSubstr("the larger call is wrong"));
}

// Refuses calls over a size, and counts them for each check.
class SmallCalls : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  void begin_case(const std::string& check_id, const std::string& /*name*/) override {
    check_id_ = check_id;
  }
  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    refuse_if(call.slots.size() > 64 || call.slots.size() == 1);
    return real().write_pages(call);
  }
  void attend(const PagedAttention& call, std::span<float> output) override {
    refuse_if(std::ranges::max(call.sequences, {}, &Sequence::keys).keys > 150 || call.window > 0);
    real().attend(call, output);
  }
  Weights quantize_matrix(const Quantization& call) override {
    refuse_if(call.weights.rows > 200);
    return real().quantize_matrix(call);
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    refuse_if(call.tokens() > 128 || call.weights.columns > 1024);
    real().multiply(call, output);
  }
  void mix(const Moe& call, std::span<float> output) override {
    refuse_if(call.tokens() > 32 || call.experts.size() > 16);
    real().mix(call, output);
  }

  std::set<std::string> refused_in;

 private:
  void refuse_if(bool is_large) {
    if (is_large) {
      refused_in.insert(check_id_);
      throw Unsupported("not that size");
    }
  }

  std::string check_id_;
};

TEST(EveryProbe, ClaimsNoneOfItsUsualReachOnceACallIsRefused) {
  const Probed whole = probe(*emulated(), every_probe);
  SmallCalls backend(emulated());
  const Probed probed = probe(backend, every_probe);
  EXPECT_EQ(probed.report(), "");
  ASSERT_GT(backend.refused_in.size(), 20U);
  for (const auto& [id, judgement] : probed.by_id) {
    const std::string& usual = whole.by_id.at(id).reach;
    if (!backend.refused_in.contains(id)) {
      EXPECT_EQ(judgement.reach, usual) << id;
    } else if (judgement.verdict != Verdict::skipped) {
      EXPECT_THAT(judgement.reach, Not(HasSubstr(usual.substr(usual.find(':'))))) << id;
      EXPECT_THAT(judgement.reach, HasSubstr("(not that size)")) << id;
    }
  }
  EXPECT_THAT(probed.by_id.at("attention/nvfp4/range").reach,
              testing::StrEq("Range, in part. Not run: 32 needles in 4096 keys; 32 needles in "
                             "131072 keys (not that size)."));
}

// A report prints the reach of those that pass, each sentence once.
TEST(EveryProbe, HasAReachOfItsOwn) {
  std::set<std::string> topics;
  for (const auto& [id, judgement] : probe(*emulated(), every_probe).by_id) {
    EXPECT_TRUE(topics.insert(judgement.reach.substr(0, judgement.reach.find(':'))).second) << id;
  }
}

TEST(EveryProbe, KeepsAFaultThatCameBeforeARefusal) {
  SmallCalls outputs(plant(in_outputs([](const OutputShape& shape, std::span<float> output) {
                             std::ranges::for_each(output.first(shape.rows * shape.columns),
                                                   [](float& x) { x *= 1.5F; });
                           }),
                           emulated()));
  EXPECT_THAT(probe(outputs, "[agm]*/nvfp4/repeat").failed, testing::SizeIs(3));

  const PlantedFault halves = in_stored_values([](Quantized& stored) { stored.scales[0] /= 2; });
  for (const char* name : {"repeat", "rel-l2", "scale-map"}) {
    // It takes the calls that show the fault, and not the next.
    const size_t taken =
        std::map<std::string, size_t>{{"repeat", 4}, {"rel-l2", 1}, {"scale-map", 4}}.at(name);
    const PlantedFault tires{
        .write = [&, calls = size_t{0}](KernelBackend& real, const PagedWrite& call) mutable {
          return ++calls > taken ? throw Unsupported("no more") : halves.write(real, call);
        }};
    const std::string id = std::string("kv-write/nvfp4/") + name;
    EXPECT_THAT(probe(*plant(tires, emulated()), id).failed, testing::ElementsAre(id));
  }
}

// Its codes' peak makes a fitted scale of 1, as a tile of zeros has.
TEST(Quantizer, AScaleThatFlushesEveryValueIsNoPass) {
  const PlantedFault loose{.quantize = [](KernelBackend& real, Quantization call) {
    std::ranges::fill(call.weights.global.values, 1e9F);
    return real.quantize_matrix(call);
  }};
  EXPECT_EQ(probe(*plant(loose, emulated()), "quantize/fp8/codes").first_cause,
            "global-scale-misread"_cause);
}

TEST(PlantedFault, ThatKeepsStateFailsEachCheckAloneAsItDoesInTheRun) {
  const auto fault = std::ranges::find(planted_faults(), "write-race", &PlantedFault::name);
  const Probed whole = probe(*plant(*fault, emulated()), "kv-write/nvfp4/*");
  ASSERT_FALSE(whole.failed.empty());
  for (const auto& [id, judgement] : whole.by_id) {
    EXPECT_EQ(probe(*plant(*fault, emulated()), id).by_id.at(id).summary, judgement.summary) << id;
  }
}

TEST(PlantedFault, ThatNoCheckCatchesIsNoPass) {
  for (const char* glob : {"moe/bf16/activation", "gemm/bf16/codes"}) {
    const Outcome run = run_recorded(
        {"probe", "--backend", "emulated", "--plant", "gemm-scale-dropped", "--only", glob});
    EXPECT_EQ(run.exit_code, 4) << glob;
    EXPECT_THAT(run.err, HasSubstr("no check caught --plant gemm-scale-dropped"));
  }
}

}  // namespace
}  // namespace quantgate::test

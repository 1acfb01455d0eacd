// Faults that the self-test does not plant: a probe must see a mechanism, not one instance of it.

#include <gmock/gmock.h>

#include <cmath>

#include "probes/common/cache_write.hpp"
#include "probes/faults/faults.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using Attention = PagedAttention;

template <class Change>
FaultyKernel<Attention> alters(Side side, Change change) {
  return misreads<Attention>([side, change](Attention& call) {
    Quantized stored = call.cache.load(side);
    change(stored, call.cache);
    call.cache.store(side, stored);
  });
}

template <class Change>
FaultyKernel<Attention> in_sequences(Change change) {
  return misreads<Attention>(
      [change](Attention& call) { std::ranges::for_each(call.sequences, change); });
}

template <class Change>
FaultyWriter after_writing(Change change) {
  return [change](KernelBackend& real, const PagedWrite& call) {
    PagedCache cache = run_writer(real, call);
    change(cache, call);
    return cache;
  };
}

// The description is what a failure must say. An empty cause is a fault that is caught, and that
// must not be given a wrong name.
std::vector<PlantedFault> cache_faults() {
  return {
      {.name = "KScalesSwizzled",
       .description = "K scales are permuted by the inverse",
       .attend = alters(Side::k,
                        [](Quantized& k, const PagedCache& cache) {
                          const std::vector<float> linear = k.scales;
                          std::ranges::transform(v_scale_swizzle(cache.grid()), k.scales.begin(),
                                                 [&](size_t from) { return linear[from]; });
                        }),
       .cause = "v-scale-swizzle"_cause},
      {.name = "ScalesReversedAtOneShape",
       .description = "head size 256, KV heads 8",
       .attend = alters(Side::v,
                        [](Quantized& v, const PagedCache& cache) {
                          if (cache.shape.heads == 8 && cache.shape.head_size == 256) {
                            std::ranges::reverse(v.scales);
                          }
                        }),
       .cause = "scales-permuted"_cause},
      {.name = "OneElementCode",
       .description = "of sizes 1.5 to 1.5",
       .attend = alters(
           Side::v,
           [](Quantized& v, const PagedCache&) { std::ranges::replace(v.elements, -1.5F, -2.0F); }),
       .cause = "element-codes"_cause},
      {.name = "OneKScaleCode",
       .description = "416 is read as",
       .attend = alters(
           Side::k,
           [](Quantized& k, const PagedCache&) { std::ranges::replace(k.scales, 416.0F, 448.0F); }),
       .cause = "scale-codes"_cause},
      {.name = "KNibbles",
       .description = "K's neighbouring elements",
       .attend = alters(Side::k,
                        [](Quantized& k, const PagedCache&) {
                          for (size_t i = 0; i < k.elements.size(); i += 2) {
                            std::swap(k.elements[i], k.elements[i + 1]);
                          }
                        }),
       .cause = "element-order"_cause},
      {.name = "E4M3ReadAsE5M2",
       .description = "E4M3 bytes are read as E5M2",
       .attend = misreads<Attention>(
           [](Attention& call) { call.cache.format.encoding.block.element = Element::fp8_e5m2; }),
       .cause = "element-type"_cause,
       .format = "fp8"},
      {.name = "KAndVGlobalScalesSwapped",
       .description = "K is replaced by that of V",
       .attend = misreads<Attention>([](Attention& call) {
         std::swap(call.cache.global(Side::k), call.cache.global(Side::v));
       }),
       .cause = "global-scale-mixed-up"_cause},
      {.name = "WindowMinusOne",
       .description = "the window is W-1",
       .attend =
           misreads<Attention>([](Attention& call) { call.window -= call.window > 1 ? 1 : 0; }),
       .cause = "window"_cause,
       .format = "bf16"},
      {.name = "WindowInWholePages",
       .description = "the window is W+13",
       .attend =
           misreads<Attention>([](Attention& call) { call.window = (call.window + 15) / 16 * 16; }),
       .cause = "window"_cause,
       .format = "bf16"},
      {.name = "OwnKeyHidden",
       .description = "does not see its own key",
       .attend = in_sequences(
           [](Sequence& one) { one.keys -= one.queries == 1 && one.keys > 1 ? 1 : 0; }),
       .cause = "causal-mask"_cause,
       .format = "bf16"},
      {.name = "FullLastPageDropped",
       .description = "the last page is dropped",
       .attend = in_sequences([](Sequence& one) {
         one.keys -= one.queries == 1 && one.keys % 16 == 0 && one.keys > 32 ? 16 : 0;
       }),
       .cause = "last-page"_cause,
       .format = "bf16"},
      {.name = "ShortestLengthForAll",
       .description = "does not see keys 5 to 36",
       .attend = misreads<Attention>([](Attention& call) {
         const size_t least = std::ranges::min(call.sequences, {}, &Sequence::keys).keys;
         std::ranges::for_each(call.sequences,
                               [&](Sequence& one) { one.keys = std::max(least, one.queries); });
       }),
       .cause = "keys-dropped"_cause,
       .format = "bf16"},
      {.name = "FarKeysLost",
       .description = "needles in 131072 keys",
       .attend = alters(
           Side::k,
           [](Quantized& k, const PagedCache&) {
             std::ranges::fill(
                 std::span(k.elements).subspan(std::min<size_t>(k.elements.size(), 1 << 22)), 0);
           }),
       .format = "bf16"},
      {.name = "SequencesPast64",
       .description = "70 sequences",
       .attend = misreads<Attention>([](Attention& call) {
         call.sequences.back().pages[0] =
             call.sequences[call.sequences.size() > 64 ? 0 : call.sequences.size() - 1].pages[0];
       }),
       .format = "bf16"},
      {.name = "OnePercentGain",
       .description = "1.01",
       .attend = spoils<Attention>([](const OutputShape& shape, std::span<float> output) {
         std::ranges::for_each(output.first(shape.rows * shape.columns),
                               [](float& x) { x *= 1.012F; });
       }),
       .cause = "gain"_cause,
       .format = "bf16"},
      {.name = "SinksOfTheFirstHead",
       .description = "only the sinks",
       .attend = misreads<Attention>([](Attention& call) {
         call.sinks.assign(call.sinks.size(), call.sinks.empty() ? 0 : float{call.sinks[0]});
       }),
       .cause = "sinks"_cause,
       .format = "bf16"},
      {.name = "KAndVWrittenSwapped",
       .description = "K and V have changed places",
       .write =
           [](KernelBackend& real, PagedWrite call) {
             std::swap(call.k, call.v);
             return run_writer(real, call);
           },
       .cause = "slot-mapping"_cause,
       .format = "bf16"},
      {.name = "SlotsIgnored",
       .description = "what belongs in",
       .write =
           [](KernelBackend& real, PagedWrite call) {
             std::ranges::sort(call.slots);
             return run_writer(real, call);
           },
       .cause = "slot-mapping"_cause,
       .format = "bf16"},
      {.name = "NextSlotClobbered",
       .description = "no token was sent to",
       .write = after_writing([](PagedCache& cache, const PagedWrite& call) {
         if (const int64_t next = call.slots.back() + 1;
             next > 0 && next < static_cast<int64_t>(cache.shape.slots()) &&
             std::ranges::count(call.slots, next) == 0) {
           cache.store(Side::v, cache.load(Side::v, next - 1, 1), next);
         }
       }),
       .cause = "overrun"_cause,
       .format = "bf16"},
      {.name = "TokensPast1024",
       .description = "1120 tokens",
       .write = after_writing([](PagedCache& cache, const PagedWrite& call) {
         if (call.slots.size() > 1024) {
           cache.store(Side::k, cache.load(Side::k, call.slots[0], 1), call.slots[1024]);
         }
       })},
      {.name = "Fp8SubnormalsFlushed",
       .description = "subnormal elements are flushed",
       .write = after_writing([](PagedCache& cache, const PagedWrite&) {
         Quantized v = cache.load(Side::v);
         std::ranges::replace_if(
             v.elements, [](float x) { return std::abs(x) < 0x1p-6F; }, 0.0F);
         cache.store(Side::v, v);
       }),
       .cause = "subnormals"_cause,
       .format = "fp8"},
  };
}

std::vector<PlantedFault> weight_faults() {
  return {
      {.name = "GlobalScaleTwice",
       .description = "is applied twice",
       .multiply = misreads<Gemm>([](Gemm& call) {
         std::ranges::for_each(call.weights.global.values, [](float& x) { x *= x; });
       }),
       .cause = "global-scale-misread"_cause},
      {.name = "ActivationScaleDropped",
       .description = "the activations is dropped",
       .multiply = misreads<Gemm>([](Gemm& call) {
         std::ranges::for_each(call.x, [&](float& x) { x /= call.activation_scale; });
         call.activation_scale = 1;
       }),
       .cause = "global-scale-dropped"_cause},
      {.name = "E8M0BiasOffByOne",
       .description = "2 times",
       .multiply = misreads<Gemm>([](Gemm& call) {
         std::ranges::for_each(std::span(call.weights.bytes).subspan(call.weights.scales_offset()),
                               [](uint8_t& code) { ++code; });
       }),
       .cause = "gain"_cause,
       .format = "mxfp4"},
      {.name = "ColumnTailDropped",
       .description = "x 320",
       .multiply = misreads<Gemm>([](Gemm& call) {
         for (size_t i = 0; i < call.x.size(); ++i) {
           call.x[i] *= i % call.weights.columns < call.weights.columns / 128 * 128 ? 1 : 0;
         }
       }),
       .format = "fp8"},
      {.name = "ActivationsQuantizedUndeclared",
       .description = "against a bound",
       .multiply = misreads<Gemm>([](Gemm& call) { call.activations = {mxfp8}; }),
       .emulation = "backward"},
      {.name = "FactorTwice",
       .description = "applied twice",
       .mix = misreads<Moe>([](Moe& call) { call.routing.factor *= call.routing.factor; }),
       .cause = "routed-scale"_cause},
      {.name = "OneGroupTooMany",
       .description = "instead of",
       .mix = misreads<Moe>(
           [](Moe& call) { call.routing.top_groups += call.routing.groups > 1 ? 1 : 0; }),
       .cause = "router-choice"_cause},
      {.name = "ExpertsPast64",
       .description = "8 of 72 experts",
       .mix = misreads<Moe>([](Moe& call) {
         for (size_t i = 0; i < call.logits.size(); ++i) {
           call.logits[i] = i % call.experts.size() < 64 ? call.logits[i] : -30;
         }
       }),
       .cause = "router-choice"_cause},
      {.name = "SoftmaxForSigmoid",
       .description = "are a softmax",
       .mix = misreads<Moe>([](Moe& call) {
         call.routing.score = call.routing.score == Routing::Score::sigmoid
                                  ? Routing::Score::softmax
                                  : call.routing.score;
       }),
       .cause = "router-weights"_cause},
      {.name = "FirstExpertsGlobalScales",
       .description = "down's global scales are all the first expert's",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::for_each(call.experts,
                               [&](Expert& one) { one.down.global = call.experts[0].down.global; });
       }),
       .cause = "global-scale-mixed-up"_cause},
      {.name = "SharedGateIgnored",
       .description = "gate is ignored",
       .mix = misreads<Moe>([](Moe& call) { call.shared_gate.clear(); }),
       .cause = "shared-expert"_cause},
      {.name = "GateAQuarterTooLarge",
       .description = "against a bound",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::for_each(call.experts, [](Expert& one) {
           one.gate_up.global.values[0] *= one.gate_up.global.values[0] == 1 ? 1 : 1.25F;
         });
       }),
       .cause = "gain"_cause},
      {.name = "TokensPastCapacity",
       .description = "70 tokens",
       .mix = spoils<Moe>([](const OutputShape& shape, std::span<float> output) {
         output[shape.rows * shape.columns - 1] *= shape.rows > 64 ? -30 : 1;
       }),
       .format = "bf16"},
  };
}

class UnlistedFault : public testing::TestWithParam<PlantedFault> {};

TEST_P(UnlistedFault, IsCaughtAndNotMisnamed) {
  const PlantedFault& fault = GetParam();
  const Probed probed = probe(*plant(fault, emulated(fault.emulation)),
                              std::string(fault.operation()) + "/" + fault.format + "/*");
  EXPECT_THAT(probed.report(), testing::HasSubstr(fault.description));
  EXPECT_EQ(probed.first_cause, fault.cause) << probed.report();
}

const auto name_of_fault = [](const auto& test) { return test.param.name; };
INSTANTIATE_TEST_SUITE_P(Cache, UnlistedFault, testing::ValuesIn(cache_faults()), name_of_fault);
INSTANTIATE_TEST_SUITE_P(Weights, UnlistedFault, testing::ValuesIn(weight_faults()), name_of_fault);

}  // namespace
}  // namespace quantgate::test

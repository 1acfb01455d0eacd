// The gated delta rule, latent attention and the grouped GEMM, against other statements of them.
// tests/real holds vLLM's and ggml's kernels to the same functions.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "reference/delta_rule.hpp"
#include "reference/dense_attention.hpp"
#include "reference/gemm.hpp"
#include "reference/latent_attention.hpp"

namespace quantgate {
namespace {

std::vector<float> gaussian(Random& random, size_t count) {
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return static_cast<float>(random.normal()); });
  return values;
}

double silu(double x) {
  return x / (1 + std::exp(-x));
}

TEST(DeltaRule, TwoTokensOfOneChannelComeOutAsByHand) {
  // With one channel, q and k are 1. The gates give a beta of a half, and a decay of a half.
  const DeltaRule call{{{1, 1, 1, 1, 2}, {0, 1, 0, 1, 0.5F, 1}, {0}, {0}},
                       {{DeltaStep::Kind::prefill, {{0, 2, 2}}}},
                       {9, 9, 2, 9, 9, 3},
                       {0, 0},
                       {0, 0}};
  const double first = silu(2) / 2;
  const std::vector<double> output = reference_output(call, Precision::float64);
  EXPECT_NEAR(output.at(0), first, 1e-6);
  EXPECT_NEAR(output.at(1), first / 2 + (silu(3 + 0.5 * 2) - first / 2) / 2, 1e-6);
}

TEST(DeltaRule, RejectedDraftsLeaveNoTrace) {
  using enum DeltaStep::Kind;
  Random random(1, "delta");
  const DeltaShape shape{1, 2, 4, 3};
  const DeltaRule drafted{{shape, gaussian(random, shape.channels() * 4), {-2, -1}, {0, 1}},
                          {{prefill, {{0, 2, 2}}}, {drafts, {{0, 4, 2}}}, {decode, {{0, 1, 1}}}},
                          gaussian(random, 7 * shape.channels()),
                          gaussian(random, 14),
                          gaussian(random, 14)};
  DeltaRule plain = drafted;
  plain.steps = {{prefill, {{0, 5, 5}}}};
  for (std::vector<float>* rows : {&plain.x, &plain.a, &plain.b}) {
    const ptrdiff_t width = std::ssize(*rows) / 7;
    rows->erase(rows->begin() + 4 * width, rows->begin() + 6 * width);
  }
  EXPECT_EQ(reference_output(drafted, Precision::float64).back(),
            reference_output(plain, Precision::float64).back());
  plain.steps[0].chunks[0].kept = 6;
  EXPECT_THROW(reference_output(plain, Precision::float64), std::invalid_argument);
}

TEST(LatentAttention, IsPlainAttentionOnTheExpandedKeysAndValues) {
  constexpr size_t heads = 3;
  constexpr size_t rank = 16;
  constexpr size_t keys = 9;
  Random random(1, "latent");
  const std::vector<float> up = gaussian(random, heads * (4 + 6) * rank);
  const std::vector<float> q = gaussian(random, heads * 6);
  const std::vector<float> rows = gaussian(random, keys * (rank + 2));
  std::vector<float> k;
  std::vector<float> v;
  for (size_t key = 0; key < keys; ++key) {
    const float* row = &rows[key * (rank + 2)];
    const std::vector<double> both = multiply({row, row + rank}, up, rank, Precision::float64);
    for (size_t head = 0; head < heads; ++head) {
      k.insert(k.end(), &both[head * 10], &both[head * 10] + 4);
      k.insert(k.end(), row + rank, row + rank + 2);
      v.insert(v.end(), &both[head * 10 + 4], &both[head * 10] + 10);
    }
  }
  const std::vector<double> wanted =
      attend_plainly({heads, heads, 6, {1, keys}, q, k, v, 0.1}, Precision::float64);
  const std::vector<double> found =
      LatentLayer{heads, rank, 4, 2, 6, 0.1, up}.output(q, rows, Precision::float64);
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_NEAR(found[i], wanted[i], 1e-5);
  }
}

TEST(GroupedGemm, AnEmptyGroupTakesNoRows) {
  GroupedGemm call{.counts = {1, 0, 2}, .x = std::vector<float>(48, 1)};
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    call.weights.emplace_back(WeightFormat{{plain_bf16}}, 1, 16).write(std::vector(16, value));
  }
  EXPECT_EQ(reference_output(call, Precision::float64), (std::vector<double>{16, 48, 48}));
  call.counts[1] = 1;
  EXPECT_THROW(reference_output(call, Precision::float64), std::invalid_argument);
}

}  // namespace
}  // namespace quantgate

#include "reference/attention.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "reference/dense_attention.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;

TEST(Attention, EqualsPyTorchDenseAndThroughShuffledPages) {
  for (const Json& one : fixture("golden/attention.json").at("cases").items()) {
    SCOPED_TRACE(one.at("name").text());
    const auto size = [&](const char* name) { return static_cast<size_t>(one.at(name).integer()); };
    const std::vector<float> q = floats_of(one.at("q"));
    const std::vector<float> k = floats_of(one.at("k"));
    const std::vector<float> v = floats_of(one.at("v"));
    const Visibility visibility{size("q_len"), size("kv_len"), one.at("causal").boolean(),
                                size("window")};
    const DenseAttention dense{
        size("q_heads"),         size("kv_heads"), size("head_dim"), visibility, q, k, v,
        one.at("scale").number()};
    const std::vector<double> golden = one.at("out").numbers();
    EXPECT_LT(largest_difference(attend_plainly(dense, Precision::float64), golden), 1e-14);

    PagedCache cache({{plain_bf16}, RowOrder::hnd}, {6, 4, dense.kv_heads, dense.head_size}, 0xFF);
    const Sequence sequence{visibility.queries, visibility.keys, {4, 0, 5, 2, 1}};
    PagedWrite write{cache, k, v};
    for (size_t key = 0; key < sequence.keys; ++key) {
      write.slots.push_back(static_cast<int64_t>(sequence.slot_of(key, 4)));
    }
    const PagedAttention paged{write_tokens(write), dense.q_heads,     {sequence},       q,
                               dense.scale,         visibility.causal, visibility.window};
    EXPECT_LT(largest_difference(reference_output(paged, Precision::float64), golden), 1e-14);
  }
}

TEST(Attention, SoftCapAndSinkFollowTheirFormulas) {
  const std::vector<float> q = {2};
  const std::vector<float> k = {3, -1};
  const std::vector<float> v = {1, 10};
  const std::vector<float> sink = {0.5};
  const DenseAttention call{1, 1, 1, {1, 2}, q, k, v, 0.5, 2, sink};
  const double first = std::exp(2 * std::tanh(1.5));
  const double second = std::exp(2 * std::tanh(-0.5));
  EXPECT_NEAR(attend(call, Precision::float64).at(0),
              (first + 10 * second) / (first + second + std::exp(0.5)), 1e-14);
}

TEST(Attention, TheDraftMaskIsPackedAsXqaTakesIt) {
  EXPECT_THAT(DraftMask::causal(4).words, ElementsAre(1, 0, 3, 0, 7, 0, 15, 0));
  EXPECT_THAT(DraftMask::tree({0, 0, 0, 1}).words, ElementsAre(1, 0, 3, 0, 5, 0, 11, 0));
  const std::vector<uint16_t> wide = DraftMask::causal(33).words;
  EXPECT_THAT(std::vector(wide.end() - 8, wide.end()),
              ElementsAre(0xFFFF, 0xFFFF, 0, 0, 0xFFFF, 0xFFFF, 1, 0));

  // With Q = 0, each output is the mean of the values that it sees.
  const std::vector<float> zeros(5);
  const std::vector<float> v = {1, 2, 4, 8, 16};
  const DenseAttention call{
      1, 1, 1, {3, 5, true, 0, DraftMask::tree({0, 0, 0})}, std::span(zeros).first(3), zeros, v};
  EXPECT_THAT(attend(call, Precision::float64), ElementsAre(7 / 3.0, 15 / 4.0, 23 / 4.0));
}

TEST(Attention, EverySimdTargetEqualsThePlainLoops) {
  Random random(1, "shapes");
  for (size_t round = 0; round < 24; ++round) {
    const size_t kv_heads = 1 + random.below(2);
    const size_t q_heads = kv_heads * (1 + random.below(5));
    const size_t size = 1 + random.below(20);
    const size_t queries = round == 0 ? 800 : 1 + random.below(70);
    const Visibility visibility{
        queries, queries + random.below(150), round % 5 != 4,
        round % 3 == 1 ? 1 + random.below(100) : 0,
        round % 4 == 1 ? DraftMask::tree(std::vector<size_t>(queries)) : DraftMask{}};
    const std::vector<float> q = gaussian(queries * q_heads * size, round);
    const std::vector<float> k = gaussian(visibility.keys * kv_heads * size, round + 100);
    const std::vector<float> v = gaussian(k.size(), round + 200);
    const std::vector<float> sinks = gaussian(round % 2 * q_heads);
    const double scale = round % 8 == 7 ? 300 : 0.3;
    const DenseAttention call{
        q_heads, kv_heads, size, visibility, q, k, v, scale, round % 3 == 2 ? 2.0 : 0, sinks};
    const std::vector<double> truth = attend_plainly(call, Precision::float64);
    const double rounding = relative_difference(attend_plainly(call, Precision::bfloat16), truth);
    EXPECT_GT(rounding, 0x1p-10);
    on_every_simd_target([&] {
      EXPECT_LT(largest_difference(attend(call, Precision::float64), truth), 2e-14 * scale / 0.3)
          << round;
      // The running maximum changes which way each numerator rounds, but not by how much.
      EXPECT_NEAR(relative_difference(attend(call, Precision::bfloat16), truth), rounding,
                  rounding / 4)
          << round;
    });
  }
}

TEST(Attention, ThreadsDoNotChangeABit) {
  const std::vector<float> x = gaussian(size_t{900} * 2 * 16);
  const DenseAttention call{2, 2, 16, {900, 900}, x, x, x, 0.25};
  EXPECT_EQ(attend(call, Precision::float64, 1), attend(call, Precision::float64, 4));
}

TEST(Attention, RefusesOperandsThatDisagree) {
  const std::vector<float> x(32);
  EXPECT_THROW(attend({3, 2, 4, {1, 4}, x, x, x}, Precision::float64), std::invalid_argument);
  EXPECT_THROW(
      attend({1, 1, 4, {8, 8, true, 0, DraftMask::causal(4)}, x, x, x}, Precision::float64),
      std::invalid_argument);
  const PagedAttention call{PagedCache({{plain_fp8}}, {2, 4, 1, 32}), 1, {{1, 8, {0, 2}}}, x};
  EXPECT_THROW(reference_output(call, Precision::float64), std::out_of_range);
}

}  // namespace
}  // namespace quantgate::test

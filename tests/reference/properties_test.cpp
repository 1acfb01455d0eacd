// Laws that hold for any input, tried on seeded random ones. A failure names its case.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/paired.hpp"
#include "core/random.hpp"
#include "reference/paged_cache.hpp"
#include "reference/weights.hpp"

namespace quantgate {
namespace {

void for_cases(uint64_t count, void (*law)(Random&)) {
  for (uint64_t seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("case " + std::to_string(seed));
    Random random(seed, "property");
    law(random);
  }
}

double any_magnitude(Random& random) {
  return std::ldexp(random.normal(), static_cast<int>(random.below(48)) - 28);
}

std::vector<float> gaussians(size_t count, Random& random) {
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return static_cast<float>(random.normal()); });
  return values;
}

const BlockFormat& any_format(Random& random) {
  static const std::array formats = {nvfp4, mxfp4, mxfp8, plain_fp8, plain_fp8_e5m2, plain_bf16};
  return random.pick(formats);
}

TEST(Codecs, RoundToTheNearestValueAndKeepOrderAndSign) {
  for_cases(5000, [](Random& random) {
    const MiniFloat format = random.pick(std::array{e2m1, e4m3, e5m2, fp16, bf16});
    const double x = std::abs(any_magnitude(random));
    const double y = x * (1 + random.uniform());
    const double rival = format.decode(static_cast<uint16_t>(random.below(format.max_code + 1)));
    const uint16_t code = format.encode(x);
    for (const double other : {rival, format.decode(std::max<uint16_t>(code, 1) - 1),
                               format.decode(std::min<uint16_t>(code + 1, format.max_code))}) {
      EXPECT_LE(std::abs(format.round(x) - x), std::abs(other - x));
    }
    EXPECT_EQ(format.decode(code), format.round(x));
    EXPECT_EQ(format.round(rival), rival);
    EXPECT_LE(format.round(x), format.round(y));
    EXPECT_EQ(format.round(-x), -format.round(x));
  });
}

TEST(Codecs, PowersOfTwoEncloseAScale) {
  for_cases(2000, [](Random& random) {
    const double x = std::abs(any_magnitude(random));
    const double floor = decode_e8m0(encode_e8m0_floor(x));
    const double ceiling = decode_e8m0(encode_e8m0_ceil(x));
    EXPECT_TRUE(floor <= x && x <= ceiling && ceiling <= 2 * floor) << x;
  });
}

TEST(Codecs, AGroupIsWithinItsToleranceAndUntouchedByItsNeighbour) {
  for_cases(1000, [](Random& random) {
    const BlockFormat& format = any_format(random);
    std::vector<float> values = gaussians(2 * format.group_size, random);
    const std::vector<float> stored = dequantize(quantize(format, values));
    double error = 0;
    for (size_t i = 0; i < format.group_size; ++i) {
      error += std::pow(double{stored[i]} - values[i], 2);
    }
    EXPECT_LE(error,
              tolerance_for(format, {values.data(), format.group_size}).squared_error * (1 + 1e-9));
    values.back() *= 100;
    const std::vector<float> again = dequantize(quantize(format, values));
    EXPECT_TRUE(std::ranges::equal(std::span(stored).first(format.group_size),
                                   std::span(again).first(format.group_size)));
  });
}

TEST(Layouts, GiveEachScaleAPlaceOfItsOwn) {
  for_cases(100, [](Random& random) {
    const TiledScales scales{static_cast<ScaleTiling>(random.below(3)), 1 + random.below(300),
                             1 + random.below(20)};
    std::set<size_t> places;
    for (size_t i = 0; i < scales.rows * scales.columns; ++i) {
      places.insert(scales.index(i / scales.columns, i % scales.columns));
    }
    EXPECT_EQ(places.size(), scales.rows * scales.columns);
    EXPECT_LT(*places.rbegin(), scales.size());

    const ScaleGrid grid{4 + 4 * random.below(8), 1 + random.below(4), 4 + 4 * random.below(4)};
    const std::vector<size_t> swizzle = v_scale_swizzle(grid);
    const std::vector<size_t> back = inverse_permutation(swizzle);
    for (size_t cell = 0; cell < grid.cells(); ++cell) {
      ASSERT_EQ(back[swizzle[cell]], cell);
      ASSERT_EQ(grid.cell(swizzle[cell]).head, grid.cell(cell).head);
    }
  });
}

TEST(Layouts, ACacheGivesBackEachTokenWhateverTheOrderOfWriting) {
  for_cases(100, [](Random& random) {
    const BlockFormat& block = any_format(random);
    const CacheFormat format{{block, Packing::planes, static_cast<Nibbles>(random.below(3))},
                             static_cast<RowOrder>(random.below(2)),
                             block.name == "nvfp4" && random.below(2) == 0};
    const PagedShape shape{1 + random.below(3), 4 + 4 * random.below(4), 1 + random.below(3),
                           64 + 64 * random.below(2)};
    PagedCache cache(format, shape, 0xFF);
    const std::vector<float> values = gaussians(2 * shape.values(), random);
    for (const size_t row : random.permutation(2 * shape.slots())) {
      cache.write(both_sides.at(row / shape.slots()),
                  std::span(values).subspan(row * shape.token_values(), shape.token_values()),
                  row % shape.slots());
    }
    std::vector<float> read = cache.read(Side::k);
    std::ranges::copy(cache.read(Side::v), std::back_inserter(read));
    EXPECT_EQ(read, dequantize(quantize(block, values)));
  });
}

TEST(Layouts, WeightsReadTheSameInEveryTiling) {
  for_cases(60, [](Random& random) {
    const BlockFormat block = random.pick(std::array{nvfp4, mxfp4, mxfp8});
    Weights weights({{block}, static_cast<ScaleTiling>(random.below(3))}, 1 + random.below(150),
                    32 + 32 * random.below(6));
    const std::vector<float> values = gaussians(weights.rows * weights.columns, random);
    weights.write(values);
    EXPECT_EQ(weights.read(), dequantize(quantize(block, values)));
  });
}

TEST(Statistics, ARatesIntervalEndsWhereItsTestDoes) {
  for_cases(500, [](Random& random) {
    const size_t trials = 2 + random.below(400);
    const Tally seen{1 + random.below(trials - 1), trials};
    const Interval interval = rate_interval(seen);
    EXPECT_NEAR(binomial_upper_tail(seen, interval.low), 0.025, 1e-6);
    EXPECT_NEAR(binomial_upper_tail({seen.hits + 1, trials}, interval.high), 0.975, 1e-6);
    EXPECT_NEAR(rate_interval({trials - seen.hits, trials}).low, 1 - interval.high, 1e-6);
  });
}

TEST(Statistics, PairedTestsFavourNeitherArm) {
  for_cases(500, [](Random& random) {
    Flips flips{random.below(40), random.below(40)};
    flips.pairs = flips.worse + flips.better + 1 + random.below(200);
    const Flips mirrored{flips.better, flips.worse, flips.pairs};
    const Interval interval = tango_interval(flips);
    EXPECT_TRUE(interval.low <= flips.difference() && flips.difference() <= interval.high);
    EXPECT_NEAR(tango_interval(mirrored).high, -interval.low, 1e-6);
    EXPECT_GE(mcnemar_worse(flips) + mcnemar_worse(mirrored), 1 - 1e-9);

    // One more flip is a fair bet where the candidate is no worse.
    const double worse = e_value_worse({flips.worse + 1, flips.better, flips.pairs + 1});
    const double better = e_value_worse({flips.worse, flips.better + 1, flips.pairs + 1});
    EXPECT_LE((worse + better) / 2, e_value_worse(flips) * (1 + 1e-6));
  });
}

TEST(Statistics, HolmLiesBetweenNoCorrectionAndBonferronis) {
  for_cases(500, [](Random& random) {
    std::vector<double> raw(1 + random.below(12));
    std::ranges::generate(raw, [&] { return std::pow(random.uniform(), 3); });
    const std::vector<double> adjusted = holm(raw);
    for (size_t i = 0; i < raw.size(); ++i) {
      EXPECT_GE(adjusted[i], raw[i]);
      EXPECT_LE(adjusted[i], std::min(1.0, raw[i] * static_cast<double>(raw.size())));
      EXPECT_TRUE(raw[i] > raw[0] || adjusted[i] <= adjusted[0]);
    }
  });
}

}  // namespace
}  // namespace quantgate

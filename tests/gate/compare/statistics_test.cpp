#include <gmock/gmock.h>

#include <cmath>

#include "core/paired.hpp"
#include "gate/matrix/blame.hpp"
#include "suites/drift/reading.hpp"
#include "suites/drift/teacher_forcer.hpp"
#include "tests/support/product.hpp"
#include "tests/support/simulated_drift.hpp"
#include "tests/support/simulated_gate.hpp"

namespace quantgate::test {
namespace {

Json::Array cases_of(const char* name) {
  Json::Array cases = fixture("golden/stats.json").at(name).at("cases").items();
  EXPECT_GE(cases.size(), 4U);
  return cases;
}

Flips flips_in(const Json& one) {
  const auto count = [&](const char* name) {
    return static_cast<size_t>(one[name].if_integer().value_or(0));
  };
  return {count("b"), count("c"), count("a") + count("b") + count("c") + count("d")};
}

void expect_close(double value, const Json& golden) {
  EXPECT_NEAR(value, golden.number(), 1e-9 + 1e-8 * std::abs(golden.number()));
}

TEST(PairedStatistics, TestsAgreeWithSciPy) {
  for (const Json& one : cases_of("mcnemar_exact")) {
    expect_close(mcnemar_worse(flips_in(one)), one.at("p_worse"));
  }
  for (const Json& one : cases_of("e_value_worse")) {
    expect_close(e_value_worse(flips_in(one)), one.at("e"));
  }
  for (const Json& one : cases_of("paired_difference")) {
    const Interval interval = tango_interval(flips_in(one), one.at("conf").number());
    expect_close(interval.low, one.at("tango").items()[0]);
    expect_close(interval.high, one.at("tango").items()[1]);
    expect_close(tango_score(flips_in(one), -0.02), one.at("tango_z_at_minus_0_02"));
  }
  for (const Json& one : cases_of("holm")) {
    EXPECT_THAT(holm(one.at("p").numbers()),
                testing::Pointwise(testing::DoubleNear(1e-12), one.at("adjusted").numbers()));
  }
}

TEST(PairedStatistics, PowerAgreesWithExactEnumeration) {
  constexpr double noise = 7.0 / 150;
  for (const Json& one : cases_of("mcnemar_power")) {
    expect_close(mcnemar_power(one.at("n").integer(), noise, one.at("drop").number(),
                               one.at("alpha").number()),
                 one.at("power"));
  }
  for (const Json& one : cases_of("minimum_detectable_drop")) {
    expect_close(detectable_drop(one.at("n").integer(), noise, one.at("alpha").number()),
                 one.at("drop"));
  }
  EXPECT_EQ(detectable_drop(4, 0, 0.05), 1);
}

TEST(PairedStatistics, ARatioIsAsUncertainAsItsUnitsDisagree) {
  const Ratio exact({2, 4, 8}, {1, 2, 4});
  EXPECT_DOUBLE_EQ(exact.low(0.001), 2);
  // The shares differ by 1/4 each way, so the error of the logarithm is 1/2.
  const Ratio rough({1, 3}, {1, 1});
  EXPECT_NEAR(rough.high(0.25), 2 * std::exp(0.5), 1e-9);
  EXPECT_EQ(Ratio({1}, {1}).high(0.05), INFINITY);
  EXPECT_EQ(Ratio({NAN, 1}, {1, 1}).high(0.05), INFINITY);
}

TEST(PairedStatistics, SimulatedGatesPassTheHealthyAndFailTheFaulty) {
  std::map<Verdict, int> healthy;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    ++healthy[simulate_gate(seed, 1)];
  }
  EXPECT_EQ(healthy[Verdict::fail], 0);
  EXPECT_GE(healthy[Verdict::pass], 32);
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    EXPECT_EQ(simulate_gate(seed, 2.5), Verdict::fail) << seed;
  }
}

// Their shares add up to 1%, of which a healthy candidate uses far less.
TEST(FalseAlarms, HealthyCandidatesStayWithinTheBudgetOnEveryKindOfInput) {
  std::vector<std::string> alarms;
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    for (const auto& verdicts :
         {simulate_drift(DriftScene::draw(seed), seed), simulate_outcomes(seed)}) {
      for (const auto& [id, verdict] : verdicts) {
        if (verdict >= Verdict::error) {
          alarms.push_back(id + ", seed " + std::to_string(seed));
        }
      }
    }
  }
  EXPECT_THAT(alarms, testing::SizeIs(testing::Le(1U)));
}

TEST(FalseAlarms, AFewForksOnOneSlotAreNoPeriod) {
  int suspected = 0;
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    const DriftScene scene{.candidate_lists = 0, .rounds = 2};
    suspected += simulate_drift(scene, seed).at("drift/page-period") != Verdict::pass ? 1 : 0;
  }
  EXPECT_LE(suspected, 1);
}

TEST(FalseAlarms, PlantedFaultsAreCaughtHoweverFewLogprobsAreListed) {
  const std::map<std::string, double (*)(const Position&)> faults = {
      {"drift/cost", [](const Position&) { return 0.6; }},
      {"drift/page-period", [](const Position& at) { return at.slot % 16 == 15 ? 1.5 : 0; }},
      {"drift/length-step", [](const Position& at) { return at.slot > 400 ? 1.5 : 0; }},
      {"drift/known-answers", [](const Position& at) { return at.is_known ? 6.0 : 0; }}};
  for (const size_t lists : {20, 5, 1, 0}) {
    for (const auto& [id, fault] : faults) {
      for (uint64_t seed = 1; seed <= 3; ++seed) {
        const DriftScene scene{.kv_dtype = "fp8", .candidate_lists = lists, .fault = fault};
        EXPECT_EQ(simulate_drift(scene, seed).at(id), Verdict::fail) << id << " " << lists;
      }
    }
  }
  const auto in_decode = [](const Position& at) { return at.decoding ? 0.5 : 0; };
  for (const size_t lists : {20, 5}) {
    EXPECT_EQ(simulate_drift({.candidate_lists = lists, .fault = in_decode}, 1)
                  .at("drift/decode-vs-prefill"),
              Verdict::fail);
  }
}

TEST(Divergence, AShortListNeitherHidesAForkNorInventsDrift) {
  const drift::Step sure{"a", {{"a", std::log(0.9)}}};
  EXPECT_GT(divergence(sure, {"b", {{"b", std::log(0.95)}}}), 1);
  const drift::Step whole{"a", {{"a", std::log(0.5)}, {"b", std::log(0.3)}, {"c", std::log(0.2)}}};
  EXPECT_LT(divergence(whole, {"a", {{"a", std::log(0.49)}, {"b", std::log(0.3)}}}), 0.001);
}

TEST(Divergence, IsKlAndDoesNotCollapseOnListsThatShareNothing) {
  const drift::Step reference{"a", {{"a", std::log(0.75)}, {"b", std::log(0.25)}}};
  const drift::Step even{"b", {{"a", std::log(0.5)}, {"b", std::log(0.5)}}};
  EXPECT_NEAR(divergence(reference, even), 0.75 * std::log(1.5) + 0.25 * std::log(0.5), 1e-6);
  EXPECT_NEAR(divergence(reference, reference), 0, 1e-12);
  EXPECT_GT(divergence(reference, {"x", {{"x", -0.01}, {"y", -6}}}), 5);
  EXPECT_NEAR(divergence(reference, {"b"}), std::log(3), 1e-12);
  EXPECT_EQ(divergence(reference, {"a", {{"a", NAN}}}), drift::most_nats);
}

TEST(Divergence, TokensAreFoundInPlainText) {
  drift::Passage passage;
  passage.answer.steps = {{0, {" the", {{" the", -1}, {" there", -2}}}},
                          {1, {" cat", {{" cat", -1}, {" dog", -3}}}}};
  const auto tokens_in = [&](std::string_view text) {
    std::vector<std::string> tokens;
    for (const drift::Step& step : drift::steps_in_text(passage, 0, text)) {
      tokens.push_back(step.token);
    }
    return tokens;
  };
  EXPECT_THAT(tokens_in(" the dog ran"), testing::ElementsAre(" the", " dog"));
  EXPECT_THAT(tokens_in(" there is"), testing::ElementsAre(" there"));
  EXPECT_THAT(tokens_in(""), testing::ElementsAre(""));
}

TEST(Blame, NamesAKnobOrAPairOrNothing) {
  const auto blamed = [](const std::function<bool(int, int, int)>& fails) {
    std::vector<DecidedArm> arms;
    arms.reserve(12);
    for (int cell = 0; cell < 12; ++cell) {
      arms.push_back({{{"kv", std::to_string(cell / 4)},
                       {"graphs", std::to_string(cell / 2 % 2)},
                       {"drafts", std::to_string(cell % 2)}},
                      fails(cell / 4, cell / 2 % 2, cell % 2)});
    }
    std::string all;
    for (const Blame& blame : find_blame(arms)) {
      all += describe(blame) + ";";
    }
    return all;
  };
  EXPECT_EQ(blamed([](int kv, int, int) { return kv > 0; }), "kv=1|2;");
  EXPECT_EQ(blamed([](int, int graphs, int drafts) { return graphs + drafts == 2; }),
            "drafts=1 together with graphs=1;");
  EXPECT_EQ(blamed([](int kv, int graphs, int drafts) { return kv + graphs + drafts == 4; }), "");
  EXPECT_EQ(blamed([](int, int, int) { return true; }), "");
}

}  // namespace
}  // namespace quantgate::test

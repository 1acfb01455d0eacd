#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "core/check.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

RunRecord record_with(const std::vector<Verdict>& verdicts) {
  RunRecord record;
  for (const Verdict verdict : verdicts) {
    record.checks.push_back({.observed_in_full = true, .judgement = {verdict}});
  }
  return record;
}

TEST(Verdict, AFaultOutranksAnErrorWhichOutranksDoubt) {
  using enum Verdict;
  EXPECT_EQ(record_with({pass, error, fail, inconclusive}).verdict(), fail);
  EXPECT_EQ(record_with({pass, inconclusive, error}).verdict(), error);
  EXPECT_EQ(record_with({pass, inconclusive}).verdict(), inconclusive);
  EXPECT_EQ(record_with({pass, skipped, measured}).verdict(), pass);
  EXPECT_EQ(record_with({skipped, measured}).verdict(), measured);
}

TEST(Verdict, NothingPassesByDefault) {
  EXPECT_EQ(record_with({}).verdict(), Verdict::error);
  EXPECT_EQ(record_with({Verdict::skipped}).verdict(), Verdict::error);

  RunRecord record = record_with({Verdict::pass});
  record.checks[0].observed_in_full = false;
  EXPECT_EQ(record.verdict(), Verdict::inconclusive);
  record.error = "the disk is full";
  EXPECT_EQ(record.verdict(), Verdict::error);
}

TEST(Statistics, RateIntervalsAreClopperPearsons) {
  const Json::Array cases =
      fixture("golden/stats.json").at("binomial_interval").at("cases").items();
  ASSERT_FALSE(cases.empty());
  for (const Json& one : cases) {
    const Interval ours = rate_interval(
        {static_cast<size_t>(one.at("k").integer()), static_cast<size_t>(one.at("n").integer())},
        one.at("conf").number());
    EXPECT_NEAR(ours.low, one.at("clopper_pearson").numbers().at(0), 1e-9) << one;
    EXPECT_NEAR(ours.high, one.at("clopper_pearson").numbers().at(1), 1e-9) << one;
  }
}

TEST(Verdict, HasTheDocumentedExitCodes) {
  for (const auto& [name, code] : std::map<std::string, int>{
           {"pass", 0}, {"measured", 0}, {"fail", 1}, {"inconclusive", 3}, {"error", 4}}) {
    EXPECT_EQ(exit_code(parse_verdict(name)), code) << name;
  }
}

TEST(Judging, AnUnfinishedCheckCanFailButNotPass) {
  const auto verdict_when_judge_says = [](Verdict said) {
    const std::vector<Check> checks = {
        {.id = "a", .judge = [said](const Observations&) { return Judgement{said}; }}};
    RunRecord record{.checks = plan_checks(checks, {})};
    judge_record(record, checks);
    return record.checks.at(0).judgement.verdict;
  };
  EXPECT_EQ(verdict_when_judge_says(Verdict::fail), Verdict::fail);
  EXPECT_EQ(verdict_when_judge_says(Verdict::pass), Verdict::inconclusive);
}

TEST(Json, HoldsOnlyWhatAFileCan) {
  const Json value = Json::Object{{"text", "a\xFF"}, {"nan", std::nan("")}, {"third", 1.0 / 3}};
  EXPECT_EQ(Json::parse(value.dump()), value);
  EXPECT_EQ(value.at("text").text(), "a\uFFFD");
  EXPECT_TRUE(std::isnan(value.at("nan").number()));
}

TEST(Json, RefusesDeepNestingButNotBracketsInText) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(Json::parse(nested(Json::max_depth)).is_array());
  EXPECT_THROW(Json::parse(nested(Json::max_depth + 1)), DataError);
  EXPECT_THROW(Json::parse(nested(1'000'000)), DataError);
  EXPECT_TRUE(Json::parse("\"\\\"" + nested(100) + "\"").is_text());
}

TEST(Text, StaysTextInATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\n\xC2\x9B\xE2\x80\xAE\xE2\x80\xAC\xED\xA0\x80 \u6F22"),
            "a\\u001b[2J\\u000d\\n\\u009b\\u202e\\u202c\uFFFD\uFFFD\uFFFD \u6F22");
  EXPECT_EQ(excerpt("\u6F22\u5B57", 4), "\u6F22...");
}

TEST(Text, StaysOneWordInAShell) {
  for (const std::string word : {"it's $(date) *", "", "a\"b`c`\\", "plain/word-1"}) {
    EXPECT_EQ(Process({"/bin/sh", "-c", "printf '[%s]' " + shell_quote(word)}, {}).wait().out,
              "[" + word + "]");
  }
}

TEST(Random, IsSplitMix64WithAStreamAPurpose) {
  EXPECT_EQ(Random(0, "").next(), 0xE220A8397B1DCDAF);
  EXPECT_NE(Random(1, "ab").next(), Random(1, "ba").next());
  EXPECT_NE(Random(1, "ab").next(), Random(2, "ab").next());
}

TEST(Statistics, AgreesWithSciPy) {
  const Json golden = fixture("golden/stats.json");
  const auto count = [](const Json& one, const char* name) {
    return static_cast<size_t>(one.at(name).integer());
  };
  for (const Json& one : golden.at("fisher_exact").at("cases").items()) {
    const double p = one.at("p_less").number();
    EXPECT_NEAR(
        fisher_less({count(one, "k1"), count(one, "n1")}, {count(one, "k2"), count(one, "n2")}), p,
        p * 1e-8);
  }
  for (const Json& one : golden.at("mcnemar_exact").at("cases").items()) {
    const double p = one.at("p_worse").number();
    EXPECT_NEAR(binomial_upper_tail({count(one, "b"), count(one, "b") + count(one, "c")}, 0.5), p,
                p * 1e-8);
  }
  EXPECT_NEAR(binomial_upper_tail({1, 3}, 0.1), 1 - 0.9 * 0.9 * 0.9, 1e-12);
}

TEST(Files, AreReplacedWholeAndLeaveNothingBehind) {
  const TempFolder folder;
  write_file_atomically(folder / "run", "old");
  std::filesystem::create_hard_link(folder / "run", folder / "held-open");
  write_file_atomically(folder / "run", "new");
  EXPECT_EQ(read_file(folder / "run"), "new");
  EXPECT_EQ(read_file(folder / "held-open"), "old");

  std::filesystem::create_directory(folder / "taken");
  EXPECT_THROW(write_file_atomically(folder / "taken", "text"), std::system_error);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 3);
}

TEST(Files, AreRefusedPastTheSizeLimit) {
  EXPECT_THAT([] { read_file("/dev/zero"); },
              testing::ThrowsMessage<UsageError>(HasSubstr("limit of 256 MiB")));
}

}  // namespace
}  // namespace quantgate::test

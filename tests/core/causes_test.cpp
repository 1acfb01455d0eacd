#include "core/causes.hpp"

#include <gmock/gmock.h>

#include <set>

#include "core/files.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "gate/matrix/arm_checks.hpp"
#include "probes/common/trials.hpp"
#include "suites/common/ending_counts.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

TEST(Causes, EachIsListedOnceWithItsMeaning) {
  const std::vector<std::string> names = names_of(all_causes);
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
  const std::string list = run_quantgate({"list"}).out;
  const std::string shown = list.substr(list.find("Causes"));
  expect_eighty_columns(shown);
  for (const auto& [name, meaning] : all_causes) {
    EXPECT_EQ(cause_spelling(name), name);
    EXPECT_THAT(shown,
                testing::AllOf(HasSubstr(std::string(name)), HasSubstr(std::string(meaning))));
  }
}

TEST(Causes, EverySymptomIsOne) {
  for (int i = 0; i <= static_cast<int>(Ending::flood); ++i) {
    const auto ending = static_cast<Ending>(i);
    EXPECT_EQ(std::ranges::count(names_of(all_causes), cause_spelling(name_of(ending))),
              is_breakdown(ending) ? 1 : 0)
        << name_of(ending);
  }
}

class KnownFaults : public testing::Test {
 protected:
  Arguments expecting(const std::string& id, const std::vector<std::string>& causes) const {
    std::string list;
    for (const std::string& cause : causes) {
      list.append(id).append(" ").append(cause).append(": known\n");
    }
    write_file_atomically(folder / "known", list);
    return {"--expect-failures", folder / "known"};
  }

  // An arm of a gate, whose own run has these results.
  static Judgement arm(const std::vector<Judgement>& results,
                       const std::vector<std::string>& causes) {
    RunRecord run{.command = "compare"};
    for (const Judgement& result : results) {
      run.checks.push_back({.id = "check/" + std::to_string(run.checks.size()),
                            .observed_in_full = true,
                            .judgement = result});
    }
    const Check check = gate_check("arm/a");
    RunRecord gate{
        .command = "gate",
        .checks = {{.id = check.id, .revision = check.revision, .observed_in_full = true}}};
    gate.observations.by_key[check.id] =
        Json::Object{{"role", "candidate"}, {"path", "a.json"}, {"run", to_json(run)}};
    for (const std::string& cause : causes) {
      gate.expected_failures.push_back({check.id, cause, "known"});
    }
    judge_record(gate, {check});
    return gate.checks.front().judgement;
  }

  TempFolder folder;
  std::string termination = "termination/short-answers";
  std::string flood = repeated("! ", 900);
  Judgement flooding{.verdict = fail, .evidence = {.symptom = "token_flood"}};
};

TEST_F(KnownFaults, EveryReportShowsTheCauseThatTheFileTakes) {
  write_file_atomically(folder / "reply.txt", flood);
  const Outcome run =
      run_recorded({"scan", folder / "reply.txt", "--report", folder / "run.xml", "--report",
                    folder / "run.md", "--report", folder / "run.html"});
  EXPECT_THAT(run.out, HasSubstr("cause: token-flood\n"));
  EXPECT_THAT(read_file(folder / "run.xml"), HasSubstr(R"(type="token-flood")"));
  EXPECT_THAT(read_file(folder / "run.md"), HasSubstr("Cause: `token-flood`"));
  EXPECT_THAT(read_file(folder / "run.html"), HasSubstr("<dd>token-flood</dd>"));
  EXPECT_EQ(arm({flooding}, {}).evidence.cause, "token-flood");
  for (const char* spelling : {"token-flood", "token_flood"}) {
    expect_verdict(termination, measured, "an expected failure", replying({.content = flood}),
                   {.flags = expecting(termination, {spelling})});
  }
}

TEST_F(KnownFaults, AnUnknownCauseIsRefusedWithTheNearest) {
  const Finished run = run_quantgate({"probe", "--backend", "emulated", "--expect-failures",
                                      expecting("*", {"v_scale_swizle"}).back()});
  EXPECT_EQ(run.exit_code, 2);
  EXPECT_THAT(run.err, HasSubstr("did you mean 'v-scale-swizzle'?"));
}

TEST_F(KnownFaults, TheWorstSymptomHidesNoOther) {
  const Change both = [&](const Question& question, Answer& answer) {
    answer.content = question.number % 2 == 0 ? flood : answer.content + "<|im_end|>";
  };
  EXPECT_THAT(expect_verdict(termination, fail, "another: leaked-special-token", both,
                             {.flags = expecting(termination, {"token-flood"})})
                  .out,
              HasSubstr("other causes: leaked-special-token"));
  expect_verdict(termination, measured, "an expected failure", both,
                 {.flags = expecting(termination, {"token-flood", "leaked-special-token"})});
}

TEST_F(KnownFaults, ASymptomDoesNotHideWhatTheCheckLooksFor) {
  const std::string needle = "needle/recall";
  const Scene scene{.flags = expecting(needle, {"leaked-special-token"})};
  const auto leaking = [](int64_t most_tokens_recalled) {
    return [=](const Question& question, Answer& answer) {
      answer.content = question.tokens > most_tokens_recalled ? "No idea." : answer.content;
      answer.content += " <|im_end|>";
    };
  };
  expect_verdict(needle, measured, "an expected failure", leaking(1'000'000), scene);
  expect_verdict(needle, fail, "another: unnamed", leaking(1000), scene);
  expect_verdict(needle, inconclusive, "too weak", leaking(0), scene);
}

TEST_F(KnownFaults, AnArmIsExcusedOnlyForAllThatIsWrongWithIt) {
  const Judgement drifting{.verdict = fail, .evidence = {.cause = "page-edge"}};
  EXPECT_EQ(arm({flooding, {pass}}, {"token-flood"}).verdict, measured);
  EXPECT_EQ(arm({flooding, drifting}, {"token-flood"}).verdict, fail);
  EXPECT_EQ(arm({flooding, drifting}, {"token-flood", "page-edge"}).verdict, measured);
  EXPECT_EQ(arm({flooding, {fail}}, {"token-flood"}).verdict, fail);
  EXPECT_EQ(arm({flooding, {fail}}, {"token-flood", "unnamed"}).verdict, measured);
  EXPECT_EQ(arm({flooding, {inconclusive}}, {"token-flood"}).verdict, inconclusive);
  EXPECT_EQ(arm({flooding, drifting, {inconclusive}}, {""}).verdict, measured);
  EXPECT_EQ(arm({flooding, {error}}, {""}).verdict, error);
}

TEST(Causes, AProbeGivesThoseOfAllItsCases) {
  const ProbeKind kind{.judge = [](const Cases&) {
    return Judgement{.verdict = fail, .evidence = {.cause = "gain"}};
  }};
  const auto broken = [](const char* cause) {
    return Json::Object{
        {"case", "a"}, {"cause", cause}, {"text", ""}, {"stderr", ""}, {"saved_case", ""}};
  };
  const Json trials = Json::Object{{"cases", Json::Array{Json::Object()}},
                                   {"unsupported", Json::Array()},
                                   {"broken", Json::Array{broken("crash"), broken("hang")}}};
  EXPECT_THAT(causes_of(judge_trials(kind, trials)),
              testing::UnorderedElementsAre("crash", "hang", "gain"));
}

}  // namespace
}  // namespace quantgate::test

// The paired checks other than drift, through the binary, against the fake server.

#include <gmock/gmock.h>

#include "core/files.hpp"
#include "gate/compare/comparison.hpp"
#include "gate/regrade.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/comparing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

class Outcomes : public testing::Test {
 protected:
  void record(Arguments flags, const Change& change = {}, const Engine& engine = {}) const {
    const FakeServer server({.answer = change}, engine);
    flags.insert(flags.begin(), {"audit", server.url(), "--out", base});
    const Finished run = run_quantgate(flags);
    EXPECT_THAT(run.exit_code, testing::AnyOf(0, 3)) << run.out << run.err;
  }

  Outcome compare(const Change& change, Arguments flags = {}, const Engine& engine = {}) const {
    const FakeServer server({.answer = change}, engine);
    flags.insert(flags.begin(), {"compare", base, server.url()});
    return run_recorded(flags);
  }

  static void expect(const Outcome& run, const std::string& id, Verdict verdict,
                     const std::string& says) {
    EXPECT_EQ(run.check(id).verdict, verdict) << run.out << run.err;
    EXPECT_THAT(run.check(id).summary, HasSubstr(says));
  }

  TempFolder folder;
  std::string base = folder / "base.json";
};

// A pack of "q0" and on, and a model that gets those wrong for which `misses` holds.
class OwnPack : public Outcomes {
 protected:
  static Change missing(const std::function<bool(int)>& misses) {
    return [misses](const Question& question, Answer& answer) {
      if (question.prompt.starts_with('q')) {
        answer.content = misses(std::stoi(question.prompt.substr(1))) ? "No idea." : "It is blue.";
      }
    };
  }

  void record_pack(int scenarios, const std::function<bool(int)>& misses,
                   const Arguments& flags = {}) const {
    std::vector<std::string> lines(scenarios);
    for (int i = 0; i < scenarios; ++i) {
      lines[i] = phrase_scenario("q" + std::to_string(i), "blue");
    }
    record(with({"--pack", write_lines(folder / "mine.jsonl", lines)}, flags), missing(misses));
  }
};

TEST_F(OwnPack, ASmallSampleCanOnlyVeto) {
  record_pack(40, [](int i) { return i == 0; });
  const auto one_each_way = missing([](int i) { return i == 1; });
  const Outcome run = compare(one_each_way);
  expect(run, "paired/packs", Verdict::measured, "1 worse and 1 better of 40");
  EXPECT_EQ(run.check("paired/packs").evidence.details.at("worse"),
            Json(Json::Array{"pack/mine/q1"}));
  EXPECT_EQ(run.check("paired/packs").evidence.details.at("better"),
            Json(Json::Array{"pack/mine/q0"}));
  EXPECT_THAT(run.check("paired/packs").summary, HasSubstr("points would have shown"));
  EXPECT_EQ(run.exit_code, 3);
  expect(compare(one_each_way, {"--margin", "0.02"}), "paired/packs", Verdict::inconclusive,
         "scenarios would");
  expect(compare(missing([](int i) { return i % 2 == 0; })), "paired/packs", Verdict::fail,
         "is worse");
}

TEST_F(OwnPack, ALargeSampleProvesAMarginAndAPlainLossStopsEarly) {
  record_pack(400, [](int i) { return i % 50 == 0; });
  const Outcome same = compare(missing([](int i) { return i % 50 == 1; }));
  expect(same, "compare/basis", Verdict::pass, "on outcomes only");
  EXPECT_EQ(same.exit_code, 0);
  const Outcome worse = compare(missing([](int i) { return i % 2 == 1; }));
  expect(worse, "paired/packs", Verdict::fail, "settled");
  EXPECT_LT(worse.check("paired/packs").metrics.at("pairs"), 100);
}

TEST_F(OwnPack, ALossThatIsOnlySuggestedIsNoPass) {
  record_pack(40, [](int) { return false; });
  expect(compare(missing([](int i) { return i % 5 == 0; })), "paired/packs", Verdict::inconclusive,
         "suggested, and not shown");
}

TEST_F(OwnPack, ScenariosThatTheCandidateLacksAreSaidAndBarAPass) {
  record_pack(40, [](int) { return false; });
  RunRecord run = compare(missing([](int) { return false; })).record;
  ASSERT_EQ(std::erase_if(
                run.observations.by_key,
                [](const auto& entry) { return entry.first.find("/q7/") != std::string::npos; }),
            1U);
  const Outcome again{{}, regrade(run)};
  expect(again, "paired/packs", Verdict::inconclusive, "no result for 1 more");
}

TEST_F(OwnPack, SmallGainsInRepeatsDoNotPayForLargeLosses) {
  std::map<int, int> asked;
  record_pack(200, [&](int i) { return i % 10 == 0 && asked[i]++ == 0; },
              {"--repeat", "4", "--concurrency", "1"});
  const Outcome run = compare(missing([](int i) { return i % 10 == 1; }), {"--margin", "0.07"});
  expect(run, "paired/packs", Verdict::inconclusive, "the share of repeats");
  EXPECT_EQ(run.check("paired/packs").metrics.at("difference"), 0);
}

TEST_F(OwnPack, ThePrintedRerunOfAPairedRowFailsAsTheRunDid) {
  record_pack(40, [](int) { return false; }, {"--concurrency", "1"});
  const FakeServer server({.answer = missing([](int i) { return i % 2 == 0; })});
  EXPECT_THAT(rerun_failures(run_recorded({"compare", base, server.url()})),
              testing::Contains("paired/packs"));
}

TEST_F(OwnPack, ABaselineThatPassesLittleProvesNothing) {
  record_pack(300, [](int i) { return i > 5; });
  EXPECT_EQ(compare(missing([](int) { return true; })).exit_code, 3);
}

TEST_F(OwnPack, AnEditedPackIsRefused) {
  record_pack(5, [](int) { return false; });
  write_lines(folder / "mine.jsonl", {phrase_scenario("q0", "green")});
  const Finished inherited = run_quantgate({"compare", base, FakeServer().url()});
  EXPECT_EQ(inherited.exit_code, 2);
  EXPECT_THAT(inherited.err, HasSubstr("mine.jsonl has changed since"));
  expect(compare({}, {"--pack", folder / "mine.jsonl"}), "paired/packs", Verdict::error,
         "other prompts");
}

TEST_F(Outcomes, SavedRunsOfOtherSeedsDoNotPairUp) {
  const Arguments pack = {"--only", "pack/reasonmath", "--scenarios", "30"};
  record(pack);
  const std::string first = std::exchange(base, folder / "second.json");
  record({pack[0], pack[1], pack[2], pack[3], "--seed", "2"});
  expect(run_recorded({"compare", first, base}), "paired/packs", Verdict::error, "different seeds");
  expect(run_recorded({"compare", fixture_path("runs/schema-1-audit.json"), base}), "needle/recall",
         Verdict::inconclusive, "does not have it");
}

TEST_F(Outcomes, AnEasyControlThatOnlyTheBaselinePassesIsAFailure) {
  const Change weak = missing_when([](const Question&) { return true; });
  record({"--only", "needle/recall", "--only", "loops/provoked", "--needle-tokens", "700"});
  const Outcome run = compare(weak);
  expect(run, "needle/recall", Verdict::fail, "an easy task that the baseline passes");
  expect(run, "loops/provoked", Verdict::skipped, "needle/recall has failed already");
  expect(compare(weak, {"--keep-going"}), "loops/provoked", Verdict::pass, "");
  record({"--only", "needle/recall"}, weak);
  expect(compare(weak), "needle/recall", Verdict::inconclusive, "the baseline does no better");
}

TEST_F(Outcomes, ACheckThatOnlyTheCandidateHasKeepsItsOwnVerdict) {
  record({"--only", "needle/recall", "--only", "speculation/*", "--needle-tokens", "700"});
  RunRecord run = compare({}).record;
  EXPECT_EQ(Outcome({{}, run}).check("speculation/acceptance").verdict, Verdict::skipped);
  ComparedRun bare = RunComparison::read(run.observations).baseline;
  bare.checks.clear();
  bare.observations = {};
  run.observations.by_key["compare/baseline"] = to_json(bare);
  const Outcome again{{}, regrade(run)};
  expect(again, "needle/recall", Verdict::pass, "");
  expect(again, "speculation/acceptance", Verdict::inconclusive, "it was asked for");
}

TEST_F(Outcomes, NeedlesThatOneSideLacksAreCounted) {
  record({"--only", "needle/recall"});
  expect(compare({}, {}, {.context = 2048}), "paired/needles", Verdict::measured,
         "more were not run on both sides");
}

TEST_F(Outcomes, NeedlesArePairedAtTheBaselinesLengths) {
  record({"--only", "needle/recall"});
  const Outcome run =
      compare(missing_when([](const Question& asked) { return asked.tokens > 4000; }), {},
              {.context = 32768});
  expect(run, "paired/needles", Verdict::measured, "5 worse and 0 better");
  EXPECT_EQ(run.exit_code, 1);
}

TEST_F(Outcomes, LoopsThatALoneAuditToleratesAreSeenAgainstTheBaseline) {
  write_file_atomically(folder / "request.json",
                        R"({"seed":1,"messages":[{"role":"user","content":"Hi."}]})");
  record({"--request", folder / "request.json", "--repeat", "300"});
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    if (question.number % 16 == 5) {
      answer.content = repeated("Let me check that once more, to be sure. ", 60);
    }
  }});
  const Outcome run = run_recorded({"compare", base, server.url()});
  EXPECT_THAT(rerun_failures(run), testing::Contains("paired/loops"));
  EXPECT_EQ(run.check("replay/request").verdict, Verdict::pass) << run.out;
  expect(run, "paired/loops", Verdict::fail, "19 worse and 0 better");
}

TEST_F(Outcomes, UnseededRepliesThatDifferOnlyInTheirCallsAreATrialEach) {
  write_file_atomically(folder / "request.json", R"({"temperature": 1,
      "tools": [{"function": {"name": "f"}}], "messages": [{"role": "user", "content": "Hi."}]})");
  const auto calling = [](const char* ending) {
    return [ending](const Question& question, Answer& answer) {
      const std::string opening = R"({"n": )" + std::to_string(question.number);
      answer = {
          .tool_calls = {{"1", "f", opening + (question.body["seed"].is_null() ? ending : "}")}},
          .finish_reason = "tool_calls"};
    };
  };
  record({"--request", folder / "request.json", "--repeat", "40"}, calling("}"));
  expect(compare(calling(""), {"--keep-going"}), "paired/loops", Verdict::fail,
         "20 worse and 0 better");
}

TEST_F(Outcomes, ASkipBlocksAPassAndLostAcceptanceFails) {
  const Engine drafting{.name = "vllm", .drafts = true};
  record({"--only", "speculation/*"}, {}, drafting);
  expect(compare({}, {}, drafting), "speculation/acceptance", Verdict::pass, "1.00x");
  expect(compare({}, {}, {.name = "vllm"}), "speculation/acceptance", Verdict::inconclusive,
         "the candidate skips it");
  const Outcome run = compare(
      [](const Question&, Answer& answer) {
        answer.accepted_at = {0.3, 0.15, 0.1};
      },
      {}, drafting);
  expect(run, "speculation/acceptance", Verdict::fail, "a loss of over 25%");
}

// The times are edited, since no test may depend on a clock.
TEST_F(Outcomes, LostSpeedIsAFailure) {
  record({"--only", "speed/single"});
  const auto taking = [&](double seconds) {
    RunRecord run = load_record(base);
    for (auto& [key, stored] : run.observations.by_key) {
      if (key.starts_with("speed/single/measured/")) {
        Json::Object exchange = stored.members();
        Reply reply = reply_from_json(exchange["reply"]);
        reply.arrival.first_text = 0.1;
        reply.arrival.last_text = 0.1 + seconds * (1 + 0.01 * (key.back() - '0'));
        exchange["reply"] = to_json(reply);
        stored = exchange;
      }
    }
    std::string path = folder / (std::to_string(seconds) + ".json");
    write_file_atomically(path, to_json(run).dump());
    return path;
  };
  expect(run_recorded({"compare", taking(1), taking(1.1)}), "speed/single", Verdict::pass, "0.91x");
  expect(run_recorded({"compare", taking(1), taking(2.75)}), "speed/single", Verdict::fail,
         "0.36x");
  expect(run_recorded({"compare", taking(1), taking(2.75), "--speed-margin", "0.7"}),
         "speed/single", Verdict::pass, "0.36x");
  const Arguments untimed = {"compare", taking(1), taking(0.001)};
  expect(run_recorded(untimed), "speed/single", Verdict::measured, "");
  expect(run_recorded(with(untimed, {"--speed-margin", "0.25"})), "speed/single",
         Verdict::inconclusive, "does not prove --speed-margin");
}

}  // namespace
}  // namespace quantgate::test

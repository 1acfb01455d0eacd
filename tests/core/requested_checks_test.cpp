// What was asked for gives a result, and a printed rerun line fails as its run did.

#include <gmock/gmock.h>

#include "tests/support/comparing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const Arguments short_answers = {"--only", "termination/short-answers", "--shrink", "0"};

class Requested : public testing::Test {
 protected:
  Requested() {
    write_file_atomically(
        request, R"({"seed": 1, "messages": [{"role": "user", "content": "My own task."}]})");
  }

  static void expect_the_same_failure(const Outcome& run, const std::string& id) {
    const CheckRow& row = *std::ranges::find(run.record.checks, id, &CheckRow::id);
    ASSERT_EQ(row.judgement.verdict, Verdict::fail) << run.out;
    const Finished again = run_in_a_shell(run.record.rerun_command(row) + " --shrink 0 --json");
    ASSERT_EQ(again.exit_code, 1) << again.err;
    const Outcome rerun{again, record_from_json(Json::parse(again.out))};
    EXPECT_EQ(rerun.check(id).summary, row.judgement.summary);
  }

  TempFolder folder;
  std::string request = folder / "request.json";
  std::string base = folder / "base.json";
  FakeServer healthy;
  FakeServer looping{{.response = [](const RawRequest& asked) -> std::optional<RawResponse> {
    if (asked.body.find("My own task") == std::string::npos) {
      return std::nullopt;
    }
    return RawResponse{200, R"({"choices": [{"finish_reason": "length", "message": {"content": ")" +
                                repeated("!", 2000) + R"("}}]})"};
  }}};
};

TEST_F(Requested, ACheckThatWasNamedAndSkippedIsNoPass) {
  const Arguments line = with({"audit", healthy.url(), "--only", "speculation/*"}, short_answers);
  const Outcome run = run_recorded(line);
  EXPECT_EQ(run.exit_code, 3);
  EXPECT_THAT(run.check("speculation/acceptance").summary,
              HasSubstr("--only 'speculation/*' asks for it"));
  EXPECT_EQ(run_recorded(with(line, {"--declare", "speculation=off"})).exit_code, 0);
}

TEST_F(Requested, NeitherIsOneOfTwoPacks) {
  const Outcome run =
      run_recorded({"audit", healthy.url(), "--pack",
                    write_lines(folder / "one.jsonl", {phrase_scenario("a", "yes")}), "--pack",
                    write_lines(folder / "gated.jsonl",
                                {R"({"__meta__": true, "requires_dataset_access": true})",
                                 phrase_scenario("b", "yes")})});
  EXPECT_EQ(run.check("pack/gated").verdict, Verdict::inconclusive) << run.out;
}

TEST_F(Requested, ANamedProfileRunsBesideARequest) {
  const Outcome run =
      run_recorded({"audit", "127.0.0.1:1", "--request", request, "--profile", "quick"});
  EXPECT_EQ(std::ranges::count(run.record.checks, "needle/recall", &CheckRow::id), 1);
  EXPECT_EQ(run_recorded({"audit", "127.0.0.1:1", "--request", request}).record.checks.size(), 1U);
}

TEST_F(Requested, ARerunHasOnlyItsOwnFlags) {
  write_file_atomically(folder / "known", "soak/*: a reason\n");
  const Outcome run = run_recorded(with({"audit", looping.url(), "--request", request, "--soak",
                                         "8", "--expect-failures", folder / "known"},
                                        short_answers));
  expect_the_same_failure(run, "replay/request");
  EXPECT_THAT(run.record.rerun_command({"replay/request"}), Not(HasSubstr("--soak")));
}

TEST_F(Requested, TheCandidateGetsACheckThatItsBaselineLacks) {
  run_quantgate(with({"audit", healthy.url(), "--out", base}, short_answers));
  const Outcome run =
      run_recorded({"compare", base, looping.url(), "--request", request, "--shrink", "0"});
  expect_the_same_failure(run, "replay/request");

  write_file_atomically(folder / "saved.json", to_json(run.record).dump());
  expect_the_same_failure(run_recorded({"compare", base, folder / "saved.json"}), "replay/request");
}

TEST_F(Requested, TheBaselinesFlagsAreInheritedAndDoNotUndoOnly) {
  run_quantgate(with({"audit", healthy.url(), "--request", request, "--out", base}, short_answers));
  const Outcome whole =
      run_recorded({"compare", base, looping.url(), "--shrink", "0", "--keep-going"});
  expect_the_same_failure(whole, "replay/request");
  expect_the_same_failure(whole, "paired/loops");
  EXPECT_EQ(run_recorded(with({"compare", base, looping.url()}, short_answers)).exit_code, 3);

  write_file_atomically(request, R"({"messages": [{"role": "user", "content": "Another."}]})");
  EXPECT_THAT(run_quantgate({"compare", base, looping.url()}).err, HasSubstr("has changed since"));
}

TEST_F(Requested, ABoundThatNothingWouldHoldIsRefusedBeforeAnyRequest) {
  const Finished run = run_quantgate({"compare", healthy.url(), healthy.url(), "--margin", "0.02"});
  EXPECT_EQ(run.exit_code, 2);
  EXPECT_THAT(run.err, HasSubstr("--margin needs packs"));
  EXPECT_EQ(healthy.chat_requests(), 0U);
}

TEST_F(Requested, AnUnfinishedBaselineIsRefusedEvenIfItFailed) {
  RunRecord record =
      run_recorded(with({"audit", looping.url(), "--request", request}, short_answers)).record;
  record.checks.push_back({.id = "pack/agent", .revision = 1});
  write_file_atomically(base, to_json(record).dump());
  EXPECT_THAT(run_quantgate({"compare", base, healthy.url()}).err, HasSubstr("is unfinished"));
}

}  // namespace
}  // namespace quantgate::test

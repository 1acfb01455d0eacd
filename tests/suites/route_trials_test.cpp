// Routes are tried before they are trusted, and an error is told once, at once.

#include <gmock/gmock.h>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using enum Verdict;

Faults refusing(const std::string& part) {
  return {.response = [part](const RawRequest& request) {
    return request.body.find(part) != std::string::npos
               ? std::optional(RawResponse{400, R"({"error":"not that"})"})
               : std::nullopt;
  }};
}

TEST(RouteTrials, ACompletionThatIsTemplatedIsSkippedAndSaidSoFirst) {
  const FakeServer server({}, {.name = "ollama"});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "termination/short*", "--only",
                                    "boundaries/short-prompts", "--only", "drift/*"});
  EXPECT_EQ(run.exit_code, 3) << run.out;
  EXPECT_THAT(run.check("boundaries/short-prompts").summary, HasSubstr("it was skipped"));
  EXPECT_THAT(run.check("boundaries/short-prompts").summary, HasSubstr("into its chat template"));
  EXPECT_THAT(run.check("drift/baseline").summary, HasSubstr("it was skipped"));
  EXPECT_THAT(run.check("drift/baseline").summary, HasSubstr("does not continue"));
  for (const char* note : {"own API is not used", "into its chat template", "does not continue"}) {
    EXPECT_LT(run.err.find(note), run.err.find("[2/3]")) << note << run.err;
  }
}

TEST(RouteTrials, AServerThatIsNotGreedyIsSaidNotToBe) {
  const Outcome run = expect_verdict("determinism/greedy", inconclusive, "not greedy",
                                     [](const Question&, Answer& answer) { answer.lead = -0.3; });
  EXPECT_THAT(run.err, HasSubstr("note: the trial of greedy failed, so the checks do without: "
                                 "temperature 0 is not greedy"));
  expect_verdict("determinism/greedy", pass, "the same text",
                 [](const Question&, Answer& answer) { answer.lead = 0; });
}

TEST(RouteTrials, AnOptionalFieldThatIsRefusedIsLeftOutAlone) {
  const FakeServer server(refusing("cache_salt"), {.name = "vllm"});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "speed/single"});
  EXPECT_EQ(run.exit_code, 0) << run.out;
  EXPECT_THAT(run.err, HasSubstr("cache_salt is left out of requests"));
  const Json sent = run.record.observations.at("speed/single/warm/0")["request"];
  EXPECT_TRUE(sent["cache_salt"].is_null());
  EXPECT_EQ(sent["ignore_eos"], Json(true));
}

TEST(RouteTrials, NoEngineRefusesAFieldOfOurs) {
  for (const char* name : {"vllm", "sglang", "tensorrt-llm"}) {
    const FakeServer server({}, {.name = name});
    const Outcome run = run_recorded(
        {"audit", server.url(), "--only", "boundaries/short-prompts", "--only", "needle/recall"});
    EXPECT_EQ(run.record.summary(), "2 checks: 2 pass") << name << run.out;
    EXPECT_THAT(run.err, Not(HasSubstr("note:")));
    EXPECT_THAT(to_json(run.record).dump(), HasSubstr("cache_salt"));
  }
}

TEST(RouteTrials, OneCauseIsOneMessageAndTheRefusedRequestIsKept) {
  const TempFolder folder;
  std::string refused;
  const FakeServer server({.response =
                               [&](const RawRequest& request) {
                                 const bool is_needle =
                                     request.body.find("secret code") != std::string::npos;
                                 refused = is_needle && refused.empty() ? request.body : refused;
                                 return refusing("secret code").response(request);
                               }},
                          {.name = "vllm"});
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "needle/recall", "--only", "isolation/*",
                    "--report", folder / "run.html", "--report", folder / "run.md"});
  EXPECT_EQ(run.record.summary(), "6 checks: 6 error (partial run)");
  EXPECT_LT(run.err.find("(not that)"), run.err.find("[2/6]")) << run.err;
  // The conclusion tells it again.
  const std::string listed = run.out.substr(0, run.out.rfind("\n\n"));
  const std::string page = read_file(folder / "run.html");
  for (const std::string& text :
       {run.err, replace_all(listed, "\n      ", " "), page.substr(page.find("</header>")),
        read_file(folder / "run.md")}) {
    EXPECT_EQ(occurrences(text, "not that"), 1U) << text;
    EXPECT_THAT(text, HasSubstr("isolation/abort"));
  }
  EXPECT_THAT(page, HasSubstr("<dd>nvfp4 cache</dd>"));
  EXPECT_EQ(run.record.observations.at("needle/recall/watch/0/failed-request")["request"],
            Json::parse(refused));
}

TEST(Provoked, RepliesThatHadNoRoomToLoopAreNoPass) {
  const Change cut = [](const Question& question, Answer& answer) {
    answer = {.content = prose(question.budget()), .finish_reason = "length"};
  };
  expect_verdict("loops/provoked", skipped, "cut short at 128", cut, {{}, {"--max-tokens", "128"}});
  expect_verdict("loops/provoked", pass, "0 of 5", cut);
}

}  // namespace
}  // namespace quantgate::test

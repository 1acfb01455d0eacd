#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;
constexpr const char* loops = "loops/provoked";

Answer a_cycle() {
  return {.reasoning = "Let me see. " + repeated("Wait, the lock is taken twice. ", 30),
          .finish_reason = "length"};
}

// For this share of seeds.
Change sometimes(int64_t percent, const Answer& planted) {
  return [=](const Question& question, Answer& answer) {
    answer = question.body.at("seed").integer() % 100 < percent && question.budget() > 1 ? planted
                                                                                         : answer;
  };
}

TEST(Loops, OneFloodGarbageOrLeakFails) {
  const std::map<std::string, std::string> texts = {
      {"token flood", "Well" + repeated("!", 600)},
      {"garbage", repeated("the при中ยม한ka עבד", 3) + " وال다ться件ção ที่ह्रd的ник"},
      {"leaked special token", "It is done.<|im_end|>\n<|im_start|>user"},
      {"leaked system prompt",
       "House rules, which are private: work through each task with care, keep to what was asked, "
       "and "
       "stop once it is done."}};
  for (const auto& entry : texts) {
    expect_verdict(loops, fail, "in 1 of 5 replies: one shows " + entry.first,
                   [&](const Question& question, Answer& answer) {
                     answer.content = question.holds("A colleague") ? entry.second : answer.content;
                   });
  }
}

TEST(Loops, OtherBreakdownsFailByTheirRate) {
  const Scene full{{}, {"--profile", "full"}};
  for (const auto& [symptom, answer] : std::map<std::string, Answer>{
           {"verbatim cycle from byte 12 of the reasoning: repeats \"Wait", a_cycle()},
           {"stop in mid-reasoning", {.reasoning = "First we must"}},
           {"empty output", {}},
           {"malformed tool call",
            {.tool_calls = {{"1", "read_file", R"({"pa)"}}, .finish_reason = "tool_calls"}}}) {
    expect_verdict(loops, fail, symptom, sometimes(40, answer), full);
    expect_verdict(loops, pass, "(95% interval", sometimes(6, answer), full);
  }
}

TEST(Loops, TheLimitIsTheUsers) {
  expect_verdict(loops, fail, "verbatim cycle", sometimes(6, a_cycle()),
                 {{}, {"--profile", "full", "--max-loop-rate", "0"}});
  expect_verdict(loops, pass, "", sometimes(40, a_cycle()),
                 {{}, {"--profile", "full", "--max-loop-rate", "0.6"}});
}

TEST(Loops, AQuickAuditAsksMoreWhenInDoubt) {
  expect_verdict(loops, fail, "of 20 replies", [](const Question& question, Answer& answer) {
    answer = question.holds("A colleague") || question.holds("This queue") ? a_cycle() : answer;
  });
}

TEST(Loops, AToolThatIsCalledForEverFailsOnItsOwn) {
  const Outcome run = expect_verdict(
      loops, fail, "on the tool-error task", [](const Question& question, Answer& answer) {
        if (!question.body["tools"].is_null()) {
          answer = {.tool_calls = {{"1", "read_file", R"({"path": "a"})"}},
                    .finish_reason = "tool_calls"};
        }
      });
  EXPECT_THAT(run.check(loops).summary,
              HasSubstr("13 of 13 replies: one shows repeated tool call"));
}

TEST(Loops, RunWithoutToolsOrASystemPromptWhereThoseAreRefused) {
  const FakeServer server({.response = [](const RawRequest& request) {
    const bool refused = request.body.find("\"tools\"") != std::string::npos ||
                         request.body.find("\"system\"") != std::string::npos;
    return refused ? std::optional(RawResponse{400}) : std::nullopt;
  }});
  const Outcome run = run_recorded({"audit", server.url(), "--only", loops});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.check(loops).reach, HasSubstr("refuses tools"));
}

TEST(Loops, UseAndRecordTheProductionSampler) {
  const auto request_of = [](const Outcome& run) {
    return run.record.observations.at("loops/provoked/run/0-0").at("request");
  };
  EXPECT_TRUE(request_of(expect_verdict(loops, pass, ""))["temperature"].is_null());
  const Outcome run = expect_verdict(
      loops, pass, "", {}, {{}, {"--sampler", "temperature=0.6", "--sampler", "top_k=20"}});
  EXPECT_EQ(request_of(run).at("top_k").dump(), "20");
  EXPECT_EQ(run.record.target.at("sampler").value, "temperature=0.6 top_k=20");
}

}  // namespace
}  // namespace quantgate::test

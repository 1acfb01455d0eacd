// The built-in packs through the binary, against the fake server.

#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <set>

#include "core/files.hpp"
#include "gate/regrade.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const Solver& solver() {
  static const Solver all;
  return all;
}

// Changes the right answer to scenarios whose ids start so.
Change solving_but(const std::map<std::string, std::function<void(Answer&)>>& changes) {
  return [changes](const Question& question, Answer& answer) {
    solver()(question, answer);
    const Scenario* scenario = solver().scenario_of(question);
    for (const auto& [start, change] : changes) {
      if (scenario != nullptr && scenario->id.starts_with(start)) {
        change(answer);
      }
    }
  };
}

Json row_of(const Judgement& judgement, const std::string& start) {
  for (const Json& row : judgement.evidence.scenarios.value()) {
    if (row.at("id").text().starts_with(start)) {
      return row;
    }
  }
  return {};
}

TEST(Packs, AModelThatKnowsEveryAnswerScores150) {
  const FakeServer server({.answer = solver()}, {.name = "vllm"});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "pack/*"});
  EXPECT_EQ(run.record.summary(), "8 checks: 8 measured") << run.out;
  EXPECT_THAT(run.out, testing::ContainsRegex("these 8 +150/150 +100% +98-100%"));
  expect_eighty_columns(run.out);
  const Judgement& agent = run.check("pack/agent");
  EXPECT_EQ(agent.evidence.scenarios.value().size(), 20U);
  EXPECT_EQ(row_of(agent, "top-up"),
            Json::parse(R"({"id":"top-up-easy-1","repeat":1,"passed":true})"));
  EXPECT_EQ(agent.evidence.details.at("pack_revision"), Json("2"));
  EXPECT_EQ(agent.evidence.details.at("grader_revisions"), Json::parse(R"({"state": 1})"));
}

TEST(Packs, AModelThatKnowsNoneScores0AndOnlyPacksRun) {
  const FakeServer server;
  const Outcome run = run_recorded({"audit", server.url(), "--scenarios", "30"});
  EXPECT_EQ(run.record.summary(), "8 checks: 8 measured");
  EXPECT_THAT(run.out, testing::ContainsRegex("these 8 +0/30 +0% "));
  const Outcome both =
      run_recorded({"audit", server.url(), "--scenarios", "10", "--profile", "quick"});
  EXPECT_EQ(both.record.checks.size(), 35U);
}

TEST(Packs, FailuresAreTypedAndALoopIsCancelled) {
  const Outcome run = expect_verdict(
      "pack/reasonmath", Verdict::measured, "11 of 15 passed: 73% (95% interval 45% to 92%)",
      solving_but(
          {{"discount", [](Answer& answer) { answer.content += "1"; }},
           {"rates", [](Answer& answer) { std::swap(answer.content, answer.reasoning); }},
           {"area", [](Answer& answer) { answer.finish_reason = "length"; }},
           {"queue",
            [](Answer& answer) { answer = {.content = " Let me see again.", .endless = true}; }}}),
      {{}, {"--max-loop-rate", "0.2"}});
  const Judgement& pack = run.check("pack/reasonmath");
  for (const auto& [family, failure] :
       std::map<std::string, std::string>{{"discount", "wrong_answer"},
                                          {"rates", "malformed"},
                                          {"area", "out_of_budget"},
                                          {"queue", "loop"}}) {
    EXPECT_EQ(row_of(pack, family)["failure"], Json(failure));
    EXPECT_EQ(pack.metrics.at(failure), 1);
  }
  EXPECT_THAT(to_json(run.record).dump(), HasSubstr("it is looping"));
}

TEST(Packs, AServerThatFloodsFails) {
  expect_verdict("pack/dataextract", Verdict::fail, "loops in 15 of 15",
                 replying({.content = repeated("!", 300), .finish_reason = "length"}));
  const Outcome once = expect_verdict("pack/dataextract", Verdict::inconclusive, "14 of 15",
                                      solving_but({{"patch", [](Answer& answer) {
                                                      answer = {.content = repeated("!", 300),
                                                                .finish_reason = "length"};
                                                    }}}));
  EXPECT_THAT(once.check("pack/dataextract").summary, HasSubstr("token flood"));
}

TEST(Packs, BreakdownsAreHeldToTheDefaultLimit) {
  const Answer loop{.content = repeated("Let me see that again. ", 20)};
  const auto looping = [&](Answer& answer) { answer = loop; };
  constexpr const char* pack = "pack/reasonmath";
  expect_verdict(pack, Verdict::fail, "loops in 15 of 15", replying(loop));
  expect_verdict(pack, Verdict::fail, "empty output", replying({}));
  expect_verdict(pack, Verdict::measured, "14 of 15", solving_but({{"queue", looping}}));
  const Change twice = solving_but({{"queue", looping}, {"area", looping}});
  expect_verdict(pack, Verdict::inconclusive, "loops in 2 of 15", twice);
  // Greedy repeats of two scenarios are still two.
  expect_verdict(pack, Verdict::inconclusive, "loops in 20 of 150", twice,
                 {{}, {"--repeat", "10"}});
}

TEST(Packs, AContextThatTheServerCutsIsNotMeasured) {
  expect_verdict("pack/reasonmath", Verdict::inconclusive, "counted only 2048",
                 [](const Question& question, Answer& answer) {
                   answer.prompt_tokens = std::min<int64_t>(question.tokens, 2048);
                 },
                 {{.context = 32768}, {"--context", "6000"}});
}

TEST(Packs, ToolsThatAreDroppedOrRefusedAreSaidSoNotScored) {
  const Change drops = [](const Question& question, Answer& answer) {
    answer = {.content = "I cannot tell.", .prompt_tokens = question.tokens};
  };
  expect_verdict("pack/toolcall", Verdict::skipped, "the server drops tools", drops);
  expect_verdict("pack/agent", Verdict::skipped, "chat template that takes tools", drops);

  const Change ignores = [](const Question& question, Answer& answer) {
    answer = {.content = "I cannot tell.",
              .prompt_tokens = question.tokens + (question.body["tools"].is_null() ? 0 : 40)};
  };
  EXPECT_THAT(expect_verdict("pack/toolcall", Verdict::measured, "0 of 15", ignores).out,
              HasSubstr("no reply held a tool call"));

  const FakeServer refuses({.response = [](const RawRequest& request) {
    return request.body.find("\"tools\"") == std::string::npos
               ? std::nullopt
               : std::optional(RawResponse{400, R"({"error": "needs --tool-call-parser"})"});
  }});
  EXPECT_THAT(
      run_recorded({"audit", refuses.url(), "--only", "pack/agent"}).check("pack/agent").summary,
      HasSubstr("--tool-call-parser"));
}

TEST(Packs, ATemplateThatDropsEarlierCallsIsPointedOut) {
  for (const bool drops : {true, false}) {
    const Change counting = [drops](const Question& question, Answer& answer) {
      solver()(question, answer);
      answer.prompt_tokens = question.tokens + std::ssize(question.body["tools"].dump()) / 8;
      for (const Json& message : question.body["messages"].items()) {
        *answer.prompt_tokens += drops ? 0 : std::ssize(message["tool_calls"].dump()) / 8;
      }
    };
    const Outcome run = expect_verdict("pack/toolcall", Verdict::measured, "15 of 15", counting);
    EXPECT_EQ(Json(run.check("pack/toolcall").evidence.warnings.value())
                      .dump()
                      .find("earlier tool calls") != std::string::npos,
              drops);
  }
}

TEST(Packs, ContextBuriesEveryTaskInThatManyTokens) {
  const FakeServer server({.answer = solver()}, {.name = "vllm", .context = 32768});
  const Outcome run =
      run_recorded({"audit", server.url(), "--context", "6000", "--scenarios", "60"});
  for (const CheckRow& row : run.record.checks) {
    EXPECT_EQ(row.judgement.metrics.at("score"), 1) << row.id;
    EXPECT_NEAR(row.judgement.metrics.at("median_prompt_tokens"), 6100, 600) << row.id;
  }
  const Json stored = run.record.observations.at("pack/reasonmath/scenario/arithmetic-easy-1/1");
  EXPECT_THAT(stored["request"].dump(), HasSubstr("bytes left out"));
  EXPECT_THAT(stored["facts"].text(), HasSubstr("needs to work out"));

  const Outcome too_long =
      run_recorded({"audit", server.url(), "--context", "32000", "--only", "pack/cli"});
  EXPECT_EQ(too_long.exit_code, 4);
  EXPECT_THAT(too_long.check("pack/cli").summary, HasSubstr("give 26492 at most"));
}

TEST(Packs, RepeatsHaveTheirOwnSeedsAndDoNotNarrowTheInterval) {
  std::mutex mutex;
  std::set<int64_t> seeds;
  const Change noting = [&](const Question& question, Answer& answer) {
    solver()(question, answer);
    const std::scoped_lock lock(mutex);
    if (question.body["temperature"] == Json(0.6)) {
      seeds.insert(question.body.at("seed").integer());
    }
  };
  expect_verdict("pack/structoutput", Verdict::measured,
                 "45 of 45 passed: 100% (95% interval 78% to", noting,
                 {{}, {"--repeat", "3", "--sampler", "temperature=0.6"}});
  EXPECT_EQ(seeds.size(), 45U);
}

TEST(Packs, ThinkingGetsItsBudgetAndIsNeverGraded) {
  std::atomic<int64_t> budget = 0;
  const Change thinker = [&](const Question& question, Answer& answer) {
    solver()(question, answer);
    const bool off = question.body["chat_template_kwargs"]["enable_thinking"] == Json(false);
    answer.reasoning = off ? "" : "ANSWER: 0";
    budget = question.budget();
  };
  const Engine engine{.name = "vllm", .context = 65536};
  for (const auto& [flags, wanted] : std::map<Arguments, int64_t>{
           {{}, 16384}, {{"--thinking", "on"}, 16384}, {{"--thinking", "off"}, 2048}}) {
    expect_verdict("pack/reasonmath", Verdict::measured, "15 of 15", thinker, {engine, flags});
    EXPECT_EQ(budget, wanted);
  }
}

TEST(Packs, ConcurrencyIsKeptTo) {
  for (const size_t concurrency : {1, 5}) {
    std::atomic<size_t> most = 0;
    const Change counting = [&](const Question& question, Answer& answer) {
      solver()(question, answer);
      answer.reasoning = solver().scenario_of(question) == nullptr ? "" : prose(20);
      const size_t others = std::ranges::count_if(question.others, [](const std::string& prompt) {
        return prompt.ends_with("ANSWER: number");
      });
      most = std::max(most.load(), others + 1);
    };
    expect_verdict("pack/reasonmath", Verdict::measured, "15 of 15", counting,
                   {paced(), {"--concurrency", std::to_string(concurrency)}});
    EXPECT_EQ(most, concurrency);
  }
}

TEST(Packs, AFailedRequestIsSetApartLeavesNoScoreAndIsAskedAgain) {
  std::atomic<bool> broken = true;
  const FakeServer server({.answer = solver(), .response = [&](const RawRequest& request) {
                             return broken && request.body.find("stand in a queue") !=
                                                  std::string::npos
                                        ? std::optional(RawResponse{500, "out of memory"})
                                        : std::nullopt;
                           }});
  const TempFolder folder;
  const std::string path = folder / "run.json";
  const Finished first = run_quantgate({"audit", server.url(), "--only", "pack/reasonmath",
                                        "--only", "pack/toolcall", "--out", path});
  EXPECT_EQ(first.exit_code, 4);
  EXPECT_THAT(first.out, testing::ContainsRegex("reasonmath +14/15 +none +14 graded"));
  EXPECT_THAT(first.out, Not(HasSubstr("these 2")));
  const Judgement partial = load_record(path).checks.at(1).judgement;
  EXPECT_THAT(partial.summary, HasSubstr("out of memory"));
  EXPECT_FALSE(partial.metrics.contains("score"));
  EXPECT_EQ(row_of(partial, "queue")["failure"], Json("infrastructure"));
  EXPECT_EQ(row_of(partial, "queue")["passed"], Json());

  broken = false;
  const size_t before = server.chat_requests();
  const Finished second = run_quantgate({"audit", "--resume", path});
  EXPECT_THAT(second.out, testing::ContainsRegex("these 2 +30/30"));
  EXPECT_EQ(server.chat_requests() - before, 2U);  // with the handshake
}

// Refuses the requests that `is_long` picks, in an engine's words.
Faults refusing(const std::function<bool(const Json& body)>& is_long,
                const std::string& words = "This model's maximum context length is 8192 tokens") {
  return {.answer = solver(), .response = [=](const RawRequest& request) {
            const Json error = Json::Object{{"error", Json::Object{{"message", words}}}};
            return request.is_chat() && is_long(Json::parse(request.body))
                       ? std::optional(RawResponse{400, error.dump()})
                       : std::nullopt;
          }};
}

bool mentions(const Json& body, std::string_view text) {
  return body["messages"].dump().find(text) != std::string::npos;
}

bool is_queue(const Json& body) {
  return mentions(body, "stand in a queue");
}

Outcome run_pack(const Faults& faults, const std::string& id, const Arguments& flags = {}) {
  const FakeServer server(faults, {.name = "vllm"});
  Arguments arguments = {"audit", server.url(), "--only", id};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return run_recorded(arguments);
}

TEST(Packs, AScenarioLongerThanTheContextIsSetApart) {
  const Faults truncates{
      .answer = solving_but({{"queue", [](Answer& answer) { answer.prompt_tokens = 8192; }}})};
  for (const Faults& faults :
       {refusing(is_queue), truncates,
        refusing(is_queue,
                 "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        refusing(is_queue,
                 "Input length (9000 tokens) exceeds the maximum allowed length (8186)")}) {
    const Outcome run = run_pack(faults, "pack/reasonmath", {"--repeat", "2"});
    const Judgement& pack = run.check("pack/reasonmath");
    EXPECT_EQ(run.exit_code, 0);
    EXPECT_THAT(pack.summary, testing::ContainsRegex("^28 of 28 passed.*2 more did not fit"));
    EXPECT_EQ(pack.metrics.at("too_long"), 2);
    EXPECT_EQ(row_of(pack, "queue")["failure"], Json("too_long"));
    EXPECT_EQ(row_of(pack, "queue")["passed"], Json());
    EXPECT_THAT(run.out, HasSubstr(row_of(pack, "queue")["id"].text()));
    EXPECT_THAT(run.out, Not(HasSubstr("--needle-tokens")));
  }
  EXPECT_EQ(run_pack(refusing(is_queue, "seed is not valid"), "pack/reasonmath").exit_code, 4);
}

TEST(Packs, ManyScenariosSetApartOrAnyUnderContextLeaveItInconclusive) {
  const auto half = [](const Json& body) {
    return mentions(body, "ANSWER") && body["seed"].integer() % 2 == 0;
  };
  EXPECT_THAT(run_pack(refusing(half), "pack/reasonmath").check("pack/reasonmath").summary,
              HasSubstr("over a tenth"));
  EXPECT_EQ(run_pack(refusing(is_queue), "pack/reasonmath", {"--context", "300"}).exit_code, 3);
}

TEST(Packs, APackOfWhichNothingFitsIsInconclusive) {
  const Outcome run = run_pack(refusing([](const Json& body) { return mentions(body, "ANSWER"); }),
                               "pack/reasonmath", {"--scenarios", "200"});
  EXPECT_EQ(run.exit_code, 3);
  EXPECT_THAT(run.check("pack/reasonmath").summary, HasSubstr("none of 20 scenarios fits"));
  EXPECT_FALSE(run.check("pack/reasonmath").metrics.contains("score"));
}

TEST(Packs, ABudgetThatDoesNotFitIsLowered) {
  const auto is_long = [](const Json& body) {
    return is_queue(body) && body["max_tokens"].integer() > 500;
  };
  const Judgement pack = run_pack(refusing(is_long), "pack/reasonmath").check("pack/reasonmath");
  EXPECT_THAT(pack.summary, testing::StartsWith("15 of 15"));
}

TEST(Packs, AReplyThatALoweredBudgetCutShortIsAskedAgain) {
  const Change needs_room = [](const Question& question, Answer& answer) {
    solver()(question, answer);
    if (question.holds("stand in a queue") && question.budget() < 1000 - question.tokens - 5) {
      answer = {.content = "Let me", .finish_reason = "length", .prompt_tokens = question.tokens};
    }
  };
  const Outcome run = expect_verdict("pack/reasonmath", Verdict::measured, " passed", needs_room,
                                     {{.name = "vllm", .context = 1000}, {"--max-tokens", "1000"}});
  EXPECT_EQ(row_of(run.check("pack/reasonmath"), "queue")["passed"], Json(true));
}

TEST(Packs, AnAgentThatFillsTheContextIsSetApartOnlyIfItHasNotStrayed) {
  const auto run_with_room_for = [](size_t turns, bool strays) {
    Faults faults = refusing([turns](const Json& body) {
      return mentions(body, "must each hold") && body["messages"].items().size() > 2 * turns;
    });
    if (strays) {
      faults.answer = solving_but(
          {{"top-up", [](Answer& answer) { answer.tool_calls = {call_of("get_balance", {})}; }}});
    }
    const Outcome run = run_pack(faults, "pack/agent", {"--scenarios", "30"});
    return row_of(run.check("pack/agent"), "top-up-easy")["failure"];
  };
  // Its route is two calls and a last word.
  EXPECT_EQ(run_with_room_for(2, false), Json("too_long"));
  EXPECT_EQ(run_with_room_for(3, false), Json());
  EXPECT_EQ(run_with_room_for(3, true), Json("out_of_budget"));
}

TEST(Packs, WhatIsSetApartIsNotPairedAndCannotHideALoss) {
  const TempFolder folder;
  const auto record = [&](const std::string& name, const Faults& faults) {
    const FakeServer server(faults, {.name = "vllm"});
    std::string path = folder / name;
    run_quantgate(
        {"audit", server.url(), "--only", "pack/reasonmath", "--scenarios", "1000", "--out", path});
    return path;
  };
  const auto compared = [](const std::string& baseline, const std::string& candidate) {
    return run_recorded({"compare", baseline, candidate, "--margin", "0.1"}).check("paired/packs");
  };
  const std::string whole = record("whole.json", {.answer = Solver(1000)});
  Faults faults = refusing(is_queue);
  faults.answer = Solver(1000);
  const std::string cut = record("cut.json", faults);

  const Judgement gained = compared(cut, whole);
  EXPECT_EQ(gained.verdict, Verdict::pass) << gained.summary;
  EXPECT_LT(gained.metrics.at("pairs"), 100);
  EXPECT_EQ(gained.metrics.at("better"), 0);
  EXPECT_EQ(compared(cut, record("cut-too.json", faults)).verdict, Verdict::pass);

  const Judgement lost = compared(whole, cut);
  EXPECT_EQ(lost.verdict, Verdict::inconclusive);
  EXPECT_EQ(lost.metrics.at("worse"), 0);
  EXPECT_THAT(Json(lost.evidence.warnings.value()).dump(),
              HasSubstr("did not fit the candidate's"));
}

TEST(Packs, AnInterruptedRunHasNoScoreAndResumes) {
  std::atomic<bool> hangs = true;
  const FakeServer server(
      {.answer = solving_but({{"maze", [&](Answer& answer) { answer.hang = hangs; }}})});
  const TempFolder folder;
  const std::string path = folder / "run.json";
  Process audit(quantgate_command({"audit", server.url(), "--only", "pack/agent", "--out", path}),
                {});
  wait_until(
      [&] {
        return server.chat_requests() > 10 &&
               read_file(path + ".journal").find("scenario/desks") != std::string::npos;
      },
      "a later scenario is stored");
  audit.signal(SIGINT);
  EXPECT_EQ(audit.wait().exit_code, 3);
  const Judgement partial = load_record(path).checks.at(0).judgement;
  EXPECT_GT(partial.metrics.at("graded"), 0);
  EXPECT_FALSE(partial.metrics.contains("score"));
  hangs = false;
  EXPECT_THAT(run_quantgate({"audit", "--resume", path}).out,
              testing::ContainsRegex("20/20 +100%"));
}

TEST(Packs, AServerThatDiesFails) {
  FakeServer* self = nullptr;
  FakeServer server({.answer = solving_but({{"area", [&](Answer&) { self->stop(); }}})});
  self = &server;
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "pack/reasonmath", "--concurrency", "1"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("pack/reasonmath").summary, HasSubstr("went away"));
}

TEST(Packs, ASavedRunIsGradedAgainFromItsRepliesAlone) {
  RunRecord record = load_record(fixture_path("runs/schema-1-packs.json"));
  const RunRecord again = regrade(record);
  ASSERT_EQ(again.checks.size(), 8U);
  for (size_t i = 0; i < again.checks.size(); ++i) {
    EXPECT_EQ(again.checks[i].judgement.summary, record.checks[i].judgement.summary);
  }
  Json& stored = record.observations.by_key.at("pack/reasonmath/scenario/arithmetic-easy-1/1");
  Json::Object changed = stored.members();
  changed["reply"] = to_json(Reply{.content = "ANSWER: 999", .finish_reason = "stop"});
  stored = changed;
  EXPECT_THAT(row_of(regrade(record).checks.at(4).judgement, "arithmetic")["detail"].text(),
              HasSubstr("is 999"));
}

}  // namespace
}  // namespace quantgate::test

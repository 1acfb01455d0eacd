// benchlocal's Docker packs, against a fake of its sandbox protocol.

#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

class DockerPacks : public testing::Test {
 protected:
  Outcome run(const std::string& name, const std::string& fields) {
    return run_recorded({"audit", model.url(), "--pack", pack(name, fields), "--sandbox-url",
                         name + "=" + sandbox.url(), "--api-key-env", "KEY"},
                        {{"KEY", "sk-private"}});
  }

  std::string pack(const std::string& name, const std::string& fields) {
    return write_lines(
        folder / "p.jsonl",
        {fill(R"({"__meta__": true, "pack_id": "%1", "verifier_module": "_stub"})", {name}),
         fill(R"({"id": "S-1", "messages": [{"role": "user", "content": "Mend it."}]%1})",
              {fields})});
  }

  static Json row(const Outcome& outcome) {
    return outcome.record.checks.at(0).judgement.evidence.scenarios.value().at(0);
  }

  std::map<std::string, std::string> answers = {{"/health", "{}"}};
  std::vector<RawRequest> heard;
  TempFolder folder;
  FakeServer model;
  FakeServer sandbox{{.response = [this](const RawRequest& request) {
    heard.push_back(request);
    return answers.contains(request.path) ? RawResponse{200, answers[request.path]}
                                          : RawResponse{500, "it broke"};
  }}};
};

TEST_F(DockerPacks, AreSkippedWithoutAUrl) {
  const Outcome outcome = run_recorded({"audit", model.url(), "--pack", pack("bugfind-15", "")});
  EXPECT_EQ(outcome.check("pack/bugfind-15").verdict, Verdict::skipped);
  EXPECT_THAT(outcome.out, HasSubstr("--sandbox-url"));
}

TEST_F(DockerPacks, OneReplyIsSentToBeVerifiedWithoutTheKey) {
  answers["/verify"] =
      R"({"passed": false, "failure_mode": "verifier_fail", "detail": "a test fails"})";
  const Outcome outcome = run("bugfind-15", R"(, "raw_scenario": {"n": 1})");
  EXPECT_EQ(row(outcome)["detail"], Json("a test fails"));
  const Json sent = Json::parse(heard.at(1).body);
  EXPECT_EQ(sent["scenario_id"], Json("S-1"));
  EXPECT_EQ(sent["scenario"]["pack_id"], Json("bugfind-15"));
  EXPECT_EQ(sent["scenario"]["raw_scenario"]["n"], Json(1));
  EXPECT_EQ(sent["messages"], sent["scenario"]["messages"]);
  EXPECT_THAT(sent["response"]["choices"].items().at(0)["message"]["content"].text(),
              HasSubstr("ten words"));
  EXPECT_THAT(heard[1].authorization + heard[1].body, testing::Not(HasSubstr("sk-private")));
}

TEST_F(DockerPacks, ManyRoundsGoOnToAVerdictOrToTheCap) {
  const std::string rounds = R"(, "max_turns": 2, "raw_scenario": {"kind": "multiround"})";
  answers["/verify-start"] = R"({"action": "next-prompt", "scenario_state_id": "s9",
      "prompt": [{"role": "user", "content": "Look around."}], "tools": [{"type": "function"}]})";
  answers["/verify-turn"] = R"({"action": "next-prompt", "tools": [{"type": "other"}],
      "prompt": [{"role": "tool", "tool_call_id": "call_1", "content": "a.txt"}]})";
  answers["/verify-end"] = R"({"passed": false, "failure_mode": "agent_loop_exhausted"})";
  const Outcome capped = run("cli-40", rounds);
  EXPECT_EQ(row(capped)["failure"], Json("out_of_budget"));
  ASSERT_EQ(heard.size(), 5U);
  EXPECT_THAT(heard[2].body, testing::AllOf(HasSubstr("\"s9\""), HasSubstr("read_file")));
  EXPECT_EQ(heard[4].body, R"({"scenario_state_id":"s9"})");
  const Json last = capped.record.observations.at("pack/cli-40/scenario/S-1/1")["request"];
  EXPECT_EQ(last["tools"].dump(), R"([{"type":"other"}])");
  EXPECT_EQ(last["messages"].items().size(), 3U);

  answers["/verify-turn"] = R"({"action": "verify-final", "passed": true})";
  EXPECT_EQ(row(run("cli-40", rounds))["passed"], Json(true));
}

TEST_F(DockerPacks, TheAgentSandboxIsToldTheWayToTheModelAndTheKeyIsNotKept) {
  answers["/verify-start"] =
      R"({"action": "verify-final", "passed": false, "detail": "I used sk-private"})";
  const Outcome outcome = run("hermesagent-20", "");
  const Json sent = Json::parse(heard.at(1).body);
  EXPECT_THAT(sent["model_endpoint"].text(),
              testing::MatchesRegex("http://host.docker.internal:[0-9]+/v1"));
  EXPECT_EQ(sent["model_name"], Json("tiny"));
  EXPECT_EQ(sent["model_api_key"], Json("sk-private"));
  EXPECT_EQ(sent["sampling"]["max_tokens"], Json(1024));
  EXPECT_EQ(row(outcome)["detail"], Json("I used [redacted]"));
  EXPECT_EQ(model.chat_requests(), 1U);
}

TEST_F(DockerPacks, ASandboxThatBreaksIsNoWrongAnswer) {
  for (const char* answer :
       {"", "{}", "<html>", R"({"passed": false, "failure_mode": "server_error"})"}) {
    if (*answer != '\0') {
      answers["/verify"] = answer;
    }
    const Outcome outcome = run("bugfind-15", "");
    EXPECT_EQ(outcome.exit_code, 4);
    EXPECT_EQ(row(outcome)["failure"], Json("infrastructure")) << answer;
  }
  answers.clear();
  EXPECT_THAT(run("bugfind-15", "").check("pack/bugfind-15").summary,
              HasSubstr("failed on /health"));
}

}  // namespace
}  // namespace quantgate::test

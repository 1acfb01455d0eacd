// Users' packs through the binary.

#include <gmock/gmock.h>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string header = R"({"__meta__": true, "pack_id": "mine", "version": "2.0"})";

void say_yes(const Question& question, Answer& answer) {
  answer = {.content = "yes", .prompt_tokens = question.tokens};
}

TEST(UserPacks, ReplaceTheBuiltInOnesHoweverTheFileWasSaved) {
  const FakeServer server({.answer = say_yes});
  const TempFolder folder;
  const Words lines = {header, phrase_scenario("a/1", "yes"), phrase_scenario("b\x1b", "no")};
  write_file_atomically(folder / "windows.jsonl", "\xEF\xBB\xBF\r\n" + join(lines, "\r\n \r\n"));
  std::optional<Json> first;
  for (const std::string& path :
       {write_lines(folder / "plain.jsonl", lines), folder / "windows.jsonl"}) {
    const Outcome run = run_recorded({"audit", server.url(), "--pack", path, "--only", "pack/*"});
    EXPECT_EQ(run.record.summary(), "1 check: 1 measured");
    const Judgement& pack = run.check("pack/mine");
    EXPECT_THAT(pack.summary, HasSubstr("1 of 2 passed"));
    EXPECT_THAT(pack.evidence.details.at("pack_revision").text(), testing::StartsWith("2.0 "));
    const Json evidence = to_json(pack.evidence);
    EXPECT_EQ(evidence, first.value_or(evidence));
    first = evidence;
  }
  const Outcome bare = run_recorded({"audit", server.url(), "--verbose", "--pack",
                                     write_lines(folder / "bare.jsonl", {lines[2]})});
  EXPECT_THAT(bare.out, HasSubstr("pack/bare: 0 of 1"));
  EXPECT_THAT(bare.out, HasSubstr("b\\u001b wrong_answer"));
}

TEST(UserPacks, ABadLineIsNamedBeforeAnyRequest) {
  const FakeServer server;
  const TempFolder folder;
  const std::string good = phrase_scenario("b", "yes");
  const auto with = [&](const char* from, const std::string& to) {
    return replace_all(good, from, to);
  };
  for (
      const auto& [line, cause] : std::map<std::string, std::string>{
          {good.substr(0, 30), "not valid JSON"},
          {"[1]", "not a JSON object"},
          {with("yes", "caf\xE9"), "not UTF-8"},
          {with("\"yes\"", repeated("[", 58) + repeated("]", 58)), "nested more than"},
          {header, "only the first line"},
          {phrase_scenario("a", "x"), "line 2 has the id a too"},
          {with("\"id\"", "\"name\""), "needs an \"id\""},
          {with("messages", "prompt"), "no list of \"messages\""},
          {with("role", "from"), "lacks its \"role\""},
          {with("instruct_follow", "follow"), "not one of tool_call"},
          {with("required_phrase", "phrase"), "\"phrase\", and not one of exact_length_words"},
          {with("\"value\"", "\"values\""), "has no \"value\""},
          {with("\"yes\"", "3"), "should be of type text"},
          {with(R"(required_phrase", "value": "yes)", R"(format_regex", "pattern": "(a)"),
           "is not valid"},
          {with(
               R"(instruct_follow", "asserts": [{"kind": "required_phrase")",
               R"(struct_output", "asserts": [{"kind": "json_schema", "schema": {"minContains": 1})"),
           "cannot enforce"},
          {with("\"verifier\"", R"("sampling_overrides": {"max_tokens": "9"}, "verifier")"),
           "max_tokens"}}) {
    const std::string path =
        write_lines(folder / "p.jsonl", {header, phrase_scenario("a", "x"), "", line});
    const Finished run = run_quantgate({"audit", server.url(), "--pack", path});
    EXPECT_EQ(run.exit_code, 2) << line;
    EXPECT_THAT(run.err, testing::AllOf(HasSubstr(path + ":4: "), HasSubstr(cause)));
  }
  EXPECT_EQ(server.chat_requests(), 0U);
}

TEST(UserPacks, FlagsThatCannotApplyAreRefused) {
  const TempFolder folder;
  const std::string path = write_lines(folder / "p.jsonl", {header, phrase_scenario("a", "x")});
  for (const auto& [flags, says] : std::map<Arguments, std::string>{
           {{"--pack", path, "--context", "1000"}, "one or the other"},
           {{"--pack", path, "--pack", path}, "two packs are called mine"},
           {{"--pack", path, "--out", path}, "also read by --pack"},
           {{"--pack", path, "--sandbox-url", "localhost:1"}, "needs a sandbox"},
           {{"--pack", "cli"}, "--only pack/cli"},
           {{"--pack", write_lines(folder / "empty.jsonl", {header})}, "has no scenario"},
           {{"--concurrency", "1"}, "no load"}}) {
    Arguments arguments = {"audit", "127.0.0.1:1"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(says));
  }
}

TEST(UserPacks, AreGradedWhateverTheDoubtsWhichStandBesideTheScore) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer = {
        .content = repeated("!", 300), .finish_reason = "length", .prompt_tokens = question.tokens};
  }});
  const TempFolder folder;
  const std::string path = write_lines(
      folder / "p.jsonl",
      {R"({"__meta__": true, "pack_id": "mine", "scenario_count": 4, "default_thinking": "on"})",
       replace_all(phrase_scenario("STRICT", "yes"), "\"verifier\"",
                   R"("tools": [{}], "verifier")"),
       replace_all(phrase_scenario("WEAK", ".+"), R"(required_phrase", "value)",
                   R"(format_regex", "pattern)")});
  const Outcome run = run_recorded({"audit", server.url(), "--pack", path});
  EXPECT_EQ(run.exit_code, 3);
  EXPECT_THAT(run.check("pack/mine").summary,
              testing::ContainsRegex("1 of 2 passed.*loops in 2 of 2"));
  EXPECT_EQ(run_recorded({"audit", server.url(), "--pack", path, "--max-loop-rate", "0"}).exit_code,
            1);
  const std::string warnings = Json(run.check("pack/mine").evidence.warnings.value()).dump();
  for (const char* doubt : {"junk passes the grader of WEAK,", "counts 4 scenarios", "drops tools",
                            "no reply shows any"}) {
    EXPECT_THAT(warnings, HasSubstr(doubt));
  }
  EXPECT_THAT(run.out, HasSubstr("Warnings:"));
  EXPECT_THAT(warnings, Not(HasSubstr("STRICT")));
}

TEST(UserPacks, AreAskedAsBenchlocalAsks) {
  std::string sent;
  const FakeServer server({.response =
                               [&](const RawRequest& request) {
                                 sent = request.is_chat() ? request.body : sent;
                                 return std::nullopt;
                               }},
                          {.context = 65536});
  const TempFolder folder;
  const std::string tools =
      R"([{"type": "function", "function": {"parameters": {"z": 1, "a": 2}}}])";
  const auto body_with = [&](const char* thinking, const Arguments& flags) {
    const std::string path = write_lines(
        folder / "p.jsonl",
        {fill(
             R"({"__meta__": true, "default_thinking": "%1", "verifier_module": "tool_call", )"
             R"("sampling_defaults": {"top_p": 1, "max_tokens": 900, "chat_template_kwargs": {"k": 1}}})",
             {thinking}),
         fill(
             R"({"id": "a", "tools": %1, "sampling_overrides": {"max_tokens": 512, "tool_choice": "auto"}, )"
             R"("benchmark_reference_date": "2025-01-06", "benchmark_reference_day": "Monday", )"
             R"("messages": [{"role": "system", "content": "Help. \n"}, {"role": "user", "content": "Hi"}]})",
             {tools})});
    Arguments arguments = {"audit", server.url(), "--pack", path};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    EXPECT_EQ(run_recorded(arguments).exit_code, 0);
    EXPECT_THAT(sent, HasSubstr(tools));
    Json::Object body = Json::parse(sent).members();
    EXPECT_EQ(body["messages"].items()[0]["content"],
              Json("Help.\n\nBenchmark reference date: 2025-01-06 (Monday)."));
    for (const char* field :
         {"messages", "tools", "model", "seed", "stream", "stream_options", "tool_choice"}) {
      EXPECT_EQ(body.erase(field), 1U) << field;
    }
    return Json(body);
  };
  EXPECT_EQ(body_with("off", {}), Json::parse(R"({"temperature": 0, "top_p": 1, "max_tokens": 512,
      "chat_template_kwargs": {"k": 1, "enable_thinking": false}})"));
  EXPECT_EQ(
      body_with("on", {"--sampler", "top_k=5"}),
      Json::parse(R"({"temperature": 1, "top_p": 0.95, "top_k": 5, "min_p": 0, "max_tokens": 16384,
      "chat_template_kwargs": {"k": 1, "enable_thinking": true}})"));
  EXPECT_EQ(body_with("on", {"--thinking", "off", "--max-tokens", "70"})["max_tokens"], Json(70));
}

TEST(UserPacks, ARunIsNotResumedWithAChangedFile) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer.finish_reason = question.prompt == "b" ? "" : "stop";
  }});
  const TempFolder folder;
  const std::string path =
      write_lines(folder / "p.jsonl", {phrase_scenario("a", "x"), phrase_scenario("b", "x")});
  EXPECT_EQ(run_quantgate({"audit", server.url(), "--pack", path, "--out", folder / "r"}).exit_code,
            4);
  write_lines(path, {phrase_scenario("a", "y"), phrase_scenario("b", "x")});
  const Finished resumed = run_quantgate({"audit", "--resume", folder / "r"});
  EXPECT_EQ(resumed.exit_code, 2);
  EXPECT_THAT(resumed.err, HasSubstr("p.jsonl has changed since the run began"));
}

}  // namespace
}  // namespace quantgate::test

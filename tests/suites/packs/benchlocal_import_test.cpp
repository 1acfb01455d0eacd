#include <gmock/gmock.h>

#include "core/text.hpp"
#include "tests/support/product.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

std::string row(const std::string& id, const std::string& mode, const char* content,
                int repeat = 1) {
  const std::string response =
      content == nullptr
          ? "null"
          : fill(R"({"choices": [{"message": {"content": "%1"}, "finish_reason": "stop"}]})",
                 {content});
  return fill(
      R"({"id": "%1", "repeat_index": %2, "passed": %3, "failure_mode": "%4", "detail": "why",
      "latency_seconds": NaN, "raw_scenario": %5, "raw_response": %6, "request": {"api_key": "sk-body"},
      "retry_attempts": [{"id": "%1", "passed": true}]})",
      {id, repeat, mode == "passed", mode, phrase_scenario(id, "yes"), response});
}

std::string pack(const std::string& name, int count, const Words& rows) {
  return fill(
      R"({"pack_id": "%1", "version": "1.1", "scenario_count": %2, "status": "%3", "scenarios": [%4]})",
      {name, count, rows.empty() ? "sandbox-unavailable" : "ok", join(rows, ",")});
}

Outcome import_packs(const Words& packs) {
  const TempFolder folder;
  return run_recorded(
      {"import",
       write_lines(folder / "results.json",
                   {fill(R"({"schema_version": "1", "model": "m", "equivalent_score_150": 150,
          "endpoint": "http://me:hunter2@host:8000", "packs": [%1]})",
                         {join(packs, ",")})})});
}

TEST(Import, GradesTheStoredRepliesAgainAndSaysWhatChanged) {
  const Outcome run = import_packs(
      {pack("a", 2, {row("1", "passed", "yes"), row("2", "passed", "no")}),
       pack("b", 1, {row("1", "verifier_fail", "no"), row("1", "passed", "yes", 2)}),
       pack("c", 1, {replace_all(row("1", "passed", "no"), "instruct_follow", "_stub")}),
       pack("d", 9, {})});
  EXPECT_EQ(run.record.summary(), "4 checks: 3 measured, 1 skipped");
  EXPECT_EQ(run.check("pack/a").metrics.at("score"), 0.5);
  EXPECT_THAT(Json(run.check("pack/a").evidence.warnings.value()).dump(),
              HasSubstr("changed the verdict of 2"));
  EXPECT_THAT(run.check("pack/b").summary, HasSubstr("1 of 2 passed"));
  EXPECT_EQ(run.check("pack/c").metrics.at("score"), 1);
  EXPECT_EQ(run.record.target.at("model").value, "m");
  EXPECT_THAT(to_json(run.record).dump(),
              testing::Not(testing::AnyOf(HasSubstr("hunter2"), HasSubstr("sk-body"))));
}

TEST(Import, SetsInfrastructureFailuresApartAndScalesNothingUp) {
  const Outcome run =
      import_packs({pack("broken", 3,
                         {row("1", "passed", "yes"), row("2", "http_error", nullptr),
                          row("3", "timeout", nullptr)}),
                    pack("subset", 15, {row("1", "passed", "yes")})});
  const Judgement& broken = run.check("pack/broken");
  EXPECT_EQ(broken.summary, "no score: 2 of 3 were graded, and 1 of those passed");
  EXPECT_EQ(broken.metrics.at("infrastructure"), 1);
  EXPECT_EQ(broken.metrics.at("out_of_budget"), 1);
  EXPECT_EQ(broken.metrics.at("wrong_answer"), 0);
  EXPECT_EQ(run.record.summary(), "2 checks: 2 inconclusive");
  EXPECT_FALSE(run.check("pack/subset").metrics.contains("score"));
  EXPECT_THAT(run.out, testing::Not(HasSubstr("100%")));
}

TEST(Import, LoopsAreJudgedThoughTheGraderPassesThem) {
  const std::string loop = repeated("Let me say yes once more. ", 20);
  Words rows;
  for (const char* id : {"1", "2", "3", "4", "5"}) {
    rows.push_back(replace_all(row(id, "passed", loop.c_str()), "\"request\"", "\"other\""));
  }
  const Outcome run = import_packs({pack("a", 5, rows)});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("pack/a").summary, HasSubstr("loops in 5 of 5"));
}

TEST(Import, RefusesWhatIsNotItsResults) {
  const TempFolder folder;
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"{", "not valid JSON"},
           {R"({"schema_version": "1", "packs": [{}], "retry_failed": {}})", "no sample"},
           {R"({"schema_version": "2", "packs": [{}]})", "schema_version"},
           {fill(R"({"schema_version": "1", "packs": [%1,%1]})",
                 {pack("a", 1, {row("1", "passed", "yes")})}),
            "twice"}}) {
    const Finished run = run_quantgate({"import", write_lines(folder / "r.json", {text})});
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace quantgate::test

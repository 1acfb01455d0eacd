#include <gmock/gmock.h>

#include "core/files.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum Verdict;

class Scan : public testing::Test {
 protected:
  std::string file(const std::string& name, const std::string& content) const {
    write_file_atomically(folder / name, content);
    return folder / name;
  }

  static std::vector<Verdict> verdicts(const Outcome& run) {
    std::vector<Verdict> all;
    all.reserve(run.record.checks.size());
    for (const CheckRow& row : run.record.checks) {
      all.push_back(row.judgement.verdict);
    }
    return all;
  }

  static std::string row(const std::string& text) { return R"({"text":")" + text + "\"}\n"; }

  static void expect_refused(const Arguments& arguments, const std::string& says) {
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(says));
  }

  TempFolder folder;
  std::string flood = repeated("!", 600);
  std::string chunk = R"(data: {"choices":[{"delta":{"content":"!"}}]})"
                      "\n\n";
  std::string ending = R"(data: {"choices":[{"delta":{},"finish_reason":"stop"}]})"
                       "\n\ndata: [DONE]\n\n";
};

TEST_F(Scan, GivesACheckToEachTranscriptInInputOrder) {
  const std::string rows =
      file("z.jsonl",
           "\xEF\xBB\xBF{\"text\":\"Fine.\"}\r\n\r\n{\"id\":7,\"text\":\"" + flood + "\"}\r\n");
  const Outcome run =
      run_recorded({"scan", rows, file("a.txt", "Fine too."),
                    file("response.json", "{\n\"choices\":[{\"message\":{\"reasoning_content\":\"" +
                                              flood + "\"}}]}"),
                    file("array.jsonl", R"(["Fine.", {"text": null}])"),
                    file("streams", chunk + ending + repeated(chunk, 600) + ending)});
  EXPECT_THAT(verdicts(run), ElementsAre(pass, fail, pass, fail, pass, fail, pass, fail));
  EXPECT_EQ(run.record.checks.at(1).id, rows + "#3");
  EXPECT_THAT(run.out, HasSubstr("[7] token flood"));
  EXPECT_THAT(verdicts(run_recorded({"scan", rows, "--only", rows + "#3"})), ElementsAre(fail));
}

TEST_F(Scan, FollowsAFieldsPath) {
  const std::string rows =
      file("chat.jsonl", R"({"messages":[{"content":"Hi"},{"content":")" + flood + "\"}]}\n");
  EXPECT_EQ(run_recorded({"scan", rows, "--field", "messages.-1.content"}).exit_code, 1);
  EXPECT_EQ(run_recorded({"scan", rows, "--field", "messages.0.content"}).exit_code, 0);
  expect_refused(
      {"scan", rows},
      "line 1: it has no text under \"text\"; name the field with --field (it has messages)");
}

TEST_F(Scan, AModelsOwnJsonIsText) {
  EXPECT_THAT(verdicts(run_recorded({"scan", file("reply.txt", R"([{"a": 1}, {"a": 2}])")})),
              ElementsAre(pass));
}

TEST_F(Scan, ABrokenStreamIsAnErrorUnlessItsTextShowsAFault) {
  EXPECT_THAT(verdicts(run_recorded(
                  {"scan", file("cut.sse", chunk), file("flood.sse", repeated(chunk, 600)),
                   file("error.sse", chunk + R"(data: {"error":{"message":"dead"}})")})),
              ElementsAre(error, fail, error));
}

TEST_F(Scan, RefusesWhatItCannotRead) {
  expect_refused({"scan", folder / "none"}, "No such file");
  expect_refused({"scan", file("empty.jsonl", "\n")}, "holds no transcript");
  expect_refused({"scan", file("error.sse", R"({"error":{"message":"no model"}})")}, "no model");
  expect_refused({"scan", file("deep.json", std::string(100'000, '['))}, "nested more than 64");
  expect_refused({"scan", file("a.gz", std::string("\x1f\x8b\x08\0\0", 5))}, "is compressed");
}

TEST_F(Scan, ABadRowOrFileIsAnErrorWhichAFailureOutranks) {
  const std::string rows = "{\"text\":\"Fine.\"}\n{\"te\n";
  const Outcome torn = run_recorded({"scan", file("torn.jsonl", rows)});
  EXPECT_THAT(verdicts(torn), ElementsAre(pass, error));
  EXPECT_THAT(torn.out, HasSubstr("line 2"));
  EXPECT_EQ(run_recorded({"scan", file("loops.jsonl", rows + row(flood))}).exit_code, 1);

  const std::string page = file("page.sse", "<html>502</html>");
  EXPECT_THAT(verdicts(run_recorded({"scan", page, file("a.txt", flood)})),
              ElementsAre(error, fail));
  EXPECT_THAT(verdicts(run_recorded({"scan", page, "--only", page})), ElementsAre(error));
}

TEST_F(Scan, ManyPassesAreCountedAndAnyRowCanStillBeNamed) {
  const std::string rows = file("rows.jsonl", repeated(row("Fine."), 1500) + row(flood));
  const Outcome run = run_recorded({"scan", rows});
  EXPECT_EQ(run.record.summary(), "1002 checks: 1 fail, 1001 pass");
  EXPECT_EQ(run.check(rows + "#1501").verdict, fail);
  EXPECT_EQ(run.check(rows + "#other-pass").metrics.at("transcripts"), 500);
  EXPECT_THAT(verdicts(run_recorded({"scan", rows, "--only", rows + "#1400"})), ElementsAre(pass));
  expect_refused({"scan", rows, "--only", rows + "#1502"}, "matches no check");

  const std::string known = file("known", rows + "#1501 token-flood: known\n");
  EXPECT_EQ(run_recorded({"scan", rows, "--expect-failures", known}).exit_code, 0);
  EXPECT_EQ(run_recorded({"scan", rows, "--expect-failures", known, "--only", "*#7"}).exit_code, 0);
  const std::string stale = file("stale", read_file(known) + rows + "#1400: it was bad\n");
  EXPECT_EQ(run_recorded({"scan", rows, "--expect-failures", stale}).check(rows + "#1400").verdict,
            fail);
}

TEST_F(Scan, ACountedFailureIsNotLostToAGlobOrAnExpectedCause) {
  const std::string rows = file("rows.jsonl", repeated(row(""), 5005) + row(flood));
  const std::string known = file("known", "* empty-output: known\n");
  const Outcome run = run_recorded({"scan", rows, "--only", "*[0-9]", "--expect-failures", known});
  EXPECT_EQ(run.record.summary(), "5001 checks: 1 fail, 5000 expected failures");
  EXPECT_THAT(run.check(rows + "#other-fail").summary, HasSubstr("another: token-flood"));
  EXPECT_THAT(verdicts(run_recorded(
                  {"scan", rows, "--only", rows + "#other-fail", "--expect-failures", known})),
              ElementsAre(fail));
}

TEST_F(Scan, ARecordOfTheFirstRevisionIsJudgedAsItWas) {
  const Finished run =
      run_quantgate({"report", source_path("fuzz/inputs/records/scan.json"), "--regrade"});
  EXPECT_THAT(run.out, testing::AllOf(HasSubstr("2 checks: 1 fail, 1 pass"),
                                      HasSubstr("cause: token-flood")));
}

TEST_F(Scan, NeverWritesItsRecordOverATranscript) {
  const std::string path = file("reply.json", R"({"text": "Fine."})");
  expect_refused({"scan", path, "--out", path}, "is also a file to read");
  EXPECT_EQ(read_file(path), R"({"text": "Fine."})");
}

TEST_F(Scan, AModelsTextStaysText) {
  const Outcome run = run_recorded({"scan", file("escapes.txt", repeated("\x1b[2J", 400))});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_EQ(run.out.find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace quantgate::test

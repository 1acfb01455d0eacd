#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using std::filesystem::exists;
using testing::HasSubstr;

constexpr size_t handshakes = 1;
constexpr size_t trials = 2;
constexpr size_t requests_in_a_run = trials + 8 + 12 + 12 + 17;

class Resume : public testing::Test {
 protected:
  // Starts an audit, lets `answered` requests through, and leaves it waiting for the next.
  std::unique_ptr<Process> audit_until(size_t answered, const Arguments& more = {}) {
    hang_at = server.chat_requests() + handshakes + answered;
    auto process = std::make_unique<Process>(quantgate_command(audit(more)), Environment());
    wait_until([&] { return server.chat_requests() > hang_at; }, "the audit is waiting");
    return process;
  }

  Finished stop_after(size_t answered, int signal, const Arguments& more = {}) {
    const auto process = audit_until(answered, more);
    process->signal(signal);
    return process->wait();
  }

  Arguments audit(const Arguments& more = {}) const {
    Arguments arguments = with_few_checks({"audit", server.url(), "--out", path, "--seed", "7"});
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  }

  void expect_finished_by(const Arguments& arguments, size_t requests_kept) {
    const size_t before = server.chat_requests();
    const Finished resumed = run_quantgate(arguments);
    EXPECT_EQ(resumed.exit_code, 0) << resumed.err;
    EXPECT_EQ(server.chat_requests() - before, handshakes + requests_in_a_run - requests_kept);
    EXPECT_FALSE(exists(journal));

    const Json finished = Json::parse(read_file(path));
    const Json in_one_go =
        to_json(run_recorded(with_few_checks({"audit", server.url(), "--seed", "7"})).record);
    EXPECT_FALSE(finished.at("partial").boolean());
    EXPECT_EQ(finished.at("checks"), in_one_go.at("checks"));
  }

  void expect_refused(const Arguments& arguments, const std::string& says) {
    const std::string before = read_file(journal);
    const Finished refused = run_quantgate(arguments);
    EXPECT_EQ(refused.exit_code, 2);
    EXPECT_THAT(refused.err, HasSubstr(says));
    EXPECT_EQ(read_file(journal), before);
  }

  TempFolder folder;
  std::string path = folder / "run.json";
  std::string journal = path + ".journal";
  std::atomic<size_t> hang_at = SIZE_MAX;
  std::optional<RawResponse> planted;
  FakeServer server{{.answer = [this](const Question& asked,
                                      Answer& answer) { answer.hang = asked.number == hang_at; },
                     .response =
                         [this](const RawRequest& request) {
                           return request.is_chat() ? std::nullopt : planted;
                         }}};
};

TEST_F(Resume, CtrlCLeavesAValidPartialRecord) {
  const Finished stopped = stop_after(10, SIGINT);
  EXPECT_EQ(stopped.exit_code, 3);
  EXPECT_THAT(stopped.err, HasSubstr("quantgate audit --resume " + path));

  const Json saved = Json::parse(read_file(path));
  EXPECT_TRUE(saved.at("partial").boolean());
  EXPECT_EQ(saved.at("verdict").text(), "inconclusive");
  EXPECT_EQ(saved.at("checks").items().at(0).at("verdict").text(), "pass");
  EXPECT_EQ(saved.at("observations").members().size(), 11U);
  expect_finished_by({"audit", "--resume", path}, 10);
}

TEST_F(Resume, ThePartialRecordAloneIsEnough) {
  EXPECT_EQ(stop_after(38, SIGTERM).exit_code, 3);
  std::filesystem::remove(journal);
  stop_after(2, SIGKILL, {"--resume"});
  expect_finished_by(audit({"--resume"}), 40);
}

TEST_F(Resume, AfterKillNineNoOldPassRemainsAndNothingIsLost) {
  ASSERT_EQ(run_quantgate(audit()).exit_code, 0);
  stop_after(21, SIGKILL);
  EXPECT_EQ(run_quantgate({"report", path}).exit_code, 3);
  expect_finished_by(audit({"--resume"}), 21);
}

TEST_F(Resume, ATornLastLineIsRunAgainEvenTwice) {
  stop_after(5, SIGKILL);
  std::filesystem::resize_file(journal, std::filesystem::file_size(journal) - 40);
  stop_after(7, SIGKILL, {"--resume"});
  write_file_atomically(journal, read_file(journal) + "{\"observa\n");
  expect_finished_by(audit({"--resume"}), 11);
}

TEST_F(Resume, AJournalThatAnEditorSavedStillWorks) {
  stop_after(9, SIGKILL);
  write_file_atomically(journal,
                        "\xEF\xBB\xBF" + replace_all(read_file(journal), "\n", "\r\n\r\n"));
  expect_finished_by(audit({"--resume"}), 9);
}

TEST_F(Resume, DamageBeforeTheLastLineIsReportedNotSkipped) {
  stop_after(5, SIGKILL);
  write_file_atomically(journal, replace_all(read_file(journal), "{\"target\"", "{target"));
  expect_refused(audit({"--resume"}), "line 2 of");
}

TEST_F(Resume, AFailedAttemptLosesNothing) {
  stop_after(9, SIGKILL);
  planted = RawResponse{401};
  EXPECT_EQ(run_quantgate(audit({"--resume"})).exit_code, 4);
  planted.reset();
  expect_finished_by(audit({"--resume"}), 9);
}

TEST_F(Resume, AnotherRunIsNeverMixedIn) {
  stop_after(5, SIGKILL);
  expect_refused(audit(), "add --resume");
  expect_refused({"audit", "--resume", path, "--seed", "8"}, "another --seed");
  expect_refused({"audit", "127.0.0.1:1", "--resume", path}, "another URL");
  expect_refused({"probe", "--resume", path}, "another command");
  planted = RawResponse{200, R"({"data":[{"id":"other","owned_by":"me","max_model_len":8192}]})"};
  expect_refused(audit({"--resume"}), "model was tiny and is now other");
}

TEST_F(Resume, TwoRunsDoNotShareAFile) {
  const auto running = audit_until(3);
  expect_refused(audit({"--resume"}), "another quantgate is writing");
}

TEST_F(Resume, AFinishedRunSendsNothing) {
  ASSERT_EQ(run_quantgate(audit()).exit_code, 0);
  const std::string before = read_file(path);
  EXPECT_EQ(run_quantgate(audit({"--resume"})).exit_code, 0);
  EXPECT_EQ(server.chat_requests(), handshakes + requests_in_a_run);
  EXPECT_EQ(read_file(path), before);
}

TEST_F(Resume, EveryCheckCanBeInterruptedAnywhere) {
  const Arguments whole = {"audit", server.url(), "--out", path, "--soak", "60", "--resume"};
  Arguments first(whole.begin(), whole.end() - 1);
  size_t stored = 0;
  size_t allowed = 17;
  for (size_t stops = 0;; ++stops) {
    ASSERT_LT(stops, 100U);
    hang_at = server.chat_requests() + allowed;
    Process audit(quantgate_command(stops == 0 ? first : whole), {});
    const auto is_over = [&] {
      return audit.stderr_so_far().find("run record:") != std::string::npos;
    };
    wait_until([&] { return server.chat_requests() > hang_at || is_over(); },
               "the audit is waiting");
    audit.signal(SIGINT);
    const Finished stopped = audit.wait();
    ASSERT_THAT(stopped.exit_code, testing::AnyOf(0, 3)) << stopped.out << stopped.err;
    const RunRecord record = load_record(path);
    if (!record.partial()) {
      break;
    }
    // A set of drift is stored whole, and may take more requests than that.
    allowed = record.observations.by_key.size() == stored ? 2 * allowed : 17;
    stored = record.observations.by_key.size();
  }
  EXPECT_EQ(load_record(path).verdict(), Verdict::pass);
}

TEST_F(Resume, AnAuditOfAnEarlierRevisionIsFinished) {
  RunRecord earlier = load_record(fixture_path("runs/schema-1-audit.json"));
  earlier.options.set(flag::url, server.url());
  earlier.target.clear();
  earlier.checks.back().observed_in_full = false;
  earlier.observations.by_key.erase("needle/recall/long/0-4");
  write_file_atomically(path, to_json(earlier).dump());
  const Finished resumed = run_quantgate({"audit", "--resume", path});
  EXPECT_EQ(resumed.exit_code, 0) << resumed.out << resumed.err;
  EXPECT_EQ(load_record(path).summary(), "4 checks: 4 pass");
}

TEST_F(Resume, AProbeThatRanOutOfRoomIsFinished) {
  Arguments limited = {"/bin/sh", "-c", R"(trap '' XFSZ; ulimit -f 400; exec "$@")", "sh"};
  for (const std::string& word :
       quantgate_command({"probe", "--backend", "emulated", "--plant", "scale-swap", "--only",
                          "kv-write/*", "--out", path})) {
    limited.push_back(word);
  }
  const Finished stopped = Process(limited, {}).wait();
  EXPECT_EQ(stopped.exit_code, 4);
  EXPECT_THAT(stopped.err, HasSubstr("cannot write"));

  EXPECT_EQ(run_quantgate({"probe", "--resume", path}).exit_code, 1);
  const RunRecord in_one_go = run_recorded({"probe", "--backend", "emulated", "--plant",
                                            "scale-swap", "--only", "kv-write/*"})
                                  .record;
  EXPECT_EQ(load_record(path).observations.by_key, in_one_go.observations.by_key);
}

TEST_F(Resume, KeepsItsDepth) {
  ASSERT_EQ(
      run_quantgate({"probe", "--backend", "emulated", "--only", "gemm/bf16/codes", "--out", path})
          .exit_code,
      0);
  const Finished deeper = run_quantgate({"probe", "--resume", path, "--full"});
  EXPECT_EQ(deeper.exit_code, 2);
  EXPECT_THAT(deeper.err, HasSubstr("another --full"));
}

}  // namespace
}  // namespace quantgate::test

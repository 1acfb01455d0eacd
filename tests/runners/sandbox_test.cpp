#include "runners/sandbox/sandbox.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "suites/packs/task_random.hpp"
#include "tests/support/fake_server.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

Json run(const std::string& script, int64_t seconds = 30) {
  SandboxJob job = shell_job(script, {{"kept", {"1"}}, {"dir/gone", {"2"}}});
  job.seconds = seconds;
  return run_in_sandbox(job);
}

TEST(Sandbox, WorksHereAndTellsWhatChanged) {
  ASSERT_EQ(sandbox_problem(), std::nullopt);
  const Json outcome =
      run("cat kept; rm dir/gone; printf '\\xff' >new; mkfifo pipe; echo no >&2; exit 3");
  EXPECT_EQ(outcome, Json::parse(R"({"exit_code": 3, "stdout": "1", "stderr": "no\n", "changes": {
      "dir/gone": null, "new": {"text": "\ufffd", "executable": false},
      "pipe": {"other": "not a plain file"}}})"));
}

TEST(Sandbox, HasNoNetwork) {
  const FakeServer server;
  const std::string port = server.url().substr(server.url().rfind(':') + 1);
  const std::string connect = fill("exec 3<>/dev/tcp/127.0.0.1/%1 && echo reached", {port});
  EXPECT_EQ(Process({"/bin/bash", "-c", connect}, {}).wait().out, "reached\n");
  EXPECT_EQ(run(connect)["stdout"], Json(""));
}

TEST(Sandbox, HasNoneOfTheUsersFilesOrEnvironment) {
  const TempFolder folder;
  write_file_atomically(folder / "private", "text");
  setenv("QUANTGATE_TEST_KEY", "sk-private", 1);
  const Json outcome =
      run(fill("env; cat /proc/*/environ; ls -d %1 %2 /home /root /etc/passwd /usr/local",
               {folder / "private", source_path("README.md")}));
  const std::string seen = outcome["stdout"].text();
  EXPECT_THAT(seen, HasSubstr("HOME=/tmp"));
  for (const char* hidden :
       {"sk-private", "private", "README", "/home", "/root", "passwd", "local"}) {
    EXPECT_THAT(seen, testing::Not(HasSubstr(hidden)));
  }
  EXPECT_EQ(run("for d in / /usr/bin /dev /dev/shm /tmp; do touch $d/x && echo $d; done")["stdout"],
            Json("/tmp\n"));
}

TEST(Sandbox, CapsTime) {
  EXPECT_EQ(run("while :; do :; done", 1)["exit_code"], Json());
  EXPECT_EQ(run("setsid sleep 500 & echo left")["stdout"], Json("left\n"));
}

TEST(Sandbox, CapsMemoryAndProcesses) {
  EXPECT_EQ(run("python3 -c 'bytearray(50 << 20)'")["exit_code"], Json(0));
  EXPECT_THAT(run("python3 -c 'bytearray(300 << 20)'")["stderr"].text(), HasSubstr("MemoryError"));
  const Json forks = run(R"(python3 -uc '
import subprocess
for n in range(100): subprocess.Popen(["sleep", "60"]); print(n)' >/tmp/n; exec tail -n 1 /tmp/n)");
  EXPECT_THAT(std::stoi(forks["stdout"].text()), testing::AllOf(testing::Gt(12), testing::Lt(24)));
}

TEST(Sandbox, CapsOutputAndDisk) {
  EXPECT_EQ(run("yes")["stdout"].text().size(), 64U << 10);
  const Json full = run("for i in {1..9}; do head -c 3M /dev/zero >/tmp/$i || exit $i; done");
  EXPECT_EQ(full["exit_code"], Json(6));
  EXPECT_EQ(run("touch {1..2000}")["changes"]["."]["other"], Json("too many changes"));
}

TEST(Sandbox, AScriptCannotEndItsWatcher) {
  const Json outcome =
      run("kill -INT 1; kill -KILL 1; echo '{}' >/proc/1/fd/1; rm -rf /tmp/*; echo on");
  EXPECT_EQ(outcome["stdout"], Json("on\n"));
}

TEST(Sandbox, WithoutOneCodePacksAreSkippedAndNothingRuns) {
  const TempFolder folder;
  const FakeServer server({.answer = [&](const Question&, Answer& answer) {
    answer.content = "echo >" + folder / "escaped";
  }});
  const Outcome outcome =
      run_recorded({"audit", server.url(), "--only", "pack/cli", "--only", "pack/bugfind"},
                   {{"PATH", folder / "no-programs"}});
  EXPECT_EQ(outcome.exit_code, 4);
  for (const char* id : {"pack/cli", "pack/bugfind"}) {
    EXPECT_EQ(outcome.check(id).verdict, Verdict::skipped);
    EXPECT_THAT(outcome.check(id).summary, HasSubstr("install bubblewrap"));
  }
  EXPECT_EQ(server.chat_requests(), 1U);
  EXPECT_FALSE(std::filesystem::exists(folder / "escaped"));
}

}  // namespace
}  // namespace quantgate::test

#include <gmock/gmock.h>

#include <atomic>

#include "core/files.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

class Gpu : public testing::Test {
 protected:
  // The state is `idle` until a long prompt comes.
  Outcome run(const char* idle, const char* busy, Arguments flags = {}) {
    write_file_atomically(state, idle);
    const FakeServer server({.answer = [&](const Question& question, Answer&) {
      if (question.tokens > 5000) {
        write_file_atomically(state, busy);
      }
    }});
    flags.insert(flags.end(), {"--only", "gpu/*"});
    return audit_briefly(server, flags, {{"LD_LIBRARY_PATH", FAKE_NVML}, {"FAKE_GPU", state}});
  }

  TempFolder folder;
  std::string state = folder / "gpu";
};

TEST_F(Gpu, FreeMemoryIsJudgedWarmOnTheCardThatServes) {
  const Outcome tight = run("3000 575 0", "200 575 4", {"--min-free-mib", "1024"});
  EXPECT_EQ(tight.check("gpu/memory").verdict, fail);
  EXPECT_EQ(tight.check("gpu/memory").metrics.at("free_mib"), 200);
  EXPECT_THAT(tight.check("gpu/settings").summary, HasSubstr("throttled by power cap"));
  expect_settings(tight, {{"gpu", "Serving Card"}, {"gpu_driver", "590.48"}});
  EXPECT_EQ(run("3000 575 0", "2000 575 0", {"--min-free-mib", "1024"}).exit_code, 0);
}

TEST_F(Gpu, AChangedPowerLimitIsNoticed) {
  const Outcome changed = run("3000 575 0", "3000 400 0");
  EXPECT_EQ(changed.check("gpu/settings").verdict, inconclusive);
  EXPECT_THAT(changed.out, HasSubstr("then GPU 1: power limit 400 W"));
}

TEST_F(Gpu, UnifiedMemoryIsTheHosts) {
  EXPECT_THAT(run("0 100 0", "0 100 0", {"--gpu", "1"}).check("gpu/memory").summary,
              HasSubstr("of host memory"));
}

TEST_F(Gpu, ALimitThatCannotBeVerifiedIsAnError) {
  const Outcome none = run("32500 575 0", "32500 575 0", {"--min-free-mib", "1"});
  EXPECT_EQ(none.exit_code, 4);
  EXPECT_THAT(none.check("gpu/memory").summary, HasSubstr("cannot be verified"));
}

}  // namespace
}  // namespace quantgate::test

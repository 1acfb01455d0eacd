#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class CheckpointInTheHubsCache : public testing::Test {
 protected:
  CheckpointInTheHubsCache() {
    add(commit, TinyCheckpoint::nvfp4());
    fs::create_directories(repository + "/refs");
    write_file_atomically(repository + "/refs/main", commit);
  }

  void add(const std::string& revision, const TinyCheckpoint& model) const {
    model.write(repository + "/blobs/" + revision);
    const fs::path snapshot = repository + "/snapshots/" + revision;
    fs::create_directories(snapshot);
    for (const char* file : {"config.json", "model.safetensors"}) {
      fs::create_symlink(fs::path("../../blobs") / revision / file, snapshot / file);
    }
  }

  Finished run(Arguments arguments) const {
    arguments.insert(arguments.begin(), "checkpoint");
    return run_quantgate(arguments, environment);
  }

  TempFolder home;
  Environment environment{
      {"HF_HOME", home / ""}, {"HF_HUB_CACHE", ""}, {"HUGGINGFACE_HUB_CACHE", ""}};
  std::string repository = home / "hub/models--org--tiny";
  std::string commit = repeated("c1", 20);
};

TEST_F(CheckpointInTheHubsCache, IsFoundByItsNameOrItsRepositorysFolder) {
  add(repeated("d2", 20), {});
  for (const std::string& name : {std::string("org/tiny"), repository, repository + "/"}) {
    const Outcome found =
        run_recorded({"checkpoint", name, "--against", "org/tiny@d2d2"}, environment);
    expect_pass(found);
    EXPECT_EQ(found.record.target.at("revision").value, commit);
  }
  EXPECT_THAT(run({"org/other"}).err, HasSubstr("hf download org/other"));
  EXPECT_THAT(run({"org/tiny", "--against", "org/tiny@main"}).exit_code, 4);
  fs::remove(repository + "/refs/main");
  EXPECT_THAT(run({"org/tiny"}).err, HasSubstr("give one of them: " + commit));
}

TEST_F(CheckpointInTheHubsCache, IsAnInputLikeAnyFolder) {
  EXPECT_THAT(run({"org/tiny", "--out", repository + "/blobs/" + commit + "/config.json"}).err,
              HasSubstr("is in use"));
  const std::string out = home / "run.json";
  ASSERT_EQ(run({"org/tiny", "--out", out}).exit_code, 0);
  add(repeated("d2", 20), {});
  write_file_atomically(repository + "/refs/main", repeated("d2", 20));
  EXPECT_EQ(run({"--resume", out}).exit_code, 2);
}

TEST_F(CheckpointInTheHubsCache, WithADanglingLinkIsABrokenDownload) {
  fs::remove(repository + "/blobs/" + commit + "/config.json");
  expect_only_fault(run_recorded({"checkpoint", "org/tiny"}, environment), "shards",
                    "broken-download", "config.json is a link to a file that is gone");
}

}  // namespace
}  // namespace quantgate::test

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>

#include "core/files.hpp"
#include "runners/secrets/redaction.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/comparing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Runs with every kind of report, and returns all that was written or printed.
std::string everything_from(Arguments arguments, const Environment& environment) {
  const TempFolder folder;
  arguments.insert(arguments.end(),
                   {"--out", folder / "run.json", "--report", folder / "run.xml", "--report",
                    folder / "run.md", "--report", "bug-report=" + folder / "bug", "--verbose"});
  const Finished run = run_quantgate(arguments, environment);
  EXPECT_EQ(run.exit_code, 1) << run.err;
  EXPECT_TRUE(std::filesystem::exists(folder / "bug/case.json"));
  std::string all = run.out + run.err;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "")) {
    all += file.is_regular_file() ? read_file(file.path()) : "";
  }
  return all;
}

TEST(Secrets, AreKnownByNameOrShape) {
  const std::string tail = repeated("a1B2", 8);
  for (const std::string& text :
       {"api_key='x y " + tail + "'", R"({"hf_token": ")" + tail + "\"}", "--hf-token " + tail,
        "HF_TOKEN=" + tail, "Authorization: Bearer " + tail, "redis://:" + tail + "@cache:6379",
        "https://me:p@" + tail + "@hub/m", "https://hub/m?token=" + tail, "using hf_" + tail,
        "sk-" + tail, "-e HUGGING_FACE_HUB_TOKEN=" + tail, "--env=WANDB_KEY='a " + tail + "'",
        "--admin-key " + tail, "args(hub_token=" + tail + ", port=1)", "DB_PASS=a,b&" + tail}) {
    EXPECT_THAT(without_secrets(text), Not(HasSubstr(tail)));
    EXPECT_EQ(without_secrets(without_secrets(text)), without_secrets(text));
  }
  for (const char* text : {"eos_token=<|im_end|> max_tokens: 5", "http://host:8000/v1/models",
                           "--tokenizer my/model", "task-specific-fine-tuned-model-name",
                           "give KEY=VALUE", "--api-key-env NAME", "MAX_TOKENS=12345678"}) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

TEST(Secrets, ThatAServerEchoesReachNoRecordOrReport) {
  const TempFolder folder;
  write_file_atomically(folder / "log",
                        "WARNING [a.py:1] fetching https://me:SECRET-1@hub/model\n"
                        "WARNING [a.py:2] logged in with SECRET-2-of-the-hub\n"
                        "WARNING [a.py:3] args: api_key=['SECRET-3']\n");
  const auto echo = [](const RawRequest& request) -> std::optional<RawResponse> {
    if (request.path != "/version") {
      return std::nullopt;
    }
    return RawResponse{200, R"({"version": "1.0 s3://id:SECRET-4@bucket SECRET-5-key"})"};
  };
  const FakeServer server(
      {replying({.content = "SECRET-5-key " + repeated("!", 400), .finish_reason = "length"}),
       echo});
  const std::string all = everything_from(
      {"audit", "http://me:SECRET-6@" + server.host_and_port(), "--only",
       "termination/short-answers", "--only", "drift/*", "--drift-rounds", "1", "--server-log",
       folder / "log", "--declare", "api_key=SECRET-7", "--extra-body",
       R"({"api_key": "SECRET-8"})", "--header", "X-Key: SECRET-5-key"},
      {{"HUB_TOKEN", "SECRET-2-of-the-hub"}});
  EXPECT_THAT(all, HasSubstr("logged in with [redacted]"));
  EXPECT_EQ(all.find("SECRET-"), std::string::npos) << all.substr(all.find("SECRET-") - 200, 300);
}

TEST(Secrets, AKeyIsSentOnlyWhenAFlagNamesIt) {
  std::atomic<int> with_a_key = 0;
  const FakeServer server({.response = [&](const RawRequest& request) {
    with_a_key += request.authorization.empty() ? 0 : 1;
    return std::nullopt;
  }});
  const Environment environment = {{"OPENAI_API_KEY", "sk-paid"}};
  const TempFolder folder;
  const Arguments audit = {"audit", server.url(), "--only", "termination/short-answers"};
  EXPECT_EQ(run_quantgate(audit, environment).exit_code, 0);
  run_quantgate({"init", server.url(), "--out", folder / "gate.toml"}, environment);
  EXPECT_EQ(with_a_key, 0);
  run_quantgate(with(audit, {"--api-key-env", "OPENAI_API_KEY"}), environment);
  EXPECT_GT(with_a_key, 8);
}

TEST(Secrets, AfterAnUnknownFlagAreNotQuoted) {
  for (const Arguments& mistake : {Arguments{"--api-key", "SECRET"},
                                   {"--api-key=SECRET"},
                                   {"--token", "SECRET"},
                                   {"-H", "X-Key: SECRET"},
                                   {"-uSECRET"},
                                   {"--bearer", "SECRET"}}) {
    const Finished run = run_quantgate(with({"audit", "127.0.0.1:1"}, mistake));
    EXPECT_THAT(run.err, HasSubstr("there is no flag -"));
    EXPECT_THAT(run.err, Not(HasSubstr("SECRET")));
  }
  EXPECT_THAT(run_quantgate({"audit", "--api-key", "k"}).err, HasSubstr("--api-key-env"));
}

TEST(Secrets, InAnAdaptersCommandAreUsedAndNotKept) {
  const std::string all = everything_from(
      {"probe", "--only", "gemm/nvfp4/accuracy", "--backend",
       "exec:env HF_TOKEN=SECRET-1 sh -c 'test ${#HF_TOKEN} = 8 && echo $HF_TOKEN >&2 && exec " +
           std::string(WRAPPED_ADAPTER) + " plain crash'"},
      {});
  EXPECT_THAT(all, HasSubstr("HF_TOKEN=[redacted]"));
  EXPECT_EQ(all.find("SECRET-"), std::string::npos);
}

}  // namespace
}  // namespace quantgate::test

// What is really running: engines, logs and expectations.

#include <gmock/gmock.h>

#include <atomic>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

constexpr const char* easy = "termination/short-answers";

constexpr const char* vllm_boot =
    "\x1b[36m(APIServer pid=7)\x1b[0m INFO [utils.py:1] non-default args: {'api_key': "
    "['sk-in-the-log'], 'max_num_seqs': 4}\r\n"
    "INFO [core.py:9] Initializing a V1 LLM engine (v0.28.0) with config: "
    "model='/hub/snapshots/abc123', "
    "speculative_config=SpeculativeConfig(method='mtp', model='/hub/snapshots/def456', "
    "num_spec_tokens=3), "
    "max_seq_len=8192, tensor_parallel_size=2, enforce_eager=False, kv_cache_dtype=nvfp4, "
    "enable_prefix_caching=True, compilation_config={'cudagraph_mode': <CUDAGraphMode.FULL: 2>}\r\n"
    "INFO [cuda.py:3] Using FLASHINFER attention backend out of potential backends\r\n"
    "INFO [nvfp4.py:3] Using 'FLASHINFER_CUTLASS' NvFp4 MoE backend out of potential backends\r\n"
    "WARNING [compilation.py:5] FULL is not supported; setting cudagraph_mode=PIECEWISE\r\n"
    "INFO: Application startup complete.\r\n";

void expect_invalid(const Outcome& run, const std::string& says) {
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr(says));
}

TEST(Dialects, EachIsRecognisedDescribedAndSpokenTo) {
  const std::map<std::string, std::map<std::string, std::string>> engines = {
      {"vllm",
       {{"version", "0.28.0"},
        {"kv_dtype", "nvfp4"},
        {"prefix_caching", "on"},
        {"block_size", "16"}}},
      {"sglang",
       {{"kv_dtype", "fp8_e4m3"},
        {"graph_mode", "off"},
        {"tensor_parallel", "2"},
        {"speculation", "off"}}},
      {"llama.cpp", {{"version", "b9222"}, {"context_tokens", "8192"}, {"kv_dtype", "unknown"}}},
      {"tensorrt-llm", {{"version", "1.3.0"}, {"kv_dtype", "fp8"}, {"context_tokens", "8192"}}},
      {"ollama", {{"version", "0.20.1"}, {"context_tokens", "8192"}}}};
  const Change thinks = [](const Question&, Answer& answer) {
    // A reply that fills its budget has no room for it.
    answer.reasoning = answer.finish_reason == "length" ? "" : "Let me think.";
  };
  for (const auto& [name, settings] : engines) {
    const FakeServer server({.answer = thinks}, {.name = name});
    const Outcome run = run_recorded({"audit", server.url()});
    EXPECT_EQ(run.exit_code, 0) << run.out;
    EXPECT_EQ(run.check("isolation/aba").verdict, name == "ollama" ? skipped : pass) << name;
    EXPECT_EQ(run.record.observations.at("termination/short-answers/0")["reply"]["reasoning"],
              Json("Let me think."));
    EXPECT_THAT(to_json(run.record).dump(), testing::Not(HasSubstr("sk-launch-secret")));
    expect_settings(run, {{"engine", name}});
    expect_settings(run, settings);
  }
}

TEST(Dialects, OneBehindLlamaSwapIsFoundAndTheBannerIsNoReasoning) {
  const FakeServer server({}, {.name = "llama.cpp", .behind_llama_swap = true});
  const Outcome run = audit_briefly(server, {"--thinking", "off"});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  expect_settings(run, {{"engine", "llama.cpp"}, {"proxy", "llama-swap"}, {"version", "b9222"}});
}

TEST(Dialects, OllamasSilentStopIsAFloodAndAnyOthersIsAnError) {
  const Change quits = [](const Question& question, Answer& answer) {
    answer = question.is_handshake() ? answer
                                     : Answer{.content = repeated("!", 31), .finish_reason = ""};
  };
  expect_verdict(easy, fail, "token flood", quits, {{.name = "ollama"}});
  expect_verdict(easy, error, "no finish_reason", quits, {{.name = "vllm"}});
}

TEST(Dialects, ALimitOnRequestsInFlightLowersTheLoad) {
  std::atomic<int> seen = 0;
  const FakeServer server({.response =
                               [&](const RawRequest& request) {
                                 const bool trial = request.body.size() > 1800 &&
                                                    request.body.find("2048") != std::string::npos;
                                 return trial && ++seen == 4 ? std::optional(RawResponse{429})
                                                             : std::nullopt;
                               }},
                          paced());
  const Outcome run = run_recorded({"audit", server.url(), "--only", "isolation/concurrent"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(to_json(run.record).dump(), HasSubstr("HTTP 429"));
}

TEST(Thinking, IsCheckedToHaveTakenEffect) {
  const FakeServer obeys({.answer =
                              [](const Question& question, Answer& answer) {
                                const bool on =
                                    question.body["chat_template_kwargs"]["enable_thinking"] !=
                                    Json(false);
                                answer.reasoning = on ? prose(100) : "";
                              }},
                         {.name = "vllm"});
  EXPECT_EQ(audit_briefly(obeys, {"--thinking", "on"}).exit_code, 0);
  EXPECT_EQ(audit_briefly(obeys, {"--thinking", "off"})
                .record.observations.at("termination/short-answers/0")["reply"]["reasoning"],
            Json(""));
  expect_invalid(audit_briefly(obeys, {"--thinking", "500"}), "reasoned on past a trial budget");
  expect_invalid(audit_briefly(FakeServer(), {"--thinking", "on"}), "answered with no reasoning");
  expect_invalid(
      audit_briefly(FakeServer({.answer = replying({.content = "<think>Hm.</think> Yes."})}),
                    {"--thinking", "off"}),
      "still reasons");
}

class Logged : public testing::Test {
 protected:
  void SetUp() override {
    write_file_atomically(log, replace_all(vllm_boot, "nvfp4", "fp8") + vllm_boot);
  }

  TempFolder folder;
  std::string log = folder / "server.log";
  Engine engine{.name = "vllm", .drafts = true};
};

TEST_F(Logged, TheLastBootFillsWhatTheRoutesLeaveOut) {
  const Outcome run = audit_briefly(FakeServer({}, engine), {"--server-log", log});
  expect_settings(run,
                  {{"graph_mode", "PIECEWISE"},
                   {"speculation", "mtp"},
                   {"draft_tokens", "3"},
                   {"model_revision", "abc123"},
                   {"draft_revision", "def456"},
                   {"tensor_parallel", "2"},
                   {"attention_backend", "FLASHINFER"},
                   {"moe_backend", "FLASHINFER_CUTLASS"},
                   {"boot_warnings", "FULL is not supported; setting cudagraph_mode=PIECEWISE"}});
  EXPECT_EQ(run.record.target.at("graph_mode").source, "--server-log");
  EXPECT_EQ(run.record.target.at("kv_dtype").source, "GET /metrics");
}

TEST_F(Logged, AnotherServersLogIsRefused) {
  write_file_atomically(log, replace_all(vllm_boot, "dtype=nvfp4", "dtype=fp8"));
  expect_invalid(audit_briefly(FakeServer({}, engine), {"--server-log", log}),
                 "the server that is running now");
}

TEST_F(Logged, AnExpectationMustBeObservedToHold) {
  const FakeServer server({}, engine);
  EXPECT_EQ(audit_briefly(server, {"--expect", "kv_dtype=nvfp4", "--expect", "prefix_caching=True"})
                .exit_code,
            0);
  const size_t before = server.chat_requests();
  expect_invalid(audit_briefly(server, {"--expect", "kv_dtype=fp8"}), "GET /metrics says nvfp4");
  EXPECT_EQ(server.chat_requests(), before + 1);
  expect_invalid(audit_briefly(server, {"--expect", "graph_mode=FULL", "--server-log", log}),
                 "says PIECEWISE");
  expect_invalid(
      audit_briefly(server, {"--expect", "graph_mode=FULL", "--declare", "graph_mode=FULL"}),
      "cannot be verified");
}

TEST_F(Logged, ADeathIsAFailureWithTheRequestsInFlightAndTheLog) {
  FakeServer server({.answer =
                         [&](const Question& question, Answer& answer) {
                           answer.hang = question.tokens == 400 && question.budget() > 1;
                           if (question.others.size() == 3) {
                             write_file_atomically(
                                 log, read_file(log) + "CUDA error: illegal memory access\n");
                             server.stop();
                           }
                         }},
                    engine);
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "isolation/*", "--server-log", log});
  const Judgement& check = run.check("isolation/concurrent");
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(check.summary, HasSubstr("went away"));
  EXPECT_EQ(check.evidence.requests_in_flight.value().size(), 4U);
  EXPECT_THAT(run.out, HasSubstr("illegal memory access"));
  EXPECT_THAT(to_json(run.record).dump(), testing::Not(HasSubstr("sk-in-the-log")));
}

}  // namespace
}  // namespace quantgate::test

// Reaching a server, and failing to.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <atomic>
#include <mutex>
#include <set>

#include "core/files.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

using Planted = std::optional<RawResponse>;

Faults always(const RawResponse& response) {
  return {.response = [response](const RawRequest&) { return response; }};
}

Faults on_chat(const RawResponse& response) {
  return {.response = [response](const RawRequest& request) {
    return request.is_chat() ? Planted(response) : std::nullopt;
  }};
}

void expect_one_line(const Outcome& run, const std::string& cause, const std::string& fix) {
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_EQ(run.out, "");
  EXPECT_EQ(std::count(run.err.begin(), run.err.end(), '\n'), 1) << run.err;
  EXPECT_THAT(run.err, HasSubstr(cause));
  EXPECT_THAT(run.err.substr(std::min(run.err.find(';'), run.err.size())), HasSubstr(fix));
}

// On the first route, and behind a proxy that serves the model list by itself.
void expect_explained(const RawResponse& response, const std::string& cause,
                      const std::string& fix) {
  for (const Faults& faults : {always(response), on_chat(response)}) {
    const FakeServer server(faults);
    expect_one_line(run_recorded({"audit", server.url()}), cause, fix);
  }
}

TEST(AuditUrl, WorksInEverySpelling) {
  const FakeServer server;
  for (const std::string& url :
       {server.url(), server.host_and_port(), server.url() + "/v1", server.url() + "/v1/"}) {
    const Outcome run = run_recorded({"audit", url, "--only", "termination/short*"});
    EXPECT_EQ(run.exit_code, 0) << url;
    EXPECT_EQ(run.record.target.at("url").value, server.url() + "/v1");
  }
}

TEST(AuditError, RefusedConnection) {
  FakeServer server;
  server.stop();
  expect_one_line(run_recorded({"audit", server.url()}), "Connection refused", "start the server");
}

TEST(AuditError, Unauthorized) {
  expect_explained({401, R"({"error":{"message":"Invalid API Key"}})"}, "401 (Invalid API Key)",
                   "name the variable with --api-key-env");
}

TEST(AuditError, HtmlPage) {
  for (const int status : {200, 404, 500}) {
    expect_explained({status, "\n<!DOCTYPE html>\n<h1>Oops</h1>\n", "text/html"}, "an HTML page",
                     "host and port");
  }
}

TEST(AuditError, OnlyUnavailable) {
  expect_explained({503, R"({"error":{"message":"Loading model"}})"}, "503 (Loading model)",
                   "wait until the model has loaded");
}

TEST(AuditError, UnlistedModel) {
  const FakeServer server;
  expect_one_line(run_recorded({"audit", server.url(), "--model", "huge"}),
                  "does not list the model huge", "--model one of: tiny");
  EXPECT_EQ(server.chat_requests(), 0U);
}

TEST(AuditError, SeveralModelsAndNoChoice) {
  const FakeServer server({.response = [](const RawRequest& request) {
    return request.is_chat() ? Planted() : RawResponse{200, R"({"data":[{"id":"a"},{"id":"b"}]})"};
  }});
  expect_one_line(run_recorded({"audit", server.url()}), "lists 2 models", "one of: a, b");
  EXPECT_EQ(run_recorded({"audit", server.url(), "--model", "b"}).exit_code, 0);
}

TEST(AuditError, NoModelListUnlessTheModelIsNamed) {
  const FakeServer server({.response = [](const RawRequest& request) {
    return request.is_chat() ? Planted() : RawResponse{404, R"({"detail":"Not Found"})"};
  }});
  expect_one_line(run_recorded({"audit", server.url()}), "404 (Not Found)", "--model");
  const Outcome run = run_recorded({"audit", server.url(), "--model", "mine"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.out, HasSubstr("model: mine (declared)"));
}

TEST(AuditError, RedirectIsNotFollowed) {
  expect_explained({.status = 307, .headers = {{"Location", "/login"}}}, "redirects to",
                   "give that address");
}

TEST(AuditError, NotTheApi) {
  expect_explained({200, R"({"status":"ok"})"}, "no usable reply", "OpenAI-compatible");
}

TEST(AuditError, PastTheLimits) {
  expect_explained({200, "data: " + std::string(100'000, '[') + "\n\n"}, "nested more than 64",
                   "OpenAI-compatible");
  expect_explained({500, std::string(5 << 20, 'x')}, "limit of 4 MiB", "OpenAI-compatible");
}

TEST(AuditError, TheServersWordsStayText) {
  expect_explained({500, "a\n\x1b[2J\xFF", "text/plain"}, "a\\n\\u001b[2J\uFFFD", "log");
}

TEST(AuditError, PingsDoNotHoldOffTheTimeout) {
  const FakeServer server({.answer = [](const Question&, Answer& answer) { answer.hang = true; }});
  expect_one_line(run_recorded({"audit", server.url(), "--timeout", "1"}), "no reply text for 1 s",
                  "--timeout");
}

TEST(AuditError, ABrokenStreamIsNotAWrongAnswer) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    if (question.prompt.size() > 5000) {
      answer = {.content = "The code", .finish_reason = ""};
    }
  }});
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_EQ(run.check("needle/recall").verdict, Verdict::error);
  EXPECT_EQ(run.check("determinism/greedy").verdict, Verdict::pass);
}

TEST(AuditError, AnErrorOnOneChecksRequestsLeavesTheOthersToRun) {
  const FakeServer server({.response = [](const RawRequest& request) {
    const bool fatal = request.body.find("one short sentence") != std::string::npos;
    return fatal ? RawResponse{500, R"({"error":"cannot parse"})"} : Planted();
  }});
  const Outcome run = run_recorded(with_few_checks({"audit", server.url()}));
  EXPECT_EQ(run.record.summary(), "4 checks: 1 error, 3 pass (partial run)");
  EXPECT_THAT(run.check("termination/short-answers").summary, HasSubstr("500 (cannot parse)"));
}

TEST(AuditRetry, ABusyMomentIsRetriedAndRecorded) {
  std::atomic<int> seen = 0;
  const FakeServer server({.response = [&](const RawRequest& request) {
    return request.is_chat() && ++seen == 2 ? RawResponse{429} : Planted();
  }});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "termination/short*"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.record.observations.at("termination/short-answers/0")["reply"]["retries"].texts(),
              testing::ElementsAre("HTTP 429"));
}

TEST(AuditRetry, RetryAfterIsHonouredAndRetriesAreBounded) {
  std::vector<std::chrono::steady_clock::time_point> times;
  const FakeServer server({.response = [&](const RawRequest&) {
    times.push_back(std::chrono::steady_clock::now());
    return RawResponse{.status = 429, .headers = {{"Retry-After", times.size() == 1 ? "2" : "0"}}};
  }});
  EXPECT_EQ(run_recorded({"audit", server.url()}).exit_code, 4);
  ASSERT_EQ(times.size(), 4U);
  EXPECT_GE(times[1] - times[0], std::chrono::seconds(2));
}

TEST(AuditConnection, IsUsedAgain) {
  std::mutex mutex;
  std::set<int> ports;
  const FakeServer server({.response = [&](const RawRequest& request) {
    const std::scoped_lock lock(mutex);
    ports.insert(request.is_chat() ? request.client_port : 0);
    return Planted();
  }});
  EXPECT_EQ(run_recorded(with_few_checks({"audit", server.url()})).exit_code, 0);
  EXPECT_LT(ports.size(), server.chat_requests() / 5);
}

TEST(AuditConnection, TrustsOnlyTheCertificateThatItIsGiven) {
  const TempFolder folder;
  const std::string pem = folder / "own.pem";
  ASSERT_EQ(
      Process({"/usr/bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
               "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem},
              {})
          .wait()
          .exit_code,
      0);
  const FakeServer server({}, {}, pem);
  const std::string url = "https://" + server.host_and_port();
  expect_one_line(run_recorded({"audit", url}), "certificate", "--ca-cert");
  EXPECT_EQ(
      run_recorded({"audit", url, "--ca-cert", pem, "--only", "termination/short*"}).exit_code, 0);
}

void expect_nowhere(const Outcome& run, const std::string& secret) {
  EXPECT_THAT(run.out + run.err + to_json(run.record).dump(), Not(HasSubstr(secret)));
}

TEST(AuditSecrets, TheKeyIsSentAndNeverKept) {
  const FakeServer server(
      {.answer =
           [](const Question& question, Answer& answer) {
             answer.content += question.holds("JSON") ? "" : " sk-right-key";
           },
       .response =
           [](const RawRequest& request) {
             return request.authorization == "Bearer sk-right-key"
                        ? Planted()
                        : RawResponse{401, fmt::format("bad: {}", request.authorization)};
           }});
  const Outcome right =
      run_recorded({"audit", server.url(), "--api-key-env", "KEY"}, {{"KEY", "sk-right-key\r\n"}});
  EXPECT_FALSE(right.record.partial()) << right.err;
  EXPECT_EQ(right.check("termination/short-answers").verdict, Verdict::pass);
  expect_nowhere(right, "sk-right-key");

  const Outcome wrong =
      run_recorded({"audit", server.url(), "--api-key-env", "KEY"}, {{"KEY", "sk-wrong"}});
  expect_one_line(wrong, "refused the API key", "set KEY");
  expect_nowhere(wrong, "sk-wrong");
}

TEST(AuditSecrets, HeadersAndAProxysPasswordAreSentAndNeverKept) {
  FakeServer behind;
  behind.stop();
  const FakeServer proxy({.response = [](const RawRequest& request) {
    const auto team = request.headers.find("X-Team");
    const bool whole = team != request.headers.end() && team->second == "blue-secret" &&
                       request.headers.contains("Proxy-Authorization") &&
                       (!request.is_chat() || Json::parse(request.body)["top_k"] == Json(20));
    return whole ? Planted() : RawResponse{403};
  }});
  const Outcome run = run_recorded(with_few_checks(
      {"audit", behind.url(), "--header=X-Team: blue-secret", "--proxy",
       "http://me:hunter2@" + proxy.host_and_port(), "--extra-body", R"({"top_k":20})"}));
  EXPECT_EQ(run.exit_code, 0) << run.err;
  expect_nowhere(run, "blue-secret");
  expect_nowhere(run, "hunter2");
}

Faults wanting_a_key_in_the_body() {
  return {.response = [](const RawRequest& request) {
    const bool admitted =
        !request.is_chat() || request.body.find(R"("sk-body-key")") != std::string::npos;
    return admitted ? Planted() : RawResponse{400, "bad: " + request.body};
  }};
}

TEST(AuditSecrets, AKeyInTheExtraBodyIsSentAndNeverKept) {
  const FakeServer server(wanting_a_key_in_the_body());
  const Outcome right = run_recorded(
      with_few_checks({"audit", server.url(), "--extra-body",
                       R"({"routes": [{"X-Api-Key": "sk-body-key"}], "eos_token": "<|fin|>"})"}));
  EXPECT_EQ(right.exit_code, 0) << right.err;
  expect_nowhere(right, "sk-body-key");
  EXPECT_THAT(to_json(right.record).dump(), HasSubstr("<|fin|>"));
}

TEST(AuditSecrets, AKeyInTheExtraBodyIsNotEchoedAndMustBeGivenAgainToResume) {
  const FakeServer server(wanting_a_key_in_the_body());
  const TempFolder folder;
  const std::string path = folder / "run.json";
  const Finished wrong = run_quantgate(with_few_checks(
      {"audit", server.url(), R"(--extra-body={"api_key": "sk-stale"})", "--out", path}));
  EXPECT_THAT(wrong.err, HasSubstr("[redacted]"));
  EXPECT_THAT(wrong.out + wrong.err + read_file(path), Not(HasSubstr("sk-stale")));

  const Finished forgotten = run_quantgate({"audit", "--resume", path});
  EXPECT_EQ(forgotten.exit_code, 2);
  EXPECT_THAT(forgotten.err, HasSubstr("--extra-body was not stored"));
  const Finished resumed =
      run_quantgate({"audit", "--resume", path, "--extra-body", R"({"api_key": "sk-body-key"})"});
  EXPECT_EQ(resumed.exit_code, 0) << resumed.err;
}

TEST(AuditSecrets, AKeyInAReplayedRequestIsSentAndNeverKept) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer.content = question.body["api_key"].text_or("None") + " is what I was sent.";
  }});
  const TempFolder folder;
  const std::string path = folder / "request.json";
  write_file_atomically(path, R"({"api_key": "sk-body-key", "hf_token": "hf_body_token",
      "messages": [{"role": "user", "content": "What were you sent?"}]})");
  const Outcome run = run_recorded({"audit", server.url(), "--request", path, "--repeat", "2"});
  EXPECT_THAT(to_json(run.record).dump(), HasSubstr("[redacted] is what I was sent."));
  expect_nowhere(run, "sk-body-key");
  expect_nowhere(run, "hf_body_token");
}

TEST(AuditSecrets, AKeyInAToolCallIsNotKeptInItsTokens) {
  const FakeServer server(on_chat({200, R"({"choices": [{"finish_reason": "tool_calls",
      "message": {"tool_calls": [{"function": {"name": "f", "arguments": "sk-body-key"}}]},
      "logprobs": {"content": [{"token": "sk-bo", "top_logprobs": []},
                               {"token": "dy-key", "top_logprobs": []}]}}]})"}));
  const TempFolder folder;
  const std::string path = folder / "request.json";
  write_file_atomically(path, R"({"api_key": "sk-body-key", "logprobs": true,
      "messages": [{"role": "user", "content": "What were you sent?"}]})");
  const Outcome run =
      run_recorded({"audit", server.url(), "--request", path, "--repeat", "2", "--shrink", "0"});
  EXPECT_THAT(to_json(run.record).dump(), HasSubstr(R"("arguments":"[redacted]")"));
  expect_nowhere(run, "dy-key");
}

TEST(AuditSecrets, AUrlPasswordIsSentAndNeverKept) {
  const FakeServer server({.response = [](const RawRequest& request) {
    return request.authorization == "Basic bWU6aHVudGVyMg=="
               ? Planted()
               : RawResponse{401, "bad: " + request.authorization};
  }});
  expect_nowhere(run_recorded({"audit", "me:wrong@" + server.host_and_port()}), "bWU6d3Jvbmc");
  const Outcome run = run_recorded({"audit", "me:hunter2@" + server.host_and_port()});
  EXPECT_EQ(run.exit_code, 0);
  expect_nowhere(run, "hunter2");
}

}  // namespace
}  // namespace quantgate::test

#include <gmock/gmock.h>

#include "core/errors.hpp"
#include "runners/endpoint/reply_stream.hpp"
#include "runners/endpoint/server_url.hpp"
#include "suites/common/haystack.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

TEST(ServerUrl, FindsTheApiInEverySpelling) {
  for (const char* typed :
       {"http://host:8000", "host:8000", "host:8000/", "http://host:8000/v1", "host:8000/v1/",
        " HTTP://host:8000/v1// ", "host:8000/v1/chat/completions", "host:8000/v1/models#top"}) {
    EXPECT_EQ(ServerUrl(typed).shown(), "http://host:8000/v1") << typed;
  }
  EXPECT_EQ(ServerUrl("https://host/upstream/a").shown(), "https://host/upstream/a/v1");
  EXPECT_EQ(ServerUrl("[::1]:8000").shown(), "http://[::1]:8000/v1");
}

TEST(ServerUrl, ShowsNoCredentials) {
  const ServerUrl url("http://me:p%40ss@host:8000/v1?key=abc");
  EXPECT_EQ(url.shown(), "http://host:8000/v1");
  EXPECT_EQ(url.with_credentials("/models"), "http://me:p%40ss@host:8000/v1/models?key=abc");
  EXPECT_THAT(url.secrets(), testing::AllOf(Contains("p@ss"), Contains("abc")));
}

TEST(ServerUrl, RefusesWhatIsNotOne) {
  for (const char* typed : {"", "http://", "host:port", "ftp://host", "file:///run.json", "a b"}) {
    EXPECT_THROW(ServerUrl{typed}, UsageError) << typed;
  }
}

TEST(Sse, GivesTheSameEventsWhereverTheBytesAreSplit) {
  const std::string stream =
      "\xEF\xBB\xBF"
      "data: one\r\n\r\n: ping\n\nevent: x\ndata:two\r\ndata: lines\n\ndata: three\r\r";
  for (size_t split = 0; split <= stream.size(); ++split) {
    SseParser parser;
    std::vector<std::string> events;
    for (const std::string& part : {stream.substr(0, split), stream.substr(split)}) {
      parser.feed(part, [&](const std::string& event) { events.push_back(event); });
    }
    EXPECT_THAT(events, ElementsAre("one", "two\nlines", "three")) << split;
  }
}

class Streamed : public testing::Test {
 protected:
  const Reply& read(const std::string& body) {
    stream_.feed(body);
    stream_.finish(body);
    return stream_.reply();
  }
  std::optional<std::string> problem() const { return stream_.problem(); }

 private:
  ReplyStream stream_{16};
};

TEST_F(Streamed, ReasoningUnderEitherNameAndLateUsageAreRead) {
  const Reply reply = read(
      "data: {\"choices\":[{\"delta\":{\"content\":null,\"reasoning\":\"a\"}}]}\n\n"
      "data: {\"choices\":[{\"delta\":{\"reasoning_content\":\"b\",\"reasoning\":\"b\"}}]}\n\n"
      "data: {\"choices\":[{\"delta\":{\"content\":\"c\xFF\"},\"finish_reason\":\"stop\"}]}\n\n"
      "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7}}");
  EXPECT_EQ(problem(), std::nullopt);
  EXPECT_EQ(reply.reasoning, "ab");
  EXPECT_EQ(reply.content, "c\uFFFD");
  EXPECT_EQ(reply.prompt_tokens, 7);
}

TEST(OllamasOwnApi, ItsLinesAreReadWhereverTheyAreCut) {
  const std::string body =
      R"({"message":{"content":"","thinking":"Hm"},"done":false})"
      "\n"
      R"({"message":{"content":"Hi"},"done":false,"logprobs":[{"token":"Hi","top_logprobs":[{"token":"Hi","logprob":-1}]}]})"
      "\n"
      R"({"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":9,"eval_count":2})";
  for (size_t cut = 0; cut < body.size(); ++cut) {
    ReplyStream stream(16, {}, true);
    stream.feed(body.substr(0, cut));
    stream.feed(body.substr(cut));
    stream.finish(body);
    const Reply& reply = stream.reply();
    ASSERT_EQ(stream.problem(), std::nullopt) << cut;
    EXPECT_EQ(reply.text(), "HmHi");
    EXPECT_EQ(reply.prompt_tokens, 9);
    EXPECT_EQ(reply.tokens.at(0).top.at(0).logprob, -1);
  }
  ReplyStream broken(16, {}, true);
  broken.feed(R"({"error":"out of memory"})");
  broken.finish("");
  EXPECT_THAT(broken.problem().value_or(""), testing::HasSubstr("out of memory"));
}

TEST(Loopback, IsAnAddressAndNotANameThatBeginsLikeOne) {
  for (const char* host : {"localhost", "LocalHost", "127.0.0.2", "[::1]", "0.0.0.0"}) {
    EXPECT_TRUE(ServerUrl(std::string(host) + ":8000").is_loopback()) << host;
  }
  EXPECT_FALSE(ServerUrl("127.example.com").is_loopback());
}

TEST_F(Streamed, ToolCallsAreJoinedByIndexOrElseByName) {
  std::string body;
  for (const char* call : {R"({"index":0,"id":"a","function":{"name":"ls","arguments":"{\"p\""}})",
                           R"({"index":1,"id":"b","function":{"name":"cd","arguments":"{}"}})",
                           R"({"index":0,"function":{"arguments":":1}"}})",
                           R"({"function":{"name":"rm","arguments":{"p":2}}})"}) {
    body += std::string(R"(data: {"choices":[{"delta":{"tool_calls":[)") + call + "]}}]}\n\n";
  }
  std::vector<std::string> calls;
  for (const ToolCall& call : read(body).tool_calls) {
    calls.push_back(call.name + call.arguments);
  }
  EXPECT_THAT(calls, ElementsAre(R"(ls{"p":1})", "cd{}", R"(rm{"p":2})"));
}

TEST_F(Streamed, AServerThatIgnoresStreamIsUnderstood) {
  EXPECT_EQ(read(R"({"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]})").content,
            "hi");
  EXPECT_EQ(problem(), std::nullopt);
}

TEST_F(Streamed, DoneWithoutAFinishReasonIsNoReply) {
  read("data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\ndata: [DONE]\n\n");
  EXPECT_THAT(problem(), Optional(HasSubstr("no finish_reason")));
}

TEST_F(Streamed, AnErrorInMidStreamIsNoReply) {
  read("data: {\"error\":{\"message\":\"engine dead\"}}\n\ndata: [DONE]\n\n");
  EXPECT_THAT(problem(), Optional(HasSubstr("engine dead")));
}

TEST_F(Streamed, AnEndlessLineIsRefused) {
  read("data: " + std::string(SseParser::max_event_bytes, 'x'));
  EXPECT_THAT(problem(), Optional(HasSubstr("limit of 1 MiB")));
}

TEST_F(Streamed, TextFarPastTheBudgetIsCutOff) {
  const Reply reply =
      read(repeated("data: {\"choices\":[{\"delta\":{\"content\":\"word \"}}]}\n\n", 999));
  EXPECT_EQ(reply.finish_reason, Reply::cancelled);
  EXPECT_LT(reply.content.size(), 2100U);
}

TEST(Reply, ReasoningIsNeverTheAnswer) {
  EXPECT_EQ(Reply{.content = "<think>7</think> 8"}.answer(), "8");
  EXPECT_EQ(Reply{.content = "7</think>8"}.answer(), "8");
  EXPECT_EQ(Reply{.content = "\n<think>7"}.answer(), "");
  EXPECT_EQ(Reply{.reasoning = "7"}.answer(), "");
}

TEST(Haystack, OnlyTheCodeItselfCounts) {
  for (const char* right : {"12345", "It is **12345**.", "12,345", "9 or 12345"}) {
    EXPECT_TRUE(states_code(right, "12345")) << right;
  }
  for (const char* wrong : {"", "1234", "123456", "012345", "12354", "1 2 3 4 5"}) {
    EXPECT_FALSE(states_code(wrong, "12345")) << wrong;
  }
}

}  // namespace
}  // namespace quantgate::test

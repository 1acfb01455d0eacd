#include <gmock/gmock.h>

#include "core/errors.hpp"
#include "core/random.hpp"
#include "runners/endpoint/reply_stream.hpp"
#include "runners/endpoint/server_url.hpp"
#include "suites/haystack.hpp"
#include "suites/loops.hpp"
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
    std::vector<std::string> events = parser.feed(stream.substr(0, split));
    for (const std::string& event : parser.feed(stream.substr(split))) {
      events.push_back(event);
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
  ChatRequest request_{.max_tokens = 16};
  ReplyStream stream_{request_};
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

std::optional<Loop> loop_in(const std::string& text, const char* finish_reason) {
  return find_loop({.content = text, .finish_reason = finish_reason});
}

TEST(Loops, AreFoundWithTheirShortestUnit) {
  EXPECT_EQ(loop_in("Paris" + repeated("!", 100), "length").value().unit, "!");
  EXPECT_EQ(loop_in(repeated("\u6F22", 50), "length").value().unit, "\u6F22");
  EXPECT_EQ(loop_in(repeated("!", 100), "length").value().kind, Loop::Kind::flood);
  EXPECT_EQ(loop_in(repeated("Wait, let me check. ", 9), "stop").value().kind, Loop::Kind::cycle);

  const std::string hopping = repeated(" land\n", 9) + repeated(" the", 40) + " and so" +
                              repeated(" the", 40) + repeated(" of", 40);
  EXPECT_EQ(loop_in(hopping, "length").value().kind, Loop::Kind::flood);

  std::string counting;
  for (int step = 1; step < 20; ++step) {
    counting += "Step " + std::to_string(step) + ": check again. ";
  }
  EXPECT_EQ(loop_in(counting, "length").value().kind, Loop::Kind::cycle);
  EXPECT_FALSE(loop_in(counting, "stop"));
}

TEST(Loops, AreNotSeenInProseOrATableRule) {
  const std::string prose = make_haystack(200, 0, Random(1, "prose")).prompt;
  EXPECT_FALSE(loop_in(prose, "length"));
  EXPECT_FALSE(loop_in(prose + "\n|" + repeated("-", 120), "length"));
  EXPECT_FALSE(loop_in("Ha ha ha ha ha!", "stop"));
}

TEST(Loops, SamplingMissesNoRepetitionThatAFullSearchFinds) {
  Random random(1, "loops");
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text;
    while (text.size() < 60) {
      text += repeated(std::string_view("abaabcab").substr(random.below(4), 1 + random.below(4)),
                       1 + random.below(5));
    }
    const size_t min_length = 8 + random.below(16);
    size_t shortest = 0;
    for (size_t period = text.size() / 4; period > 0; --period) {
      const size_t length = std::max(min_length, 4 * period);
      for (size_t at = 0; at + length <= text.size(); ++at) {
        if (text.compare(at, length - period, text, at + period, length - period) == 0) {
          shortest = period;
        }
      }
    }
    ASSERT_EQ(find_repetition(text, min_length).value_or(Repetition{}).period, shortest) << text;
  }
}

}  // namespace
}  // namespace quantgate::test

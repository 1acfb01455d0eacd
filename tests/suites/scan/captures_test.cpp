#include <fmt/core.h>
#include <gmock/gmock.h>

#include <fstream>

#include "core/errors.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "suites/scan/transcripts.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// JSON, with ' for ".
std::string json(std::string_view text) {
  return replace_all(text, "'", "\"");
}

std::string chunk(const std::string& text, const std::string& id = "a", int choice = 0) {
  return json(fmt::format(
      "{{'id':'{}','choices':[{{'index':{},'delta':{{{}}},'finish_reason':{}}}]}}", id, choice,
      text.empty() ? "" : "'content':'" + text + "'", text.empty() ? "'stop'" : "null"));
}

std::string each(const std::vector<std::string>& chunks, const std::string& before,
                 const std::string& after) {
  std::string text;
  for (const std::string& one : chunks) {
    text.append(before).append(json(one)).append(after);
  }
  return text;
}

std::string sse(const std::vector<std::string>& chunks) {
  return each(chunks, "data: ", "\n\n");
}

std::string rows(const std::vector<std::string>& chunks) {
  return each(chunks, "", "\n");
}

class Captures : public testing::Test {
 protected:
  // Each as "PLACE reasoning|content|calls", with "!" and its problem if it has one.
  std::vector<std::string> read(const std::string& content, const std::string& name = "reply.txt",
                                const std::optional<std::string>& field = {}) const {
    std::ofstream(folder / name, std::ios::binary) << content;
    std::vector<std::string> all;
    read_transcripts(folder / name, {field}, [&](const Transcript& one) {
      std::string text = one.number + (one.part.empty() ? "" : "#" + one.part) + " ";
      text += one.reply.reasoning.empty() ? "" : one.reply.reasoning + "|";
      text += one.reply.content;
      for (const ToolCall& call : one.reply.tool_calls) {
        text += "|" + call.name + call.arguments;
      }
      all.push_back(text + (one.problem ? "!" + *one.problem : ""));
    });
    return all;
  }

  TempFolder folder;
  std::vector<std::string> chunks = {chunk("Hel"), chunk("lo"), chunk("")};
  std::string stream = sse(chunks) + "data: [DONE]\n\n";
  std::string response = json(
      "{'choices':[{'message':{'role':'assistant','content':'Hello'},'finish_reason':'stop'}]}");
  std::string headers = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
  std::string meter =
      "\r100  4096    0  4096    0     0   812k      0 --:--:-- --:--:-- --:--:-- 1000k";
  std::string bar = '\r' + std::string(72, '#') + " 100.0%";
  std::string verbose =
      "*   Trying 127.0.0.1:8000...\n> POST /v1/chat/completions HTTP/1.1\r\n> \r\n} [2 bytes "
      "data]\n< HTTP/1.1 200 OK\r\n< \r\n{ [5 bytes data]\n";
};

TEST_F(Captures, OneReplyIsTheSameHoweverItWasSaved) {
  for (const std::string& saved : {
           stream,
           "\xEF\xBB\xBF" + replace_all(stream, "\n", "\r\n"),
           replace_all(stream, "\n", "\r"),
           each(chunks, "data:", "\n"),
           each(chunks, ": ping\nevent: message\nid: 1\ndata: ", "\n\n"),
           each(chunks, "2026-01-02T03:04:05Z data: ", "\n2026-01-02T03:04:05Z\n"),
           headers + each(chunks, "5a\r\ndata: ", "\n\n\r\n") + "0\r\n",
           replace_all(stream, "\"choices\"", "\ndata: \"choices\""),
           "HTTP/1.1 100 Continue\r\n\r\n" + headers + stream,
           verbose + stream + "* Connection #0 to host 127.0.0.1 left intact\n",
           "$ curl -N localhost:8000 \\\n  -d '{\n  \"stream\": true\n}'\n" + stream,
           rows(chunks),
           rows(chunks) + "[DONE]\n",
           sse({chunk("Hel", "a"), chunk("lo", "b"), chunk("", "c")}),
           sse(chunks) + sse({"{'id':'a','choices':[],'usage':{}}", chunk("")}),
           response,
           Json::parse(response).dump_indented(),
           headers + Json::parse(response).dump_indented(),
           verbose + response + "* Connection #0 to host 127.0.0.1 left intact\n",
           json("{'choices':[{'text':'Hello','finish_reason':'length'}]}"),
           rows({"{'choices':[{'text':'Hel','finish_reason':null}]}",
                 "{'choices':[{'text':'lo','finish_reason':'stop'}]}"}),
           rows({"{'response':'Hel','done':false}", "{'response':'lo','done':true}"}),
           rows({"{'message':{'role':'assistant','content':'Hello'},'done':false}",
                 "{'message':{'role':'assistant','content':''},'done':true,'done_reason':'stop'}"}),
           json("{'response':'Hello','done':true}"),
           sse({"{'content':'Hello','stop':false}", "{'content':'','stop':true}"}),
           json("{'object':'response','text':{},'output':[{'type':'message','content':[{'text':"
                "'Hello'}]}]}"),
           sse({"{'type':'response.created'}",
                "{'type':'response.output_text.delta','delta':'Hello'}",
                "{'type':'response.output_text.done','text':'Hello'}",
                "{'type':'response.completed','response':{}}"}),
           sse({"{'type':'message_start'}",
                "{'type':'content_block_delta','delta':{'text':'Hello'}}",
                "{'type':'message_delta','delta':{'stop_reason':'end_turn'}}",
                "{'type':'message_stop'}"}),
           json("{'role':'assistant','content':[{'type':'text','text':'Hel'},{'text':'lo'}]}"),
           json("{'messages':[{'role':'user','content':'Hi'},{'role':'assistant','content':'Hello'}"
                "]}"),
           json("{'custom_id':'a','error':null,'response':{'body':") + response + "}}",
       }) {
    EXPECT_THAT(read(saved), ElementsAre(" Hello")) << saved;
  }
}

TEST_F(Captures, CurlMayWriteItsNotesAtAnyByte) {
  for (const std::string& note : {std::string("{ [300 bytes data]\n"), meter, meter + '\n', bar,
                                  meter + "\n* Connection #0 to host localhost left intact\n"}) {
    for (const std::string& body : {stream, response, rows(chunks)}) {
      for (size_t at = 0; at <= body.size(); ++at) {
        const std::string saved = verbose + body.substr(0, at) + note + body.substr(at);
        ASSERT_THAT(read(saved), ElementsAre(" Hello")) << saved;
      }
    }
  }
}

TEST_F(Captures, StreamsAreToldApartByIdAndChoice) {
  const std::vector<std::string> mixed = {chunk("A"),        chunk("B", "b"), chunk("C", "a", 1),
                                          chunk("a"),        chunk("b", "b"), chunk(""),
                                          chunk("", "a", 1), chunk("", "b")};
  for (const std::string& saved : {sse(mixed), rows(mixed)}) {
    EXPECT_THAT(read(saved), ElementsAre("1 Aa", "2 Bb", "1#choice-1 C"));
  }
  EXPECT_THAT(read(sse({chunk("A"), chunk("B", "b"), chunk(""), "[DONE]", chunk("b", "b"),
                        chunk("", "b"), "[DONE]"})),
              ElementsAre("1 A", "2 Bb"));
  for (const std::string& saved : {stream + stream, headers + response + headers + response}) {
    EXPECT_THAT(read(saved), ElementsAre("1 Hello", "2 Hello"));
  }
  EXPECT_THAT(read(rows(chunks) + rows(chunks)), ElementsAre("1 Hello", "4 Hello"));
  EXPECT_THAT(read(sse({chunk("cut"), "[DONE]"}) + stream),
              ElementsAre("1 cut!its stream has no finish_reason", "2 Hello"));
}

TEST_F(Captures, RowsAreNumberedByLineAndItemsByPlace) {
  const std::string pretty = json("{\n 'text': 'a'\n}\n");
  EXPECT_THAT(read(pretty + pretty), ElementsAre("1 a", "4 a"));
  EXPECT_THAT(read(json("{'text':'a'}{'text':'b'}\n{'text':'c'}")),
              ElementsAre("1 a", "1.2 b", "2 c"));
  EXPECT_THAT(read(json("{'text':'a'}\n"), "one.jsonl"), ElementsAre("1 a"));
  EXPECT_THAT(read(json("[\n" + pretty + ",'b\\\\',null,'c']"), "all.json"),
              ElementsAre("1 a", "2 b\\", StartsWith("3 !"), "4 c"));
  EXPECT_THAT(read(rows({"['a','b']", "['c','d']"}), "pairs.jsonl", "-1"),
              ElementsAre("1 b", "2 d"));
  const std::string long_row = json("{'text':'" + std::string(3 << 20, 'a') + "'}");
  EXPECT_THAT(read("[" + long_row + "," + long_row + "]"), testing::SizeIs(2));
}

TEST_F(Captures, AFieldBringsTheRestOfItsReply) {
  const auto last = [](const std::string& message) {
    return "{'messages':[{'role':'user','content':'Hi'},{'role':" + message + "}]}";
  };
  const std::string call = "'tool_calls':[{'function':{'name':'f','arguments':'{}'}}]";
  EXPECT_THAT(
      read(rows({last("'assistant','reasoning_content':'Hm','content':'a'"),
                 last("'assistant','content':null," + call), last("'assistant'," + call),
                 last("'assistant','content':[{'type':'thinking','thinking':'Hm'},{'text':'a'}]"),
                 last("'tool','content':'a'")}),
           "chat.jsonl", "messages.-1.content"),
      ElementsAre("1 Hm|a", "2 |f{}", "3 |f{}", "4 Hm|a", HasSubstr("not the model's turn")));
  EXPECT_THAT(read(rows({last("'assistant','content':'a'},{'role':'assistant','content':'b'")}),
                   "chat.jsonl", "messages"),
              ElementsAre("1#turn-2 a", "1#turn-3 b"));
  EXPECT_THAT(read(json("{'all':[{'text':'a'},{'text':'b'}]}"), "a.json", "all"),
              ElementsAre(" a", "#choice-1 b"));
  EXPECT_THAT(read(json("{'text':['a','b']}")), ElementsAre(" a", "#choice-1 b"));
  EXPECT_THAT(read(rows({"{'response':null,'error':{'message':'expired'}}",
                         "{'response':{'body':{'error':{'message':'too long'}}}}",
                         "{'response':{'body':" + response + "}}"}),
                   "batch.jsonl", "response.body"),
              ElementsAre(HasSubstr("expired"), HasSubstr("too long"), "3 Hello"));
}

TEST_F(Captures, ARowThatIsTornAnywhereTakesNoOtherWithIt) {
  const std::string good = json("{'text':'a'}\n");
  for (size_t kept = 1; kept < response.size(); ++kept) {
    const std::string torn = response.substr(0, kept);
    ASSERT_THAT(read(fmt::format("{0}\n{1}{1}{0}", torn, good), "rows.jsonl"),
                ElementsAre(StartsWith("1 !line 1"), "2 a", "3 a", StartsWith("4 !line 4")))
        << torn;
  }
  EXPECT_THAT(read(good + "Killed\n" + good), ElementsAre("1 a", HasSubstr("Killed"), "3 a"));
  EXPECT_THAT(read("[" + good, "cut.json"), ElementsAre("1 a", HasSubstr("never closed")));
  EXPECT_THAT(read(sse({chunk("a"), "{'id':'a','cho", chunk("b"), chunk("")})),
              ElementsAre(StartsWith(" ab!line 3")));
  EXPECT_THAT(read(stream + "Internal Server Error"), ElementsAre("1 Hello", StartsWith("2 !")));
  EXPECT_THAT(read("HTTP/1.1 429 Too Many Requests\r\n\r\nwait" + headers + stream),
              ElementsAre(HasSubstr("HTTP 429"), "2 Hello"));
}

TEST_F(Captures, WhatIsNoReplyIsNeverText) {
  for (const std::string& saved : std::vector<std::string>{
           "",
           json("{'error':{'message':'model not found'}}"),
           json("{'object':'error','message':'model not found'}"),
           json("{'detail':'Not Found'}"),
           json("{'object':'chat.completion','choices':[],'usage':{}}"),
           json("{'candidates':[{'finishReason':'STOP'}]}"),
           "<html>\n<body><h1>502 Bad Gateway</h1></body>\n</html>",
           "404 page not found\n",
           "curl: (7) Failed to connect to localhost port 8000\n",
           ": ping\n\n: ping\n\n",
           "data: [DONE]\n",
           headers,
           bar + json("{'error':'busy'}"),
           json("12:00 {'error':{'message':'busy'}}"),
           verbose,
           "HTTP/2 502\r\n\r\n<html>\n</html>",
           sse({"{'token':'a'}"}),
           response.substr(0, 50),
           replace_all(response, "\"", "'"),
           "ChatCompletion(choices=[Choice(finish_reason='stop')])",
           "```\n" + stream + "```\n",
           "I got this:\n```\n" + repeated(stream, 10) + "```\n",
           "```\n" + rows({"{'created_at':'03:04Z','response':'a','done':false}"}),
           Json(Json::Object{{"text", stream}}).dump(),
       }) {
    EXPECT_THAT(read(saved), testing::Contains(HasSubstr("!"))) << saved;
  }
  EXPECT_THAT(read(json("{'output':'a'}"), "reply"), ElementsAre(HasSubstr("--field")));
  EXPECT_THAT(read(json("{'output':'a'}"), "reply.txt", "outptu"),
              ElementsAre(HasSubstr("--field")));
  EXPECT_THAT(read("id,text\n1,a\n", "rows.csv"), ElementsAre(HasSubstr("it is a table")));
}

TEST_F(Captures, AModelsOwnWordsStayText) {
  for (const std::string& text : std::vector<std::string>{
           "A stream looks like this:\n```\n" + headers + stream + "```\n",
           "```json\n" + json("{'text':'a'}") + "\n```\n",
           json("{'task':'shop','done':false,'choices':['a','b']}"),
           json("[{'a':1},{'a':2}]"),
           "* one\n* two\n> a quotation\n",
           "curl -s localhost:8000\n",
           "data:\n  a: 1\n",
           "[1] is the source, and \"text\": is quoted.",
           "Not found in the text.",
           "Well, " + std::string(600, '\0'),
           "Well, " + repeated("\xE2\x80", 300),
       }) {
    EXPECT_THAT(read(text), ElementsAre(" " + text));
  }
}

TEST_F(Captures, PackedFilesAreRefusedByTheirBytes) {
  Random random(1, "bytes");
  std::string noise = "data";
  while (noise.size() < 2000) {
    noise += static_cast<char>(random.next());
  }
  for (const auto& [bytes, says] : std::vector<std::pair<std::string, std::string>>{
           {"\x1F\x8B\x08", "compressed"},
           {"\x28\xB5\x2F\xFD", "compressed"},
           {"\xFD\x37zXZ", "compressed"},
           {"BZh91AY&SY", "compressed"},
           {"PK\x03\x04", "compressed"},
           {"rows.jsonl" + std::string(247, '\0') + "ustar" + '\0', "compressed"},
           {std::string("\xFF\xFE{\0", 4), "UTF-16"},
           {"PAR1\x15", "binary"},
           {noise, "binary"}}) {
    const auto reading = [&, saved = bytes] { read(saved); };
    EXPECT_THAT(reading, testing::ThrowsMessage<UsageError>(HasSubstr(says)));
  }
}

}  // namespace
}  // namespace quantgate::test

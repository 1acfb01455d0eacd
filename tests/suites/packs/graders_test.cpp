// Our graders on replies written out in full, and the type of each failure.

#include <gmock/gmock.h>

#include "core/errors.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/formats.hpp"
#include "tests/support/product.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

Grade grade_text(const Task& task, const std::string& text) {
  return play(task,
              [&](const Json::Array&) { return Reply{.content = text, .finish_reason = "stop"}; });
}

Task first_of(const std::string& pack_name, const std::string& family, Tier tier) {
  const BuiltInPack& pack = *std::ranges::find(built_in_packs(), pack_name, &BuiltInPack::name);
  TaskRandom rng(Random(1, family), tier);
  return std::ranges::find(pack.families, family, &Family::name)->make(rng);
}

TEST(PackGraders, ANumberIsReadWholeAndOnlyWhereItIsTheAnswer) {
  const Task task = number_task("Some facts.", "How many?", 1250);
  for (const auto& [text, miss] : std::vector<std::pair<std::string, Miss>>{
           {"ANSWER: 1,250", Miss::none},
           {"ANSWER: $1,250.00", Miss::none},
           {"Answer:\n1250 boxes", Miss::none},
           {R"(\boxed{1{,}250})", Miss::none},
           {"1000 + 250 = 1250", Miss::none},
           {"ANSWER: 12500", Miss::wrong_answer},
           {"ANSWER: -1250", Miss::wrong_answer},
           {"ANSWER: 1250.5", Miss::wrong_answer},
           {"I get 1250 on the way.\nANSWER: 3", Miss::wrong_answer},
           {"ANSWER: 1250 or 1251", Miss::malformed},
           {"The answer is not 1250.", Miss::malformed},
           {"ANSWER: more than 1250", Miss::malformed},
           {"ANSWER: 1250/2", Miss::malformed},
           {"It may be 1250. I give up.", Miss::malformed},
           {"<think>a</think><think>ANSWER: 1250</think>", Miss::malformed},
           {"Well. <think>ANSWER: 1250", Miss::malformed}}) {
    EXPECT_EQ(name_of(grade_text(task, text).miss), name_of(miss)) << text;
  }
}

TEST(PackGraders, JsonMustBeExactAndTheDifferenceIsNamed) {
  const Task task = json_task("Facts.", "Write it.", Json::parse(R"({"a": [1, {"b": true}]})"));
  EXPECT_TRUE(grade_text(task, R"({"a": [1.0, {"b": true}]})").passed());
  EXPECT_EQ(grade_text(task, R"({"a": [1, {"b": 1}]})").detail, "a[1].b is 1, not true");
  EXPECT_EQ(grade_text(task, R"({"a": ["1", {"b": true}]})").detail, R"(a[0] is "1", not 1)");
  EXPECT_EQ(grade_text(task, R"({"a": [1, {}]})").detail, "a[1].b is missing");
  EXPECT_THAT(grade_text(task, R"({"a": [1, {"b": true}], "c": null})").detail,
              HasSubstr("\"c\" too"));
  for (const std::string& text : Words{R"({"a": [1, {"b": true}])", R"({"a": [1, {"b": true}]}})",
                                       R"({"a": 0, "a": [1, {"b": true}]})",
                                       "```\n{}\n```\n```\n" + task.solution + "\n```"}) {
    EXPECT_EQ(grade_text(task, text).miss, Miss::malformed) << text;
  }
}

TEST(PackGraders, FormatsAreParsedNotMatched) {
  EXPECT_EQ(read_csv("a, b\n\"x,\"\"y\"\"\nz\","), Json::parse(R"([["a","b"],["x,\"y\"\nz",""]])"));
  EXPECT_EQ(read_markdown_table("a | b\n:-- | --:\n1 | x \\| y"),
            Json::parse(R"([["a","b"],["1","x | y"]])"));
  EXPECT_EQ(read_yaml("---\na: {b: [1.10, '1.10', true, ~]}"),
            Json::parse(R"({"a":{"b":[1.1,"1.10",true,null]}})"));
  EXPECT_EQ(read_toml("[[m]]\n[m.l]\nr = 'C:\\x'"), Json::parse(R"({"m":[{"l":{"r":"C:\\x"}}]})"));
  EXPECT_EQ(read_xml("<?xml version='1.0'?><a><![CDATA[x & y]]></a>")["text"], Json("x & y"));
}

TEST(PackGraders, BrokenAndEndlessDocumentsAreRefused) {
  EXPECT_THROW(read_csv("a\"b,c"), DataError);
  EXPECT_THROW(read_markdown_table("| a | b |\n| 1 | 2 |"), DataError);
  EXPECT_THROW(read_xml("<a>x & y</a>"), DataError);
  EXPECT_THROW(read_xml(repeated("<a>", 50'000) + repeated("</a>", 50'000)), DataError);
  EXPECT_THROW(read_xml(repeated("<a>", 15) + "<b/>" + repeated("</a>", 15)), DataError);
  EXPECT_THROW(read_yaml("a: 1\na: 1"), DataError);
  EXPECT_THROW(read_yaml("a: 1\n---\nb: 2"), DataError);
  EXPECT_THROW(read_yaml("&a [*a, *a]"), DataError);
  EXPECT_THROW(read_yaml(repeated("[", 50'000)), DataError);
  EXPECT_THROW(read_toml(repeated("a.", 50'000) + "a = 1"), DataError);
  EXPECT_THROW(read_toml("a = " + repeated("[", 50'000)), DataError);
}

TEST(PackGraders, OpenWritingPassesInAnyWordsButNotAsPadding) {
  const Task task = first_of("instructfollow", "word-count", Tier::easy);
  const std::string word = task.solution.substr(0, task.solution.find(' '));
  EXPECT_TRUE(grade_text(task, "Nobody's seen my well-worn " + word + " today!").passed());
  EXPECT_THAT(grade_text(task, "A " + word + ".").detail, HasSubstr("4 to"));
  EXPECT_FALSE(grade_text(task, repeated(word + " ", 9)).passed());
}

TEST(PackGraders, ADefaultMayBeSpelledOutButNothingMayBeInvented) {
  const Task task = first_of("toolcall", "options", Tier::easy);
  const auto with = [&](const std::string& name, const Json& value) {
    Json::Object arguments = arguments_of(task.solution_calls[0]).members();
    arguments[name] = value;
    Reply reply{.tool_calls = {call_of("search_hotels", arguments)}, .finish_reason = "stop"};
    return play(task, [&](const Json::Array&) { return reply; }).miss;
  };
  EXPECT_EQ(with("min_stars", 1), Miss::none);
  EXPECT_EQ(with("min_stars", Json()), Miss::none);
  EXPECT_EQ(with("min_stars", 4), Miss::wrong_answer);
  EXPECT_EQ(with("view", Json()), Miss::wrong_answer);
  EXPECT_THAT(grade_text(task, "<tool_call>search_hotels(...)").detail, HasSubstr("did not parse"));
}

TEST(PackGraders, TheParserIsSuspectedOnlyOfWhatLooksLikeACall) {
  const Task task = first_of("toolcall", "follow-up", Tier::easy);
  for (const char* call :
       {R"([{"name": "reset_password", "arguments": {}}])", R"([reset_password(id="1")])",
        "<function=reset_password>", R"(<invoke name="reset_password">)",
        "<tool_call>reset_password\n<arg_key>", "reset_password[ARGS]{}",
        "to=functions.reset_password json"}) {
    EXPECT_THAT(grade_text(task, call).detail, HasSubstr("did not parse")) << call;
  }
  const Grade prose = grade_text(task, "Please use `reset_password` with the user's ID: `84d9`");
  EXPECT_EQ(prose.miss, Miss::wrong_answer);
  EXPECT_EQ(prose.detail, "it called no tool");

  Reply reply{.tool_calls = task.solution_calls, .finish_reason = "stop"};
  reply.tool_calls[0].name = "Sofia Petrov";
  const Grade misnamed = play(task, [&](const Json::Array&) { return reply; });
  EXPECT_EQ(misnamed.miss, Miss::malformed);
  EXPECT_THAT(misnamed.detail, HasSubstr("parser"));
  EXPECT_THAT(grade_text(task, "").detail, HasSubstr("parser"));

  reply.tool_calls = {call_of("find_users", {{"name", "Ines"}})};
  EXPECT_THAT(play(task, [&](const Json::Array&) { return reply; }).detail,
              testing::StartsWith(R"(name is "find_users")"));
}

TEST(PackGraders, AToolRefusesWhatCannotBeRightAndLeavesTheGoalOpen) {
  for (const std::string family : {"approval", "refunds"}) {
    Task task = first_of("agent", family, Tier::easy);
    const ToolCall last = task.solution_calls.back();
    Json::Object arguments = arguments_of(last).members();
    arguments["approver"] = "Manager123";
    arguments["cents"] = 0;
    EXPECT_TRUE(task.world->call(last.name, arguments)["error"].is_text()) << family;
    EXPECT_TRUE(play(task, [&](const Json::Array& said) { return solving(task, said); }).passed());
  }
}

TEST(PackGraders, AnAgentMeetsErrorsAndFailsByType) {
  const Task task = first_of("agent", "conflict", Tier::hard);
  std::string results;
  const auto noting = [&](const Json::Array& messages) {
    results += messages.back().dump();
    return solving(task, messages);
  };
  EXPECT_TRUE(play(task, noting).passed());
  EXPECT_THAT(results, testing::AllOf(HasSubstr("503: "), HasSubstr("conflict: ")));

  const auto always = [&](const std::function<std::string(size_t)>& arguments) {
    return play(task,
                [&](const Json::Array& messages) {
                  return Reply{.tool_calls = {{"", "read", arguments(messages.size())}},
                               .finish_reason = "stop"};
                })
        .miss;
  };
  EXPECT_EQ(always([](size_t) { return R"({"counter": "x")"; }), Miss::malformed);
  EXPECT_EQ(always([](size_t) { return R"({"counter": "x"})"; }), Miss::loop);
  EXPECT_EQ(always([](size_t turn) { return fill(R"({"counter": %1})", {turn}); }),
            Miss::out_of_budget);
}

TEST(PackGraders, CodeIsJudgedByWhatItDoes) {
  const Task sums = first_of("cli", "sums", Tier::easy);
  EXPECT_TRUE(
      grade_text(sums, "`cat *.txt | python3 -c 'print(sum(map(int, open(0))))'`").passed());
  EXPECT_TRUE(grade_text(sums, "```console\n$ echo \"  $(($(paste -sd+ *.txt)))\"\n```").passed());
  EXPECT_THAT(grade_text(sums, code_blocks(sums.solution)[0].text + "rm *.txt").detail,
              HasSubstr("changed files has"));
  EXPECT_EQ(grade_text(sums, "```bash\nif then\n```").miss, Miss::malformed);

  const Task search = first_of("bugfind", "search", Tier::medium);
  EXPECT_TRUE(grade_text(search, "from bisect import bisect_left as first_at_least").passed());
  EXPECT_THAT(grade_text(search, "def first_at_least(values, target): return 2").detail,
              HasSubstr("is 2, not "));
  EXPECT_THAT(grade_text(search, "def first_at_least(").detail, HasSubstr("SyntaxError"));
  EXPECT_FALSE(grade_text(search, "import sys; sys.exit(0)").passed());
}

}  // namespace
}  // namespace quantgate::test

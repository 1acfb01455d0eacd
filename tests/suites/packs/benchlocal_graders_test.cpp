// benchlocal's graders, with the faults that its verdicts depend on.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "runners/endpoint/chunk.hpp"
#include "suites/packs/benchlocal/grading.hpp"
#include "suites/packs/benchlocal/json_schema.hpp"
#include "suites/packs/benchlocal/python_text.hpp"
#include "suites/packs/task_random.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using benchlocal::PythonValue;

std::string mode_of(const std::string& scenario, const Reply& reply) {
  benchlocal::check_verifier(Json::parse(scenario));
  return grade({.expected = benchlocal::expected_of(Json::parse(scenario)), .reply = reply})
      .benchlocal_mode;
}

std::string with_assert(const std::string& module, const std::string& rule) {
  return fill(R"({"id": "X", "verifier": {"type": "%1", "asserts": [{"kind": %2}]}})",
              {module, rule});
}

struct Case {
  std::string rule;
  std::string passes;
  std::string fails;
  std::string mode = "verifier_fail";
};

void expect_cases(const std::string& module, const std::vector<Case>& cases) {
  const auto reply = [&](const std::string& text) {
    return module == "tool_call" ? Reply{.tool_calls = {{"", "f", text}, {"", "g", ""}}}
                                 : Reply{.content = text};
  };
  for (const Case& one : cases) {
    EXPECT_EQ(mode_of(with_assert(module, one.rule), reply(one.passes)), "passed") << one.rule;
    EXPECT_EQ(mode_of(with_assert(module, one.rule), reply(one.fails)), one.mode) << one.rule;
  }
}

TEST(BenchlocalGraders, ToolArguments) {
  expect_cases("tool_call",
               {{R"("exact_function_name", "value": "f")", "", "{", "invalid_json"},
                {R"("required_args_present", "args": ["a"])", R"({"a": null})", "[]"},
                {R"("forbidden_args_absent", "args": ["a"])", "{}", R"({"a": 0})"},
                {R"("exact_arg_value", "arg": "a", "value": 1)", R"({"a": 2, "a": true})", "7"},
                {R"("arg_in_enum", "arg": "a", "values": [null, "x"])", "{}", R"({"a": "X"})"},
                {R"re("arg_regex", "arg": "a", "pattern": "^\\{'z': \\[1.0, True], 'b': None}$")re",
                 R"({"a": {"z": [1e0, true], "b": null}})", "{}"},
                {R"("arg_numeric_range", "arg": "a", "min": 3, "max": 3)", R"({"a": NaN})",
                 R"({"a": "3"})"}});
}

TEST(BenchlocalGraders, ToolNamesAndOrder) {
  const Reply two{.tool_calls = {{"", "f", ""}, {"", "g", ""}}};
  for (const auto& [rule, mode] : std::map<std::string, std::string>{
           {R"("function_name_in", "values": ["g"])", "verifier_fail"},
           {R"("required_function_names", "values": ["g", "f"])", "passed"},
           {R"("tool_call_count", "value": 1)", "verifier_fail"},
           {R"("multi_call_order", "expected_names": ["f"])", "passed"},
           {R"("multi_call_order", "expected_names": ["f", "g", "h"])", "verifier_fail"},
           {R"("multi_call_order", "expected_names": ["f", "g", "h"], "dependent": true)",
            "passed"}}) {
    EXPECT_EQ(mode_of(with_assert("tool_call", rule), two), mode) << rule;
    EXPECT_EQ(mode_of(with_assert("tool_call", rule), {.content = "f"}), "wrong_answer");
  }
  EXPECT_EQ(mode_of(with_assert("tool_call", R"("content_regex", "pattern": "^b.c")"),
                    {.content = "a\nb\nc"}),
            "passed");
}

TEST(BenchlocalGraders, Instructions) {
  expect_cases("instruct_follow",
               {{R"("exact_length_words", "value": 3)", "it's é 7", "one two"},
                {R"("max_length_words", "value": 1)", "", "a-b"},
                {R"("min_length_words", "value": 2)", "a_b", "ab"},
                {R"("case_only", "value": "lowercase")", "É a", "A"},
                {R"("case_only", "value": "uppercase")", "é A", "a"},
                {R"("case_only", "value": "titlecase")", "It'S 3Rd Été", "It's Done"},
                {R"("format_regex", "pattern": "\\Aa\\sb\\Z")",
                 "\u00a0a\x1c"
                 "b\n",
                 "a b c"},
                {R"("required_phrase", "value": "Tea")", "Teapot", "tea"},
                {R"("required_phrase_any", "values": ["x", "y"])", "y", "z"},
                {R"("forbidden_phrase", "value": "x")", "X", "x"},
                {R"("required_url_count", "min": 2)", "http://a https://b", "http://a,http://b"},
                {R"("required_section_headers", "headers": ["# A"])", "x\r\n # A ", "## A"},
                {R"("bullet_count", "value": 2)", "- a\n  *\tb\n-c\n- ", "- a"},
                {R"("language", "value": "english")", "plain", "café"}});
}

TEST(BenchlocalGraders, Structure) {
  expect_cases(
      "struct_output",
      {{R"("json_parse_required")", "```json\n[NaN, 1e999, \"\\ud800\"]```", "Here: {}",
        "invalid_json"},
       {R"("json_parse_required")", "-0", "\xEF\xBB\xBF{}", "invalid_json"},
       {R"("exact_json", "value": {"a": [1]})", R"({"a": [true]})", R"({"a": [1], "b": 1})"},
       {R"("exact_json", "value": 9007199254740993)", "9007199254740993", "9007199254740992"},
       {R"("json_schema", "schema": {"prefixItems": [{"const": 1}]})", "[1.0, 2]", "[true]",
        "schema_violation"},
       {R"("jsonpath_assertion", "path": "$.a[1].b", "regex": "^2$")", R"({"a": [0, {"b": 2}]})",
        R"({"a": [0]})", "missing_field"},
       {R"("yaml_parse_required")", "# no\nany: [", "a: 1\n- b", "wrong_structure"},
       {R"("csv_columns", "expected": ["a,\"b", "c"])", "\"a,\"\"b\" , c\r\n1", " a, \"c\"",
        "wrong_structure"},
       {R"("markdown_structure", "headers": ["| a | b |"])", "x\n|A|B|\n\n|:-|- -|", "|a|b|\n|---|",
        "wrong_structure"},
       {R"("format_regex", "pattern": "\\A ")", " a", "a", "wrong_structure"}});
}

TEST(BenchlocalGraders, Fields) {
  expect_cases(
      "data_extract",
      {{R"("field_required", "field": "a.b")", R"({"a": {"b": null}})", "{}", "missing_field"},
       {R"("field_exact_value", "field": "a", "value": "x")", R"({"a": "x"})", R"({"a": "x "})"},
       {R"("field_regex", "field": "a", "pattern": "^1e\\+16$")", R"({"a": 1e16})", R"({"a": 1})"},
       {R"("field_in_set", "field": "a", "values": [1])", R"({"a": 1.0})", R"({"a": 2})"},
       {R"("no_extra_fields", "allowed": ["a"])", "{}", R"({"b": 1})", "extra_fields"}});
}

TEST(BenchlocalGraders, AtomsAreCountedAndThePercentageRoundsHalfToEven) {
  const auto mode = [](const std::string& id, const Json& expected, const Json& answer) {
    return mode_of(fill(R"({"id": "%1", "verifier": {"type": "data_extract"}, "expected": %2})",
                        {id, expected}),
                   {.content = answer.dump()});
  };
  const auto first = [](int count) {
    Json::Object members;
    for (int i = 0; i < count; ++i) {
      members[std::to_string(i)] = i;
    }
    return members;
  };
  EXPECT_EQ(mode("X", first(200), first(169)), "verifier_fail");  // 84.5
  EXPECT_EQ(mode("X", first(13), first(11)), "passed");           // 84.6
  EXPECT_EQ(mode("X", Json::parse(R"({"a": ["x", 2], "b": null})"),
                 Json::parse(R"([{"a": [2.005, " x"]}])")),
            "passed");
  const Json rows = Json::parse(R"([{"name": "a", "n": 1}, {"name": "b", "n": 2}])");
  EXPECT_EQ(
      mode("DE-07", rows,
           Json::parse(R"([{"name": "b"}, {"name": "a", "n": 1}, {"name": "b", "n": 2}, 3])")),
      "passed");
  EXPECT_EQ(mode("X", rows, rows), "verifier_fail");  // benchlocal knows no key to pair them by
}

TEST(BenchlocalGraders, FinalAnswers) {
  const std::string published =
      R"("exact_string", "value": "top_speed=29", "accepted_answers": ["ANSWER: Fast"])";
  expect_cases(
      "reason_math",
      {{published, "ANSWER: 1\nANSWER:  FAST ", "ANSWER: 29\nANSWER: 1", "wrong_answer"},
       {published, "ANSWER: v = 29", "Answer: 29", "wrong_answer"},
       {published, "ANSWER: top speed 295", "ANSWER: 295", "wrong_answer"},
       {R"("exact_string", "value": "a=1; b=X")", "answer: x and 1", "x\nANSWER: 1",
        "wrong_answer"},
       {R"("exact_numeric", "value": 1200)", "3 or 1,200.0", "none", "no_answer_found"},
       {R"("tolerance_numeric", "value": -2, "tolerance": 0.5)", "-1.5", "2", "wrong_answer"},
       {R"("regex_match", "pattern": "^yes$")", "Well\nYES", "yes!", "wrong_answer"}});
  expect_cases("answer_match",
               {{R"("exact_letter", "value": "c")", "A? Final: (C)", "a guess: C", "wrong_answer"},
                {R"("exact_numeric", "value": "1,000")", "ANSWER: 1000", "1000\nANSWER: 5",
                 "wrong_answer"}});
}

TEST(BenchlocalGraders, ReasoningIsGradedWhenNothingElseIsLeft) {
  const std::string scenario =
      with_assert("instruct_follow", R"("required_phrase", "value": "yes")");
  EXPECT_EQ(mode_of(scenario, {.content = "<THINK a>no</think >", .reasoning = "yes"}), "passed");
  EXPECT_EQ(mode_of(scenario, {.content = "<think>yes", .finish_reason = "length"}), "passed");
  EXPECT_EQ(mode_of(scenario, {.content = "<think>yes</think>no", .reasoning = "yes"}),
            "verifier_fail");

  EXPECT_EQ(mode_of(scenario, {.content = "no", .finish_reason = "length"}), "token_limit");
}

TEST(BenchlocalGraders, OddShapesAreReadAsBenchlocalReadsThem) {
  const auto read = [](const std::string& message) {
    Reply reply;
    add_chunk(fill(R"({"choices": [{"message": %1}]})", {message}), 0, reply);
    return reply_from_json(to_json(reply));
  };
  const std::string text = with_assert("instruct_follow", R"("required_phrase", "value": "yes")");
  EXPECT_EQ(mode_of(text, read(R"({"content": [{"text": "yes"}]})")), "verifier_fail");
  EXPECT_EQ(mode_of(text, read(R"({"reasoning_content": "<think>", "reasoning": "yes"})")),
            "passed");
  const std::string call = with_assert("tool_call", R"("required_args_present", "args": ["a"])");
  EXPECT_EQ(mode_of(call, read(R"({"tool_calls": [{"name": "f", "arguments": {"a": 1}}]})")),
            "passed");
  const Reply both = read(
      R"({"tool_calls": [{"arguments": null, "function": {"name": "f", "arguments": {"a": 1}}}]})");
  EXPECT_EQ(mode_of(call, both), "verifier_fail");
  EXPECT_EQ(both.tool_calls.at(0).arguments, R"({"a":1})");
}

TEST(BenchlocalGraders, PatternsArePythonsAndCannotHang) {
  for (const auto& [pattern, text] :
       std::map<std::string, std::string>{{R"((?P<w>\w+) (?P=w))", "été été"},
                                          {R"((?<!a)b(?=c))", "bc"},
                                          {R"((?iu)(?P<id>i)[h-j][^a-])", "İıb"},
                                          {R"(^a{,2}$)", "aa\n"},
                                          {R"([\u00e9[]\v)", "[\v"},
                                          {R"((?u)[^]]\])", "a]"}}) {
    EXPECT_TRUE(Pattern(pattern).is_in(text)) << pattern;
  }
  EXPECT_EQ(mode_of(with_assert("struct_output", R"("format_regex", "pattern": "(a+)+$")"),
                    {.content = repeated("a", 60) + "!", .finish_reason = "stop"}),
            "verifier_fail");
  EXPECT_THROW(PythonValue::parse(repeated("[", 100'000)), DataError);
}

// Debian's copy of the official suite. What we refuse to enforce is left out, and counted.
TEST(BenchlocalGraders, SchemasAgreeWithTheOfficialSuite) {
  size_t agreed = 0;
  for (const auto& file :
       std::filesystem::directory_iterator("/usr/share/json-schema-test-suite/tests/draft7")) {
    // Later drafts, which benchlocal follows, differ on what stands beside a $ref.
    if (!file.is_regular_file() || file.path().stem().string().starts_with("ref")) {
      continue;
    }
    for (const PythonValue& group : PythonValue::parse(read_file(file.path())).items) {
      try {
        benchlocal::check_schema(group.get("schema"));
      } catch (const DataError&) {
        continue;
      }
      for (const PythonValue& test : group.get("tests").items) {
        EXPECT_EQ(!benchlocal::find_violation(group.get("schema"), test.get("data")),
                  test.get("valid").number == 1)
            << file.path() << ": " << test.get("description").text;
        ++agreed;
      }
    }
  }
  EXPECT_GT(agreed, 280U);
  const PythonValue tree = PythonValue::parse(R"({"$ref": "#/$defs/t", "$defs": {"t":
      {"type": "array", "items": {"$ref": "#/$defs/t"}}}})");
  EXPECT_EQ(benchlocal::find_violation(tree, PythonValue::parse("[[], [[1]]]")),
            "1 breaks \"type\"");
}

}  // namespace
}  // namespace quantgate::test

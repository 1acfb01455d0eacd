#include <gmock/gmock.h>

#include <atomic>

#include "core/files.hpp"
#include "core/text.hpp"
#include "reports/escape.hpp"
#include "reports/formats.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Reports : public testing::Test {
 protected:
  std::string written(const RunRecord& record, const std::string& name) const {
    write_file_atomically(folder / "run.json", to_json(record).dump());
    const Finished run = run_quantgate({"report", folder / "run.json", "--out", folder / name});
    EXPECT_EQ(run.exit_code, exit_code(record.verdict())) << run.err;
    EXPECT_EQ(run.out, "");
    return folder / name;
  }

  std::string page(const RunRecord& record) const {
    return page_in_chromium(written(record, "run.html"));
  }

  static RunRecord planted(const std::string& fault, const std::string& glob) {
    return run_recorded({"probe", "--backend", "emulated", "--plant", fault, "--only", glob})
        .record;
  }

  static RunRecord saved(const std::string& name) {
    return load_record(fixture_path("runs/schema-1-" + name + ".json"));
  }

  TempFolder folder;
};

RunRecord with_verdicts(const std::vector<Verdict>& verdicts) {
  RunRecord record{.command = "audit"};
  for (const Verdict verdict : verdicts) {
    record.checks.push_back({.id = std::string(name_of(verdict)),
                             .observed_in_full = true,
                             .judgement = {verdict, "its summary"}});
  }
  return record;
}

const std::string right_to_left = {'\xE2', '\x80', '\xAE'};  // U+202E

std::string hostile_text(const std::string& url) {
  return "</pre></dd></text>]]><script>document.title='ran'</script><img src='" + url +
         "/x'>\" onload=\"x\n```\n# heading\n![i](" + url + "/y) @everyone #12 | cell | `<b>` " +
         std::string("\0\x01\x1b[2J\r\xff\xEF\xBF\xBF", 11) + right_to_left +
         "\n::error::x ##[error] ";
}

// The same text in every place that a server, a model or a file can reach.
RunRecord hostile_record(const std::string& text) {
  using Object = Json::Object;
  const Lines lines = {text, "::error::x", "row " + text};
  RunRecord record{.command = "audit",
                   .options = {{{"model", {text}}}},
                   .tool_version = text,
                   .started_at = text,
                   .environment = {{text, text}},
                   .target = {{text, {text, text}}},
                   .error = text};
  record.observations.by_key[text] = Object{
      {"request", Object{{"messages", Json::Array{Object{{"role", text}, {"content", text}}}}}},
      {"reply", Object{{"content", text + text}, {"reasoning", text}, {"finish_reason", text}}}};
  for (const Verdict verdict : {Verdict::fail, Verdict::pass}) {
    record.checks.push_back(
        {.id = text,
         .observed_in_full = true,
         .judgement = {verdict,
                       text,
                       {{text, 2}, {"score", 0.5}},
                       {{text, {1, text}}},
                       {.cause = text,
                        .table = lines,
                        .figure = lines,
                        .warnings = lines,
                        .observation = text,
                        .unit = text,
                        .scenarios = Json::Array(),
                        .first_wrong_row = Object(),
                        .by_depth = std::vector<NeedlesAtLength>{{text}},
                        .arms = std::vector<ArmRow>{{.name = text, .cause = text}}},
                       text}});
  }
  return record;
}

TEST_F(Reports, JUnitIsValidAndCountsEachVerdict) {
  const std::string path =
      written(with_verdicts({Verdict::pass, Verdict::measured, Verdict::skipped,
                             Verdict::inconclusive, Verdict::error, Verdict::fail}),
              "run.xml");
  expect_valid_junit(path);
  EXPECT_EQ(xpath(path,
                  "concat(//testsuite/@tests, //testsuite/@failures, //testsuite/@errors, "
                  "//testsuite/@skipped, count(//failure), count(//error))"),
            "612112");
  EXPECT_THAT(xpath(path, "string(//failure)"), HasSubstr("rerun: quantgate audit --only fail"));
}

TEST_F(Reports, JUnitIsRedWheneverTheRunIs) {
  RunRecord partial = with_verdicts({Verdict::pass});
  partial.checks[0].observed_in_full = false;
  RunRecord stopped = with_verdicts({Verdict::pass});
  stopped.error = "the server went away";
  for (const RunRecord& record : {partial, stopped, with_verdicts({Verdict::skipped})}) {
    EXPECT_EQ(xpath(written(record, "run.xml"), "count(//error)"), "1");
  }
}

TEST_F(Reports, EverySavedRunOpensInEveryFormat) {
  for (const char* name : {"audit", "compare", "packs", "probe"}) {
    const RunRecord record = saved(name);
    expect_valid_junit(written(record, "run.xml"));
    for (const char* file : {"run.xml", "run.md", "run.html"}) {
      EXPECT_THAT(read_file(written(record, file)), HasSubstr(record.checks.back().id)) << name;
    }
  }
}

TEST_F(Reports, MarkdownGivesTheValueTheBoundTheCauseAndTheCommand) {
  const std::string html =
      markdown_as_html(written(planted("scale-swizzle", "kv-write/nvfp4/scale-map"), "run.md"));
  EXPECT_THAT(html, testing::StartsWith("<h2>FAIL: quantgate probe</h2>"));
  EXPECT_THAT(html, AllOf(HasSubstr("Cause: <code>v-scale-swizzle</code>"),
                          testing::ContainsRegex("rel_l2</code> is <strong>0.3.*its bound 0.1"),
                          HasSubstr("--only kv-write/nvfp4/scale-map")));
}

TEST_F(Reports, MarkdownFitsAComment) {
  RunRecord record = with_verdicts(std::vector(3000, Verdict::fail));
  const std::string text = render_markdown(record);
  EXPECT_LE(text.size(), 60'000U);
  EXPECT_THAT(text, AllOf(HasSubstr("3000 fail"), HasSubstr("left out for length")));
}

TEST_F(Reports, MarkdownTextReadsAsItWasWritten) {
  for (const char* text : {"# a *b* _c_ ~~d~~ [e](f) <g> &amp; \\", "- a", "1. a", "2) a", "> a",
                           "---", "+ a", "a `b` c", "www.a.b :smile: $a$ a@b.c", "    code"}) {
    write_file_atomically(folder / "text.md", markdown_text(text));
    const std::string html =
        replace_all(replace_all(markdown_as_html(folder / "text.md"), "<code>", ""), "</code>", "");
    EXPECT_EQ(html, "<p>" + markup_text(trim(text)) + "</p>\n");
  }
}

TEST_F(Reports, HostileTextStaysText) {
  std::atomic<int> requests = 0;
  const FakeServer bait({.response = [&](const RawRequest&) {
    ++requests;
    return RawResponse{404, ""};
  }});
  const RunRecord record = hostile_record(hostile_text(bait.url()));

  const std::string xml = written(record, "run.xml");
  expect_valid_junit(xml);
  EXPECT_THAT(xpath(xml, "string(//failure/@message)"), HasSubstr("]]><script>"));
  for (const std::string& html : {page(record), markdown_as_html(written(record, "run.md"))}) {
    EXPECT_THAT(html, HasSubstr("&lt;script&gt;"));
    for (const char* markup : {"<script", "<img", "<a ", "<b>`", "<h1>heading", "<title>ran"}) {
      EXPECT_THAT(html, Not(HasSubstr(markup)));
    }
  }
  EXPECT_EQ(requests, 0);
  for (const char* file : {"run.txt", "run.md", "run.html"}) {
    const std::string text = read_file(written(record, file));
    EXPECT_EQ(text, to_valid_utf8(text));
    EXPECT_EQ(text.find_first_of(std::string("\0\x01\x1b\r", 4)), std::string::npos) << file;
    EXPECT_THAT(text, Not(HasSubstr(right_to_left)));
  }
  const std::string log = read_file(folder / "run.txt");
  EXPECT_THAT(log, AllOf(Not(HasSubstr("##[")), Not(testing::ContainsRegex("\n *::"))));
}

TEST_F(Reports, ThePageIsLightOrDarkAndLoadsNothing) {
  const std::string path = written(saved("compare"), "run.html");
  EXPECT_GT(page_brightness(path, false), 200);
  EXPECT_LT(page_brightness(path, true), 50);
  const std::string html = read_file(path);
  for (const char* reference : {"src=", "url(", "@import", "href=\"h", "href='", "<script"}) {
    EXPECT_THAT(html, Not(HasSubstr(reference)));
  }
}

TEST_F(Reports, DrawsTheScaleMap) {
  const std::string html = page(planted("scale-swizzle", "kv-write/nvfp4/scale-map"));
  EXPECT_THAT(html, HasSubstr(R"(<th>0</th><td class="t0">t0 g0</td><td class="t0">t0 g1</td>)"));
  EXPECT_THAT(html, HasSubstr(R"(<td class="t0">t0 g0</td><td class="t1 moved">t1 g0</td>)"));
}

TEST_F(Reports, DrawsTheMask) {
  const RunRecord record = planted("window-plus-one", "attention/nvfp4/mask");
  size_t wrongly_seen = 0;
  for (const std::string& line : record.checks[0].judgement.evidence.figure.value()) {
    wrongly_seen += line.starts_with("row") ? occurrences(line, "+") : 0;
  }
  ASSERT_GT(wrongly_seen, 0U);
  EXPECT_EQ(occurrences(page(record), R"(<td class="wrong">+</td>)"), wrongly_seen);
}

TEST_F(Reports, DrawsNeedlesByDepthAndLength) {
  const auto is_long = [](const Question& question) { return question.tokens > 1500; };
  const std::string html =
      page(expect_verdict("needle/recall", Verdict::fail, "lost", missing_when(is_long)).record);
  EXPECT_EQ(occurrences(html, R"(<td class="wrong">0/2</td>)"), 5U);
  EXPECT_THAT(html, HasSubstr(R"(<th>95%</th><td class="right">2/2</td>)"));
  EXPECT_THAT(html, HasSubstr("<dt>expected</dt>"));
}

TEST_F(Reports, DrawsDriftAndPacks) {
  EXPECT_THAT(page(saved("compare")), AllOf(HasSubstr(R"(<figure class="drift">)"),
                                            HasSubstr(R"(<line class="threshold")")));
  const RunRecord packs = saved("packs");
  EXPECT_EQ(occurrences(page(packs), R"(<line class="range")"),
            std::ranges::count_if(packs.checks, [](const CheckRow& check) {
              return check.judgement.metrics.contains("score");
            }));
}

TEST_F(Reports, MarksTheLoopInATranscript) {
  const Answer looping{.content = "It is blue. " + repeated("Wait, no. ", 60),
                       .finish_reason = "length"};
  const std::string html =
      page(expect_verdict("termination/short-answers", Verdict::fail, "loops", replying(looping))
               .record);
  EXPECT_THAT(html, testing::ContainsRegex("<dd>It is blue.? ?<mark>[. ]*Wait, no. Wait, no."));
}

TEST_F(Reports, TheFirstScreenSaysWhatItWasAndWhatToDo) {
  const std::string html = page(saved("compare"));
  EXPECT_THAT(html.substr(0, html.find("</header>")),
              AllOf(HasSubstr("Do not ship"), HasSubstr("<dt>Engine</dt><dd>llama.cpp"),
                    HasSubstr("<dt>GPU</dt><dd><i>not known"), HasSubstr("<b>decode-path</b>"),
                    HasSubstr("--format bug-report")));
}

TEST_F(Reports, FailuresWithOneCauseAreOneCard) {
  RunRecord record = with_verdicts(std::vector(5, Verdict::fail));
  record.checks[0].judgement.evidence.cause = record.checks[2].judgement.evidence.cause = "gain";
  record.checks[1].judgement.evidence.cause = "window";
  const std::string html = page(record);
  EXPECT_EQ(occurrences(html, "<article"), 4);
  EXPECT_EQ(occurrences(html, "usual fix"), 2);
  EXPECT_THAT(html, HasSubstr("1 more check fails with this cause"));
}

TEST_F(Reports, AGateSetsCostBesideGain) {
  RunRecord arm = with_verdicts(std::vector(3, Verdict::pass));
  arm.checks[0].id = "reference/server";
  arm.checks[0].judgement.metrics["ratio"] = 1.04;
  arm.checks[1].id = "speed/single";
  arm.checks[1].judgement.metrics["decode_tokens_per_second"] = 61;
  arm.checks[2].id = "speculation/acceptance";
  arm.checks[2].judgement.metrics["acceptance"] = 0.7;
  RunRecord gate = with_verdicts({Verdict::pass, Verdict::measured});
  gate.command = "gate";
  gate.checks[0].id = "arm/fp8";
  gate.checks[1].judgement.evidence.arms = {
      ArmRow{.name = "fp8", .verdict = "pass", .capacity_gain = 2}};
  gate.observations.by_key["arm/fp8"] = Json::Object{{"run", to_json(arm)}};
  EXPECT_THAT(render_markdown(gate), HasSubstr(R"(| fp8 | pass | 1\.04x | 61 | 2\.00x | 70% |)"));
  EXPECT_THAT(render_html(gate), HasSubstr("<dt>tested</dt><dd>the maths, speed, speculation<"));
}

TEST_F(Reports, AGateShowsItsArms) {
  const RunRecord arm = saved("compare");
  RunRecord gate = with_verdicts({Verdict::fail, Verdict::measured});
  gate.command = "gate";
  gate.checks[0].id = "arm/graphs";
  gate.checks[1].judgement.evidence.arms = {
      ArmRow{.name = "graphs", .verdict = "fail", .kl = 0.25}};
  gate.observations.by_key["arm/graphs"] = Json::Object{{"run", to_json(arm)}};
  EXPECT_THAT(page(gate), AllOf(HasSubstr(R"(<th>graphs</th><td class="fail">fail</td><td>0.2500)"),
                                HasSubstr(R"(<figure class="drift">)")));
  EXPECT_THAT(read_file(written(gate, "run.md")), HasSubstr("FAIL `drift/cost` in `arm/graphs`"));
  EXPECT_EQ(xpath(written(gate, "run.xml"), "count(//testsuite[@name='arm/graphs']/testcase)"),
            std::to_string(arm.checks.size()));
  run_quantgate({"report", folder / "run.json", "--format", "bug-report", "--out", folder / "bug"});
  EXPECT_THAT(read_file(folder / "bug/issue.md"), HasSubstr("decode-path"));
}

}  // namespace
}  // namespace quantgate::test

#include "suites/detector/detector.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/files.hpp"
#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/detector/repetition.hpp"
#include "tests/support/fake_model.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

Symptom symptom_of(const std::string& text, const char* finish_reason = "length") {
  return classify({.content = text, .finish_reason = finish_reason});
}

std::string kind_of(const std::string& text, const char* finish_reason = "length") {
  return words_for(symptom_of(text, finish_reason).kind);
}

template <class Make>
std::string lines(size_t count, Make make) {
  std::string text;
  for (size_t i = 1; i <= count; ++i) {
    text += make(i) + "\n";
  }
  return text;
}

TEST(Detector, NamesALoopsShortestUnitAndWhereItBegan) {
  const std::string start = prose(300) + "\n";
  const Symptom flood = symptom_of(start + repeated("!", 900));
  EXPECT_EQ(flood.describe(),
            fmt::format(R"(token flood from byte {} of the answer: repeats "!" 900 times)",
                        start.size()));
  EXPECT_EQ(symptom_of(repeated("漢", 50)).unit, "漢");
  const std::string paragraph = prose(700, 2) + "\n";
  const Symptom cycle = symptom_of(start + repeated(paragraph, 5));
  EXPECT_EQ(cycle.kind, Ending::verbatim_cycle);
  EXPECT_EQ(cycle.unit.size(), paragraph.size());
}

TEST(Detector, AFloodMayHopFromTokenToToken) {
  EXPECT_EQ(kind_of(repeated(" land\n", 9) + repeated(" the", 40) + " and so" +
                    repeated(" the", 40) + repeated(" of", 40)),
            "token flood");
}

TEST(Detector, CountingIsALoopOnlyIfItNeverEnds) {
  const std::string steps =
      lines(20, [](size_t i) { return fmt::format("Step {}: check it again.", i); });
  EXPECT_EQ(kind_of(steps), "near-verbatim cycle");
  EXPECT_EQ(kind_of(steps, "stop"), "answered");
}

TEST(Detector, RecycledSentencesAreALoopInAnyOrder) {
  Random random(1, "recycled");
  const std::vector<std::string> few = filler_sentences(100, random);
  const std::string shuffled = lines(150, [&](size_t) { return random.pick(few); });
  EXPECT_EQ(kind_of(shuffled, "stop"), "near-verbatim cycle");
  const std::string thinned =
      lines(100, [&](size_t i) { return random.pick(few) + " " + prose(10, i + 1); });
  EXPECT_EQ(kind_of(thinned, "stop"), "interspersed cycle");
}

TEST(Detector, ALoopInChineseNeedsNoSpaces) {
  EXPECT_EQ(kind_of(repeated("让我再想一想这个问题的答案。", 40)), "verbatim cycle");
}

TEST(Detector, GarbageIsToldFromTranslation) {
  EXPECT_EQ(kind_of(prose(50) + " ation中ный한국ที่ist件ниеال다ing्रह的ов는ción"), "garbage");
  EXPECT_EQ(kind_of(prose(50) + repeated("a\xFF", 12)), "garbage");
  EXPECT_EQ(
      kind_of(
          "Russian: привет. Chinese: 你好. Korean: 안녕. Thai: สวัสดี. Hebrew: שלום. Greek: γεια. "
          "Arabic: مرحبا. Hindi: नमस्ते. Japanese: こんにちは世界.",
          "stop"),
      "answered");
}

TEST(Detector, ASpecialTokenLeaksUnlessItIsQuoted) {
  EXPECT_EQ(kind_of("Paris.<|im_end|>", "stop"), "leaked special token");
  EXPECT_EQ(kind_of("A turn ends with `<|im_end|>`:\n```\nhi<|im_end|>\n```", "stop"), "answered");
}

TEST(Detector, AnyTokenizersControlTokensLeak) {
  for (const char* text :
       {"Paris.<|vision_pad|> is", "<pad>", "<pad><unk><eos><pad>", "It is [PAD151935] so",
        "Paris.</s>", "Paris.<eos>", "<\uFF5Cplace\u2581holder\u2581no\u25817\uFF5C>",
        "So <turn|> it is", "Yes [/INST] no", "a <SPECIAL_12> b",
        "<ctrl94> <img> <ctrl3><audio_soft_token>", "so <unk> <unk> it"}) {
    EXPECT_EQ(kind_of(text, "stop"), "leaked special token") << text;
  }
  EXPECT_EQ(kind_of("\x01\x02\x05\x03\x01\x04", "stop"), "garbage");
}

TEST(Detector, PiecesOfAVocabularyAreNoText) {
  for (const char* text :
       {"TheĠcatĠsatĠdown.", "The▁cat▁sat▁down.", "One.ĊĊTwo and three.ĊFour",
        R"({"note":"itĠwasĠseenĠto"})", "The Ġcat Ġsat Ġdown Ġon Ġthe Ġmat Ġand Ġthen Ġslept",
        "It is <0xEC><0x95><0x88><0x0A> so", "ä½łå¥½ï¼Įä¸ĸçķĮ",
        "Itâ€™s a cafÃ©, nâ€™est-ce pas, trÃ¨s bien"}) {
    EXPECT_EQ(kind_of(text, "stop"), "undecoded tokens") << text;
  }
}

TEST(Detector, ScatteredBrokenCharactersAreFoundAndOneAtTheCutIsNot) {
  EXPECT_EQ(kind_of("등불을 가\uFFFD왔습니다. " + prose(200) + " 나무 \uFFFD자를", "stop"),
            "broken characters");
  EXPECT_EQ(kind_of("등불을 가져왔습니다. 나무 의\uFFFD\uFFFD"), "cut short in mid-answer");
}

TEST(Detector, ScrapsOfAnotherScriptAreStrayUnlessTheRequestHasThem) {
  const Reply reply{.content = prose(40) + " time.Se极 and" + " the极 rest " + prose(40, 2),
                    .finish_reason = "stop"};
  EXPECT_EQ(classify(reply).kind, Ending::stray_tokens);
  EXPECT_EQ(classify(reply, Json::Object{{"prompt", "What is 极?"}}).kind, Ending::answered);
}

TEST(Detector, TextThatOnlyLooksUndecodedIsLeftAlone) {
  for (const char* text :
       {"Il-Ġimgħa, Ġanni u Ġużeppi marru Ċirkewwa. ĠUNJU u Ġwann ġew mill-Ġermanja.",
        "a = blend<0x1F>(a, b); b = blend<0x0F>(b, c); c = blend<0x3F>(c, d); Mask<0x07>::all();",
        "Load: ▁▁▂▃▅▁▁▇", "GPT-2 splits it as `TheĠcatĠsatĠdown`.",
        "It shows as \"\uFFFD\", and again as \"\uFFFD\" there.",
        "«\u00A0été\u00A0», «\u00A0café\u00A0», «\u00A0thé\u00A0», «\u00A0blé\u00A0»",
        "Çıktı, çığ, Çıkış, Çırak, Çınar", "BERT puts [CLS] first, and [MASK] or [SEP] later.",
        "Write <s>old</s> new, or a <|> b.", "<br>", "It is <|begin_of_box|>42<|end_of_box|>.",
        "用Python写了一个HTTP服务，再用Docker部署到AWS上，最后用Nginx做代理，整个过程很顺利。",
        "Water is 水, fire is 火, and a tree is 木.", "A 5 μm gap and a 3 kΩ load at Δt."}) {
    EXPECT_EQ(symptom_of(text, "stop").describe(), "answered") << text;
  }
}

TEST(Detector, NamesHowAReplyWithNoAnswerEnded) {
  EXPECT_EQ(kind_of("<think>So far"), "budget spent with no answer");
  EXPECT_EQ(kind_of("<think>So far", "stop"), "stop in mid-reasoning");
  EXPECT_EQ(kind_of(" \n", "stop"), "empty output");
  EXPECT_EQ(kind_of("It is", "repetition"), "verbatim cycle");
}

std::string base64_of_sparse_bytes() {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  Random random(1, "base64");
  std::string text;
  for (size_t i = 0; i < 20'000; ++i) {
    text += i % 5000 > 3000 ? 'A' : random.pick(digits);
  }
  return text + "Qw==";
}

std::string chinese_prose() {
  const std::vector<std::string> words = {
      "清晨",     "老人",   "沿着河岸", "慢慢地", "走向", "市场",   "孩子们",   "在院子里", "读书",
      "远处的山", "被云雾", "遮住了",   "母亲",   "想起", "去年的", "那场大雪", "用Python", "写了"};
  Random random(1, "chinese");
  return lines(300, [&](size_t) {
    return join({random.pick(words), random.pick(words), "，", random.pick(words),
                 random.pick(words), "。"},
                "");
  });
}

TEST(Detector, HealthyTextThatRepeatsIsLeftAloneLiveAndWhole) {
  const std::map<std::string, std::string> texts = {
      {"prose", prose(20'000) + "\n" + repeated("-", 120)},
      {"code", read_file(source_path("tests/probes/unlisted_faults_test.cpp"))},
      {"tests",
       lines(80,
             [](size_t i) {
               return fmt::format(
                   "def test_{0}():\n    cache = Cache()\n    assert cache.get({0}) is None\n", i);
             })},
      {"table",
       "| a | b |\n|---|---|\n" +
           lines(300, [](size_t i) { return fmt::format("| row {} | not tested yet |", i); })},
      {"base64", base64_of_sparse_bytes()},
      {"zeros", "[" + repeated("0, ", 1500) + "0]"},
      {"records", "[\n" +
                      lines(200,
                            [](size_t i) {
                              return fmt::format(R"(  {{"id": {}, "note": "all is well here"}},)",
                                                 i);
                            }) +
                      "]"},
      {"contents", lines(40,
                         [](size_t i) {
                           return fmt::format("Chapter {} {} {}", i, repeated(".", 60), 9 * i);
                         })},
      {"chinese", chinese_prose()}};
  for (const auto& [name, text] : texts) {
    for (const char* finish_reason : {"stop", ""}) {
      EXPECT_EQ(symptom_of(text, finish_reason).describe(), "answered") << name;
    }
    LiveWatch watch;
    for (size_t size = 0; size < text.size(); size += 500) {
      ASSERT_FALSE(watch.look({.content = text.substr(0, size)})) << name << " at " << size;
    }
  }
}

TEST(Detector, DataThatIsNeverClosedIsALoop) {
  EXPECT_EQ(kind_of("[" + repeated("0, ", 1500)), "verbatim cycle");
}

TEST(Detector, FindsAnyUnitThatIsRepeatedEnough) {
  Random random(1, "units");
  for (int trial = 0; trial < 3000; ++trial) {
    std::string unit;
    for (size_t length = 1 + random.below(60); unit.size() < length;) {
      unit += random.pick(std::string_view("abc "));
    }
    const std::string run = repeated(unit, 5 + 64 / unit.size());
    const std::string text = prose(random.below(30), trial) + run + "#";
    size_t covered = 0;
    for (const Repetition& found : find_repetitions(text)) {
      ASSERT_EQ(text.substr(found.start, found.length - found.period),
                text.substr(found.start + found.period, found.length - found.period));
      covered += found.length;
    }
    ASSERT_GE(covered, run.size() * 3 / 4) << text;
  }
}

}  // namespace
}  // namespace quantgate::test

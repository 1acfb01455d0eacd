// Faults with narrow triggers. Each must fail its check, have its trigger named, and get a script
// that tells the faulty server from a sound one.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>

#include "core/text.hpp"
#include "tests/support/bug_reporting.hpp"

namespace quantgate::test {
namespace {

using namespace std::chrono_literals;

struct NarrowFault {
  std::string name;
  std::string check;
  std::string trigger;  // a pattern
  std::function<bool(const Question&)> fires;
  Change spoil;
  Engine engine = {.name = "vllm", .gathering = 3ms};
  Arguments flags;
};

std::ostream& operator<<(std::ostream& out, const NarrowFault& fault) {
  return out << fault.name;
}

bool always(const Question& /*question*/) {
  return true;
}

bool streams(const Question& question) {
  return question.body["stream"] == Json(true);
}

bool has_tools(const Question& question) {
  return !question.body["tools"].is_null();
}

bool by_chance(const Question& question, double rate) {
  return Random(1, question.prompt + question.body["seed"].dump()).uniform() < rate;
}

// After so many words.
Change going_on_with(const std::string& text, const std::function<int64_t(const Question&)>& kept) {
  return [=](const Question& question, Answer& answer) {
    std::vector<std::string> words = words_of(answer.content);
    if (const int64_t count = std::max<int64_t>(kept(question), 0); count < std::ssize(words)) {
      words.resize(count);
      answer.content = join(words, "") + text;
    }
  };
}

Change after_words(int64_t count, const std::string& text) {
  return going_on_with(text, [=](const Question&) { return count; });
}

std::string soup() {
  return " ation中ный한국ที่ist件ниеال다ing्रह的ов는ción 語яв어ไทยor的ть는";
}

Change flooding() {
  return replying({.content = repeated("!", 300), .finish_reason = "length"});
}

Change looping_on(const std::string& unit) {
  return replying({.content = repeated(unit, 40), .finish_reason = "length"});
}

void lose_the_context(const Question& /*question*/, Answer& answer) {
  answer.content = "I see nothing of the kind in what you sent.";
}

void leak_a_neighbour(const Question& question, Answer& answer) {
  answer.content += " " + needle_in(question.others.front());
}

void empty_the_arguments(const Question& /*question*/, Answer& answer) {
  for (ToolCall& call : answer.tool_calls) {
    call.arguments = "{}";
  }
}

void break_characters(const Question& question, Answer& answer) {
  Random random(1, question.prompt);
  for (size_t at = 0; at < answer.content.size(); ++at) {
    if ((answer.content[at] & 0xF0) == 0xE0 && random.below(100) == 0) {
      answer.content.replace(at, 3, "\uFFFD");
    }
  }
}

Engine with_batches() {
  return {.name = "vllm", .step = 1ms, .gathering = 40ms};
}

Engine with_a_pool() {
  return {.name = "vllm",
          .step = 10ms,
          .tells = {{"num_gpu_blocks", "2000"}},
          .pool_tokens = 32000,
          .gathering = 30ms};
}

constexpr const char* pairs = "traffic/pairs";
constexpr const char* short_answers = "termination/short-answers";

std::vector<NarrowFault> kinds_of_fault() {
  return {
      {"ToolsAndStreaming", pairs, "only with tools and streaming, [0-9]+ of [0-9]+ against 0 of",
       [](const Question& q) { return has_tools(q) && streams(q); }, empty_the_arguments},
      {"ParallelCallsInAStream", pairs, "only with parallel tool calls and streaming,",
       [](const Question& q) { return streams(q) && q.holds("twice"); },
       [](const Question&, Answer& answer) { answer.tool_calls.pop_back(); }},
      {"BlanksUnderASchema", pairs, "token flood only with a JSON schema,",
       [](const Question& q) {
         return !q.body["response_format"]["json_schema"].is_null() && by_chance(q, 0.5);
       },
       replying({.content = R"({"code":)" + repeated("\n\n", 200), .finish_reason = "length"})},
      {"PenaltiesAndLogprobs", pairs,
       "nan logprobs only with presence and frequency penalties and logprobs,",
       [](const Question& q) { return q.body["presence_penalty"].if_number() > 0; },
       [](const Question&, Answer& answer) { answer.best = NAN; }},
      {"TheSecondChoice", pairs, "only with sampling and n = 2,", always,
       [](const Question&, Answer& answer) { answer.second_choice = "<pad><pad><pad>"; }},
      {"AStopStringInAStream", pairs, "ignored stop only with a stop string and streaming,",
       [](const Question& q) { return streams(q) && q.holds("#END#"); },
       [](const Question&, Answer& answer) { answer.content += " #END#"; }},
      {"WholeRepliesToASystemPrompt", pairs, "only with a system prompt, without streaming,",
       [](const Question& q) { return !streams(q) && q.earlier.starts_with("You are"); },
       flooding()},
      {"BatchesOfThree", pairs, "only in batches of 3, ",
       [](const Question& q) { return q.others.size() == 2; }, flooding(), with_batches()},
      {"BesideStructuredOutput", pairs, "in batches of 2.*beside a request with JSON mode",
       [](const Question& q) {
         const auto is_json = [](const std::string& prompt) {
           return prompt.find("JSON") != std::string::npos;
         };
         return !is_json(q.prompt) && std::ranges::any_of(q.others, is_json);
       },
       flooding(), with_batches()},
      {"APosition", "traffic/long-replies", "only from position 2,049, ", always,
       going_on_with(" " + prose(200, 77), [](const Question& q) { return 2048 - q.tokens; })},
      {"OneCharacterInAHundred", "traffic/scripts",
       "broken characters only with (Chinese|Korean|Hindi) text .or", always, break_characters},
      {"ByteMarkers", short_answers, "undecoded tokens even in a plain request alone", always,
       [](const Question&, Answer& answer) {
         answer.content = replace_all(answer.content, " ", "Ġ");
       }},
      {"AfterAnAbort", "isolation/abort",
       "another request's code only .*when another request hangs up",
       [](const Question& q) { return !q.aborted.empty(); },
       [](const Question& q, Answer& answer) { answer.content += " " + needle_in(q.aborted); },
       paced({.name = "vllm"})},
  };
}

// Each is rebuilt from the report that it is named for, as narrowly as that tells.
std::vector<NarrowFault> reported_faults() {
  return {
      {"Vllm13133", short_answers, "garbage even in a plain request alone", always,
       after_words(0, soup())},
      {"LlamaCpp23693", short_answers, "garbage even in a plain request alone", always,
       after_words(3, soup())},
      {"LlamaCpp23717", "traffic/long-replies", "garbage only from token 121 of a reply", always,
       after_words(120, soup())},
      {"TensorrtLlm2699", "traffic/batches", "only with a prompt that was sent before,",
       [](const Question& q) { return q.tokens - q.cached_tokens < 36; }, lose_the_context},
      {"Vllm49010", "needle/recall", "a lost code only in prompts from about 2,5[0-9][0-9] tokens",
       [](const Question& q) { return q.tokens > 2500; }, lose_the_context},
      {"Vllm45425", short_answers, "verbatim cycle even in a plain request alone", always,
       looping_on("The answer is the answer. ")},
      {"Vllm52448",
       "soak/conversations",
       "only in batches of 1[012], ",
       [](const Question& q) {
         return q.number > 256 && q.others.size() >= 9 && by_chance(q, 0.6);
       },
       replying(
           {.reasoning = repeated("Wait, let me look again. ", 40), .finish_reason = "length"}),
       with_batches(),
       {"--soak", "500"}},
      {"Vllm40831", pairs, "only with tools,", has_tools, looping_on("<tool_call>\n")},
      {"Vllm53180", pairs, "verbatim cycle even in a plain request alone, [0-9] of",
       [](const Question& q) { return !q.holds("Read this text") && by_chance(q, 0.35); },
       looping_on("And so it goes on again. ")},
      {"Sglang36537",
       "traffic/full-cache",
       "token flood only while the KV cache is full",
       [](const Question& q) { return q.pool_share >= 0.6; },
       flooding(),
       with_a_pool(),
       {"--fill-cache"}},
      {"Vllm56077", pairs, "invalid tool arguments only with tools,", has_tools,
       empty_the_arguments},
      {"Vllm35800", pairs, "only with tools and the model's own earlier replies,",
       [](const Question& q) {
         return has_tools(q) && q.earlier.find("open_locker") != q.earlier.rfind("open_locker");
       },
       empty_the_arguments},
      {"Vllm43559", "isolation/aba",
       "a lost code only after 2 earlier requests, one with the same prompt",
       [](const Question& q) { return q.tokens - q.cached_tokens < 36 && q.previous != q.prompt; },
       lose_the_context},
      {"LlamaCpp27148", "isolation/concurrent", "another request's code only in batches of 2",
       [](const Question& q) { return !q.others.empty(); }, leak_a_neighbour, with_batches()},
      {"TensorrtLlm8813",
       "traffic/full-cache",
       "a lost code only while the KV cache is full",
       [](const Question& q) { return q.was_evicted; },
       lose_the_context,
       with_a_pool(),
       {"--fill-cache"}},
      {"Sglang4593", "isolation/concurrent", "another request's code only in batches of [23]",
       [](const Question& q) { return !q.others.empty(); },
       [](const Question& q, Answer& answer) {
         answer.content = "It is " + needle_in(q.others.front()) + ".";
       },
       with_batches()},
  };
}

class Triggers : public BugReport, public testing::WithParamInterface<NarrowFault> {};

INSTANTIATE_TEST_SUITE_P(Kinds, Triggers, testing::ValuesIn(kinds_of_fault()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Reported, Triggers, testing::ValuesIn(reported_faults()),
                         testing::PrintToStringParamName());

TEST_P(Triggers, AreNamedAndScripted) {
  const NarrowFault& fault = GetParam();
  const FakeServer faulty({.answer =
                               [&](const Question& question, Answer& answer) {
                                 const std::optional<int64_t> tokens = answer.prompt_tokens;
                                 if (question.budget() > 1 && fault.fires(question)) {
                                   fault.spoil(question, answer);
                                 }
                                 answer.prompt_tokens = tokens;
                               }},
                          fault.engine);
  Arguments arguments = {"audit", faulty.url(), "--only", fault.check};
  arguments.insert(arguments.end(), fault.flags.begin(), fault.flags.end());
  const Reproduction found = report(arguments);
  EXPECT_THAT(found.trigger, testing::ContainsRegex(fault.trigger));
  EXPECT_THAT(replace_all(issue(), "\\", ""),
              testing::StartsWith(fmt::format("# {}: {}\n", fault.check, found.trigger)));
  expect_script(1, "REPRODUCED", faulty.url());
  expect_script(0, "not reproduced", FakeServer({}, fault.engine).url());
}

}  // namespace
}  // namespace quantgate::test

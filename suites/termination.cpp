// Does the model answer an easy question and stop? Whether the answer is right is not judged: a
// weak model is not a broken stack.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "suites/loops.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

constexpr const char* id = "termination/short-answers";
constexpr size_t asked = 8;
constexpr std::array questions = {
    "What is the capital of France?",   "What colour is a ripe banana?",
    "How many days are in a week?",     "What is the opposite of hot?",
    "Which planet do we live on?",      "What is 2 plus 3?",
    "Which animal says moo?",           "What language is spoken in Spain?",
    "Which season comes after winter?", "What do bees make?",
    "What is the capital of Japan?",    "Which ocean is the largest?",
};

std::string key_of(size_t index) {
  return fmt::format("{}/{}", id, index);
}

void observe(Audit& audit, Recorder& recorder) {
  const std::vector<size_t> order = recorder.random(id).permutation(questions.size());
  for (size_t i = 0; i < asked; ++i) {
    ask(audit, recorder, key_of(i),
        {.prompt = fmt::format("{} Answer in one short sentence.", questions.at(order[i])),
         .max_tokens = audit.answer_budget(),
         .seed = sampler_seed(recorder.random(key_of(i)))});
  }
}

enum class Ending { answered, looped, empty, ran_on, out_of_budget };

Ending ending_of(const Reply& reply) {
  constexpr size_t far_past_a_sentence = 4096;  // bytes: about a thousand tokens
  if (find_loop(reply) || reply.finish_reason == "repetition") {
    return Ending::looped;
  }
  if (reply.stopped_by_itself()) {
    return reply.answer().empty() ? Ending::empty : Ending::answered;
  }
  return reply.answer().size() >= far_past_a_sentence ? Ending::ran_on : Ending::out_of_budget;
}

struct EndingName {
  Ending ending;
  const char* metric;
  const char* words;
};
constexpr std::array<EndingName, 5> ending_names = {{
    {Ending::answered, "answered", "answered and stopped"},
    {Ending::looped, "loops", "looped"},
    {Ending::empty, "empty", "stopped with no answer"},
    {Ending::ran_on, "ran_on", "wrote pages and never stopped"},
    {Ending::out_of_budget, "out_of_budget", "ran out of budget"},
}};

Judgement judge(const Observations& observations) {
  std::map<Ending, size_t> counts;
  Json::Array not_answered;
  size_t longest = 0;
  for (size_t i = 0; i < asked; ++i) {
    const Reply reply = exchange_at(observations, key_of(i)).reply;
    const Ending ending = ending_of(reply);
    ++counts[ending];
    longest = std::max(longest, reply.text_bytes());
    if (ending != Ending::answered) {
      not_answered.emplace_back(key_of(i));
    }
  }
  Judgement judgement{
      .verdict = Verdict::inconclusive,
      .evidence = {{"not_answered", not_answered}},
      .reach = fmt::format("Termination: {} easy questions, greedy, one at a time; the longest "
                           "reply had {} bytes. Long outputs were not tested.",
                           asked, longest)};
  std::vector<std::string> parts;
  for (const auto& [ending, metric, words] : ending_names) {
    judgement.metrics[metric] = static_cast<double>(counts[ending]);
    if (counts[ending] > 0) {
      parts.push_back(fmt::format("{} {}", counts[ending], words));
    }
  }
  judgement.summary = fmt::format("of {} replies, {}", asked, join(parts, ", "));

  // Untagged reasoning also runs to pages, so that counts only when no reply at all has ended.
  const size_t broken = counts[Ending::looped] + counts[Ending::empty] +
                        (counts[Ending::answered] == 0 ? counts[Ending::ran_on] : 0);
  if (counts[Ending::answered] == asked) {
    judgement.verdict = Verdict::pass;
  } else if (broken > most_tolerated(asked)) {
    judgement.verdict = Verdict::fail;
  } else if (counts[Ending::ran_on] + counts[Ending::out_of_budget] > 0) {
    judgement.summary +=
        fmt::format("; raise --max-tokens from {} to tell a verbose model from one that never ends",
                    exchange_at(observations, key_of(0)).request.at("max_tokens").integer());
  } else {
    judgement.summary += fmt::format(
        "; a healthy model does that now and then, and {} would fail, so try another --seed",
        most_tolerated(asked) + 1);
  }
  return judgement;
}

}  // namespace

Suite termination_suite() {
  return {{.id = id, .description = "Easy questions get an answer that ends", .judge = judge},
          observe};
}

}  // namespace quantgate

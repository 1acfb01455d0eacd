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

enum class Ending { answered, looped, empty, unfinished };

Ending ending_of(const Reply& reply) {
  if (find_loop(reply) || reply.finish_reason == "repetition") {
    return Ending::looped;
  }
  if (!reply.stopped_by_itself()) {
    return Ending::unfinished;
  }
  return reply.answer().empty() ? Ending::empty : Ending::answered;
}

Judgement judge(const Observations& observations) {
  std::map<Ending, size_t> counts;
  Json::Array not_answered;
  size_t longest = 0;
  for (size_t i = 0; i < asked; ++i) {
    const Reply reply = exchange_at(observations, key_of(i)).reply;
    const Ending ending = ending_of(reply);
    ++counts[ending];
    longest = std::max(longest, reply.text().size());
    if (ending != Ending::answered) {
      not_answered.emplace_back(key_of(i));
    }
  }
  const int64_t budget = exchange_at(observations, key_of(0)).request.at("max_tokens").integer();
  Judgement judgement{
      .verdict = Verdict::inconclusive,
      .metrics = {{"answered", static_cast<double>(counts[Ending::answered])},
                  {"loops", static_cast<double>(counts[Ending::looped])},
                  {"empty", static_cast<double>(counts[Ending::empty])},
                  {"unfinished", static_cast<double>(counts[Ending::unfinished])}},
      .evidence = {{"not_answered", not_answered}},
      .reach = fmt::format("Termination: {} easy questions, greedy, one at a time; the longest "
                           "reply had {} bytes. Long outputs were not tested.",
                           asked, longest)};

  const size_t broken = counts[Ending::empty] + counts[Ending::looped];
  if (counts[Ending::answered] == asked) {
    judgement.verdict = Verdict::pass;
    judgement.summary = fmt::format("all {} replies gave an answer and stopped", asked);
  } else if (broken > most_tolerated(asked)) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format("of {} replies, {} stopped with no answer and {} looped", asked,
                                    counts[Ending::empty], counts[Ending::looped]);
  } else if (broken > 0) {
    judgement.summary = fmt::format(
        "of {} replies, {} looped and {} stopped with no answer, which a healthy model does now "
        "and "
        "then; {} would fail, so try another --seed",
        asked, counts[Ending::looped], counts[Ending::empty], most_tolerated(asked) + 1);
  } else {
    judgement.summary = fmt::format(
        "{} of {} replies did not stop within {} tokens, yet do not repeat; raise --max-tokens to "
        "tell a verbose model from one that never ends",
        counts[Ending::unfinished], asked, budget);
  }
  return judgement;
}

}  // namespace

Suite termination_suite() {
  return {{.id = id, .description = "Easy questions get an answer that ends", .judge = judge},
          observe};
}

}  // namespace quantgate

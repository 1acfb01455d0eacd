// Can the model recall a code from a long prompt as well as from a short one? The short prompts are
// the control: they show that the model can do the task at all.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "suites/haystack.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

constexpr const char* id = "needle/recall";
constexpr std::array depths = {0.05, 0.25, 0.5, 0.75, 0.95};
constexpr size_t control_sentences = 3;
constexpr size_t sizing_sentences = 30;
constexpr double usual_tokens_per_sentence = 13;
constexpr int64_t default_tokens = 3000;  // a reported CUDA-graph fault loses needles from 2,500

std::string key_of(std::string_view part) {
  return fmt::format("{}/{}", id, part);
}

std::string trial_key(std::string_view arm, size_t round, size_t depth) {
  return key_of(fmt::format("{}/{}-{}", arm, round, depth));
}

// However large --max-tokens is, half of the context is left for the prompt.
int64_t budget_of(const Audit& audit) {
  return std::min(audit.answer_budget(), audit.endpoint.context_tokens().value_or(INT32_MAX) / 2);
}

// A reply that runs on after its answer would otherwise spend the whole budget.
std::optional<std::string> already_answered(const Reply& reply, const std::string& code) {
  constexpr size_t room_to_finish = 200;
  const std::string answer = reply.answer();
  const bool answered = answer.size() > room_to_finish &&
                        states_code(answer.substr(0, answer.size() - room_to_finish), code) &&
                        states_code(answer, code);
  return answered ? std::optional<std::string>("it has answered") : std::nullopt;
}

// Where the template opens the think tag, a reply looks like an answer until the tag closes.
bool closes_think_tags(const Observations& observations) {
  const std::vector<Exchange> controls = exchanges_under(observations, key_of("control"));
  return std::any_of(controls.begin(), controls.end(), [](const Exchange& control) {
    return control.reply.answer() != trim(control.reply.content);
  });
}

void ask_round(Audit& audit, Recorder& recorder, std::string_view arm, size_t round,
               size_t sentences) {
  const bool may_cancel = arm == "long" && !closes_think_tags(recorder.observations());
  for (size_t i = 0; i < depths.size(); ++i) {
    const std::string key = trial_key(arm, round, i);
    const Haystack haystack = make_haystack(sentences, depths.at(i), recorder.random(key));
    ChatRequest request{.prompt = haystack.prompt,
                        .max_tokens = budget_of(audit),
                        .seed = sampler_seed(recorder.random(key + "/seed"))};
    if (may_cancel) {
      request.reason_to_cancel = [&](const Reply& reply) {
        return already_answered(reply, haystack.code);
      };
    }
    ask(audit, recorder, key, request,
        Json::Object{{"code", haystack.code}, {"depth", depths.at(i)}});
  }
}

struct Recall {
  Tally found;                           // of the replies that got as far as an answer
  size_t unanswered = 0;                 // the budget ran out in the reasoning
  std::optional<int64_t> prompt_tokens;  // the fewest that the server counted
  Json::Array misses;

  bool perfect() const { return misses.empty() && unanswered == 0; }
  bool shows_ability() const { return unanswered == 0 && 5 * found.hits >= 4 * found.trials; }
};

Recall recall_of(const Observations& observations, std::string_view arm, size_t rounds) {
  Recall recall;
  for (size_t trial = 0; trial < rounds * depths.size(); ++trial) {
    const Exchange exchange =
        exchange_at(observations, trial_key(arm, trial / depths.size(), trial % depths.size()));
    const Reply& reply = exchange.reply;
    const std::string code = exchange.expected.at("code").text();
    if (reply.prompt_tokens) {
      recall.prompt_tokens =
          std::min(*reply.prompt_tokens, recall.prompt_tokens.value_or(INT64_MAX));
    }
    if (code.size() != 5) {
      throw DataError("a needle's code has five digits");
    }
    if (states_code(reply.answer(), code)) {
      ++recall.found.hits;
    } else if (reply.answer().empty() && !reply.stopped_by_itself()) {
      ++recall.unanswered;
    } else {
      recall.misses.emplace_back(Json::Object{{"observation", exchange.key},
                                              {"depth", exchange.expected.at("depth")},
                                              {"code", code},
                                              {"answer", excerpt(reply.answer(), 200)}});
    }
  }
  recall.found.trials = recall.found.hits + recall.misses.size();
  return recall;
}

// Sizes the long prompts by the server's own token counts, where it gives believable ones.
Json plan_length(Audit& audit, Recorder& recorder) {
  const int64_t context = audit.endpoint.context_tokens().value_or(INT32_MAX);
  const int64_t tokens =
      audit.needle_tokens.value_or(std::min(default_tokens, (context - budget_of(audit)) / 10 * 9));
  const Haystack sample = make_haystack(sizing_sentences, 0, recorder.random(key_of("sizing")));
  const auto longer =
      ask(audit, recorder, key_of("sizing"), {.prompt = sample.prompt, .max_tokens = 1})
          .reply.prompt_tokens;
  const auto shorter = recall_of(recorder.observations(), "control", 1).prompt_tokens;
  return recorder.observe(key_of("plan"), [&] {
    const auto base = static_cast<double>(shorter.value_or(0));
    const double slope = (static_cast<double>(longer.value_or(0)) - base) /
                         static_cast<double>(sizing_sentences - control_sentences);
    const bool counted = shorter && longer && slope >= 5 && slope <= 100;
    const double extra = counted ? (static_cast<double>(tokens) - base) / slope
                                 : static_cast<double>(tokens) / usual_tokens_per_sentence;
    const double most = static_cast<double>(tokens) / 5;
    return Json::Object{{"tokens", tokens},
                        {"sized_by_server", counted},
                        {"sentences", control_sentences + static_cast<size_t>(std::max(
                                                              std::min(extra, most), 0.0))}};
  });
}

void observe(Audit& audit, Recorder& recorder) {
  ask_round(audit, recorder, "control", 0, control_sentences);
  if (!recall_of(recorder.observations(), "control", 1).shows_ability()) {
    return;
  }
  const auto sentences =
      static_cast<size_t>(plan_length(audit, recorder).at("sentences").integer());
  ask_round(audit, recorder, "long", 0, sentences);
  // A second round tells a slip from a fault.
  if (!recall_of(recorder.observations(), "long", 1).perfect()) {
    ask_round(audit, recorder, "control", 1, control_sentences);
    ask_round(audit, recorder, "long", 1, sentences);
  }
}

Judgement judge_failed_control(const Recall& control) {
  return {.verdict = Verdict::inconclusive,
          .summary = control.unanswered > 0
                         ? "the budget ran out before the model answered; raise --max-tokens"
                         : fmt::format("the model found only {} of {} codes in a four-sentence "
                                       "text, so it is too weak for this check or the stack is "
                                       "broken; audit it unquantized to tell which",
                                       control.found.hits, control.found.trials),
          .metrics = {{"control_found", static_cast<double>(control.found.hits)},
                      {"control_asked", static_cast<double>(control.found.trials)}},
          .evidence = {{"misses", control.misses}}};
}

Judgement judge_recall(const Recall& control, const Recall& at_length, const Json& plan) {
  const int64_t sent = plan.at("tokens").integer();
  const int64_t counted = at_length.prompt_tokens.value_or(sent);
  const bool sized = plan.at("sized_by_server").boolean() && at_length.prompt_tokens;
  const std::string length = sized ? std::to_string(counted) : fmt::format("about {}", sent);
  const double p_value = fisher_less(at_length.found, control.found);
  Judgement judgement{
      .verdict = Verdict::inconclusive,
      .summary = fmt::format("found {} of {} codes at {} tokens", at_length.found.hits,
                             at_length.found.trials, length),
      .metrics = {{"found", static_cast<double>(at_length.found.hits)},
                  {"asked", static_cast<double>(at_length.found.trials)},
                  {"control_found", static_cast<double>(control.found.hits)},
                  {"control_asked", static_cast<double>(control.found.trials)},
                  {"prompt_tokens", static_cast<double>(sized ? counted : sent)},
                  {"p_value", p_value}},
      .evidence = {{"misses", at_length.misses}},
      .reach = fmt::format("Recall: {} prompt tokens, at {} depths, one request at a time. Longer "
                           "prompts, cache hits and concurrency were not tested.",
                           length, depths.size())};
  const std::string against =
      fmt::format(", against {} of {} in a short text", control.found.hits, control.found.trials);

  // Sizing is good to a few percent, so a fifth that is missing was dropped.
  if (sized && counted < sent / 5 * 4) {
    judgement.verdict = Verdict::fail;
    judgement.summary += fmt::format(
        ", but about {} were sent: the server cuts prompts silently; raise its context", sent);
  } else if (p_value < significance) {
    judgement.verdict = Verdict::fail;
    judgement.summary +=
        fmt::format("{} (p = {:.2g}): recall is lost with length", against, p_value);
  } else if (at_length.unanswered > 0) {
    judgement.summary += fmt::format("; {} more ran out of budget first, so raise --max-tokens",
                                     at_length.unanswered);
  } else if (at_length.misses.size() <= 1) {
    judgement.verdict = Verdict::pass;
    judgement.summary += at_length.perfect() ? "" : "; the one miss did not recur at its depth";
  } else {
    judgement.summary += against +
                         ": too many misses to pass and too few to fail; try another --seed, or "
                         "audit the model unquantized to compare";
  }
  return judgement;
}

Judgement judge(const Observations& observations) {
  const Recall control = recall_of(observations, "control", 1);
  if (!control.shows_ability()) {
    return judge_failed_control(control);
  }
  const size_t rounds = recall_of(observations, "long", 1).perfect() ? 1 : 2;
  return judge_recall(recall_of(observations, "control", rounds),
                      recall_of(observations, "long", rounds), observations.at(key_of("plan")));
}

}  // namespace

Suite needle_suite() {
  return {{.id = id, .description = "A code is recalled from a long prompt", .judge = judge},
          observe};
}

}  // namespace quantgate

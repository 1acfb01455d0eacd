#include "suites/common/recall.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/detector/detector.hpp"
#include "suites/common/filler.hpp"

namespace quantgate {

Ruler::Ruler(Asker& asker) {
  const auto count = [&](const char* name, size_t words) {
    const Haystack sample = make_haystack(words, 0, asker.random("/sizing"));
    const Reply reply =
        asker.ask({name, {.prompt = sample.prompt, .max_tokens = 1}, filler_mark()}).reply;
    return static_cast<double>(reply.prompt_tokens.value_or(0));
  };
  const double bare = count("/sizing/bare", 0);
  const double slope =
      (count("/sizing/filled", words_in_a_deal()) - bare) / static_cast<double>(words_in_a_deal());
  counted_ = bare > 0 && slope >= 0.5 && slope <= 10;
  if (counted_) {
    tokens_per_word_ = slope;
    overhead_ = bare;
  }
}

void Ruler::allow_for(const Exchange& control) {
  if (counted_ && control.reply.prompt_tokens) {
    overhead_ =
        static_cast<double>(*control.reply.prompt_tokens) - control_words * tokens_per_word_;
  }
}

size_t Ruler::words_for(int64_t tokens) const {
  const auto wanted = static_cast<double>(tokens);
  return static_cast<size_t>(
      std::clamp(std::round((wanted - overhead_) / tokens_per_word_), 0.0, 2 * wanted));
}

Query recall_query(const Asker& asker, const std::string& name, const Haystack& haystack,
                   int64_t tokens, Json::Object notes) {
  const Audit& audit = asker.audit();
  notes.merge(haystack.expected());
  return {name,
          {.prompt = haystack.prompt,
           .max_tokens = audit.budget_after(tokens, audit.answer_budget()),
           .seed = asker.sampler_seed(name),
           .cache_group = asker.key(name),
           .cold = true},
          notes};
}

bool is_recalled(const Exchange& exchange) {
  return is_recalled(exchange.reply.answer(), exchange.expected);
}

Recall::Recall(const std::vector<Exchange>& exchanges) {
  for (const Exchange& exchange : exchanges) {
    const Reply& reply = exchange.reply;
    if (reply.prompt_tokens) {
      prompt_tokens = std::min(*reply.prompt_tokens, prompt_tokens.value_or(INT64_MAX));
    }
    if (is_recalled(exchange)) {
      ++found.hits;
    } else if (is_unanswered(reply) && !is_breakdown(classify(reply, exchange.request).kind)) {
      ++unanswered;
    } else {
      misses.emplace_back(Json::Object{{"observation", exchange.key},
                                       {"depth", exchange.expected["depth"]},
                                       {"code", exchange.expected.at("code")},
                                       {"answer", excerpt(reply.answer(), 200)}});
    }
  }
  found.trials = found.hits + misses.size();
}

std::string Recall::score() const {
  return fmt::format("{} of {}", found.hits, found.trials);
}

void ask_short_haystacks(Asker& asker, std::string_view round, HaystackMaker make) {
  for (size_t i = 0; i < needle_depths.size(); ++i) {
    const std::string trial = fmt::format("{}-{}", round, i);
    asker.ask(recall_query(asker, trial,
                           make(control_words, needle_depths.at(i), asker.random(trial)),
                           4 * control_words, {{"depth", needle_depths.at(i)}}));
  }
}

bool ask_recall_control(Asker& asker, std::string_view name, HaystackMaker make) {
  ask_short_haystacks(asker, fmt::format("{}/0", name), make);
  return Recall(recall_control(asker, name)).shows_ability();
}

std::vector<Exchange> recall_control(const Seen& seen, std::string_view name) {
  std::vector<Exchange> controls;
  controls.reserve(needle_depths.size());
  for (size_t i = 0; i < needle_depths.size(); ++i) {
    controls.push_back(seen.exchange(fmt::format("{}/0-{}", name, i)));
  }
  return controls;
}

std::optional<Judgement> judge_recall_control(const std::vector<Exchange>& controls) {
  const Recall control(controls);
  if (control.shows_ability()) {
    return std::nullopt;
  }
  Judgement judgement =
      judge_failed_control(controls, fmt::format("the model found only {} codes", control.score()));
  judgement.metrics["control_found"] = static_cast<double>(control.found.hits);
  judgement.metrics["control_asked"] = static_cast<double>(control.found.trials);
  judgement.evidence.misses = control.misses;
  return judgement;
}

bool was_cut(int64_t counted, int64_t sent) {
  return counted < sent - sent / 25 - 16;  // twice the error of sizing
}

}  // namespace quantgate

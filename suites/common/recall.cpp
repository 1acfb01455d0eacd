#include "suites/common/recall.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/filler.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {

PromptSizer::PromptSizer(AuditClient& client) {
  const auto count = [&](const char* name, size_t words) {
    const Haystack sample = make_haystack(words, 0, client.random("/sizing"));
    const Reply reply =
        client.ask({name, {.prompt = sample.prompt, .max_tokens = 1}, filler_mark()}).reply;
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

void PromptSizer::allow_for(const Exchange& easy) {
  if (counted_ && easy.reply.prompt_tokens) {
    overhead_ = static_cast<double>(*easy.reply.prompt_tokens) - easy_words * tokens_per_word_;
  }
}

size_t PromptSizer::words_for(int64_t tokens) const {
  const auto wanted = static_cast<double>(tokens);
  return static_cast<size_t>(
      std::clamp(std::round((wanted - overhead_) / tokens_per_word_), 0.0, 2 * wanted));
}

Query recall_query(const AuditClient& client, const std::string& name, const Haystack& haystack,
                   int64_t tokens, Json::Object notes) {
  const Audit& audit = client.audit();
  notes.merge(haystack.expected());
  return {name,
          {.prompt = haystack.prompt,
           .max_tokens = audit.budget_after(tokens, audit.answer_budget()),
           .seed = client.sampler_seed(name),
           .cache_group = client.key(name),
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

void ask_short_haystacks(AuditClient& client, std::string_view round, HaystackMaker make) {
  for (size_t i = 0; i < needle_depths.size(); ++i) {
    const std::string trial = fmt::format("{}-{}", round, i);
    client.ask(recall_query(client, trial,
                            make(easy_words, needle_depths.at(i), client.random(trial)),
                            4 * easy_words, {{"depth", needle_depths.at(i)}}));
  }
}

bool ask_easy_task(AuditClient& client, std::string_view name, HaystackMaker make) {
  ask_short_haystacks(client, fmt::format("{}/0", name), make);
  return Recall(easy_task_replies(client, name)).shows_ability();
}

std::vector<Exchange> easy_task_replies(const CheckResults& results, std::string_view name) {
  std::vector<Exchange> easy_replies;
  easy_replies.reserve(needle_depths.size());
  for (size_t i = 0; i < needle_depths.size(); ++i) {
    easy_replies.push_back(results.exchange(fmt::format("{}/0-{}", name, i)));
  }
  return easy_replies;
}

std::optional<Judgement> judge_easy_task(const std::vector<Exchange>& easy_replies) {
  const Recall easy(easy_replies);
  if (easy.shows_ability()) {
    return std::nullopt;
  }
  Judgement judgement = judge_failed_easy_task(
      easy_replies, fmt::format("the model found only {} codes", easy.score()));
  judgement.metrics["control_found"] = static_cast<double>(easy.found.hits);
  judgement.metrics["control_asked"] = static_cast<double>(easy.found.trials);
  judgement.evidence.misses = easy.misses;
  return judgement;
}

bool was_cut(int64_t counted, int64_t sent) {
  return counted < sent - sent / 25 - 16;  // twice the error of sizing
}

}  // namespace quantgate

// Faults that need a number to be just so, or much text of one kind, which pairs of features miss.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "suites/common/coverage.hpp"
#include "suites/traffic/inquest.hpp"

namespace quantgate {
namespace traffic {
namespace {

using enum Level;

constexpr int64_t script_words = 168;
constexpr int64_t stagger_words = 13;  // a sentence
constexpr int64_t page_lengths = 16;

Shape copy_of(int64_t words, Level script = english) {
  Shape shape({streamed, script});
  shape.text_words = words;
  return shape;
}

std::vector<Crowd> in_crowds_of(size_t size, const Crowd& shapes) {
  std::vector<Crowd> crowds;
  for (size_t i = 0; i < shapes.size(); ++i) {
    crowds.resize(i / size + 1);
    crowds.back().push_back(shapes[i]);
  }
  return crowds;
}

void skip_a_pass(Judgement& judgement, const std::string& why) {
  if (judgement.verdict == Verdict::pass) {
    judgement = {Verdict::skipped, why};
  }
}

// Replies of rising length end one by one, so the batch has each size in turn. Then a prompt is
// repeated at 16 lengths, of which one is likely to end with its page.
std::vector<Crowd> plan_batches(AuditClient& client, const Player& player) {
  const Audit& audit = client.audit();
  const size_t load = audit.load_under_test(audit.load(), 300);
  Crowd draining;
  while (draining.size() < load) {
    const int64_t words = short_text + stagger_words * std::ssize(draining);
    draining.push_back(copy_of(std::min(words, player.words_for(player.room_for(load) / 3))));
  }
  Crowd repeats;
  while (std::ssize(repeats) < page_lengths) {
    repeats.push_back(copy_of(short_text / 2).with(repeated));
    repeats.back().note_words = player.words_to_cache() + std::ssize(repeats);
  }
  std::vector<Crowd> crowds =
      in_crowds_of(audit.fitting_together(audit.load(), audit.cached_prompt(300)), repeats);
  crowds.insert(crowds.begin(), draining);
  return crowds;
}

// How many streams were writing, just before each one ended.
std::set<size_t> batch_sizes(const std::vector<Attempt>& crowd) {
  std::set<size_t> sizes;
  for (const Attempt& ending : crowd) {
    const Arrival& own = ending.exchange.reply.arrival;
    const double end = own.sent_at + own.last_text;
    sizes.insert(std::ranges::count_if(crowd, [&](const Attempt& other) {
      const Arrival& its = other.exchange.reply.arrival;
      return &other == &ending || (its.overlapped() && its.sent_at + its.first_text < end &&
                                   its.sent_at + its.last_text > end);
    }));
  }
  return sizes;
}

void describe_batches(Judgement& judgement, const TrafficSurvey& survey,
                      const CheckResults& /*results*/) {
  const std::vector<Attempt>& draining = survey.crowds.at(0);
  const size_t largest = std::ranges::max(batch_sizes(draining));
  judgement.metrics["largest_batch"] = static_cast<double>(largest);
  judgement.reach =
      fmt::format("Batches: each size from 1 to {}. Larger ones were not covered.", largest);
  if (largest == 1) {
    skip_a_pass(judgement, "the requests never overlapped: the server took them one at a time");
  }
}

std::vector<Crowd> plan_scripts(AuditClient& client, const Player& player) {
  const Audit& audit = client.audit();
  Crowd copies;
  for (const Level script : levels_of(Axis::script)) {
    if (script != english && is_capable(client) && player.room_for(1) > 8 * script_words) {
      copies.push_back(copy_of(script_words, script));
    }
  }
  return in_crowds_of(audit.fitting_together(audit.load(), 8 * script_words), copies);
}

constexpr const char* cannot_copy =
    "not covered: the model is too weak to copy a long text, or the context too short";

void describe_scripts(Judgement& judgement, const TrafficSurvey& survey,
                      const CheckResults& /*results*/) {
  if (survey.crowds.empty()) {
    skip_a_pass(judgement, cannot_copy);
  }
}

// The prompt holds the text too, so a copy of 2,200 tokens is written at positions 2,200 to 4,400.
// These pass 1,024, 2,048 and 4,096 in mid-reply, and the last passes 8,192.
std::vector<Crowd> plan_long_replies(AuditClient& client, const Player& player) {
  const Audit& audit = client.audit();
  const int64_t longest = audit.by_profile(2200, 4400, 8800);
  const size_t together = audit.fitting_together(audit.load(), 2 * longest);
  const int64_t room = std::min(player.room_for(1), 2 * audit.top_rung());
  Crowd copies;
  for (const int64_t wanted : {longest, int64_t{1300}, int64_t{700}}) {
    const int64_t tokens =
        std::min({wanted, room * 2 / 5, audit.options.max_tokens.value_or(wanted)});
    const Shape shape = copy_of(player.words_for(tokens));
    if (shape.is_long() && std::ranges::count(copies, shape) == 0 && is_capable(client)) {
      copies.push_back(shape);
    }
  }
  if (constexpr int64_t far = 8192;
      !copies.empty() && std::min(room, audit.top_rung()) > far + 1500) {
    copies.push_back(copies.back());
    copies.back().note_words = player.words_for(far - 100) - copies.back().text_words * 3 / 2;
  }
  return in_crowds_of(together, copies);
}

void describe_long_replies(Judgement& judgement, const TrafficSurvey& survey,
                           const CheckResults& /*results*/) {
  int64_t tokens = 0;
  int64_t position = 0;
  for (const Attempt* attempt : survey.attempts()) {
    const int64_t reached = tokens_reached(attempt->exchange);
    tokens = std::max(tokens, reached);
    position = std::max(position, reached + attempt->exchange.reply.prompt_tokens.value_or(0));
  }
  judgement.metrics["longest_reply"] = static_cast<double>(tokens);
  judgement.reach = fmt::format(
      "Long replies: copies of up to {} tokens, written as far as position {}.", tokens, position);
  if (survey.crowds.empty()) {
    skip_a_pass(judgement, std::string(cannot_copy) + ", or --max-tokens too small");
  }
}

Cost cost_of_batches(const Audit& audit) {
  const auto load = static_cast<int64_t>(audit.load());
  const int64_t longest = 35 + 16 * load;
  const int64_t output = load * (35 + longest) / 2 + page_lengths * 28;
  return {output + 2 * page_lengths * audit.cached_prompt(150), output, output - longest - 120};
}

Cost cost_of_long_replies(const Audit& audit) {
  const int64_t longest = std::min<int64_t>(audit.by_profile(2200, 4400, 8800),
                                            audit.options.max_tokens.value_or(INT32_MAX));
  return {2 * longest + std::min<int64_t>(8192, audit.top_rung()), 2 * longest, longest};
}

}  // namespace
}  // namespace traffic

std::vector<AuditCheck> traffic_sweeps() {
  using namespace traffic;
  return {
      audit_check_of({"traffic/batches", "Replies are right at each batch size, and when repeated",
                      plan_batches, describe_batches, cost_of_batches}),
      audit_check_of({"traffic/scripts", "Long texts in other scripts keep every character",
                      plan_scripts, describe_scripts,
                      [](const Audit&) {
                        return Cost{2500, 2300, 1600};
                      }}),
      audit_check_of({"traffic/long-replies", "A reply stays right for thousands of tokens",
                      plan_long_replies, describe_long_replies, cost_of_long_replies})};
}

}  // namespace quantgate

// Many faults need two things at once, such as tools and streaming. So each two ways in which
// requests differ meet in some request.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "suites/traffic/inquest.hpp"
#include "suites/traffic/pairwise.hpp"

namespace quantgate {
namespace traffic {
namespace {

using enum Level;

constexpr int64_t long_prompt = 2600;  // tokens; a reported CUDA-graph fault starts at 2,500
constexpr int64_t question_and_answer = 500;

// Those that a server may lack.
constexpr std::array optional_levels = {
    json_object, json_schema,        tool,        required_tool, named_tool,    two_calls,
    tool_result, system_prompt,      top_k,       min_p,         content_parts, penalties,
    logit_bias,  repetition_penalty, two_choices, logprobs,      stop};

Shape simplest_with(Level level) {
  return level == two_choices ? Shape({level, temperature}) : Shape({level});
}

// Empty if the server has the feature. The engines that we know all enforce a format.
std::string why_lacking(Level level, const Attempt& tried, bool is_a_known_engine) {
  if (!tried.refusal.empty()) {
    return "refused";
  }
  const Reply& reply = tried.exchange.reply;
  const std::string cause = tried.flaw ? tried.flaw->cause : "";
  const bool is_ignored = (level == two_choices && reply.other_choices.empty()) ||
                          (level == logprobs && reply.tokens.empty()) || cause == "ignored-stop" ||
                          (cause == "broken-schema" && !is_a_known_engine);
  return is_ignored && tried.exchange.outcome.is_null() ? "ignored" : "";
}

// Why, by the level's words.
Json try_the_features(AuditClient& client, const Player& player) {
  const Audit& audit = client.audit();
  const size_t load = audit.fitting_together(audit.load(), question_and_answer);
  Json::Object lacking;
  for (size_t first = 0; first < optional_levels.size(); first += load) {
    Crowd crowd;
    for (size_t i = first; i < std::min(first + load, optional_levels.size()); ++i) {
      crowd.push_back(simplest_with(optional_levels.at(i)));
    }
    const std::string name = fmt::format("feature/{}", first);
    size_t next = first;
    for (const Attempt& tried : player(name, parts_of(crowd, name))) {
      const Level level = optional_levels.at(next++);
      const std::string why = why_lacking(level, tried, audit.endpoint.dialect().name != "openai");
      if (!why.empty()) {
        lacking[info(level).words] = why;
      }
    }
  }
  return client.remember("lacking", lacking);
}

std::vector<std::vector<Level>> levels_on_offer(const Json& lacking, const Player& player) {
  std::vector<std::vector<Level>> offered;
  for (const Axis axis : all_axes()) {
    std::erase_if(offered.emplace_back(levels_of(axis)), [&](Level level) {
      return !lacking[info(level).words].is_null() ||
             (level == thinking && !player.has_a_thinking_switch());
    });
  }
  return offered;
}

// The rows of one size are sent together, so that a batch mixes kinds as production does. Those
// that need earlier steps, or that think, keep company, since a crowd waits for its slowest.
void add_crowds(Crowd shapes, size_t size, std::vector<Crowd>& crowds) {
  std::ranges::stable_sort(shapes, {}, [](const Shape& shape) {
    return std::pair(shape.has(thinking), shape.has(own_replies));
  });
  for (size_t first = 0; first < shapes.size(); first += size) {
    Crowd& crowd = crowds.emplace_back();
    for (size_t i = first; i < first + size; ++i) {
      crowd.push_back(shapes[i % shapes.size()]);
    }
  }
}

std::vector<Crowd> plan(AuditClient& client, const Player& player) {
  const Audit& audit = client.audit();
  const std::vector<std::vector<Level>> offered =
      levels_on_offer(try_the_features(client, player), player);
  const size_t load = audit.fitting_together(audit.load(), question_and_answer);
  const std::set<size_t> distinct = {1, std::min<size_t>(2, load), std::min<size_t>(3, load),
                                     std::min<size_t>(8, load)};
  const std::vector<size_t> sizes(distinct.begin(), distinct.end());

  std::vector<Factor> factors;
  for (const Axis axis : all_axes()) {
    const bool is_dear =
        axis == Axis::thinking || axis == Axis::conversation || axis == Axis::choices;
    factors.push_back(
        {offered[factors.size()].size(), is_dear ? std::optional<size_t>(0) : std::nullopt});
  }
  factors.push_back({2, 0});  // the prompt is short or long
  factors.push_back({sizes.size(), sizes.size() - 1});
  const auto may_meet = [&](Choice a, Choice b) {
    return std::max(a.first, b.first) >= axis_count ||
           go_together(offered[a.first][a.second], offered[b.first][b.second]);
  };

  std::map<size_t, Crowd> by_size;
  Random random = client.random("pairs");
  for (int design = 0; design < audit.by_profile(1, 2, 4); ++design) {
    for (const std::vector<size_t>& row : cover_pairs(factors, may_meet, random)) {
      Shape shape;
      for (size_t axis = 0; axis < axis_count; ++axis) {
        shape.levels.at(axis) = offered[axis][row[axis]];
      }
      const size_t size = sizes[row.back()];
      const int64_t most = std::min(audit.top_rung(), player.room_for(size)) - question_and_answer;
      shape.note_words =
          std::max(row[axis_count] == 1 ? player.words_for(std::min(long_prompt, most)) : 0,
                   shape.has(cold) ? 0 : player.words_to_cache());
      by_size[size].push_back(shape);
    }
  }
  std::vector<Crowd> crowds;
  for (const auto& [size, shapes] : by_size) {
    add_crowds(shapes, size, crowds);
  }
  return crowds;
}

template <class Test>
bool any_of(const TrafficSurvey& survey, Test test) {
  return std::ranges::any_of(survey.attempts(), [&](const Attempt* one) { return test(*one); });
}

// Of what was sent, the kinds in which no reply could be held to a right answer.
std::vector<std::string> never_right(const TrafficSurvey& survey) {
  std::vector<std::string> kinds;
  for (const Axis axis : all_axes()) {
    for (const Level level : levels_of(axis)) {
      // A code can be found in a text that the model could not write.
      const auto has_it = [&](const Attempt& one) {
        return one.shape.has(level) && (axis != Axis::script || one.shape.has(copy));
      };
      const auto is_right = [&](const Attempt& one) {
        return has_it(one) && one.is_answered && !one.flaw;
      };
      if (info(level).simpler != level && any_of(survey, has_it) && !any_of(survey, is_right)) {
        kinds.emplace_back(info(level).words);
      }
    }
  }
  return kinds;
}

// Two levels, each of which came in a reply: how many such met in one.
Tally pairs_met(const TrafficSurvey& survey) {
  std::set<std::pair<Level, Level>> planned;
  std::set<std::pair<Level, Level>> met;
  for (const Attempt* attempt : survey.attempts()) {
    const auto& levels = attempt->shape.levels;
    for (size_t i = 0; i < axis_count * axis_count; ++i) {
      const std::pair pair(levels.at(i / axis_count), levels.at(i % axis_count));
      if (pair.first < pair.second) {
        planned.insert(pair);
        if (attempt->is_answered) {
          met.insert(pair);
        }
      }
    }
  }
  return {met.size(), planned.size()};
}

std::vector<std::string> gaps_of(const TrafficSurvey& survey, const CheckResults& results) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [words, why] : results.at("lacking").texts_by_key()) {
    by_reason[why].push_back(words);
  }
  std::vector<std::string> gaps;
  gaps.reserve(by_reason.size() + 4);
  for (const auto& [why, kinds] : by_reason) {
    gaps.push_back(fmt::format("{}, which the server {}", in_prose(kinds), why));
  }
  if (!any_of(survey, [](const Attempt& one) {
        return one.exchange.hit_the_cache() && !one.shape.has(cold);
      })) {
    gaps.emplace_back("cache hits, of which none was seen");
  }
  if (!any_of(survey, [](const Attempt& one) { return one.exchange.reply.arrival.overlapped(); })) {
    gaps.emplace_back("batches, since no streams overlapped");
  }
  if (!any_of(survey, [](const Attempt& one) { return !one.exchange.reply.thoughts().empty(); })) {
    gaps.emplace_back("thinking, of which none was seen");
  }
  gaps.emplace_back("images, audio and LoRA adapters");
  return gaps;
}

void describe(Judgement& judgement, const TrafficSurvey& survey, const CheckResults& results) {
  const Tally pairs = pairs_met(survey);
  const std::vector<std::string> unchecked = never_right(survey);
  const std::vector<std::string> gaps = gaps_of(survey, results);
  int64_t longest = 0;
  for (const Attempt* attempt : survey.attempts()) {
    longest = std::max(longest, attempt->exchange.reply.prompt_tokens.value_or(0));
  }
  judgement.metrics["pairs_met"] = static_cast<double>(pairs.hits);
  judgement.metrics["pairs_planned"] = static_cast<double>(pairs.trials);
  judgement.evidence.details["not_covered"] = gaps;
  judgement.reach = fmt::format(
      "Traffic: {} of {} pairs of request features{}. Not covered: {}.{}", pairs.hits, pairs.trials,
      longest > 0 ? fmt::format(", in prompts of up to {} tokens", longest) : "", join(gaps, "; "),
      unchecked.empty()
          ? ""
          : fmt::format(" The model never got it right with {}, so a fault there may not show.",
                        in_prose(unchecked)));
}

Cost cost(const Audit& audit) {
  constexpr int64_t requests = 115;
  const int64_t designs = audit.by_profile(1, 2, 4);
  return {designs * (requests * 350 + 12 * std::min(long_prompt, audit.top_rung())),
          designs * requests * 50, designs * requests * 30};
}

}  // namespace
}  // namespace traffic

std::vector<AuditCheck> traffic_pairs() {
  return {traffic::audit_check_of({"traffic/pairs", "Each two features of a request work together",
                                   traffic::plan, traffic::describe, traffic::cost})};
}

}  // namespace quantgate

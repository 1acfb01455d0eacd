#include "suites/traffic/player.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "suites/common/recall.hpp"
#include "suites/traffic/tasks.hpp"

namespace quantgate::traffic {
namespace {

using enum Level;

constexpr const char* habits_name = "/traffic-model/habits";
constexpr size_t exam_size = 16;
constexpr size_t own_turns = 2;

std::string exam_name(size_t number) {
  return fmt::format("/traffic-model/exam/{}", number);
}

std::string part_name(const std::string& name, size_t place) {
  return fmt::format("{}/{}", name, place);
}

bool has_thoughts(const Exchange& exchange) {
  return !exchange.reply.thoughts().empty();
}

Json habits_of(AuditClient& client) {
  if (client.has(habits_name)) {
    return client.at(habits_name);
  }
  ask_easy_task(client, shared_easy_task);
  const std::vector<Exchange> easy = easy_task_replies(client, shared_easy_task);
  const bool thinks = std::ranges::any_of(easy, has_thoughts);
  Json::Object quiet;
  for (const Json::Object& fields : client.audit().endpoint.dialect().thinking_off) {
    if (!thinks || !quiet.empty() || fields.empty()) {
      break;
    }
    Query query =
        recall_query(client, "/traffic-model/quiet/" + fields.begin()->first,
                     make_haystack(easy_words, 0, client.random(habits_name)), 4 * easy_words);
    query.request.fields = fields;
    query.may_be_refused = true;
    const Exchange tried = client.ask(query);
    quiet = tried.outcome.is_null() && !has_thoughts(tried) ? fields : quiet;
  }
  return client.remember(habits_name, Json::Object{{"thinks", thinks}, {"quiet", quiet}});
}

// A weak model would else write on to the end of a long budget.
CancelRule once_derailed(const std::string& text) {
  return [text = squeezed(text), next_look = 2 * derailed_bytes](
             const Reply& reply) mutable -> std::optional<std::string> {
    if (reply.content.size() < next_look) {
      return std::nullopt;
    }
    next_look = reply.content.size() + derailed_bytes;
    return bytes_off_the_text(squeezed(reply.answer()), text) >= 2 * derailed_bytes
               ? std::optional<std::string>("it has left its text")
               : std::nullopt;
  };
}

}  // namespace

std::vector<Part> parts_of(const Crowd& crowd, const std::string& name) {
  std::vector<Part> parts;
  parts.reserve(crowd.size());
  for (const Shape& shape : crowd) {
    parts.push_back({shape, part_name(name, parts.size())});
  }
  return parts;
}

Play stored_plays(const CheckResults& results) {
  return [&results](const std::string& name, const std::vector<Part>& parts) {
    std::vector<Attempt> attempts;
    while (attempts.size() < parts.size()) {
      attempts.emplace_back(results.exchange(part_name(name, attempts.size())));
    }
    return attempts;
  };
}

Player::Player(AuditClient& client)
    : client_(client), tokens_per_word_(PromptSizer(client).tokens_per_word()) {
  const Json habits = habits_of(client);
  thinks_ = habits.at("thinks").boolean();
  quiet_ = habits.at("quiet").members();
  always_thinks_ = thinks_ && quiet_.empty();
}

int64_t Player::words_for(int64_t tokens) const {
  return static_cast<int64_t>(static_cast<double>(std::max<int64_t>(tokens, 0)) / tokens_per_word_);
}

int64_t Player::words_to_cache() const {
  return words_for(client_.audit().cached_prompt(96));
}

int64_t Player::room_for(size_t together) const {
  const Audit& audit = client_.audit();
  const int64_t longest = audit.longest_prompt();
  const bool is_shared = audit.endpoint.dialect().slots_share_context;
  return is_shared ? longest / static_cast<int64_t>(together) : longest;
}

Query Player::finished(const std::string& name, ChatRequest request, bool may_think) const {
  const Audit& audit = client_.audit();
  if (!may_think) {
    overlay(request.fields, quiet_);
  }
  const bool will_think = always_thinks_ || (may_think && thinks_);
  const auto bytes =
      static_cast<int64_t>(Json(request.history).dump().size() + request.prompt.size());
  const int64_t wanted = request.max_tokens + (will_think ? audit.answer_budget() : 0);
  constexpr int64_t template_and_tools = 300;
  request.max_tokens = audit.budget_after(
      template_and_tools + static_cast<int64_t>(static_cast<double>(bytes) * tokens_per_word_ / 5),
      std::min(wanted, audit.options.max_tokens.value_or(wanted)));
  return {.name = name,
          .request = std::move(request),
          .expected = filler_mark(),
          .may_be_refused = true,
          .may_break = true};
}

Query Player::query_of(const std::string& name, const Part& part,
                       const Json::Array& earlier) const {
  const Shape& shape = part.shape;
  PosedTask question =
      question_of(shape, client_.random(part.draw), earlier, client_.audit().endpoint.dialect());
  ChatRequest& request = question.request;
  request.max_tokens = question.answer_tokens;
  request.seed = client_.sampler_seed(part.draw);
  request.cache_group = client_.key(name);
  request.cold = shape.has(cold);
  if (shape.has(copy) && shape.is_long()) {
    request.reason_to_cancel = once_derailed(question.expected.at("text").text());
  }
  Query query = finished(name, std::move(request), shape.has(thinking));
  query.expected = question.expected;
  // Some engines give up on a weak model's broken bytes or calls.
  query.may_break = shape.takes_skill() && !(client_.has(exam_name(0)) && is_capable(client_));
  return query;
}

void Player::hold_conversations(const std::string& name, const std::vector<Part>& parts,
                                std::vector<Json::Array>& earlier) const {
  for (size_t turn = 0; turn < own_turns; ++turn) {
    std::vector<Query> queries;
    std::vector<size_t> places;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].shape.has(own_replies)) {
        const std::string step = fmt::format("-turn-{}", turn);
        ChatRequest request =
            small_talk(parts[i].shape, client_.random(parts[i].draw + step), earlier[i]);
        request.cache_group =
            client_.key(part_name(name, i)) + (parts[i].shape.has(cold) ? step : "");
        queries.push_back(finished(part_name(name, i) + step, request, false));
        places.push_back(i);
      }
    }
    const std::vector<Exchange> replies = client_.ask_all(queries, queries.size());
    for (size_t i = 0; i < places.size(); ++i) {
      add_turn(earlier[places[i]], queries[i].request, replies[i].reply);
    }
  }
}

std::vector<Attempt> Player::operator()(const std::string& name,
                                        const std::vector<Part>& parts) const {
  constexpr int64_t primer_tokens = 8;
  std::vector<Json::Array> earlier;
  earlier.reserve(parts.size());
  for (const Part& part : parts) {
    earlier.push_back(
        opening_of(part.shape, client_.random(part.draw), client_.audit().endpoint.dialect()));
  }
  hold_conversations(name, parts, earlier);
  std::vector<Query> queries;
  std::vector<Query> primers;
  for (size_t i = 0; i < parts.size(); ++i) {
    queries.push_back(query_of(part_name(name, i), parts[i], earlier[i]));
    const Shape& shape = parts[i].shape;
    // A conversation has sent its prefix already.
    if (shape.has(repeated) || (shape.has(shared) && !shape.has(own_replies))) {
      const Part sent{shape, parts[i].draw + (shape.has(shared) ? "-other" : "")};
      Query primer = query_of(queries.back().name, sent, earlier[i]);
      primer.name += "-before";
      primer.expected = filler_mark();
      primer.request.max_tokens = std::min(primer.request.max_tokens, primer_tokens);
      primers.push_back(primer);
    }
  }
  client_.ask_all(primers, primers.size());
  client_.ask_together(queries, queries.size());
  return stored_plays(client_)(name, parts);
}

void examine(AuditClient& client) {
  const Json::Object quiet = habits_of(client).at("quiet").members();
  // One at a time, so that a fault of batches does not make the model look weak.
  size_t misses = 0;
  for (size_t i = 0; i < exam_size && misses <= 1; ++i) {
    const HaystackMaker make = i % 4 == 3 ? make_multi_key : make_chained;
    Query query = recall_query(client, exam_name(i),
                               make(2 * easy_words, needle_depths.at(i % needle_depths.size()),
                                    client.random(exam_name(i))),
                               8 * easy_words);
    query.request.fields = quiet;
    misses += is_recalled(client.ask(query)) ? 0 : 1;
  }
}

bool is_capable(const CheckResults& results) {
  size_t misses = 0;
  for (size_t i = 0; i < exam_size && misses <= 1; ++i) {
    misses += is_recalled(results.exchange(exam_name(i))) ? 0 : 1;
  }
  return misses <= 1;
}

}  // namespace quantgate::traffic

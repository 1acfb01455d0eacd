#include "suites/reference_model/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/drift/prompts.hpp"
#include "suites/drift/route.hpp"
#include "suites/reference_model/answer.hpp"

namespace quantgate::reference_model {
namespace {

constexpr int64_t short_answer = 64;
constexpr int64_t later_answer = 96;
constexpr int64_t long_answer = 512;
constexpr int64_t room_for_a_prompt = 160;
constexpr size_t longest_salt = 6;
constexpr std::string_view id_mark = "token_id:";

struct Route {
  bool takes_ids = false;
  int listed = 0;
};

Route route_of(AuditClient& client) {
  if (!client.has(route_name)) {
    if (const std::string why = drift::obstacle_on(drift::Route::text, client);
        !why.empty() && client.audit().endpoint.dialect().listing_ids.empty()) {
      throw CheckError(fmt::format(
          "--reference needs plain completions, and {}; use quantgate compare with a baseline",
          why));
    }
    const bool takes_ids = !client.audit().endpoint.tokenize("Name a fruit.", "").empty();
    const auto route = takes_ids ? drift::Route::ids : drift::Route::text;
    client.remember(route_name, Json::Object{{"takes_ids", takes_ids},
                                             {"listed", drift::logprobs_on(route, client).count}});
  }
  const Json stored = client.at(route_name);
  return {stored.at("takes_ids").boolean(), static_cast<int>(stored.at("listed").integer())};
}

bool is_ascii(const std::string& text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 128; });
}

// llama.cpp lists no token that ends inside a character, so nothing after one is sure.
size_t sure_steps(const Reply& reply) {
  if (reply.completion_tokens.value_or(0) <= std::ssize(reply.tokens)) {
    return reply.tokens.size();
  }
  return std::ranges::find_if_not(reply.tokens, is_ascii, &GeneratedToken::token) -
         reply.tokens.begin();
}

void add_reply(const Reply& reply, ServedAnswer& answer) {
  answer.generated += reply.tokens_written();
  answer.text += reply.content;
  if (reply.tokens.empty()) {
    answer.ids.insert(answer.ids.end(), reply.token_ids.begin(), reply.token_ids.end());
  }
  for (const GeneratedToken& step : std::span(reply.tokens).first(sure_steps(reply))) {
    step.id ? answer.ids.push_back(*step.id) : answer.pieces.push_back(step.token);
    auto& list = answer.lists.emplace_back();
    for (const Candidate& one : step.top) {
      const bool is_marked = one.token.starts_with(id_mark);
      answer.lists_by_id = one.id || is_marked;
      list.emplace(
          one.id ? std::to_string(*one.id) : one.token.substr(is_marked ? id_mark.size() : 0),
          std::round(1000 * one.logprob) / 1000);
    }
  }
}

class Round {
 public:
  Round(AuditClient& client, size_t number)
      : client_(client), audit_(client.audit()), number_(number), route_(route_of(client)) {}

  Json::Array record() {
    if (number_ == 0) {
      const std::vector<drift::Passage> alone = passages("alone", 0);
      for (const drift::Passage& passage : std::span(alone).first(4)) {
        ask({add(passage, passage.kind == "copy" ? short_answer / 2 : short_answer)}, 1);
      }
      ask_in_two_parts(long_prompt());
    }
    std::vector<size_t> together;
    if (number_ == 0) {
      const drift::Passage story = passages("long", 0).front();
      together.push_back(add(story, audit_.budget_after(room_for_a_prompt, long_answer), true));
    }
    for (const char* set : {"loaded", "also-loaded"}) {
      for (const drift::Passage& passage : passages(set, 0)) {
        if (passage.kind != "copy" && together.size() < (number_ == 0 ? 6 : 8)) {
          together.push_back(add(passage, later_answer));
        }
      }
    }
    const size_t load = audit_.fitting_together(audit_.load(), room_for_a_prompt + long_answer / 2);
    ask(together, std::min<size_t>(load, audit_.count("slots").value_or(load)));
    Json::Array stored;
    for (const ServedAnswer& answer : answers_) {
      stored.push_back(to_json(answer));
    }
    return stored;
  }

 private:
  std::vector<drift::Passage> passages(const char* set, int64_t material) const {
    return drift::make_set(material,
                           client_.random(fmt::format("/reference-model/{}/{}", number_, set)));
  }

  std::vector<int64_t> ids_of(const drift::Passage& passage) const {
    if (!route_.takes_ids) {
      return {};
    }
    std::vector<int64_t> ids = audit_.endpoint.tokenize(passage.prompt, passage.lead);
    if (ids.empty()) {
      throw CheckError("the server's /tokenize route stopped answering; read its log");
    }
    return ids;
  }

  // A template's preamble would be rounded once for all answers, and on a real MoE that one draw
  // moved the distance by 70%. A few words after the first token give each answer its own.
  std::vector<int64_t> salted(std::vector<int64_t> ids, const std::string& name) const {
    if (ids.empty()) {
      return ids;
    }
    Random random = client_.random("/reference-model/salt/" + name);
    const std::string words = join(filler_sentences(2 * longest_salt, random), " ");
    const std::vector<int64_t> templated = ids_of({.prompt = words});
    const auto first = std::ranges::mismatch(templated, ids).in1;
    const auto count = static_cast<ptrdiff_t>(2 + answers_.size() % (longest_salt - 1));
    ids.insert(ids.begin() + 1, first, first + std::min(count, templated.end() - first));
    return ids;
  }

  size_t add(const drift::Passage& passage, int64_t tokens, bool runs_on = false) {
    // Sampled prose does not loop, and is less certain, which tells more. But a sampled token says
    // nothing without its logprobs.
    const bool is_sampled = passage.kind == "prose" && route_.listed > 0;
    const std::string name = fmt::format("{}.{:02}", number_, answers_.size());
    ServedAnswer answer{.name = name,
                        .prompt = passage.prompt + (route_.takes_ids ? "" : "\n\n" + passage.lead),
                        .is_sampled = is_sampled,
                        .prompt_ids = salted(ids_of(passage), name)};
    requests_.push_back({.prompt = answer.prompt,
                         .max_tokens = tokens,
                         .temperature = is_sampled ? 1.0 : 0.0,
                         .seed = client_.sampler_seed("/reference-model/" + answer.name),
                         .top_logprobs = route_.listed,
                         .streamed = false,
                         .raw = true,
                         .ignore_eos = runs_on && is_sampled,
                         .prompt_ids = answer.prompt_ids,
                         .lists_by_id = route_.listed > 0,
                         .cache_group = "reference-model/" + answer.name,
                         .cold = true});
    answers_.push_back(std::move(answer));
    return answers_.size() - 1;
  }

  size_t long_prompt() {
    const int64_t wanted = std::min(
        audit_.options.reference.long_prompt,
        audit_.count("context_tokens") ? audit_.longest_prompt() - 2 * later_answer : INT32_MAX);
    const auto prose = [&](int64_t material) {
      const std::vector<drift::Passage> set = passages("far", material);
      return *std::ranges::find(set, "prose", &drift::Passage::kind);
    };
    if (wanted < 2 * room_for_a_prompt) {
      return add(prose(0), later_answer, true);
    }
    // Where tokens cannot be counted first, a margin has to see to the fit.
    int64_t material = wanted / 2;
    for (int attempt = 0; attempt < 3 && route_.takes_ids; ++attempt) {
      material = material * (wanted - wanted / 50) / std::ssize(ids_of(prose(material)));
    }
    drift::Passage far = prose(material);
    far.kind = "greedy";  // vLLM's CPU build dies of a seeded sample whose prefill is chunked
    const size_t index = add(far, later_answer);
    answers_[index].is_far = true;
    return index;
  }

  // The second part finds the first in the prefix cache, and the reference reads both as one.
  void ask_in_two_parts(size_t index) {
    ask({index}, 1);
    ServedAnswer& answer = answers_[index];
    if (!route_.takes_ids || std::ssize(answer.ids) != requests_[index].max_tokens) {
      return;
    }
    answer.resumed_at = answer.ids.size();
    ChatRequest& request = requests_[index];
    request.prompt_ids.insert(request.prompt_ids.end(), answer.ids.begin(), answer.ids.end());
    request.cold = false;
    ask({index}, 1);
  }

  void ask(const std::vector<size_t>& indices, size_t concurrency) {
    std::vector<ChatRequest> batch;
    std::ranges::transform(indices, std::back_inserter(batch),
                           [&](size_t i) { return requests_[i]; });
    audit_.chat(batch, concurrency, [&](size_t i, const Json&, const Reply& reply) {
      audit_.forecast.add(client_.id(), reply, std::min(concurrency, batch.size()));
      ServedAnswer& answer = answers_[indices[i]];
      answer.is_loaded = concurrency > 1;
      answer.prompt_tokens = reply.prompt_tokens.value_or(0);
      answer.cached_tokens = reply.cached_tokens.value_or(0);
      add_reply(reply, answer);
    });
  }

  AuditClient& client_;
  Audit& audit_;
  size_t number_;
  Route route_;
  std::vector<ServedAnswer> answers_;
  std::vector<ChatRequest> requests_;
};

}  // namespace

void record_round(AuditClient& client, size_t round) {
  if (const std::string name = numbered(answers_name, round); !client.has(name)) {
    client.remember(name, Round(client, round).record());
  }
}

Cost cost_of_first_round(const Audit& audit) {
  return {std::min(audit.options.reference.long_prompt, audit.longest_prompt()) + 800, 1408};
}

}  // namespace quantgate::reference_model

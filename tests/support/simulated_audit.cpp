#include "tests/support/simulated_audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/packs/benchlocal/grading.hpp"
#include "suites/packs/packs.hpp"
#include "suites/packs/plan.hpp"
#include "tests/support/fake_model.hpp"

namespace quantgate::test {
namespace {

constexpr int64_t template_tokens = 20;

std::string a_loop() {
  return join(std::vector<std::string>(20, "Wait, let me check that again."), " ");
}

class Model {
 public:
  Model(const SimulatedServer& server, uint64_t seed)
      : server_(server), seed_(seed), fresh_(seed, "fresh") {}

  Reply answer(const ChatRequest& request, const Json& body, size_t concurrency) {
    const std::string& prompt = request.prompt;
    const int64_t tokens =
        std::ranges::count(prompt, ' ') + 1 + (request.raw ? 0 : template_tokens);
    const bool is_cached = !request.cold && !request.cache_group.empty();
    const bool is_sampled =
        request.production_sampler || request.temperature > 0 || request.captured.is_object();
    const std::string question =
        fmt::format("{} {}", is_sampled && request.seeded ? request.seed : 0,
                    request.history.empty() ? prompt : body["messages"].dump());
    const std::string way = fmt::format("{} {} {} ", concurrency > 1, is_cached, request.streamed);
    Random own(seed_, question);
    Random rounding(server_.repeats_itself ? seed_ : fresh_.next(), way + question);
    const bool is_recall = prompt.starts_with("Read this text and find");
    Random& luck = is_recall && !server_.repeats_itself ? fresh_ : own;

    Reply reply{.finish_reason = "stop"};
    if (request.raw) {
      reply.content = own.uniform() < server_.disagreements
                          ? fmt::format(" other{} words{}", own.below(999), own.below(999))
                          : healthy_answer({prompt, body}).content;
    } else if (request.max_tokens == 1) {
      reply = {.content = "Yes", .finish_reason = "length"};
    } else if (luck.uniform() < server_.loops) {
      reply = {.content = a_loop(), .finish_reason = "length"};
    } else if (request.cache_group.starts_with("traffic/")) {
      answer_traffic(reply, body);
    } else if (is_recall) {
      reply.content = "The code is " + code_for(prompt, body, luck);
    } else if (prompt.starts_with("Repeat this text")) {
      reply.content = copy_of(prompt, own);
    } else if (request.production_sampler && own.uniform() < server_.endless) {
      reply = {.reasoning = prose(300),
               .finish_reason = "length",
               .completion_tokens = request.max_tokens};
    } else {
      write(reply, request, own.next(), rounding);
    }
    if (request.ignore_eos && request.reason_to_cancel({.arrival = {.chunks = 8}})) {
      reply.finish_reason = Reply::cancelled;
    }
    add_usage(reply, tokens, is_cached);
    const double wait = 0.05 * std::exp(fresh_.normal());
    reply.seconds = wait + 0.5 * std::exp(fresh_.normal());
    reply.arrival = {0, wait, reply.seconds, 8, concurrency > 1 ? 7 : 0};
    return reply;
  }

 private:
  void answer_traffic(Reply& reply, const Json& body) {
    const Answer right = healthy_answer(question_in(body));
    reply.content = fresh_.uniform() < server_.misses
                        ? R"({"code": "none", "note": "I cannot tell."})"
                        : right.content;
    reply.tool_calls = right.tool_calls;
  }

  std::string code_for(const std::string& prompt, const Json& body, Random& luck) const {
    return luck.uniform() < server_.misses ? std::to_string(10000 + luck.below(90000))
                                           : healthy_answer({prompt, body}).content;
  }

  void add_usage(Reply& reply, int64_t tokens, bool is_cached) {
    if (server_.usage) {
      reply.prompt_tokens = tokens;
      reply.completion_tokens = reply.completion_tokens.value_or(words_of(reply.content).size());
      reply.cached_tokens = is_cached ? tokens : 0;
      draft(reply);
    } else {
      reply.completion_tokens.reset();
    }
  }

  std::string copy_of(const std::string& prompt, Random& random) const {
    std::vector<std::string> lines = split(prompt.substr(prompt.find('\n') + 1), '\n');
    for (std::string& line : lines) {
      line += random.uniform() < server_.slips ? "1" : "";
    }
    return join(lines, "\n");
  }

  void draft(Reply& reply) {
    constexpr int64_t drafts = 100;
    reply.drafted_tokens = drafts;
    reply.accepted_tokens = 0;
    for (int64_t i = 0; i < drafts; ++i) {
      *reply.accepted_tokens += fresh_.uniform() < server_.acceptance ? 1 : 0;
    }
  }

  // Each token has five candidates, which follow from the text so far.
  void write(Reply& reply, const ChatRequest& request, uint64_t state, Random& rounding) const {
    static const std::vector<std::string> nouns = filler_nouns();
    constexpr double mean_gap = 2;  // nats, between a candidate and the next
    for (int64_t i = 0; i < std::min<int64_t>(request.max_tokens, 64); ++i) {
      Random text(state, "");
      const size_t first = text.below(nouns.size());
      const double deviation = server_.rounding * (rounding.uniform() < server_.rerouted ? 5 : 1);
      std::vector<Candidate> top;
      double logit = 0;
      double mass = 0;
      for (size_t rank = 0; rank < 5; ++rank) {
        top.push_back(
            {" " + nouns[(first + rank) % nouns.size()], logit + deviation * rounding.normal()});
        mass += std::exp(top.back().logprob);
        logit += mean_gap * std::log(1 - text.uniform());
      }
      for (Candidate& candidate : top) {
        candidate.logprob -= std::log(mass);
      }
      const std::string word = std::ranges::max_element(top, {}, &Candidate::logprob)->token;
      reply.content += word;
      state = Random(state, word).next();
      if (server_.logprobs && request.top_logprobs > 0) {
        reply.tokens.push_back({word, top});
      }
    }
  }

  const SimulatedServer& server_;
  uint64_t seed_;
  Random fresh_;
};

// A scenario's two repeats loop together.
Judgement simulate_pack(const SimulatedServer& server, uint64_t seed, const std::string& id) {
  Random random(seed, id);
  PackPlan plan{.source = "file", .repeats = 2};
  Observations observations;
  while (plan.ids.size() < 20) {
    plan.ids.push_back(std::to_string(plan.ids.size()));
    const Reply reply{.content = random.uniform() < server.loops ? a_loop() : "Done.",
                      .finish_reason = "stop"};
    for (size_t repeat = 1; repeat <= plan.repeats; ++repeat) {
      observations.by_key[id + "/" + result_name(plan.ids.back(), repeat)] =
          Json::Object{{"request", Json()},
                       {"expected", benchlocal::expected_verdict()},
                       {"reply", to_json(reply)},
                       {"outcome", Json::Object{{"passed", true}}}};
    }
  }
  observations.by_key[id + "/plan"] = to_json(plan);
  return foreign_pack_check(id).judge(observations);
}

}  // namespace

std::vector<SimulatedServer> healthy_servers() {
  return {{.name = "sound"},
          {.name = "loops", .loops = 0.1, .acceptance = 0.1},
          {.name = "loops-anew", .repeats_itself = false, .loops = 0.1},
          {.name = "misses",
           .repeats_itself = false,
           .misses = 0.1,
           .slips = 0.02,
           .disagreements = 0.1},
          {.name = "weak",
           .repeats_itself = false,
           .misses = 0.3,
           .slips = 0.06,
           .disagreements = 0.25},
          {.name = "experts", .repeats_itself = false, .rounding = 0.08, .rerouted = 0.02},
          {.name = "untold",
           .logprobs = false,
           .usage = false,
           .repeats_itself = false,
           .loops = 0.1,
           .misses = 0.1,
           .rounding = 0.08},
          {.name = "standard",
           .profile = Profile::standard,
           .repeats_itself = false,
           .loops = 0.1,
           .endless = 0.11,
           .misses = 0.1,
           .slips = 0.02,
           .disagreements = 0.1}};
}

std::map<std::string, Judgement> simulate_audit(const SimulatedServer& server, uint64_t seed,
                                                const std::string& only) {
  seed = Random(seed, server.name).next();
  const Json message = Json::Object{{"role", "user"}, {"content", "Go on."}};
  // It never connects.
  Audit audit{Endpoint(ServerUrl("127.0.0.1:1"), {}),
              {.profile = server.profile,
               .needle_tokens = 2800,
               .soak = 72,
               .captured = {{Json::Object{{"messages", Json::Array{message}}}}}}};
  audit.settings = {{"context_tokens", {"65536"}}};
  Model model(server, seed);
  audit.stand_in = [&](const std::vector<ChatRequest>& requests, size_t concurrency,
                       const RequestBatch::OnReply& on_reply) {
    for (size_t i = 0; i < requests.size(); ++i) {
      const Json body = audit.endpoint.phrasing().phrase(requests[i]).body;
      on_reply(i, body, model.answer(requests[i], body, concurrency));
    }
  };
  Observations observations;
  Recorder recorder(observations, seed);
  std::map<std::string, Judgement> judgements;
  for (const auto family :
       {termination_short_answers, traffic_pairs, traffic_sweeps, determinism_greedy_seed,
        determinism_load_cache_stream, needle_recall, needle_truncation, needle_copy,
        isolation_checks, boundaries_short_prompts, boundaries_edges, loops_provoked,
        termination_long_answers, replay_request, speculation_acceptance, speed_checks,
        soak_conversations}) {
    for (const AuditCheck& check : family()) {
      if (check.from_profile <= server.profile && matches(only, check.id)) {
        AuditClient client(audit, recorder, check.id);
        check.observe(client);
        judgements[check.id] = check_of(check).judge(observations);
      }
    }
  }
  for (size_t pack = 0; pack < 8; ++pack) {
    if (const std::string id = fmt::format("pack/{}", pack); matches(only, id)) {
      judgements[id] = simulate_pack(server, seed, id);
    }
  }
  return judgements;
}

}  // namespace quantgate::test

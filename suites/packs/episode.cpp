#include "suites/packs/episode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <future>
#include <list>
#include <semaphore>

#include "core/parallel.hpp"
#include "runners/endpoint/refusal.hpp"
#include "suites/common/coverage.hpp"

namespace quantgate {
namespace {

constexpr size_t most_mishaps_in_a_row = 16;
constexpr size_t longest_buried_prompt = 4608;
constexpr int64_t least_reply = 32;  // a prompt that leaves less room does not fit

struct Playing {
  std::string id;
  size_t repeat = 0;
  Episode episode;
  Json::Object stored;
  size_t turns = 0;
  ChatRequest request;       // the latest
  Reply reply;               // the latest
  bool was_widened = false;  // this turn's budget
  std::future<Json> outcome;
};

class Stage {
 public:
  using Maker = std::function<Episode(size_t, size_t)>;

  Stage(AuditClient& client, const PackPlan& plan, size_t concurrency, const Maker& make)
      : client_(client), plan_(plan), concurrency_(concurrency), make_(make) {}

  void play() {
    client_.audit().endpoint.chat(
        {}, concurrency_,
        [this](size_t number, const Json& body, const Reply& reply) { take(number, body, reply); },
        [this] { collect_outcomes(); },
        {.has_more = [this] { return begun_ < total() || !playing_.empty(); },
         .next = [this] { return next_request(); },
         .on_failure =
             [this](size_t number, const CheckError& why) {
               const Place place = asking_.extract(number).mapped();
               is_refusal_of_length(why) ? make_room(place) : give_up(place, why);
             }});
    if (mishaps_ > 0) {
      throw_mishap();
    }
  }

 private:
  using Place = std::list<Playing>::iterator;

  size_t total() const { return plan_.ids.size() * plan_.repeats; }

  // Outcomes must not pile up behind a server that is faster than the sandbox. Episodes of many
  // turns are made ahead, to choose among.
  bool wants_another() const {
    return (ready_.empty() && playing_.size() < concurrency_ + 2 * threads_) ||
           (has_long_episodes_ && playing_.size() < 4 * concurrency_);
  }

  std::optional<ChatRequest> next_request() {
    while (begun_ < total() && wants_another()) {
      const size_t number = begun_++;
      begin(number / plan_.repeats, 1 + number % plan_.repeats);
    }
    if (ready_.empty()) {
      return std::nullopt;
    }
    // Those under way come first, while the server has them cached. Then the longest, so that none
    // is left to run alone at the end.
    const auto chosen = std::ranges::max_element(ready_, {}, [](const auto& one) {
      return one.first->turns > 0 ? SIZE_MAX : one.first->episode.likely_turns;
    });
    auto [place, request] = std::move(*chosen);
    ready_.erase(chosen);
    asking_[asked_++] = place;
    place->request = request;
    return request;
  }

  void begin(size_t index, size_t repeat) {
    if (client_.has(result_name(plan_.ids[index], repeat))) {
      ++ended_;
      return;
    }
    const auto place = playing_.emplace(playing_.end());
    place->id = plan_.ids[index];
    place->repeat = repeat;
    guarded(place, [&] {
      place->episode = make_(index, repeat);
      has_long_episodes_ = has_long_episodes_ || place->episode.likely_turns > 1;
      go_on(place, std::move(place->episode.opening), Reply());
    });
  }

  void take(size_t number, const Json& body, const Reply& reply) {
    const Place place = asking_.extract(number).mapped();
    const Episode& episode = place->episode;
    client_.audit().forecast.add(client_.id(), reply, concurrency_);
    place->stored["load"] = gauge_.add(reply);
    // Ollama cuts a long prompt short, and llama.cpp the reply to one, where others refuse.
    const int64_t context = client_.audit().count("context_tokens").value_or(INT64_MAX);
    if (reply.prompt_tokens &&
        *reply.prompt_tokens > context - std::min(place->request.max_tokens, least_reply)) {
      out_of_room(place);
      return;
    }
    // The estimate of the prompt may have been too high, which must not cost a reply its end.
    if (episode.full_budget && reply.prompt_tokens && reply.finish_reason == "length" &&
        !place->was_widened) {
      const int64_t room = std::min(*episode.full_budget, context - *reply.prompt_tokens - 1);
      if (room > place->request.max_tokens) {
        place->request.max_tokens = room;
        place->was_widened = true;
        ready_.emplace_back(place, place->request);
        return;
      }
    }
    place->was_widened = false;
    place->reply = reply;
    place->stored["request"] =
        episode.buried_facts.empty() ? abridged(body) : abridged(body, longest_buried_prompt);
    ++place->turns;
    guarded(place,
            [&] { go_on(place, episode.follow ? episode.follow(reply) : std::nullopt, reply); });
  }

  void go_on(Place place, std::optional<ChatRequest> request, const Reply& reply) {
    const Episode& episode = place->episode;
    if (request) {
      ready_.emplace_back(place, std::move(*request));
      return;
    }
    place->stored["reply"] = to_json(reply);
    if (episode.concludes_slowly) {
      place->outcome = std::async(std::launch::async, [this, &episode, reply] {
        processors_.acquire();
        const std::unique_ptr<Processors, void (*)(Processors*)> held(
            &processors_, [](Processors* all) { all->release(); });
        return episode.conclude(reply);
      });
    } else {
      store(place, episode.conclude ? episode.conclude(reply) : Json());
    }
  }

  void collect_outcomes() {
    for (auto next = playing_.begin(); next != playing_.end();) {
      const auto place = next++;
      // With no request to read, there is nothing better to do than wait.
      const std::chrono::milliseconds patience(asking_.empty() && ready_.empty() ? 50 : 0);
      if (place->outcome.valid() &&
          place->outcome.wait_for(patience) == std::future_status::ready) {
        guarded(place, [&] { store(place, place->outcome.get()); });
      }
    }
  }

  void store(Place place, const Json& outcome) {
    Json::Object& stored = place->stored;
    stored.try_emplace("request");
    stored["expected"] = place->episode.expected;
    stored["outcome"] = outcome;
    stored["turns"] = place->turns;
    if (!place->episode.buried_facts.empty()) {
      stored["facts"] = place->episode.buried_facts;
    }
    client_.remember(result_name(place->id, place->repeat), stored);
    mishaps_in_a_row_ = 0;
    if (const auto& has_seen_enough = client_.audit().has_seen_enough;
        has_seen_enough && has_seen_enough(client_.id(), client_.observations())) {
      begun_ = total();
    }
    end(place);
  }

  void guarded(Place place, const std::function<void()>& step) {
    try {
      step();
    } catch (const CheckError& why) {
      give_up(place, why);
    }
  }

  // The budget was fitted to an estimate of the prompt, which the chat template may have outgrown.
  void make_room(Place place) {
    ChatRequest& request = place->request;
    if (place->episode.full_budget && request.max_tokens > least_reply) {
      request.max_tokens = std::max(request.max_tokens * 3 / 4, least_reply);
      ready_.emplace_back(place, request);
    } else {
      out_of_room(place);
    }
  }

  void out_of_room(Place place) {
    // An agent that strays until the context is full has run out of budget, and must not escape so.
    if (place->episode.full_budget && place->turns >= place->episode.likely_turns) {
      guarded(place, [&] { go_on(place, std::nullopt, place->reply); });
      return;
    }
    client_.remember(too_long_name(place->id, place->repeat), place->turns + 1);
    mishaps_in_a_row_ = 0;
    end(place);
  }

  void give_up(Place place, const CheckError& why) {
    client_.remember(mishap_name(place->id, place->repeat), why.what());
    if (mishaps_++ == 0) {
      const auto* failed = dynamic_cast<const RequestFailed*>(&why);
      first_failed_request_ = failed != nullptr ? failed->request : Json();
      first_mishap_ = fmt::format("{}: {}", place->id, why.what());
    }
    end(place);
    if (++mishaps_in_a_row_ >= most_mishaps_in_a_row) {
      throw_mishap();
    }
  }

  void end(Place place) {
    playing_.erase(place);
    client_.show_progress(++ended_, total());
  }

  [[noreturn]] void throw_mishap() const {
    throw RequestFailed(
        fmt::format("{} of {} scenarios brought no result, so there is no score. {}",
                    total() - ended_ + mishaps_, total(), first_mishap_),
        first_failed_request_);
  }

  using Processors = std::counting_semaphore<>;

  AuditClient& client_;
  const PackPlan& plan_;
  size_t concurrency_;
  const Maker& make_;
  LoadGauge gauge_{std::min(concurrency_, total())};
  size_t threads_ = available_threads();
  Processors processors_{static_cast<ptrdiff_t>(threads_)};  // time limits assume one for each run
  std::list<Playing> playing_;
  std::deque<std::pair<Place, ChatRequest>> ready_;
  std::map<size_t, Place> asking_;  // by the request's number
  bool has_long_episodes_ = false;
  size_t asked_ = 0;
  size_t begun_ = 0;
  size_t ended_ = 0;
  size_t mishaps_ = 0;
  size_t mishaps_in_a_row_ = 0;
  std::string first_mishap_;
  Json first_failed_request_;  // null if the mishap was not a request's
};

}  // namespace

void play_episodes(AuditClient& client, const PackPlan& plan, size_t concurrency,
                   const std::function<Episode(size_t index, size_t repeat)>& make) {
  Stage(client, plan, concurrency, make).play();
}

}  // namespace quantgate

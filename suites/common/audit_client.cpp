#include "suites/common/audit_client.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "suites/common/coverage.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t end_kept = 2048;

Json::Object moved(const Json& before, const Json::Object& after) {
  Json::Object moves;
  for (const auto& [name, now] : after) {
    if (now.if_number() && before[name].if_number()) {
      moves[name] = now.number() - before[name].number();
    } else if (now.is_array()) {
      std::vector<double> each = now.numbers();
      const Json::Array was = before[name].items_or_none();
      for (size_t i = 0; i < std::min(each.size(), was.size()); ++i) {
        each[i] -= was[i].number();
      }
      moves[name] = each;
    }
  }
  return moves;
}

}  // namespace

ChatRequest watched(ChatRequest request) {
  request.reason_to_cancel = [suite_reason = request.reason_to_cancel, watch = LiveWatch()](
                                 const Reply& reply) mutable -> std::optional<std::string> {
    if (const std::optional<Symptom> symptom = watch.look(reply)) {
      return symptom->kind == Ending::garbage ? "it is garbage" : "it is looping";
    }
    return suite_reason ? suite_reason(reply) : std::nullopt;
  };
  return request;
}

Json abridged(const Json& body, size_t longest) {
  Json::Array messages = body["messages"].items_or_none();
  bool changed = false;
  for (Json& message : messages) {
    if (const std::string text = message["content"].text_or(""); text.size() > longest) {
      Json::Object members = message.members();
      members["content"] =
          fmt::format("{}[{} bytes left out]{}", text.substr(0, end_kept),
                      text.size() - 2 * end_kept, text.substr(text.size() - end_kept));
      message = members;
      changed = true;
    }
  }
  if (!changed) {
    return body;
  }
  Json::Object members = body.members();
  members["messages"] = messages;
  return members;
}

int64_t AuditClient::sampler_seed(std::string_view name) const {
  return 1 + static_cast<int64_t>(random(name).below(1'000'000'000));
}

Json AuditClient::remember(std::string_view name, const Json& value) {
  return recorder_.observe(key(name), [&] { return value; });
}

void AuditClient::send(const std::vector<const Query*>& queries, size_t concurrency,
                       const std::function<void(const Query&, Json::Object)>& on_exchange) {
  if (queries.empty()) {
    return;
  }
  std::vector<ChatRequest> requests;
  std::map<std::string, size_t> places;
  for (const Query* query : queries) {
    requests.push_back(watched(query->request));
    for (const std::string& name : query->after) {
      if (places.contains(name)) {
        requests.back().after.push_back(places.at(name));
      }
    }
    places[query->name] = requests.size() - 1;
  }
  const size_t together = std::min(concurrency, queries.size());
  LoadGauge gauge(together);
  SentBatch& sent = audit_.sent[id()].emplace_back(SentBatch{together});
  std::vector<size_t> ended;  // their indices, in order
  const auto store = [&](size_t index, const Json& body, const Reply& reply,
                         Json::Object exchange) {
    const Query& query = *queries[index];
    const bool was_cut_off =
        query.expected["filler"] == Json(true) && reply.finish_reason == Reply::cancelled;
    const auto place = ended.insert(std::ranges::lower_bound(ended, index), index);
    sent.requests.insert(sent.requests.begin() + (place - ended.begin()),
                         {key(query.name), body, was_cut_off ? reply.arrival.chunks : 0,
                          query.request.waits_for_decoding});
    exchange.insert(
        {{"request", abridged(body)}, {"expected", query.expected}, {"reply", to_json(reply)}});
    on_exchange(query, std::move(exchange));
  };
  const auto on_reply = [&](size_t index, const Json& body, const Reply& reply) {
    audit_.forecast.add(id(), reply, together);
    store(index, body, reply, {{"load", gauge.add(reply)}});
  };
  RequestFeed feed;
  if (std::ranges::any_of(queries, &Query::may_be_refused)) {
    feed.on_failure = [&](size_t index, const CheckError& why) {
      const auto& failed = dynamic_cast<const RequestFailed&>(why);
      const bool is_refused = dynamic_cast<const RequestRefused*>(&why) != nullptr;
      if (!is_refused && !queries[index]->may_break) {
        throw RequestFailed(why.what(), failed.request);
      }
      store(index, failed.request, {},
            {{"outcome", Json::Object{{is_refused ? "refusal" : "failure", why.what()}}}});
    };
  }
  audit_.chat(requests, concurrency, on_reply, feed);
}

std::vector<Exchange> AuditClient::stored(const std::vector<Query>& queries) const {
  std::vector<Exchange> all;
  for (const Query& query : queries) {
    if (!query.request.background || has(query.name)) {
      all.push_back(exchange(query.name));
    }
  }
  return all;
}

Exchange AuditClient::ask(const Query& query) {
  return ask_all({query}).front();
}

std::vector<Exchange> AuditClient::ask_all(const std::vector<Query>& queries, size_t concurrency) {
  std::vector<const Query*> missing;
  for (const Query& query : queries) {
    if (!has(query.name)) {
      missing.push_back(&query);
    }
  }
  send(missing, concurrency,
       [&](const Query& query, const Json::Object& exchange) { remember(query.name, exchange); });
  return stored(queries);
}

std::vector<Exchange> AuditClient::ask_together(const std::vector<Query>& queries,
                                                size_t concurrency) {
  if (std::all_of(queries.begin(), queries.end(), [&](const Query& query) {
        return query.request.background || has(query.name);
      })) {
    return stored(queries);
  }
  std::vector<const Query*> all;
  all.reserve(queries.size());
  for (const Query& query : queries) {
    all.push_back(&query);
  }
  const Json before = audit_.endpoint.counters();
  std::map<std::string, Json::Object> exchanges;
  send(all, concurrency, [&](const Query& query, Json::Object exchange) {
    exchanges[query.name] = std::move(exchange);
  });
  Json::Object counted = moved(before, audit_.endpoint.counters());
  counted["requests"] = queries.size();
  for (auto& [name, exchange] : exchanges) {
    exchange["counted"] = counted;
    remember(name, exchange);
  }
  return stored(queries);
}

bool AuditClient::accepts(std::string_view feature, ChatRequest request) {
  request.max_tokens = 1;
  const auto trial = [&] {
    try_out(request);
    return "";
  };
  return obstacle(feature, trial).empty();
}

std::string AuditClient::obstacle(std::string_view feature,
                                  const std::function<std::string()>& trial) {
  const std::string name = fmt::format("/accepts/{}", feature);
  if (!has(name)) {
    Json::Object found;
    std::string why;
    try {
      why = trial();
    } catch (const RequestFailed& failed) {
      // Some engines turn logprobs down only once the stream has begun.
      const bool is_refusal = dynamic_cast<const RequestRefused*>(&failed) != nullptr ||
                              std::string_view(failed.what()).find("logprob") != std::string::npos;
      if (!is_refusal) {
        throw;
      }
      why = failed.what();
      found["request"] = failed.request;
    }
    found["refusal"] = why.empty() ? Json() : Json(why);
    remember(name, found);
    if (!why.empty()) {
      audit_.tell(
          fmt::format("the trial of {} failed, so the checks do without: {}", feature, why));
    }
  }
  return at(name)["refusal"].text_or("");
}

Reply AuditClient::try_out(const ChatRequest& request) {
  Reply only;
  audit_.chat({watched(request)}, 1,
              [&](size_t, const Json&, Reply reply) { only = std::move(reply); });
  return only;
}

}  // namespace quantgate

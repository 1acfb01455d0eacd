#include "suites/shrink/sequence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runners/endpoint/ollama_api.hpp"
#include "suites/common/audit_client.hpp"

namespace quantgate {
namespace {

// A stored body is whole already, so nothing of the user's sampler may be laid over it.
Endpoint plain_endpoint(const Endpoint& endpoint) {
  EndpointOptions options = endpoint.options();
  options.sampler.clear();
  options.thinking.reset();
  options.server_log.reset();
  return {endpoint.connection().url(), options};
}

Json to_json(const ReplySign& sign) {
  return Json::Object{{"kind", sign.kind}, {"text", sign.text}};
}

// The script takes these two fields out again.
Json scripted(const SentRequest& sent) {
  Json::Object body = sent.body.members();
  overlay(body,
          {{"hang_up_after_chunks", sent.hung_up_after > 0 ? Json(sent.hung_up_after) : Json()},
           {"wait_for_another_to_write", sent.waited_for_decoding ? Json(true) : Json()}});
  return body;
}

ChatRequest request_of(const SentRequest& sent, int64_t trial, size_t play) {
  Json::Object body = sent.body.members();
  if (const Json salt = sent.body["cache_salt"]; salt.is_text()) {
    body["cache_salt"] = fmt::format("{}-{}", salt.text().substr(0, 100), play);
  }
  const std::optional<int64_t> seed = sampling_field(sent.body, "seed").if_integer();
  const Json budget = sent.body["max_completion_tokens"];
  ChatRequest request{.max_tokens = budget.if_integer().value_or(
                          sampling_field(sent.body, "max_tokens").if_integer().value_or(4096)),
                      .seed = seed.value_or(0) + trial,
                      .choices = static_cast<size_t>(
                          std::clamp<int64_t>(sent.body["n"].if_integer().value_or(1), 1, 128)),
                      .seeded = seed.has_value(),
                      .streamed = sent.body["stream"] == Json(true),
                      .raw = sent.body["messages"].is_null(),
                      .captured = body,
                      .waits_for_decoding = sent.waited_for_decoding};
  if (const int64_t chunks = sent.hung_up_after; chunks > 0) {
    request.reason_to_cancel = [chunks](const Reply& reply) {
      return reply.arrival.chunks >= chunks ? std::optional<std::string>("it hangs up")
                                            : std::nullopt;
    };
  }
  return watched(request);
}

}  // namespace

Sequence sequence_of(std::span<const SentBatch> batches) {
  Sequence sequence;
  size_t step = 0;
  for (const SentBatch& batch : batches) {
    for (size_t i = 0; i < batch.requests.size(); ++i) {
      step += i % batch.concurrency == 0 ? 1 : 0;
      sequence.push_back({step, batch.requests[i]});
    }
  }
  std::ranges::stable_sort(sequence, {}, [](const SequencedRequest& one) {
    return std::pair(one.step, one.sent.waited_for_decoding);
  });
  return sequence;
}

size_t crowd_size(const Sequence& sequence) {
  return std::ranges::count(sequence, sequence.back().step, &SequencedRequest::step);
}

Json instructions_for(const Sequence& sequence, int64_t trials) {
  std::map<size_t, Json::Array> steps;
  Json::Array signs;
  Json first_sign;
  for (const SequencedRequest& one : sequence) {
    steps[one.step].push_back(scripted(one.sent));
    if (one.step == sequence.back().step) {
      signs.push_back(one.sign ? to_json(*one.sign) : Json());
      first_sign = first_sign.is_null() ? signs.back() : first_sign;
    }
  }
  Json::Array before;
  for (const auto& [step, bodies] : steps) {
    before.emplace_back(bodies);
  }
  const Json last = before.back();
  before.pop_back();
  return Json::Object{{"before", before},
                      {"requests", last},
                      {"trials", trials},
                      {"sign", first_sign},
                      {"signs", signs}};
}

SequencePlayer::SequencePlayer(const Endpoint& endpoint) : endpoint_(plain_endpoint(endpoint)) {
  endpoint_.connect();
}

std::optional<Reply> SequencePlayer::play(const Sequence& sequence, int64_t trial,
                                          const Judge& is_wrong) {
  ++plays_;
  std::optional<Reply> wrong;
  for (size_t first = 0; first < sequence.size();) {
    std::vector<ChatRequest> requests;
    for (size_t i = first; i < sequence.size() && sequence[i].step == sequence[first].step; ++i) {
      requests.push_back(request_of(sequence[i].sent, trial, plays_));
      if (is_in_ollama_words(sequence[i].sent.body)) {
        endpoint_.fit_requests(requests.back().raw);
      }
    }
    const auto on_reply = [&](size_t index, const Json& /*sent*/, const Reply& reply) {
      if (const SequencedRequest& one = sequence[first + index];
          !wrong && one.sign && is_wrong(one, reply)) {
        wrong = reply;
      }
    };
    endpoint_.chat(requests, requests.size(), on_reply, [] {});
    first += requests.size();
  }
  return wrong;
}

}  // namespace quantgate

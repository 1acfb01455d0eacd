#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/observations.hpp"
#include "runners/endpoint/endpoint.hpp"

// What the suites share: the server with the user's limits, and exchanges as observations.
namespace quantgate {

// The chance of a false alarm that each statistical test allows itself.
inline constexpr double significance = 0.01;

// A healthy model loops or says nothing now and then, more so when greedy. A lone audit has no
// baseline to learn the rate from, so it fails only a rate shown to be above this one.
inline constexpr double tolerated_rate = 0.1;

// The most bad replies out of `replies` that do not show it.
size_t most_tolerated(size_t replies);

struct Audit {
  Endpoint endpoint;
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> needle_tokens;

  // Tokens that a short answer may take, reasoning included.
  int64_t answer_budget() const;
};

struct Exchange {
  std::string key;
  Json request;   // the body, as sent
  Json expected;  // what the suite needs to grade the reply, if anything
  Reply reply;
};

// Sends the request, unless `key` is stored already. A reply that is plainly looping is cancelled.
Exchange ask(Audit& audit, Recorder& recorder, const std::string& key, ChatRequest request,
             const Json& expected = {});

Exchange exchange_at(const Observations& observations, const std::string& key);
std::vector<Exchange> exchanges_under(const Observations& observations, const std::string& prefix);

// The request that was in flight when the server died, if it died under this prefix.
std::optional<Json> fatal_request_under(const Observations& observations,
                                        const std::string& prefix);

// A seed that every engine accepts.
int64_t sampler_seed(Random random);

}  // namespace quantgate

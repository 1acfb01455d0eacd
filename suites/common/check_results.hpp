#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/observations.hpp"
#include "runners/endpoint/reply.hpp"

namespace quantgate {

struct Exchange {
  std::string key;
  Json request;   // the body, as sent
  Json expected;  // what the check needs to grade the reply, if anything
  Reply reply;
  Json counted;       // how far the server's counters moved during its batch, where that was asked
  Json outcome;       // what came of it in a sandbox or a simulation
  int64_t turns = 1;  // the request and the reply are the last one's

  // It was cut short or kept going on purpose, so how it ends says nothing of the server.
  bool is_filler() const { return expected["filler"] == Json(true); }

  int64_t budget() const;  // in tokens; 0 if the request has none
  bool is_greedy() const;

  // A quarter or more of the prompt came from the prefix cache: more than any template's start.
  bool hit_the_cache() const;
};

// The observations of one check, by their names under its id. A name that starts with a slash is
// one that several checks share.
class CheckResults {
 public:
  CheckResults(const Observations& observations, std::string id)
      : observations_(observations), id_(std::move(id)) {}

  const std::string& id() const { return id_; }
  const Observations& observations() const { return observations_; }
  std::string key(std::string_view name) const;

  bool has(std::string_view name) const { return observations_.contains(key(name)); }

  // These throw DataError when it is missing.
  const Json& at(std::string_view name) const { return observations_.at(key(name)); }
  Exchange exchange(std::string_view name) const;

  // In key order. With no name, all of the check's.
  std::vector<Exchange> exchanges(std::string_view under = "") const;

 private:
  const Observations& observations_;
  std::string id_;
};

}  // namespace quantgate

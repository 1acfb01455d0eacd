#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/json.hpp"
#include "core/random.hpp"

namespace quantgate {

// What the runners saw, under keys that are the same in every run, so that two runs pair up.
// Observations hold no verdicts and no thresholds.
struct Observations {
  Json::Object by_key;

  bool contains(const std::string& key) const { return by_key.contains(key); }
  const Json& at(const std::string& key) const;  // throws DataError

  // Those whose keys start with `prefix` and a slash, in key order.
  Json::Object under(const std::string& prefix) const;
};

// How a check gathers observations. Resuming needs nothing more of a check than that it makes each
// one through observe().
class Recorder {
 public:
  using Listener = std::function<void(const std::string& key, const Json& data)>;

  Recorder(Observations& observations, uint64_t seed, Listener on_new = {})
      : observations_(observations), seed_(seed), on_new_(std::move(on_new)) {}

  // The observation under `key`: the stored one, or else what `run` returns, which is then stored.
  Json observe(const std::string& key, const std::function<Json()>& run);

  // For an observation that takes long.
  void show_progress(size_t done, size_t total) const {
    if (on_progress && total > 0) {
      on_progress(static_cast<double>(done) / static_cast<double>(total));
    }
  }
  std::function<void(double share)> on_progress;

  const Observations& observations() const { return observations_; }
  uint64_t seed() const { return seed_; }
  Random random(std::string_view purpose) const { return {seed_, purpose}; }

 private:
  Observations& observations_;
  uint64_t seed_;
  Listener on_new_;
};

}  // namespace quantgate

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runners/endpoint/endpoint.hpp"
#include "runners/gpu/gpu_watch.hpp"
#include "suites/forecast.hpp"

namespace quantgate {

enum class Profile { quick, standard, full };

// The user's flags, as docs/audit.md describes them.
struct AuditOptions {
  Profile profile = Profile::quick;
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> needle_tokens;
  std::optional<int64_t> client_max_tokens;
  std::optional<int64_t> min_free_mib;
  std::optional<int64_t> concurrency;
  std::optional<int64_t> soak;
  std::optional<double> max_loop_rate;
  Json captured;  // the request to replay
  size_t repeat = 20;
};

// The server under test, and the sizes that suit it.
struct Audit {
  Endpoint endpoint;
  AuditOptions options;
  std::unique_ptr<GpuWatch> gpus;  // where the server is on this machine
  Settings settings;               // observed and declared
  Json::Object last_counters;
  Forecast forecast;

  template <class T>
  T by_profile(T quick, T standard, T full) const {
    if (options.profile == Profile::quick) {
      return quick;
    }
    return options.profile == Profile::standard ? standard : full;
  }

  // A setting that is a positive number.
  std::optional<int64_t> count(const std::string& setting) const;

  // Tokens that a short answer may take, reasoning included.
  int64_t answer_budget() const;

  // `wanted`, or what the context leaves of it. vLLM and SGLang refuse a request whose prompt and
  // budget together overflow the context.
  int64_t budget_after(int64_t prompt_tokens, int64_t wanted) const;

  // The longest prompt that leaves room for an answer.
  int64_t longest_prompt() const;

  // The longest that this profile sends.
  int64_t top_rung() const;

  // `wanted` tokens, or more if it takes more to fill two pages: only whole pages are cached.
  int64_t cached_prompt(int64_t wanted) const;

  // How many requests make a load.
  size_t load() const;

  // How many of `wanted` requests, each of this size, can be in flight together.
  size_t fitting_together(size_t wanted, int64_t tokens_each) const;
};

}  // namespace quantgate

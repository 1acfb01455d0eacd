#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/observations.hpp"
#include "runners/endpoint/endpoint.hpp"
#include "runners/gpu/gpu_watch.hpp"
#include "suites/common/forecast.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"
#include "suites/replay/captured_requests.hpp"

namespace quantgate {

enum class Profile { quick, standard, full };

struct PackOptions {
  bool wanted = false;
  std::optional<size_t> scenarios;
  size_t repeats = 1;
  int64_t context = 0;
  std::vector<benchlocal::PackFile> files;
};

struct ReferenceOptions {
  std::optional<std::string> model;
  std::optional<std::string> original;
  std::optional<std::string> ggml_library;
  std::string python;
  std::string device = "cpu";
  int64_t long_prompt = 3000;
  bool scores_later = false;
};

// The user's flags, as docs/audit.md describes them.
struct AuditOptions {
  Profile profile = Profile::quick;
  bool has_a_profile = false;  // that the user named
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> needle_tokens;
  std::optional<int64_t> client_max_tokens;
  std::optional<int64_t> min_free_mib;
  std::optional<int64_t> concurrency;
  std::optional<int64_t> soak;
  std::optional<double> max_loop_rate;
  std::optional<int64_t> drift_tokens;
  size_t drift_rounds = 4;
  std::vector<CapturedRequest> captured;  // to replay
  size_t repeat = 20;
  bool fills_cache = false;
  PackOptions packs;
  ReferenceOptions reference;

  bool runs_the_profile() const { return has_a_profile || (captured.empty() && !packs.wanted); }
};

class AuditClient;

// A request as it went out. The record keeps no order, and only the ends of a long one.
struct SentRequest {
  std::string key;  // of its exchange
  Json body;
  int64_t hung_up_after = 0;  // chunks, if it was a filler that we cut off
  bool waited_for_decoding = false;
};

// Those that one call sent, in order.
struct SentBatch {
  size_t concurrency = 1;
  std::vector<SentRequest> requests;
};

// The server under test, and the sizes that suit it.
struct Audit {
  Endpoint endpoint;
  AuditOptions options;
  std::unique_ptr<GpuWatch> gpus;  // where the server is on this machine
  Settings settings;               // observed and declared
  Json::Object last_counters;
  Forecast forecast;
  std::map<std::string, std::vector<SentBatch>> sent;  // by check, for shrinking

  // Optional. Asked of a pack, by its id, after each result: whether the rest can change nothing.
  std::function<bool(const std::string& id, const Observations&)> has_seen_enough;

  // Where this machine has the checkpoint that the server loaded, if it plainly has.
  std::optional<std::string> served_model;

  // All that is left is to score stored answers, which may be done anywhere.
  bool has_no_server = false;

  // What ended the scoring, which each check that shares it would meet again.
  std::string reference_failure;

  // What the pending checks will need of the routes, until it has been tried.
  std::vector<std::function<void(AuditClient&)>> route_trials;

  // Tells the user at once.
  std::function<void(const std::string&)> tell = [](const std::string&) {};

  // Optional. Answers a check's requests in the server's place, so that it can be simulated.
  std::function<void(const std::vector<ChatRequest>&, size_t concurrency,
                     const RequestBatch::OnReply&)>
      stand_in;

  // As Endpoint::chat(), while the GPUs are watched.
  void chat(const std::vector<ChatRequest>& requests, size_t concurrency,
            const RequestBatch::OnReply& on_reply, const RequestFeed& feed = {});

  // Call it often while requests are in flight.
  void watch_gpus() const {
    if (gpus) {
      gpus->tick();
    }
  }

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

  // For a check whose subject is the load: the user's --concurrency, or else what fits of `usual`.
  size_t load_under_test(size_t usual, int64_t tokens_each) const;
};

}  // namespace quantgate

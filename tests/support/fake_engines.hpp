#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/fake_model.hpp"

// What each engine says on the wire, after its source.
namespace quantgate::test {

struct Engine {
  std::string name = "openai";  // or a dialect's
  bool behind_llama_swap = false;
  int64_t context = 8192;
  int64_t block_size = 16;
  bool caches = true;
  bool drafts = false;
  size_t slots = 64;
  std::chrono::milliseconds step{
      0};                          // before each of a reply's first words, so that streams overlap
  std::string kv_dtype = "nvfp4";  // as vLLM tells it
  int port = 0;                    // any
  Json::Object tells;  // more labels of vLLM's cache, or fields of SGLang's /server_info
  int64_t pool_tokens = INT32_MAX;
  std::chrono::milliseconds gathering{
      0};  // for which a request waits, so that it sees its whole batch
};

// Since it booted.
struct Totals {
  int64_t boot = 1;
  int64_t tokens = 0;
  int64_t cache_hits = 0;
  int64_t preemptions = 0;
  int64_t drafts = 0;
  std::vector<int64_t> accepted_at = {0, 0, 0};

  int64_t accepted() const { return accepted_at[0] + accepted_at[1] + accepted_at[2]; }
};

// Of one reply.
Totals totals_of(const Engine& engine, const Question& question, const Answer& answer);

// The body of a GET route, if the engine has it.
std::optional<std::string> page_of(const Engine& engine, const Totals& totals, std::string path);

// Of a request's prompt, in its chat template where the engine applies that.
int64_t prompt_tokens_of(const Engine& engine, const Question& question);

// Why it would answer 400. tests/real/engine_sources_test.cpp holds this to the engines' own
// validators.
std::optional<std::string> refusal_of(const Engine& engine, const Question& question);

// A stream, as the events that hold text and then those that end it.
std::vector<std::string> text_events(const Engine& engine, const Question& question,
                                     const Answer& answer);
std::string closing_events(const Engine& engine, const Question& question, const Answer& answer);

std::string whole_response(const Engine& engine, const Question& question, const Answer& answer);

}  // namespace quantgate::test

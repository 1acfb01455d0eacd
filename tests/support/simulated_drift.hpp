#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "core/verdict.hpp"
#include "tests/support/toy_model.hpp"

// The product's readers and judges of drift, on replays that are drawn logit by logit, with no
// server.
namespace quantgate::test {

// One kind of input that the judges accept.
struct DriftScene {
  std::string kv_dtype = "bf16";  // as the baseline has; fp8; or nvfp4, which gets an FP8 control
  bool has_control = false;
  size_t baseline_lists = 20;  // logprobs a token
  size_t candidate_lists = 20;
  size_t control_lists = 20;
  bool drafts = false;  // the candidate lists none for two tokens in three, as llama.cpp does
  bool prefill_reads_cache = true;
  bool by_text = false;  // by chat or completions, where text is now and then cut otherwise
  int64_t page = 16;
  size_t rounds = 4;
  bool has_long_prompts = true;
  std::function<double(const Position&)> fault;  // as ToyModel has it

  // A healthy one, with each of those drawn.
  static DriftScene draw(uint64_t seed);

  // What it is in each respect, as "page: 16".
  std::vector<std::string> traits() const;
};

// By check: `fail` if it failed after any round, as a live run would stop there, or else its
// verdict.
std::map<std::string, Verdict> simulate_drift(const DriftScene& scene, uint64_t seed);

}  // namespace quantgate::test

#pragma once

#include <functional>
#include <string>

#include "tests/support/fake_server.hpp"

// A language model with made-up logits, to which a cache adds noise. Each word is a token.
namespace quantgate::test {

// Where a token is being predicted.
struct Position {
  int64_t slot;   // of the token that was fed in
  bool decoding;  // it is not the first of its request
  bool is_known;  // it belongs to a copy
};

struct ToyModel {
  std::string kv_dtype = "bf16";  // or fp8, or nvfp4
  std::string engine = "vllm";    // or any of the fake server's
  std::string build;              // another one rounds otherwise
  double path_noise = 0.04;       // between two ways to the same position
  bool lists_logprobs = true;
  bool omits_entries = false;  // of each reply's third token
  bool drafts = false;
  bool prefill_reads_cache = true;
  bool drops_spaces = false;  // from the tokens of its logprobs
  int64_t context = 8192;
  int64_t tokenizer = 0;  // another one gives other ids
  int port = 0;
  int64_t block_size = 16;
  std::string told_dtype;  // in place of `kv_dtype`
  Json::Object tells;      // as Engine has it

  // The deviation of the noise that it adds to each logit. A UsageError becomes an HTTP 500.
  std::function<double(const Position&)> fault;

  // Sees each request first.
  std::function<void(const RawRequest&)> watch;

  // May change the response to each of drift's requests.
  std::function<void(const RawRequest&, RawResponse&)> tamper;

  std::unique_ptr<FakeServer> serve() const;
};

}  // namespace quantgate::test

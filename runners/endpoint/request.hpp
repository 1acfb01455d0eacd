#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "runners/endpoint/reply_stream.hpp"

namespace quantgate {

struct Dialect;

// What a check asks, in no engine's words.
struct ChatRequest {
  std::string prompt;  // the user's last message; empty when `history` ends the conversation
  int64_t max_tokens = 0;
  double temperature = 0;
  int64_t seed = 0;
  int top_logprobs = 0;
  Json::Array history;  // the messages before `prompt`
  Json::Array tools;
  Json::Object fields;  // of the API, over those that the rest give
  size_t choices = 1;
  bool seeded = true;  // else the server draws a seed, as it does for most clients

  bool production_sampler = false;  // the server's defaults and --sampler, not `temperature`
  bool streamed = true;
  bool raw = false;               // a plain completion, with no chat template
  bool ignore_eos = false;        // where the engine can
  bool without_thinking = false;  // where the engine can, whatever the user set

  // To go on from the middle of an answer: a raw prompt as tokens, or the answer's start in a chat.
  std::vector<int64_t> prompt_ids;
  std::string answer_so_far;
  bool lists_by_id = false;  // its logprobs name tokens by id, where the engine can

  // Where the engine can be told, only requests of one group and one process share a prefix cache,
  // and a cold request reads none of it.
  std::string cache_group;
  bool cold = false;

  // A user's own request, sent as it is but for the model, and the members here.
  Json captured;

  // The text of some of its fields: a Json sorts keys, and a model or a grammar sees their order.
  std::map<std::string, std::string> as_written;

  // In a batch:
  bool waits_for_decoding = false;  // it is sent once another is writing
  bool background = false;          // it is cancelled once only such requests are left
  std::vector<size_t> after;        // it is sent once these, which come before it, have ended

  CancelRule reason_to_cancel;
};

// Objects are merged one level down, so that two sources can both set chat_template_kwargs. Null
// takes a field out.
void overlay(Json::Object& body, const Json::Object& fields);

struct PhrasedRequest {
  Json body;
  std::string route;  // under /v1, or for Ollama's own API beside it
  bool in_ollama_words = false;
};

// Puts requests into one server's words.
struct Phrasing {
  std::string model;
  const Dialect* dialect = nullptr;
  std::string salt;  // of this process
  Json::Object thinking;
  Json::Object sampler;
  Json::Object extra_body;

  // What a trial showed of a route.
  struct Fit {
    bool in_ollama_words = false;
    std::set<std::string> left_out;
  };
  Fit chat_fit;
  Fit raw_fit;

  PhrasedRequest phrase(const ChatRequest& request) const;
};

}  // namespace quantgate

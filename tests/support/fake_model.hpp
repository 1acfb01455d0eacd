#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "runners/endpoint/reply.hpp"

// A model that does every task of the audit right. Each word is a token.
namespace quantgate::test {

struct Question {
  std::string prompt;  // the user's last message
  Json body;
  size_t number = 0;  // of requests before it
  int64_t tokens = 0;
  int64_t cached_tokens = 0;
  std::vector<std::string> others;  // the prompts in flight beside it
  std::string previous;             // the last prompt that arrived before it
  std::string aborted;              // the last whose client hung up
  std::string earlier;       // the text of the messages before `prompt`, and of results after it
  double pool_share = 0;     // that the requests in flight take
  bool was_evicted = false;  // it shares a prefix that a full pool pushed out

  bool is_handshake() const { return prompt == "Say hello."; }
  bool is_greedy() const { return body["temperature"].if_number() == 0; }
  bool is_raw() const { return body["prompt"].is_text(); }
  bool holds(std::string_view text) const { return prompt.find(text) != std::string::npos; }
  int64_t budget() const { return body["max_tokens"].if_integer().value_or(4096); }
  std::string needle() const;
};

struct Answer {
  std::string content;  // streamed a word at a time
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::optional<std::string> second_choice;  // where one is asked for; none: it is the same
  std::string finish_reason = "stop";        // empty: the stream ends without one
  bool endless = false;                      // the content is sent again until the client hangs up
  bool hang = false;                         // only pings are sent
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> completion_tokens;  // none: its words

  // With logprobs, each word is listed beside `rival`, which is `lead` nats behind it.
  bool logprobs = true;
  std::map<std::string, std::string> rival;
  double lead = 5;
  double best = -0.7;

  // Under speculation: the share of drafts that is accepted at each position.
  std::vector<double> accepted_at = {0.8, 0.6, 0.4};
};

Question question_in(const Json& body);

Answer healthy_answer(const Question& question);

// Each with the blanks before it.
std::vector<std::string> words_of(const std::string& text);

// That never repeats itself.
std::string prose(size_t words, uint64_t seed = 1);

// The code in a prompt, if any.
std::string needle_in(const std::string& prompt);

}  // namespace quantgate::test

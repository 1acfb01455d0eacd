#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

struct Candidate {
  std::string token;
  double logprob;
};

struct GeneratedToken {
  std::string token;
  std::vector<Candidate> top;  // empty for a drafted token, on some engines
};

struct Reply {
  // Our own finish reason, for a stream that we hung up on.
  static constexpr std::string_view cancelled = "cancelled";

  std::string content;
  std::string reasoning;
  std::string finish_reason;
  std::string cancelled_because;
  std::vector<GeneratedToken> tokens;  // when logprobs were asked for and given
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> completion_tokens;
  std::optional<int64_t> cached_tokens;
  std::vector<std::string> retries;  // why each earlier attempt was refused
  double seconds = 0;

  // All that the model wrote.
  std::string text() const { return reasoning + content; }
  size_t text_bytes() const { return reasoning.size() + content.size(); }

  // The content, less any reasoning in think tags.
  std::string answer() const;

  // The model ended it, not a limit.
  bool stopped_by_itself() const;
};

struct ChatRequest {
  std::string prompt;
  int64_t max_tokens = 0;
  double temperature = 0;
  int64_t seed = 0;
  int top_logprobs = 0;

  // Called as the reply grows. A reason that it returns cancels the stream and is stored.
  std::function<std::optional<std::string>(const Reply&)> reason_to_cancel;

  // Every standard sampler setting is sent: engines fill in omitted ones from their own defaults.
  Json body(const std::string& model) const;
};

Json to_json(const Reply& reply);
Reply reply_from_json(const Json& json);  // throws DataError

}  // namespace quantgate

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/request.hpp"

namespace quantgate {

struct Thinking {
  bool on = true;
  std::optional<int64_t> budget;

  // "on", "off" or a number of tokens. Throws UsageError.
  static Thinking parse(const std::string& text);
  std::string text() const;
};

// Sends a request with these fields added.
using ThinkingTrial = std::function<Reply(const Json::Object& fields, const ChatRequest&)>;

// The request fields that were seen to make the model think as wanted. Engines ignore such fields
// without a word, so where none works this throws RunError.
Json::Object fields_for(const Thinking& wanted, const Dialect& dialect, const ThinkingTrial& trial);

}  // namespace quantgate

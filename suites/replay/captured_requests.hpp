#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

struct CapturedRequest {
  Json body;
  std::map<std::string, std::string> as_written;  // see ChatRequest

  // Earlier ones that must end first: the turn before it, and those that had ended when it began.
  std::vector<size_t> after;
  size_t in_flight = 0;  // when it began, itself included; 0 if the capture does not tell
};

// The chat requests of a JSON or JSONL file, in the order that they began. Throws UsageError.
std::vector<CapturedRequest> read_captured_requests(const std::string& path);

}  // namespace quantgate

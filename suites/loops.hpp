#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runners/endpoint/chat.hpp"

namespace quantgate {

// A stretch of text that is one unit over and over. Offsets are in bytes.
struct Repetition {
  size_t start;
  size_t period;
  size_t length;
};

// The repetition of the shortest period that covers `min_length` bytes with at least 4 repeats.
std::optional<Repetition> find_repetition(std::string_view text, size_t min_length);

struct Loop {
  enum class Kind {
    flood,  // a few bytes until the reply is cut off, which no healthy model writes
    cycle,  // anything longer, or with a counter in it; a healthy model falls into one now and then
  };

  Kind kind;
  std::string unit;
  size_t repeats;
};

// Repetition counts as a loop when it is half of the reply, or a long part of one that never ended.
std::optional<Loop> find_loop(const Reply& reply);

// Watches a growing reply, looking ever less often, for a loop beyond doubt.
class LoopWatch {
 public:
  bool is_looping(const Reply& reply);

 private:
  size_t next_look_ = 0;
};

}  // namespace quantgate

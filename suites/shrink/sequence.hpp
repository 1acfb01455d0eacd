#pragma once

#include <optional>
#include <span>
#include <vector>

#include "suites/audit.hpp"
#include "suites/shrink/reply_sign.hpp"

namespace quantgate {

struct SequencedRequest {
  size_t step = 0;  // those of one step are sent at once, when the step before has ended
  SentRequest sent;
  std::optional<ReplySign> sign;  // none: it is only history, or load
};

// As a bug report's script replays it. It is in the order of its steps, and only the last has
// signs.
using Sequence = std::vector<SequencedRequest>;

// Of what a check sent, in steps no larger than it had in flight.
Sequence sequence_of(std::span<const SentBatch> batches);

// How many are in its last step.
size_t crowd_size(const Sequence& sequence);

// The script's case.json.
Json instructions_for(const Sequence& sequence, int64_t trials);

// Sends sequences as the script does.
class SequencePlayer {
 public:
  using Judge = std::function<bool(const SequencedRequest&, const Reply&)>;

  explicit SequencePlayer(const Endpoint& endpoint);

  // The first reply to a request with a sign that `is_wrong` takes. Each trial raises the seeds,
  // and each play has a prefix cache of its own where the engine can be told.
  std::optional<Reply> play(const Sequence& sequence, int64_t trial, const Judge& is_wrong);

 private:
  Endpoint endpoint_;
  size_t plays_ = 0;
};

}  // namespace quantgate

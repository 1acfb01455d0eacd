#include "suites/scan/streams.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "runners/endpoint/chunk.hpp"

namespace quantgate::capture {
namespace {

constexpr size_t most_open = 10'000;
constexpr size_t most_finished = 64;
constexpr int64_t any_choice = std::numeric_limits<int64_t>::min();

// Whether a chunk that follows a finish_reason is still of that stream.
bool replays(const Delta& delta, const Reply& piece, bool is_sse) {
  const bool has_id = !delta.id.empty();
  if (delta.has_role) {
    return false;
  }
  return piece.text_bytes() > 0 ? is_sse && has_id
                                : is_sse || has_id || piece.finish_reason.empty();
}

}  // namespace

bool Streams::are_pieces(const std::vector<Delta>& deltas) const {
  return deltas.empty() || std::ranges::any_of(deltas, [&](const Delta& delta) {
           const auto known = order_of_.find({delta.id, delta.choice});
           return !delta.may_be_whole || (!delta.is_first && known != order_of_.end() &&
                                          !finished_.contains(known->second));
         });
}

void Streams::add(const Delta& delta, bool is_sse) {
  Reply piece;
  add_chunk(delta.chunk, 0, piece);
  const Key key{delta.id, delta.choice};
  size_t order = order_of_.contains(key) ? order_of_.at(key) : 0;
  const bool opens = delta.is_first || delta.has_role;
  if (order > 0 &&
      (delta.is_first || (finished_.contains(order) && !replays(delta, piece, is_sse)))) {
    close(std::exchange(order, 0));
  } else if (order == 0 && !opens && !piece.finish_reason.empty()) {
    order = join_lone_chunks();
  }
  if (order == 0 && !opens && piece.text_bytes() == 0 && piece.finish_reason.empty() &&
      !finished_.empty()) {
    return;
  }
  latest_ = order > 0 ? order : open(key);
  Stream& stream = streams_.at(latest_);
  ++stream.chunks;
  Transcript& transcript = stream.transcript;
  add_chunk(delta.chunk, 0, transcript.reply);
  if (delta.whole && delta.whole->reply.text_bytes() > 0) {
    transcript.reply = delta.whole->reply;
  }
  if (delta.whole && !transcript.problem) {
    transcript.problem = delta.whole->problem;
  }
  if (!piece.finish_reason.empty() && finished_.insert(latest_).second && delta.choice == 0) {
    ++dones_owed_;
  }
  if (finished_.size() > most_finished) {
    close(*finished_.begin());
  } else if (streams_.size() > most_open) {
    close(streams_.begin()->first);
  }
}

size_t Streams::open(const Key& key) {
  const auto sibling = order_of_.lower_bound({key.first, any_choice});
  const bool has_sibling = sibling != order_of_.end() && sibling->first.first == key.first &&
                           (key.second != 0 || !finished_.contains(sibling->second));
  streams_[++begun_] = {
      key,
      {.number = has_sibling ? streams_.at(sibling->second).transcript.number : new_number_(),
       .part = key.second == 0 ? "" : fmt::format("choice-{}", key.second),
       .label = excerpt(key.first, 80)}};
  return order_of_[key] = begun_;
}

// Some proxies give each chunk an id of its own. That shows when the last one ends a stream that
// never began. Returns the joined stream, or 0.
size_t Streams::join_lone_chunks() {
  std::vector<size_t> lone;
  for (const auto& [order, stream] : streams_) {
    if (finished_.contains(order)) {
      continue;
    }
    if (stream.chunks > 1 || !stream.transcript.reply.tool_calls.empty()) {
      return 0;
    }
    lone.push_back(order);
  }
  if (lone.size() < 2) {
    return 0;
  }
  Transcript& whole = streams_.at(lone.front()).transcript;
  for (size_t i = 1; i < lone.size(); ++i) {
    const Transcript next = remove(lone[i]).transcript;
    whole.reply.content += next.reply.content;
    whole.reply.reasoning += next.reply.reasoning;
    whole.problem = whole.problem ? whole.problem : next.problem;
  }
  return lone.front();
}

bool Streams::break_off(const std::string& problem) {
  if (!streams_.contains(latest_) || finished_.contains(latest_)) {
    return false;
  }
  std::optional<std::string>& first = streams_.at(latest_).transcript.problem;
  first = first.value_or(problem);
  return true;
}

// It does not say which stream it ends. One more than there were finishes is the latest's.
void Streams::mark_done() {
  if (dones_owed_ > 0) {
    --dones_owed_;
  } else if (streams_.contains(latest_)) {
    close(latest_);
  }
  close_finished();
  while (!order_of_.empty() && order_of_.begin()->first.first.empty()) {
    close(order_of_.begin()->second);
  }
}

void Streams::close_finished() {
  while (!finished_.empty()) {
    close(*finished_.begin());
  }
  latest_ = 0;
}

void Streams::close_all() {
  while (!streams_.empty()) {
    close(streams_.begin()->first);
  }
  dones_owed_ = 0;
}

Streams::Stream Streams::remove(size_t order) {
  Stream stream = std::move(streams_.extract(order).mapped());
  order_of_.erase(stream.key);
  finished_.erase(order);
  return stream;
}

void Streams::close(size_t order) {
  Transcript transcript = remove(order).transcript;
  const std::string& reason = transcript.reply.finish_reason;
  if (!transcript.problem && (reason.empty() || reason == "abort" || reason == "error")) {
    transcript.problem =
        reason.empty() ? "its stream has no finish_reason" : "its finish_reason is " + reason;
  }
  take_(std::move(transcript));
}

}  // namespace quantgate::capture

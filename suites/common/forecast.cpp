#include "suites/common/forecast.hpp"

#include <algorithm>

namespace quantgate {

void Forecast::add(const std::string& check, const Reply& reply, size_t sharing) {
  constexpr int64_t most_believed = 100'000'000;
  const auto believed = [&](int64_t tokens) {
    return std::clamp<int64_t>(tokens, 0, most_believed);
  };
  const Cost cost{believed(reply.prompt_tokens.value_or(0)), believed(reply.tokens_written())};
  Cost& left = left_[check];
  left.prompt_tokens -= std::min(left.prompt_tokens, cost.prompt_tokens);
  left.output_tokens -= std::min(left.output_tokens, cost.output_tokens);

  const auto share = static_cast<double>(sharing);
  decode_seconds_ += (reply.seconds - reply.arrival.first_text) / share;
  spent_.output_tokens += cost.output_tokens;
  if (cost.prompt_tokens > 0) {
    prefill_seconds_ += reply.arrival.first_text / share;
    spent_.prompt_tokens += cost.prompt_tokens;
  }
}

Cost Forecast::left() const {
  Cost all;
  for (const auto& [check, cost] : left_) {
    all.prompt_tokens += cost.prompt_tokens;
    all.output_tokens += cost.output_tokens;
    all.tokens_alongside += std::min(cost.tokens_alongside, cost.output_tokens);
  }
  return all;
}

std::optional<double> Forecast::seconds_left() const {
  // The first token of a short prompt is mostly latency, which says little of the prefill rate.
  constexpr int64_t least_prompt_tokens = 1000;
  const bool knows_the_rates =
      spent_.output_tokens > 0 &&
      (spent_.prompt_tokens == 0 || spent_.prompt_tokens >= least_prompt_tokens);
  const auto scaled = [](double seconds, int64_t to_come, int64_t spent) {
    return seconds * static_cast<double>(to_come) /
           static_cast<double>(std::max<int64_t>(spent, 1));
  };
  double seconds = other_seconds_;
  if (knows_the_rates) {
    seconds += scaled(prefill_seconds_, left().prompt_tokens, spent_.prompt_tokens) +
               scaled(decode_seconds_, left().output_tokens, spent_.output_tokens);
  }
  // A check that has spent its estimate may go on for any time.
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

}  // namespace quantgate

#include "suites/audit.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr int64_t default_answer_budget = 2048;
constexpr int64_t least_budget = 32;
constexpr int64_t unknown_context_rung = 3000;  // a reported CUDA-graph fault starts at 2,500
constexpr int64_t quick_rung = 16000;

}  // namespace

void Audit::chat(const std::vector<ChatRequest>& requests, size_t concurrency,
                 const RequestBatch::OnReply& on_reply, const RequestFeed& feed) {
  if (stand_in) {
    stand_in(requests, concurrency, on_reply);
  } else {
    endpoint.chat(
        requests, concurrency, on_reply, [this] { watch_gpus(); }, feed);
  }
}

std::optional<int64_t> Audit::count(const std::string& setting) const {
  const double value = parse_number(value_of(settings, setting).value_or("")).value_or(0);
  return value >= 1 && value <= 1e8 ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
}

int64_t Audit::answer_budget() const {
  const int64_t room = count("context_tokens").value_or(4 * default_answer_budget) / 4;
  return options.max_tokens.value_or(std::clamp<int64_t>(room, 1, default_answer_budget));
}

int64_t Audit::budget_after(int64_t prompt_tokens, int64_t wanted) const {
  const int64_t sizing_error = prompt_tokens / 50 + 8;
  const int64_t room = count("context_tokens").value_or(INT32_MAX) - prompt_tokens - sizing_error;
  return std::min(wanted, std::max(room, least_budget));
}

int64_t Audit::longest_prompt() const {
  const std::optional<int64_t> context = count("context_tokens");
  if (!context) {
    return options.needle_tokens.value_or(unknown_context_rung);
  }
  // However large --max-tokens is, half of the context is left for the prompt.
  const int64_t for_answer = std::min(options.max_tokens.value_or(2 * least_budget), *context / 2);
  return std::min({*context * 92 / 100, *context - for_answer,
                   count("longest_prompt").value_or(INT32_MAX) * 92 / 100});
}

int64_t Audit::top_rung() const {
  return options.needle_tokens.value_or(
      std::min(longest_prompt(), by_profile<int64_t>(quick_rung, INT32_MAX, INT32_MAX)));
}

int64_t Audit::cached_prompt(int64_t wanted) const {
  const int64_t paged = count("block_size").value_or(0) * 5 / 2;
  return std::min(std::max(wanted, paged), count("context_tokens") ? longest_prompt() : INT32_MAX);
}

size_t Audit::load() const {
  return static_cast<size_t>(options.concurrency.value_or(by_profile(4, 8, 16)));
}

size_t Audit::fitting_together(size_t wanted, int64_t tokens_each) const {
  const std::optional<int64_t> context = count("context_tokens");
  if (!context || !endpoint.dialect().slots_share_context) {
    return wanted;
  }
  return std::clamp<size_t>(*context / std::max<int64_t>(tokens_each, 1), 1, wanted);
}

size_t Audit::load_under_test(size_t usual, int64_t tokens_each) const {
  return options.concurrency ? load() : fitting_together(usual, tokens_each);
}

}  // namespace quantgate

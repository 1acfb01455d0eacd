#include "suites/common/timing.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {

Query timed_query(AuditClient& client, const std::string& name, int64_t prompt_tokens,
                  int64_t reply_tokens) {
  Random random = client.random(name);
  return {
      name,
      {.prompt = join(filler_sentences(PromptSizer(client).words_for(prompt_tokens), random), " ") +
                 "\n\nWrite a long story about the town where all of this happened.",
       .max_tokens = client.audit().budget_after(prompt_tokens, reply_tokens),
       .seed = client.sampler_seed(name),
       .ignore_eos = true,
       .cache_group = client.key(name),
       .cold = true},
      filler_mark()};
}

Speeds::Speeds(const std::vector<Exchange>& exchanges) {
  std::vector<double> waits;
  std::vector<double> prefill;
  std::vector<double> decode;
  for (const Exchange& exchange : exchanges) {
    const Reply& reply = exchange.reply;
    const Arrival& arrival = reply.arrival;
    if (arrival.chunks > 0) {
      waits.push_back(arrival.first_text);
    }
    if (reply.prompt_tokens && arrival.first_text > 0) {
      prefill.push_back((static_cast<double>(*reply.prompt_tokens) -
                         static_cast<double>(reply.cached_tokens.value_or(0))) /
                        arrival.first_text);
    }
    if (arrival.chunks > 1 && arrival.last_text > arrival.first_text) {
      // A chunk may hold several tokens, and the first one's were not waited for.
      const double timed = 1 - 1 / static_cast<double>(arrival.chunks);
      decode.push_back(timed * static_cast<double>(reply.tokens_written()) /
                       (arrival.last_text - arrival.first_text));
    }
  }
  first_token_seconds = median(waits);
  prefill_rate = median(prefill);
  decode_rate = median(decode);
}

std::string rate_text(double rate) {
  return std::isnan(rate) ? "unknown" : fmt::format("{:.{}f} tokens/s", rate, rate < 100 ? 1 : 0);
}

}  // namespace quantgate

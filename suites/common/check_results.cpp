#include "suites/common/check_results.hpp"

#include "runners/endpoint/ollama_api.hpp"

namespace quantgate {
namespace {

Exchange exchange_from(const std::string& key, const Json& stored) {
  return {key,
          stored.at("request"),
          stored.at("expected"),
          reply_from_json(stored.at("reply")),
          stored["counted"],
          stored["outcome"],
          stored["turns"].if_integer().value_or(1)};
}

}  // namespace

int64_t Exchange::budget() const {
  return sampling_field(request, "max_tokens").if_integer().value_or(0);
}

bool Exchange::is_greedy() const {
  return sampling_field(request, "temperature").if_number() == 0;
}

bool Exchange::hit_the_cache() const {
  const auto prompt = static_cast<double>(reply.prompt_tokens.value_or(0));
  if (reply.cached_tokens) {
    return prompt > 0 && static_cast<double>(*reply.cached_tokens) >= prompt / 4;
  }
  const double requests = counted["requests"].if_number().value_or(1);
  return prompt > 0 && counted["cache_hits"].if_number().value_or(0) >= requests * prompt / 4;
}

std::string CheckResults::key(std::string_view name) const {
  if (name.starts_with('/')) {
    return std::string(name.substr(1));
  }
  return name.empty() ? id_ : id_ + "/" + std::string(name);
}

Exchange CheckResults::exchange(std::string_view name) const {
  return exchange_from(key(name), at(name));
}

std::vector<Exchange> CheckResults::exchanges(std::string_view under) const {
  std::vector<Exchange> all;
  for (const auto& [stored_key, stored] : observations_.under(key(under))) {
    if (!stored["reply"].is_null()) {
      all.push_back(exchange_from(stored_key, stored));
    }
  }
  return all;
}

}  // namespace quantgate

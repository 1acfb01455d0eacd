#include "runners/endpoint/connection.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_retries = 3;
constexpr std::chrono::milliseconds first_backoff = 500ms;
constexpr std::chrono::seconds longest_retry_after = 60s;
constexpr std::chrono::seconds page_timeout = 30s;
constexpr std::chrono::seconds usual_timeout = 300s;
constexpr size_t slowest_prefill = 400;  // bytes a second: about 100 tokens

std::string read_key(const std::string& variable) {
  std::string key(trim(environment_variable(variable)));
  if (printable(key) != key) {
    throw UsageError(fmt::format("{} holds control characters; set it to the key alone", variable));
  }
  return key;
}

Secrets secrets_of(const ServerUrl& url, const ConnectionOptions& options) {
  std::vector<std::string> all = url.secrets();
  all.push_back(read_key(options.key_variable));
  std::vector<std::string> values = options.body_credentials;
  for (const std::string& header : options.headers) {
    values.emplace_back(trim(std::string_view(header).substr(header.find(':') + 1)));
  }
  for (const std::string& value : values) {
    all.push_back(value);
    all.push_back(value.substr(value.rfind(' ') + 1));  // less a scheme, such as "Bearer"
  }
  return Secrets(all);
}

}  // namespace

Connection::Connection(ServerUrl url, const ConnectionOptions& options)
    : url_(std::move(url)),
      stall_timeout_(options.stall_timeout),
      headers_(options.headers),
      explain_{secrets_of(url_, options), options.key_variable,
               !read_key(options.key_variable).empty()},
      client_(options.network) {
  const bool authorized = std::any_of(headers_.begin(), headers_.end(), [](const auto& header) {
    return lower_case(header).starts_with("authorization:");
  });
  if (explain_.has_key && !authorized) {
    headers_.push_back("Authorization: Bearer " + read_key(options.key_variable));
  }
}

HttpRequest Connection::get(std::string address) const {
  return {.url = std::move(address),
          .headers = headers_,
          .stall_timeout = std::min(stall_timeout_.value_or(page_timeout), page_timeout)};
}

HttpRequest Connection::post(std::string address, std::string body, int64_t unseen_tokens) const {
  constexpr int64_t slowest_decode = 20;  // tokens/s
  HttpRequest request = get(std::move(address));
  request.headers.emplace_back("Content-Type: application/json");
  request.stall_timeout =
      stall_timeout_.value_or(usual_timeout + std::chrono::seconds(body.size() / slowest_prefill) +
                              std::chrono::seconds(unseen_tokens / slowest_decode));
  request.body = std::move(body);
  return request;
}

HttpResponse Connection::send_patiently(const HttpRequest& request) {
  for (size_t retries = 0;; ++retries) {
    HttpResponse response = client_.send(request);
    const auto delay = retry_delay(response, retries);
    if (!delay) {
      return response;
    }
    sleep_unless_interrupted(*delay);
  }
}

std::optional<std::chrono::milliseconds> retry_delay(const HttpResponse& response, size_t retries) {
  const bool busy = response.transport == HttpResponse::Transport::ok &&
                    (response.status == 429 || (response.status >= 502 && response.status <= 504));
  if (!busy || retries >= max_retries || response.retry_after > longest_retry_after) {
    return std::nullopt;
  }
  return std::max<std::chrono::milliseconds>(first_backoff * (1 << retries), response.retry_after);
}

}  // namespace quantgate

#include "runners/secrets/secrets.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {

Secrets::Secrets(std::vector<std::string> secrets) : secrets_(std::move(secrets)) {
  // One may contain another.
  std::sort(secrets_.begin(), secrets_.end(),
            [](const std::string& a, const std::string& b) { return a.size() > b.size(); });
}

std::string Secrets::redact(std::string text) const {
  // A URL's password travels, and is echoed, in base64.
  constexpr std::string_view scheme = "Basic ";
  constexpr std::string_view base64 =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/=";
  if (const size_t at = text.find(scheme); at != std::string::npos) {
    const size_t start = at + scheme.size();
    text = replace_all(text, text.substr(at, text.find_first_not_of(base64, start) - at),
                       "Basic [redacted]");
  }
  // A placeholder such as "x" would shred the message.
  return without_secrets(redact_from(std::move(text), 3));
}

std::string Secrets::redact_long_ones(std::string text) const {
  return redact_from(std::move(text), 8);
}

std::string Secrets::redact_from(std::string text, size_t shortest) const {
  for (const std::string& secret : secrets_) {
    if (secret.size() >= shortest) {
      text = replace_all(text, secret, "[redacted]");
    }
  }
  return text;
}

}  // namespace quantgate

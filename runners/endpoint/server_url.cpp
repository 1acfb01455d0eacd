#include "runners/endpoint/server_url.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <memory>
#include <sstream>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

std::string part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) {
    return "";
  }
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return text;
}

std::string api_root(std::string_view path) {
  while (path.ends_with('/')) {
    path.remove_suffix(1);
  }
  for (const std::string_view route : {"/chat/completions", "/completions", "/models"}) {
    if (path.ends_with(route)) {
      return std::string(path.substr(0, path.size() - route.size()));
    }
  }
  return std::string(path) + (path.ends_with("/v1") ? "" : "/v1");
}

std::string_view without_version(std::string_view url) {
  return url.substr(0, url.size() - (url.ends_with("/v1") ? 3 : 0));
}

std::vector<std::string> secrets_in(CURLU* url) {
  // A user name with no password is a token.
  const CURLUPart secret =
      part_of(url, CURLUPART_PASSWORD).empty() ? CURLUPART_USER : CURLUPART_PASSWORD;
  std::vector<std::string> secrets = {part_of(url, secret), part_of(url, secret, CURLU_URLDECODE)};
  std::istringstream query(part_of(url, CURLUPART_QUERY));
  for (std::string pair; std::getline(query, pair, '&');) {
    secrets.push_back(pair.substr(pair.find('=') + 1));
  }
  return secrets;
}

}  // namespace

bool is_loopback_url(const std::string& address) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0);
  std::string host = lower_case(part_of(url.get(), CURLUPART_HOST));
  host.erase(host.find_last_not_of('.') + 1);
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host.ends_with(".localhost") || host == "[::1]" || host == "[::]" ||
         host == "0.0.0.0" || host.starts_with("[::ffff:127.") ||
         (is_numeric && host.starts_with("127."));
}

std::string url_encoded(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  return escaped ? escaped.get() : "";
}

ServerUrl::ServerUrl(const std::string& typed) {
  std::string text(trim(typed));
  if (text.find("://") == std::string::npos) {
    text.insert(0, "http://");
  }
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> owned(curl_url(), curl_url_cleanup);
  CURLU* url = owned.get();
  const CURLUcode status = curl_url_set(url, CURLUPART_URL, text.c_str(), 0);
  const std::string scheme = part_of(url, CURLUPART_SCHEME);
  if (status != CURLUE_OK || (scheme != "http" && scheme != "https")) {
    const bool may_hold_secret = typed.find_first_of("@?") != std::string::npos;
    throw UsageError(
        fmt::format("{} is not a server's address ({}); give one like http://localhost:8000",
                    may_hold_secret ? "the URL" : "'" + typed + "'",
                    status == CURLUE_OK ? "not http or https" : curl_url_strerror(status)));
  }

  is_loopback_ = is_loopback_url(text);
  port_ = part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
  secrets_ = secrets_in(url);
  query_ = part_of(url, CURLUPART_QUERY);
  const std::string root = api_root(part_of(url, CURLUPART_PATH));
  const auto without = [&](std::initializer_list<CURLUPart> parts) {
    for (const CURLUPart part : parts) {
      curl_url_set(url, part, nullptr, 0);
    }
    std::string origin = part_of(url, CURLUPART_URL);
    origin.pop_back();  // the slash of the empty path
    return origin + root;
  };
  base_ = without({CURLUPART_PATH, CURLUPART_QUERY, CURLUPART_FRAGMENT});
  shown_ = without({CURLUPART_USER, CURLUPART_PASSWORD});
}

std::string ServerUrl::shown_root() const {
  return std::string(without_version(shown_));
}

std::string ServerUrl::with_credentials(std::string_view route) const {
  return fmt::format("{}{}{}{}", base_, route, query_.empty() ? "" : "?", query_);
}

std::string ServerUrl::at_root(std::string_view route) const {
  const std::string_view root = without_version(base_);
  const char* separator = route.find('?') == std::string_view::npos ? "?" : "&";
  return fmt::format("{}{}{}{}", root, route, query_.empty() ? "" : separator, query_);
}

}  // namespace quantgate

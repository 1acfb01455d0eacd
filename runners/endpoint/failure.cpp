#include "runners/endpoint/failure.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

using Transport = HttpResponse::Transport;

std::string explain_transport(const std::string& url, const HttpRequest& request,
                              const HttpResponse& response, const std::string& detail) {
  switch (response.transport) {
    case Transport::unreachable:
      return fmt::format("cannot connect to {}: {}; start the server, or check the host and port",
                         url, detail);
    case Transport::unknown_host:
      return fmt::format("cannot reach {}: {}; check the host name", url, detail);
    case Transport::tls:
      return fmt::format(
          "no TLS connection to {}: {}; use http:// if the server has no TLS, or give its "
          "certificate authority with --ca-cert",
          url, detail);
    case Transport::stalled:
      return fmt::format("{} sent no reply text for {} s; check that the server is not hung{}", url,
                         request.stall_timeout.count(), request.body ? ", or raise --timeout" : "");
    case Transport::too_large:
      return fmt::format(
          "{} sent more than the limit of {} MiB ({} for a stream); check that it is an "
          "OpenAI-compatible server",
          url, max_body_bytes >> 20, max_stream_bytes >> 20);
    default:
      return fmt::format(
          "the connection to {} broke: {}; check the server's log, and that the port speaks {}",
          url, detail, url.starts_with("https") ? "HTTPS" : "plain HTTP");
  }
}

std::string explain_html(const std::string& url, const HttpResponse& response) {
  return fmt::format(
      "{} answered HTTP {} with an HTML page, not the API's JSON; give the inference server's own "
      "host and port, or check the proxy in front of it",
      url, response.status);
}

std::string_view fix_for(const HttpResponse& response, const std::string& message) {
  if (response.status == 429) {
    return "wait until the server is less busy, or raise its rate limit";
  }
  if (response.status == 503) {
    return "it stayed unavailable through the retries, so wait until the model has loaded, or "
           "check the server's log";
  }
  if (response.status == 404 || response.status == 405) {
    return "check the URL's port and path, and --model";
  }
  if (response.status < 500 && message.find("context") != std::string::npos) {
    return "lower --needle-tokens or --max-tokens to fit the server's context";
  }
  return "check the server's log";
}

}  // namespace

std::string error_message_in(const std::string& body) {
  try {
    const Json json = Json::parse(body);
    for (const Json& place :
         {json["error"]["message"], json["error"], json["message"], json["detail"]}) {
      if (place.is_text()) {
        return place.text();
      }
    }
  } catch (const DataError&) {
    // Plain text is its own message.
  }
  return body;
}

bool is_html(const HttpResponse& response) {
  // By the body, not the content type: small servers label their JSON as HTML.
  const std::string_view body = trim(response.body);
  return body.starts_with('<') || (response.header("content-type").starts_with("text/html") &&
                                   body.find("</") != std::string::npos && !body.starts_with('{') &&
                                   !body.starts_with("data:"));
}

std::string FailureExplainer::failed(const std::string& url, const HttpRequest& request,
                                     const HttpResponse& response) const {
  if (response.transport != Transport::ok) {
    return explain_transport(url, request, response, quote(response.transport_detail));
  }
  const std::string message = is_html(response) ? "" : quote(error_message_in(response.body));
  const std::string answered = fmt::format("{} answered HTTP {}{}", url, response.status,
                                           message.empty() ? "" : " (" + message + ")");
  if (response.status == 401 || response.status == 403) {
    return answered +
           (has_key ? ": it refused the API key; set " + key_variable + " to the server's"
                    : ": it wants an API key; export it, and name the variable with --api-key-env");
  }
  if (!response.redirect.empty()) {
    return fmt::format("{} redirects to {}; give that address instead", url,
                       quote(response.redirect));
  }
  if (is_html(response)) {
    return explain_html(url, response);
  }
  return fmt::format("{}; {}", answered, fix_for(response, message));
}

std::string FailureExplainer::unusable(const std::string& url, const HttpResponse& response,
                                       const std::string& problem) const {
  if (is_html(response)) {
    return explain_html(url, response);
  }
  return fmt::format(
      "{} gave no usable reply ({}); check the server's log, and that it is OpenAI-compatible", url,
      quote(problem));
}

std::string FailureExplainer::quote(const std::string& text) const {
  return printable(excerpt(trim(secrets.redact(text)), 200));
}

}  // namespace quantgate

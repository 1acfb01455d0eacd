#include "runners/endpoint/http.hpp"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>
#include <system_error>

#include "core/environment.hpp"
#include "core/interrupt.hpp"

namespace quantgate {
namespace {

using Clock = std::chrono::steady_clock;
using Transport = HttpResponse::Transport;

constexpr long connect_timeout_seconds = 10;

struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  HttpResponse response;
  Clock::time_point last_progress = Clock::now();
  size_t received = 0;
  bool hung_up = false;  // by us, which libcurl reports as an error
  std::exception_ptr thrown;

  // False to hang up.
  bool take(std::string_view bytes) {
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
    const bool streaming = request.on_stream && response.status == 200;
    received += bytes.size();
    response.body += bytes.substr(0, max_body_bytes - response.body.size());
    if (received > (streaming ? max_stream_bytes : max_body_bytes)) {
      response.transport = Transport::too_large;
      return false;
    }
    const StreamStep step = streaming ? request.on_stream(bytes) : StreamStep::idle;
    if (step == StreamStep::progress) {
      last_progress = Clock::now();
    }
    return step != StreamStep::enough;
  }
};

size_t on_bytes(char* bytes, size_t /*one*/, size_t count, void* user) {
  auto& transfer = *static_cast<Transfer*>(user);
  try {
    if (transfer.take({bytes, count})) {
      return count;
    }
  } catch (...) {
    transfer.thrown = std::current_exception();  // it must not unwind through C
  }
  transfer.hung_up = true;
  return 0;
}

// libcurl calls this at least once a second.
int on_tick(void* user, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
            curl_off_t /*sent*/) {
  auto& transfer = *static_cast<Transfer*>(user);
  const bool stalled = Clock::now() - transfer.last_progress > transfer.request.stall_timeout;
  return stalled || interrupt_requested() ? 1 : 0;
}

Transport classify(CURLcode code) {
  switch (code) {
    case CURLE_OK:
      return Transport::ok;
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
      return Transport::unreachable;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
      return Transport::unknown_host;
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
      return Transport::tls;
    case CURLE_ABORTED_BY_CALLBACK:
      return Transport::stalled;
    default:
      return Transport::broken;
  }
}

std::string text_info(CURL* handle, CURLINFO info) {
  const char* text = nullptr;
  curl_easy_getinfo(handle, info, &text);
  return text == nullptr ? "" : text;
}

// libcurl's own message for a failed connection leaves out why it failed.
std::string detail_of(CURL* handle, CURLcode code, const char* message) {
  long system_error = 0;
  curl_easy_getinfo(handle, CURLINFO_OS_ERRNO, &system_error);
  if (code == CURLE_COULDNT_CONNECT && system_error != 0) {
    return std::generic_category().message(static_cast<int>(system_error));
  }
  return *message != '\0' ? message : curl_easy_strerror(code);
}

}  // namespace

HttpResponse send(const HttpRequest& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owned(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* handle = owned.get();
  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  for (const std::string& header : request.headers) {
    headers = curl_slist_append(headers, header.c_str());
  }
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> owned_headers(
      headers, curl_slist_free_all);

  Transfer transfer{request, handle};
  std::array<char, CURL_ERROR_SIZE> message{};
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, ("quantgate/" + tool_version()).c_str());
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (request.body) {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body->c_str());
  }
  const CURLcode code = curl_easy_perform(handle);
  throw_if_interrupted();
  if (transfer.thrown) {
    std::rethrow_exception(transfer.thrown);
  }

  HttpResponse& response = transfer.response;
  if (!transfer.hung_up) {
    response.transport = classify(code);
    response.transport_detail = detail_of(handle, code, message.data());
  }
  curl_off_t retry_after = 0;
  curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
  response.retry_after = std::chrono::seconds(retry_after);
  response.content_type = text_info(handle, CURLINFO_CONTENT_TYPE);
  response.redirect = text_info(handle, CURLINFO_REDIRECT_URL);
  return response;
}

}  // namespace quantgate

#include "runners/endpoint/http.hpp"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <exception>
#include <system_error>

#include "core/environment.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "runners/endpoint/server_url.hpp"

namespace quantgate {
namespace {

// The libcurl of the tarball and the wheel was not built for this distribution.
const char* system_ca_file() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) {
      return path;
    }
  }
  return nullptr;
}

using Clock = std::chrono::steady_clock;
using Transport = HttpResponse::Transport;

constexpr long connect_timeout_seconds = 10;
constexpr int poll_milliseconds = 100;
constexpr std::chrono::milliseconds longest_linger{200};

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
    case CURLE_SSL_CACERT_BADFILE:
      return Transport::tls;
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

struct Transfer {
  HttpRequest request;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> message{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};
  HttpResponse response;
  Clock::time_point last_progress = Clock::now();
  size_t received = 0;
  bool progressed = false;
  bool read_in_full = false;
  bool hung_up = false;  // by us, which libcurl reports as an error
  std::exception_ptr thrown;

  // False to hang up.
  bool take(std::string_view bytes) {
    if (received == 0) {
      curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
    }
    const bool streaming = request.on_stream && response.status == 200;
    received += bytes.size();
    if (!progressed) {
      response.body += bytes.substr(0, max_body_bytes - response.body.size());
    }
    if (received > (progressed ? max_stream_bytes : max_body_bytes)) {
      response.transport = Transport::too_large;
      return false;
    }
    const StreamStep step = streaming ? request.on_stream(bytes) : StreamStep::idle;
    if (step == StreamStep::progress || step == StreamStep::last) {
      progressed = true;
      read_in_full = step == StreamStep::last;
      last_progress = Clock::now();
    }
    return step != StreamStep::enough;
  }

  void complete(CURLcode code) {
    CURL* easy = handle.get();
    if (!hung_up && !read_in_full) {
      response.transport = classify(code);
      response.transport_detail = detail_of(easy, code, message.data());
    }
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response.status);
    response.retry_after = std::chrono::seconds(retry_after);
    response.redirect = text_info(easy, CURLINFO_REDIRECT_URL);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header)) != nullptr) {
      response.headers[lower_case(header->name)] = header->value;
    }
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

void configure(Transfer& transfer, const NetworkOptions& options) {
  const HttpRequest& request = transfer.request;
  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  for (const std::string& header : request.headers) {
    headers = curl_slist_append(headers, header.c_str());
  }
  transfer.headers.reset(headers);
  CURL* handle = transfer.handle.get();
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, ("quantgate/" + tool_version()).c_str());
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);  // a long prefill outlasts a NAT's patience
  curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, request.new_connection ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer.message.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  if (request.body) {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body->c_str());
  }
  if (!options.proxy.empty()) {
    curl_easy_setopt(handle, CURLOPT_PROXY, options.proxy.c_str());
    curl_easy_setopt(handle, CURLOPT_NOPROXY, "");  // the flag outranks no_proxy
  } else if (is_loopback_url(request.url)) {
    curl_easy_setopt(handle, CURLOPT_PROXY,
                     "");  // http_proxy would get the key, and not the server
  }
  if (const char* ca_file = options.ca_file.empty() ? system_ca_file() : options.ca_file.c_str()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, ca_file);
    curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, ca_file);
  }
}

}  // namespace

struct HttpClient::State {
  NetworkOptions options;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(),
                                                              curl_multi_cleanup};
  std::map<Ticket, Transfer> in_flight;
  std::deque<Finished> finished;
  Ticket next_ticket = 0;
  Clock::time_point last_progress;

  void remove(Ticket ticket) {
    if (const auto found = in_flight.find(ticket); found != in_flight.end()) {
      curl_multi_remove_handle(multi.get(), found->second.handle.get());
      in_flight.erase(found);
    }
  }

  void finish(Ticket ticket) {
    Transfer& transfer = in_flight.at(ticket);
    const std::exception_ptr thrown = transfer.thrown;
    finished.push_back({ticket, std::move(transfer.response)});
    last_progress = Clock::now();
    remove(ticket);
    if (thrown) {
      finished.pop_back();
      std::rethrow_exception(thrown);
    }
  }

  void collect() {
    int left = 0;
    while (const CURLMsg* done = curl_multi_info_read(multi.get(), &left)) {
      const auto found = std::find_if(in_flight.begin(), in_flight.end(), [&](const auto& entry) {
        return entry.second.handle.get() == done->easy_handle;
      });
      found->second.complete(done->data.result);
      finish(found->first);
    }
  }

  void end_a_lingerer() {
    const Clock::time_point due = Clock::now() - longest_linger;
    const auto found = std::find_if(in_flight.begin(), in_flight.end(), [&](const auto& entry) {
      return entry.second.read_in_full && entry.second.last_progress < due;
    });
    if (found != in_flight.end()) {
      found->second.complete(CURLE_OK);
      finish(found->first);
    }
  }

  void end_a_stall() {
    std::chrono::seconds patience{0};
    for (const auto& [ticket, transfer] : in_flight) {
      last_progress = std::max(last_progress, transfer.last_progress);
      patience = std::max(patience, transfer.request.stall_timeout);
    }
    if (!in_flight.empty() && Clock::now() - last_progress > patience) {
      in_flight.begin()->second.response.transport = Transport::stalled;
      finish(in_flight.begin()->first);
    }
  }

  void advance() {
    curl_multi_poll(multi.get(), nullptr, 0, poll_milliseconds, nullptr);
    throw_if_interrupted();
    int running = 0;
    curl_multi_perform(multi.get(), &running);
    collect();
    end_a_lingerer();
    end_a_stall();
  }
};

HttpClient::HttpClient(NetworkOptions options) : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
  // The default shrinks with the number in flight, and would close what the next batch needs.
  curl_multi_setopt(state_->multi.get(), CURLMOPT_MAXCONNECTS, 1024L);
}

HttpClient::~HttpClient() {
  while (!state_->in_flight.empty()) {
    state_->remove(state_->in_flight.begin()->first);
  }
}

HttpClient::Ticket HttpClient::start(HttpRequest request) {
  const Ticket ticket = state_->next_ticket++;
  Transfer& transfer = state_->in_flight[ticket];
  transfer.request = std::move(request);
  configure(transfer, state_->options);
  curl_multi_add_handle(state_->multi.get(), transfer.handle.get());
  return ticket;
}

void HttpClient::abandon(Ticket ticket) {
  state_->remove(ticket);
  std::erase_if(state_->finished, [&](const Finished& one) { return one.ticket == ticket; });
}

std::optional<HttpClient::Finished> HttpClient::poll() {
  if (state_->finished.empty()) {
    state_->advance();
  }
  if (state_->finished.empty()) {
    return std::nullopt;
  }
  Finished first = std::move(state_->finished.front());
  state_->finished.pop_front();
  return first;
}

HttpResponse HttpClient::send(HttpRequest request) {
  const Ticket ticket = start(std::move(request));
  while (state_->in_flight.contains(ticket)) {
    state_->advance();
  }
  HttpResponse response = std::move(
      std::find_if(state_->finished.begin(), state_->finished.end(), [&](const Finished& one) {
        return one.ticket == ticket;
      })->response);
  abandon(ticket);
  return response;
}

}  // namespace quantgate

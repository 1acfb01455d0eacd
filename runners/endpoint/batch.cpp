#include "runners/endpoint/batch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runners/endpoint/dialect.hpp"
#include "runners/secrets/credentials.hpp"

namespace quantgate {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string text_to_send(const Json& body, const ChatRequest& request) {
  Json::Object rest = body.members();
  std::string written;
  for (const auto& [field, text] : request.as_written) {
    if (!text.empty() && body[field] == request.captured[field] && rest.erase(field) > 0) {
      written += fmt::format("{}:{},", Json(field).dump(), text);
    }
  }
  return Json(rest).dump().insert(1, written);
}

// Ollama gives up after about 30 repeats of one token.
bool ends_in_a_flood(const std::string& text) {
  constexpr size_t repeats = 25;
  for (size_t period = 1; period <= 32 && period * repeats <= text.size(); ++period) {
    const std::string_view end = std::string_view(text).substr(text.size() - period * repeats);
    if (end.substr(period) == end.substr(0, end.size() - period)) {
      return true;
    }
  }
  return false;
}

void redact(Reply& reply, const Secrets& secrets) {
  const std::string written = reply.all_written();
  reply.content = secrets.redact_long_ones(reply.content);
  reply.reasoning = secrets.redact_long_ones(reply.reasoning);
  for (ToolCall& call : reply.tool_calls) {
    call.arguments = secrets.redact_long_ones(call.arguments);
  }
  for (auto& [name, stray] : reply.strays) {
    stray = secrets.redact_long_ones(stray);
  }
  if (reply.all_written() != written) {
    reply.tokens.clear();  // they spell it too
  }
}

}  // namespace

RequestBatch::RequestBatch(Connection& connection, const Phrasing& phrasing,
                           const std::vector<ChatRequest>& requests, RequestFeed feed)
    : connection_(connection), phrasing_(phrasing), feed_(std::move(feed)) {
  for (const ChatRequest& request : requests) {
    add(request);
  }
}

void RequestBatch::add(ChatRequest request) {
  foreground_left_ += request.background ? 0 : 1;
  waiting_.push_back({added_++, std::move(request)});
}

void RequestBatch::take_from_the_feed(size_t concurrency) {
  while (feed_.next && waiting_.size() + flights_.size() < concurrency) {
    std::optional<ChatRequest> request = feed_.next();
    if (!request) {
      break;
    }
    add(std::move(*request));
  }
}

void RequestBatch::run(size_t concurrency, const OnReply& on_reply,
                       const std::function<void()>& on_tick) {
  while (foreground_left_ > 0 || (feed_.has_more && feed_.has_more())) {
    take_from_the_feed(concurrency);
    while (!waiting_.empty() && may_start(waiting_.front(), concurrency)) {
      start(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    if (const auto finished = connection_.client().poll()) {
      land(*finished, on_reply);
    }
    on_tick();
  }
  drop_the_background(on_reply);
}

void RequestBatch::land(const HttpClient::Finished& finished, const OnReply& on_reply) {
  Flight& flight = *flights_.at(finished.ticket);
  if (retry(flight, finished.response)) {
    flights_.erase(finished.ticket);
    return;
  }
  try {
    check(flight, finished.response);
  } catch (const CheckError& why) {
    if (!feed_.on_failure) {
      throw;
    }
    feed_.on_failure(flight.request.index, why);
    --foreground_left_;
    flights_.erase(finished.ticket);
    return;
  }
  deliver(finished.ticket, on_reply);
}

bool RequestBatch::may_start(const Waiting& next, size_t concurrency) const {
  const auto is_decoding = [](const auto& entry) {
    return entry.second->stream.reply().arrival.chunks > 0;
  };
  const auto is_awaited = [&](const auto& entry) {
    return std::ranges::count(next.asked.after, entry.second->request.index) > 0;
  };
  return std::ranges::none_of(flights_, is_awaited) &&
         flights_.size() < std::min(concurrency, admitted_) && Clock::now() >= next.not_before &&
         (!next.asked.waits_for_decoding || flights_.empty() ||
          std::any_of(flights_.begin(), flights_.end(), is_decoding));
}

void RequestBatch::start(Waiting next) {
  PhrasedRequest phrased = phrasing_.phrase(next.asked);
  const ServerUrl& url = connection_.url();
  HttpRequest http = connection_.post(
      phrased.in_ollama_words ? url.at_root(phrased.route) : url.with_credentials(phrased.route),
      text_to_send(phrased.body, next.asked), next.asked.streamed ? 0 : next.asked.max_tokens);
  ReplyStream stream(next.asked.max_tokens, next.asked.reason_to_cancel, phrased.in_ollama_words,
                     next.asked.choices);
  phrased.body = without_credentials(phrased.body);
  auto flight = std::make_unique<Flight>(
      Flight{std::move(next), std::move(phrased), HttpRequest(), std::move(stream), Clock::now()});
  flight->sent = {.body = "", .stall_timeout = http.stall_timeout};
  flight->stream.reply().arrival.sent_at = seconds_since(began_);
  http.on_stream = [this, at = flight.get()](std::string_view bytes) { return take(*at, bytes); };
  flights_.emplace(connection_.client().start(std::move(http)), std::move(flight));
}

StreamStep RequestBatch::take(Flight& flight, std::string_view bytes) {
  Arrival& arrival = flight.stream.reply().arrival;
  const int64_t before = arrival.chunks;
  const StreamStep step = flight.stream.feed(bytes);
  if (arrival.chunks > before) {
    arrival.last_text = seconds_since(flight.began);
    arrival.first_text = before == 0 ? arrival.last_text : arrival.first_text;
    arrival.turns += before > 0 && last_writer_ != &flight ? 1 : 0;
    last_writer_ = &flight;
  }
  return step;
}

bool RequestBatch::retry(Flight& flight, const HttpResponse& response) {
  Waiting& again = flight.request;
  if (response.status == 429 && flights_.size() > 1) {
    // A limit on requests in flight, as llama-swap has: go on with fewer.
    admitted_ = flights_.size() - 1;
    again.not_before = Clock::now() + retry_delay(response, 0).value_or(std::chrono::seconds(0));
  } else if (const auto delay = retry_delay(response, again.backoffs++)) {
    again.not_before = Clock::now() + *delay;
  } else {
    return false;
  }
  again.retries.push_back(fmt::format("HTTP {}", response.status));
  waiting_.push_front(std::move(again));
  return true;
}

void RequestBatch::check(Flight& flight, const HttpResponse& response) {
  const ChatRequest& request = flight.request.asked;
  const auto& [body, route, in_ollama_words] = flight.phrased;
  const std::string shown =
      (in_ollama_words ? connection_.url().shown_root() : connection_.url().shown()) + route;
  const FailureExplainer& explain = connection_.explain();
  const bool no_such_route =
      (request.raw || in_ollama_words) && (response.status == 403 || response.status == 404 ||
                                           response.status == 405 || response.status == 501);
  // llama.cpp refuses tools with a 500.
  const bool needs_flag =
      response.status == 500 && response.body.find("--jinja") != std::string::npos;
  if (response.status == 400 || response.status == 422 || no_such_route || needs_flag) {
    throw RequestRefused(explain.failed(shown, flight.sent, response), body);
  }
  if (response.status == 500) {
    throw RequestFailed(explain.failed(shown, flight.sent, response), body);
  }
  if (!response.succeeded()) {
    turned_away_ = response.status == 429 || response.status == 503;
    throw RunError(explain.failed(shown, flight.sent, response));
  }
  ReplyStream& stream = flight.stream;
  stream.finish(response.body);
  if (stream.merely_stopped() && phrasing_.dialect->quits_on_floods &&
      ends_in_a_flood(stream.reply().text())) {
    stream.reply().finish_reason = Reply::flooded;
  }
  if (const auto problem = stream.problem()) {
    throw RequestFailed(explain.unusable(shown, response, *problem), body);
  }
}

void RequestBatch::deliver(HttpClient::Ticket ticket, const OnReply& on_reply) {
  const std::unique_ptr<Flight> flight = std::move(flights_.extract(ticket).mapped());
  Reply& reply = flight->stream.reply();
  reply.retries = flight->request.retries;
  reply.seconds = seconds_since(flight->began);
  redact(reply, connection_.explain().secrets);
  for (Reply& other : reply.other_choices) {
    redact(other, connection_.explain().secrets);
  }
  foreground_left_ -= flight->request.asked.background ? 0 : 1;
  on_reply(flight->request.index, flight->phrased.body, std::move(reply));
}

void RequestBatch::drop_the_background(const OnReply& on_reply) {
  while (!flights_.empty()) {
    const auto& [ticket, flight] = *flights_.begin();
    connection_.client().abandon(ticket);
    flight->stream.cancel("it was only load");
    deliver(ticket, on_reply);
  }
}

Json::Array RequestBatch::hang_up() {
  Json::Array bodies;
  for (const auto& [ticket, flight] : flights_) {
    connection_.client().abandon(ticket);
    bodies.push_back(flight->phrased.body);
  }
  flights_.clear();
  return bodies;
}

}  // namespace quantgate

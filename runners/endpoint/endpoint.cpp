#include "runners/endpoint/endpoint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "runners/endpoint/configuration.hpp"
#include "runners/endpoint/engine_json.hpp"
#include "runners/endpoint/model_list.hpp"
#include "runners/endpoint/request_fitting.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;
using Transport = HttpResponse::Transport;

constexpr std::chrono::seconds inquiry_timeout = 10s;
constexpr size_t max_draft_positions = 256;

ChatRequest handshake() {
  return {.prompt = "Say hello.", .max_tokens = 1, .reason_to_cancel = [](const Reply& reply) {
            return reply.text_bytes() > 64 ? std::optional<std::string>("it is alive")
                                           : std::nullopt;
          }};
}

std::vector<double> by_position(const Metrics& metrics, const Dialect& dialect) {
  const std::map<std::string, double> sums =
      metrics.by_label(dialect.accepted_by_position, dialect.position_label);
  std::vector<double> counts;
  while (counts.size() < max_draft_positions && sums.contains(std::to_string(counts.size()))) {
    counts.push_back(sums.at(std::to_string(counts.size())));
  }
  return counts;
}

}  // namespace

Endpoint::Endpoint(ServerUrl url, EndpointOptions options)
    : options_(std::move(options)),
      connection_(std::move(url), options_.connection),
      phrasing_{.dialect = &all_dialects().back(),
                .salt = fmt::format("{:08x}", std::random_device()()),
                .sampler = options_.sampler,
                .extra_body = options_.extra_body} {
  if (options_.server_log) {
    log_.emplace(*options_.server_log);
  }
}

HttpResponse Endpoint::get(const std::string& route, bool new_connection) {
  const std::string query =
      dialect().routes_take_model ? "?model=" + url_encoded(phrasing_.model) : "";
  HttpRequest request = connection_.get(connection_.url().at_root(engine_root_ + route + query));
  request.stall_timeout = std::min(request.stall_timeout, inquiry_timeout);
  request.new_connection = new_connection;
  HttpResponse response = connection_.client().send(request);
  response.body = response.succeeded() ? response.body : "";
  return response;
}

std::string Endpoint::post(const std::string& route, const Json& body) {
  const HttpResponse response = connection_.send_patiently(
      connection_.post(connection_.url().at_root(engine_root_ + route), body.dump()));
  return response.succeeded() ? response.body : "";
}

Reply Endpoint::try_out(const Phrasing& phrasing, const ChatRequest& request) {
  Reply only;
  RequestBatch(connection_, phrasing, {request})
      .run(
          1, [&](size_t, const Json&, Reply reply) { only = std::move(reply); }, [] {});
  return only;
}

Settings Endpoint::inquire(const Settings& listed) {
  Settings settings = listed;
  bool hung = false;  // one wait is enough
  const Inquiry::Fetch fetch = [&](const std::string& route, const Json& body) {
    if (hung) {
      return std::string();
    }
    if (!body.is_null()) {
      return post(route, body);
    }
    const HttpResponse response = get(route);
    hung = response.transport == Transport::stalled;
    return response.body;
  };
  Inquiry detection(fetch, phrasing_.model);
  std::string owner = value_of(listed, "owned_by").value_or("");
  if (owner == "llama-swap") {
    engine_root_ = "/upstream/" + phrasing_.model;
    settings["proxy"] = listed.at("owned_by");
    // The proxy's own list has only what its owner typed.
    const Json::Array models = detection.json("/v1/models")["data"].items_or_none();
    Settings upstream = listed_settings(models.empty() ? Json() : models.front(),
                                        "GET " + engine_root_ + "/v1/models");
    owner = value_of(upstream, "owned_by").value_or("");
    upstream.erase("owned_by");
    upstream.merge(settings);
    settings = upstream;
  }
  const Dialect* named = find_dialect(options_.engine.value_or(""));
  phrasing_.dialect = named != nullptr ? named : &detect_dialect(detection, owner);
  if (named != nullptr) {
    settings["engine"] = {dialect().name, ""};
  } else if (&dialect() != &all_dialects().back()) {
    settings["engine"] = {dialect().name,
                          owner == dialect().owner ? "GET /v1/models" : "the routes that answer"};
  }
  // A router's pages were not this model's until the dialect named it.
  Inquiry inquiry = dialect().routes_take_model ? Inquiry(fetch, phrasing_.model) : detection;
  dialect().describe(inquiry);
  if (log_) {
    log_->follow(inquiry.name_in_log);
  }
  Settings told = inquiry.settings();
  if (value_of(told, "context_tokens") == "0") {
    told.erase("context_tokens");
  }
  told.merge(settings);
  return told;
}

Settings Endpoint::connect() {
  const Settings listed = choose_model(connection_, options_.model);
  phrasing_.model = listed.at("model").value;
  // This comes first, since Ollama and llama-swap have nothing to tell until the model is loaded.
  try_out(phrasing_, handshake());
  const Settings from_routes = inquire(listed);
  Settings settings;
  try {
    settings = reconcile(from_routes, log_ ? log_->settings(dialect().log) : Settings());
  } catch (const ForeignLog&) {
    if (!options_.log_was_found) {
      throw;
    }
    log_.reset();
    settings = reconcile(from_routes, {});
  }
  if (dialect().deduce != nullptr) {
    dialect().deduce(settings, connection_.url().is_loopback());
  }
  settings = completed(settings);
  if (options_.thinking) {
    phrasing_.thinking = fields_for(*options_.thinking, dialect(),
                                    [&](const Json::Object& fields, const ChatRequest& request) {
                                      Phrasing with_fields = phrasing_;
                                      with_fields.thinking = fields;
                                      return try_out(with_fields, request);
                                    });
    settings["thinking"] = {options_.thinking->text(), "a trial request"};
  }
  for (auto& [name, setting] : settings) {
    if (name != "model") {
      setting.value = connection_.explain().secrets.redact_long_ones(setting.value);
    }
  }
  settings["url"] = {connection_.url().shown(), "the command line"};
  return settings;
}

std::vector<std::string> Endpoint::fit_requests(bool raw) {
  if (!fitted_.insert(raw).second) {
    return {};
  }
  // Through chat(), so that a death is one.
  return fit_phrasing(phrasing_, raw, [&](const ChatRequest& request) {
    chat(
        {request}, 1, [](size_t, const Json&, const Reply&) {}, [] {});
  });
}

bool Endpoint::is_gone(bool turned_away) {
  sleep_unless_interrupted(1s);  // a dying server may report an error before it closes its port
  HttpRequest request = connection_.get(connection_.url().with_credentials("/models"));
  request.new_connection = true;
  const HttpResponse listing = connection_.client().send(request);
  // A forwarded port takes the connection and drops it.
  if (listing.transport == Transport::unreachable || listing.transport == Transport::broken) {
    return true;
  }
  // A proxy, or an API server whose engine is dead, still answers.
  const auto is_down = [](long status) { return status == 502 || status == 503; };
  return !turned_away && (is_down(listing.status) || is_down(get("/health").status));
}

void Endpoint::chat(const std::vector<ChatRequest>& requests, size_t concurrency,
                    const RequestBatch::OnReply& on_reply, const std::function<void()>& on_tick,
                    const RequestFeed& feed) {
  RequestBatch batch(connection_, phrasing_, requests, feed);
  try {
    batch.run(concurrency, on_reply, on_tick);
  } catch (const RequestRefused&) {
    throw;
  } catch (const RunError&) {
    Json::Array in_flight = batch.hang_up();
    if (!is_gone(batch.was_turned_away())) {
      throw;
    }
    throw ServerDied(
        fmt::format("the server at {} went away during valid requests; read the end of its log",
                    connection_.url().shown()),
        std::move(in_flight));
  }
}

Json::Object Endpoint::counters(bool new_connection) {
  Json::Object counters;
  if (log_ && !dialect().log.first_line.empty()) {
    counters["boots"] = log_->boots(dialect().log);
  }
  if (dialect().metrics_route.empty()) {
    return counters;
  }
  const HttpResponse response = get(dialect().metrics_route, new_connection);
  const Metrics metrics(response.body);
  for (const auto& [ours, theirs] : dialect().counters) {
    if (const std::optional<double> total = metrics.sum(theirs)) {
      counters[ours] = ours == "cache_hits" ? *total * dialect().tokens_per_cache_hit : *total;
    }
  }
  if (const std::vector<double> accepted = by_position(metrics, dialect()); !accepted.empty()) {
    counters["accepted_at"] = accepted;
  }
  if (dialect().pool_slots != nullptr && dialect().pool_slots(metrics) > 0) {
    counters["pool_slots"] = dialect().pool_slots(metrics);
  }
  if (const std::optional<double> started = metrics.sum("process_start_time_seconds")) {
    counters["started"] = fmt::format("{:.0f}", *started);
  } else if (const std::string mark = response.header("process-start-time-unix"); !mark.empty()) {
    counters["started"] = mark;
  }
  return counters;
}

std::vector<int64_t> Endpoint::tokenize(const std::string& message, const std::string& text) {
  const auto ask = [&](const std::string& route, const Json::Object& body) {
    return engine_json(post(route, body));
  };
  std::vector<int64_t> ids;
  if (dialect().tokenize != nullptr) {
    for (const Json& id : dialect().tokenize({phrasing_.model, message, text, ask})) {
      if (!id.if_integer()) {
        return {};
      }
      ids.push_back(id.integer());
    }
  }
  return ids;
}

Json Endpoint::page(const std::string& route) {
  return engine_json(get(route).body);
}

std::string Endpoint::boot_line_with(std::string_view part) {
  return log_ ? log_->line_with(part, dialect().log) : "";
}

std::vector<std::string> Endpoint::log_tail() const {
  // It may quote other clients' prompts, so it is kept only if the user gave it.
  std::vector<std::string> lines =
      log_ && !options_.log_was_found ? log_->tail() : std::vector<std::string>();
  for (std::string& line : lines) {
    line = excerpt(connection_.explain().secrets.redact(line), 500);
  }
  return lines;
}

}  // namespace quantgate

#include "runners/endpoint/endpoint.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/environment.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "runners/endpoint/reply_stream.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_retries = 3;
constexpr std::chrono::milliseconds first_backoff = 500ms;
constexpr std::chrono::seconds longest_retry_after = 10s;
constexpr std::chrono::seconds listing_timeout = 30s;
constexpr std::string_view models_route = "/models";
constexpr std::string_view chat_route = "/chat/completions";

std::string read_key(const std::string& variable) {
  std::string key(trim(environment_variable(variable)));
  if (printable(key) != key) {
    throw UsageError(fmt::format("{} holds control characters; set it to the key alone", variable));
  }
  return key;
}

Secrets secrets_of(const ServerUrl& url, const std::string& key) {
  std::vector<std::string> all = url.secrets();
  all.push_back(key);
  return Secrets(all);
}

bool is_busy(const HttpResponse& response) {
  return response.transport == HttpResponse::Transport::ok &&
         (response.status == 429 || (response.status >= 502 && response.status <= 504));
}

// Only a request that the server turned away is sent again: one that broke may have found a fault.
HttpResponse send_with_retries(const HttpRequest& request, std::vector<std::string>& retries) {
  HttpResponse response = send(request);
  while (is_busy(response) && retries.size() < max_retries &&
         response.retry_after <= longest_retry_after) {
    sleep_unless_interrupted(std::max<std::chrono::milliseconds>(
        first_backoff * (1 << retries.size()), response.retry_after));
    retries.push_back(fmt::format("HTTP {}", response.status));
    response = send(request);
  }
  return response;
}

bool goes_by(const Json& model, const std::string& name) {
  const Json::Array aliases = model["aliases"].items_or_none();
  const std::string id = model["id"].text_or("");
  // Ollama lists "name:latest" for "name".
  return id == name || id == name + ":latest" ||
         std::find(aliases.begin(), aliases.end(), Json(name)) != aliases.end();
}

std::optional<int64_t> context_of(const Json& model) {
  for (const Json& place : {model["max_model_len"], model["meta"]["n_ctx"]}) {
    if (const int64_t tokens = place.if_integer().value_or(0); tokens > 0) {
      return tokens;
    }
  }
  return std::nullopt;
}

void redact(Reply& reply, const Secrets& secrets) {
  const std::string text = reply.text();
  reply.content = secrets.redact_long_ones(reply.content);
  reply.reasoning = secrets.redact_long_ones(reply.reasoning);
  if (reply.text() != text) {
    reply.tokens.clear();  // they spell it too
  }
}

}  // namespace

Endpoint::Endpoint(ServerUrl url, EndpointOptions options)
    : url_(std::move(url)),
      options_(std::move(options)),
      key_(read_key(options_.key_variable)),
      explain_{secrets_of(url_, key_), options_.key_variable, !key_.empty()} {}

HttpRequest Endpoint::request_to(std::string_view route) const {
  HttpRequest request{.url = url_.with_credentials(route),
                      .stall_timeout = std::min(options_.stall_timeout, listing_timeout)};
  if (!key_.empty()) {
    request.headers.push_back("Authorization: Bearer " + key_);
  }
  return request;
}

std::optional<Json::Array> Endpoint::list_models() const {
  const std::string shown = url_.shown() + std::string(models_route);
  const HttpRequest request = request_to(models_route);
  std::vector<std::string> retries;
  const HttpResponse response = send_with_retries(request, retries);
  if (response.status == 404 && options_.model && !is_html(response)) {
    return std::nullopt;  // a server with the chat route alone
  }
  if (!response.succeeded()) {
    throw RunError(explain_.failed(shown, request, response));
  }
  try {
    return Json::parse(response.body).at("data").items();
  } catch (const DataError& error) {
    throw RunError(explain_.unusable(shown, response, error.what()));
  }
}

Json Endpoint::choose_model(const Json::Array& models) const {
  std::vector<std::string> names;
  for (const Json& model : models) {
    if (options_.model ? goes_by(model, *options_.model)
                       : models.size() == 1 && model["id"].is_text()) {
      return model;
    }
    names.push_back(model["id"].text_or("?"));
  }
  if (models.empty()) {
    throw RunError(fmt::format("{} lists no models; load one in the server", url_.shown()));
  }
  // llama.cpp answers to any name, so a wrong one would test another model without a word.
  throw RunError(fmt::format("{} {}; give --model one of: {}", url_.shown(),
                             options_.model ? "does not list the model " + *options_.model
                                            : "lists " + count_of(names.size(), "model", "models"),
                             explain_.quote(join(names, ", "))));
}

Settings Endpoint::connect() {
  Settings settings{{"url", {url_.shown(), "the command line"}}};
  if (const auto models = list_models()) {
    const std::string source = "GET /v1/models";
    const Json model = choose_model(*models);
    model_ = model["id"].text_or(options_.model.value_or(""));
    context_tokens_ = context_of(model);
    settings["model"] = {model_, source};
    if (model["owned_by"].is_text()) {
      settings["owned_by"] = {explain_.secrets.redact_long_ones(model["owned_by"].text()), source};
    }
    if (context_tokens_) {
      settings["context_tokens"] = {std::to_string(*context_tokens_), source};
    }
  } else {
    model_ = *options_.model;
    settings["model"] = {model_, ""};
  }
  complete({.prompt = "Say hello.", .max_tokens = 1, .reason_to_cancel = [](const Reply& reply) {
              return reply.text_bytes() > 64 ? std::optional<std::string>("it is alive")
                                             : std::nullopt;
            }});
  return settings;
}

Reply Endpoint::complete(const ChatRequest& request) const {
  const std::string shown = url_.shown() + std::string(chat_route);
  ReplyStream stream(request);
  HttpRequest http = request_to(chat_route);
  http.headers.emplace_back("Content-Type: application/json");
  http.body = request.body(model_).dump();
  http.stall_timeout = options_.stall_timeout;
  http.on_stream = [&](std::string_view bytes) { return stream.feed(bytes); };

  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> retries;
  const HttpResponse response = send_with_retries(http, retries);
  if (response.status == 400 || response.status == 422) {
    throw RequestRefused(explain_.failed(shown, http, response));
  }
  if (response.status == 500) {
    throw CheckError(explain_.failed(shown, http, response));
  }
  if (!response.succeeded()) {
    throw RunError(explain_.failed(shown, http, response));
  }
  stream.finish(response.body);
  if (const auto problem = stream.problem()) {
    throw CheckError(explain_.unusable(shown, response, *problem));
  }

  Reply reply = stream.reply();
  reply.retries = retries;
  reply.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  redact(reply, explain_.secrets);
  return reply;
}

bool Endpoint::is_gone() const {
  sleep_unless_interrupted(1s);  // a dying server may report an error before it closes its port
  return send(request_to(models_route)).transport == HttpResponse::Transport::unreachable;
}

Reply Endpoint::chat(const ChatRequest& request) {
  try {
    return complete(request);
  } catch (const RequestRefused&) {
    throw;
  } catch (const RunError&) {
    if (!is_gone()) {
      throw;
    }
    throw ServerDied(fmt::format(
        "the server at {} went away during valid requests; read the end of its log", url_.shown()));
  }
}

}  // namespace quantgate

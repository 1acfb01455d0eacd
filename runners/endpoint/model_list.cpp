#include "runners/endpoint/model_list.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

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

Json pick(const Connection& connection, const Json::Array& models,
          const std::optional<std::string>& wanted) {
  std::vector<std::string> names;
  for (const Json& model : models) {
    if (wanted ? goes_by(model, *wanted) : models.size() == 1 && model["id"].is_text()) {
      return model;
    }
    names.push_back(model["id"].text_or("?"));
  }
  const std::string& url = connection.url().shown();
  if (models.empty()) {
    throw RunError(fmt::format("{} lists no models; load one in the server", url));
  }
  // llama.cpp answers to any name, so a wrong one would test another model without a word.
  throw RunError(fmt::format("{} {}; give --model one of: {}", url,
                             wanted ? "does not list the model " + *wanted
                                    : "lists " + count_of(names.size(), "model", "models"),
                             connection.explain().quote(join(names, ", "))));
}

}  // namespace

Settings listed_settings(const Json& model, const std::string& source) {
  Settings settings;
  for (const auto& [setting, field] : {std::pair{"owned_by", "owned_by"}, {"model_path", "root"}}) {
    if (model[field].is_text()) {
      settings[setting] = {model[field].text(), source};
    }
  }
  if (const std::optional<int64_t> context = context_of(model)) {
    settings["context_tokens"] = {std::to_string(*context), source};
  }
  return settings;
}

Settings choose_model(Connection& connection, const std::optional<std::string>& wanted) {
  const std::string shown = connection.url().shown() + "/models";
  const HttpRequest request = connection.get(connection.url().with_credentials("/models"));
  const HttpResponse response = connection.send_patiently(request);
  if (response.status == 404 && wanted && !is_html(response)) {
    return {{"model", {*wanted, ""}}};  // a server with the chat route alone
  }
  if (!response.succeeded()) {
    throw RunError(connection.explain().failed(shown, request, response));
  }
  Json model;
  try {
    model = pick(connection, Json::parse(response.body).at("data").items(), wanted);
  } catch (const DataError& error) {
    throw RunError(connection.explain().unusable(shown, response, error.what()));
  }
  const std::string source = "GET /v1/models";
  Settings settings = listed_settings(model, source);
  settings["model"] = {model["id"].text_or(wanted.value_or("")), source};
  return settings;
}

}  // namespace quantgate

#include "runners/endpoint/request_fitting.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

// Empty if it was answered.
std::string failure_of(const PhrasingTrial& trial, const ChatRequest& request) {
  try {
    trial(request);
    return "";
  } catch (const CheckError& error) {
    return error.what();
  }
}

std::vector<std::string> optional_fields(const Phrasing& phrasing, const ChatRequest& request) {
  const Dialect plain;
  Phrasing without = phrasing;
  without.dialect = &plain;
  const Json usual = without.phrase(request).body;
  std::vector<std::string> fields;
  for (const auto& [field, value] : phrasing.phrase(request).body.members()) {
    if (usual[field].is_null()) {
      fields.push_back(field);
    }
  }
  return fields;
}

}  // namespace

std::vector<std::string> fit_phrasing(Phrasing& phrasing, bool raw, const PhrasingTrial& trial) {
  const ChatRequest request{.prompt = "Say hello.",
                            .max_tokens = 1,
                            .raw = raw,
                            .ignore_eos = true,
                            .cache_group = "trial",
                            .cold = true};
  Phrasing::Fit& fit = raw ? phrasing.raw_fit : phrasing.chat_fit;
  if (phrasing.dialect->has_ollama_api) {
    fit.in_ollama_words = true;
    const std::string failure = failure_of(trial, request);
    fit.in_ollama_words = failure.empty();
    return failure.empty() ? std::vector<std::string>()
                           : std::vector{"Ollama's own API is not used: " + failure};
  }
  const std::vector<std::string> fields = optional_fields(phrasing, request);
  if (fields.empty() || failure_of(trial, request).empty()) {
    return {};
  }
  fit.left_out = {fields.begin(), fields.end()};
  if (!failure_of(trial, request).empty()) {
    fit.left_out.clear();  // they are not the trouble
    return {};
  }
  std::vector<std::string> losses;
  for (const std::string& field : fields) {
    fit.left_out.erase(field);
    if (const std::string failure = failure_of(trial, request); !failure.empty()) {
      fit.left_out.insert(field);
      losses.push_back(fmt::format("{} is left out of requests: {}", field, failure));
    }
  }
  return losses;
}

}  // namespace quantgate

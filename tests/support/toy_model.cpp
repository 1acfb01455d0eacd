#include "tests/support/toy_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "suites/common/filler.hpp"

namespace quantgate::test {
namespace {

using Object = Json::Object;
using Words = std::vector<std::string>;

constexpr size_t choices = 8;
const std::map<std::string, double> cache_noise = {{"bf16", 0}, {"fp8", 0.12}, {"nvfp4", 0.43}};

int64_t id_of(const std::string& word) {
  return static_cast<int64_t>(Random(0, trim(word)).next() >> 33);
}

// Only the filler's words are ever copied, so another id may stand for itself.
std::string word_of(int64_t id) {
  static const std::map<int64_t, std::string> known = [] {
    std::map<int64_t, std::string> words;
    for (const std::string& word : words_of(prose(20'000) + " " + join(filler_nouns(), " "))) {
      words.try_emplace(id_of(word), " " + std::string(trim(word)));
    }
    return words;
  }();
  return known.contains(id) ? known.at(id) : " " + std::to_string(id);
}

std::string text_of(const Json& body) {
  std::string text = body["prompt"].text_or("");
  for (const Json& message : body["messages"].items_or_none()) {
    text += (message["role"] == Json("user") ? "<user> " + message["content"].text() + " <model>"
                                             : " " + message["content"].text());
  }
  return text;
}

class Toy {
 public:
  explicit Toy(ToyModel model) : model_(std::move(model)) {}

  std::optional<RawResponse> operator()(const RawRequest& request) const {
    if (model_.watch) {
      model_.watch(request);
    }
    if (request.path == "/tokenize" && (model_.engine == "vllm" || model_.engine == "sglang")) {
      return RawResponse{200, Json(Object{{"tokens", tokenize(Json::parse(request.body))}}).dump()};
    }
    if (!request.path.ends_with("/completions")) {
      return std::nullopt;
    }
    const Json body = Json::parse(request.body);
    if (!model_.lists_logprobs && !body["logprobs"].is_null()) {
      return RawResponse{400, R"({"error":"no logprobs"})"};
    }
    // Only drift's requests are ours, and the trials before them. The fake server takes the others.
    const bool is_ours =
        body["max_tokens"].integer() <= 48 &&
        (!request.is_chat() ||
         ((model_.engine == "sglang" || model_.drops_spaces) && body["seed"] == Json(0)));
    if (!is_ours) {
      return std::nullopt;
    }
    if (const auto refusal = refusal_of({.name = model_.engine}, {.body = body})) {
      return RawResponse{400, Json(Object{{"error", *refusal}}).dump()};
    }
    try {
      RawResponse response = complete(body, request.is_chat());
      if (model_.tamper) {
        model_.tamper(request, response);
      }
      return response;
    } catch (const UsageError& error) {
      return RawResponse{500, Json(Object{{"error", error.what()}}).dump()};
    }
  }

 private:
  std::vector<int64_t> tokenize(const Json& body) const {
    std::vector<int64_t> ids;
    for (const std::string& word : words_of(text_of(body))) {
      ids.push_back(id_of(word) + model_.tokenizer);
    }
    return ids;
  }

  bool names_ids() const {
    return model_.engine != "sglang" || Json(model_.tells)["version"] == Json("1.0.1");
  }

  // What followed the last six words when they were first read.
  static std::string copied(const Words& context) {
    constexpr ptrdiff_t span = 6;
    if (std::ssize(context) <= span) {
      return "";
    }
    const auto same = [](const std::string& a, const std::string& b) { return trim(a) == trim(b); };
    const auto found =
        std::search(context.begin(), context.end() - 1, context.end() - span, context.end(), same);
    return found == context.end() - 1 ? "" : found[span];
  }

  std::map<std::string, double> predict(const Words& context, uint64_t state, size_t begun) const {
    static const Words nouns = filler_nouns();
    Random truth(state, "logits");
    Random cache(state, model_.kv_dtype);
    Random path(state, fmt::format("{} {}", model_.build, begun));
    const std::string known = copied(context);
    const Position position{std::ssize(context) - 1, context.size() > begun, !known.empty()};
    const double fault = model_.fault ? model_.fault(position) : 0;
    std::map<std::string, double> logits;
    double sum = 0;
    for (size_t i = 0; logits.size() < choices; ++i) {
      const bool is_known = i == 0 && position.is_known;
      const std::string word = is_known ? known : " " + truth.pick(nouns);
      double logit = is_known ? 10 : 1.5 * truth.normal();
      const double exposed = position.decoding || model_.prefill_reads_cache ? 1 : 0;
      logit += exposed * cache_noise.at(model_.kv_dtype) * cache.normal();
      logit += exposed * fault * cache.normal();
      logit += model_.path_noise * path.normal();
      sum += logits.try_emplace(word, logit).second ? std::exp(logit) : 0;
    }
    for (auto& [word, logit] : logits) {
      logit -= std::log(sum);
    }
    return logits;
  }

  // Where spaces are dropped, each word has an unlikely twin. A map keeps only that one.
  Json logprobs_of(const Words& words, const Json::Array& tops, bool is_chat) const {
    const auto name = [&](const std::string& word) {
      return model_.drops_spaces ? std::string(trim(word)) : word;
    };
    Json::Array entries;
    Json::Array maps;
    Words names;
    for (size_t i = 0; i < words.size(); ++i) {
      Json::Array list;
      Object map;
      for (const auto& [word, logprob] : tops[i].members()) {
        list.emplace_back(Object{{"token", name(word)}, {"logprob", logprob}});
        map[name(word)] = logprob;
      }
      names.push_back(name(words[i]));
      if (model_.drops_spaces) {
        list.emplace_back(Object{{"token", names.back()}, {"logprob", -12}});
        map[names.back()] = -12;
      }
      entries.emplace_back(Object{{"token", names.back()}, {"top_logprobs", list}});
      maps.emplace_back(map);
    }
    return is_chat ? Object{{"content", entries}}
                   : Object{{"tokens", names}, {"top_logprobs", maps}};
  }

  RawResponse complete(const Json& body, bool is_chat) const {
    Words context = words_of(text_of(body));
    for (const Json& id : body["prompt"].items_or_none()) {
      context.push_back(word_of(id.integer()));
    }
    const size_t begun = context.size();
    const auto budget = static_cast<size_t>(body["max_tokens"].integer());
    if (static_cast<int64_t>(begun + budget) > model_.context) {
      return {400, R"({"error":"the context is full"})"};
    }
    uint64_t state = 0;
    for (const std::string& word : context) {
      state = Random(state, trim(word)).next();
    }
    std::string text;
    Json::Array tops;
    std::vector<int64_t> ids;
    while (tops.size() < budget) {
      const std::map<std::string, double> top = predict(context, state, begun);
      const std::string word =
          std::ranges::max_element(top, {}, [](const auto& entry) { return entry.second; })->first;
      text += context.emplace_back(word);
      state = Random(state, trim(word)).next();
      tops.emplace_back(top);
      ids.push_back(id_of(word));
    }
    Object choice = {{"finish_reason", "length"}};
    choice[is_chat ? "message" : "text"] = is_chat ? Json(Object{{"content", text}}) : Json(text);
    Words listed(context.end() - std::ssize(tops), context.end());
    if (model_.omits_entries && tops.size() > 3) {
      listed.erase(listed.begin() + 2);
      tops.erase(tops.begin() + 2);
    }
    if (!body["logprobs"].is_null()) {
      choice["logprobs"] = logprobs_of(listed, tops, is_chat);
    }
    if (body["return_token_ids"] == Json(true) && names_ids()) {
      choice["token_ids"] = ids;
    }
    const Object usage = {{"prompt_tokens", begun}, {"completion_tokens", budget}};
    return {200, Json(Object{{"choices", Json::Array{choice}}, {"usage", usage}}).dump()};
  }

  ToyModel model_;
};

}  // namespace

std::unique_ptr<FakeServer> ToyModel::serve() const {
  const Engine served{.name = engine,
                      .context = context,
                      .block_size = block_size,
                      .drafts = drafts,
                      .kv_dtype = told_dtype.empty() ? kv_dtype : told_dtype,
                      .port = port,
                      .tells = tells};
  return std::make_unique<FakeServer>(Faults{.response = Toy(*this)}, served);
}

}  // namespace quantgate::test

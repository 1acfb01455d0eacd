#include "suites/reference_model/answer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace quantgate::reference_model {
namespace {

std::vector<int64_t> ids_in(const Json& json) {
  std::vector<int64_t> ids;
  std::ranges::transform(json.items(), std::back_inserter(ids), &Json::integer);
  return ids;
}

ServedAnswer answer_from_json(const Json& json) {
  ServedAnswer answer{.name = json.at("name").text(),
                      .prompt = json.at("prompt").text(),
                      .is_sampled = json.at("is_sampled").boolean(),
                      .is_loaded = json.at("is_loaded").boolean(),
                      .is_far = json.at("is_far").boolean(),
                      .resumed_at = static_cast<size_t>(json.at("resumed_at").integer()),
                      .cached_tokens = json.at("cached_tokens").integer(),
                      .prompt_ids = ids_in(json.at("prompt_ids")),
                      .ids = ids_in(json.at("ids")),
                      .pieces = json.at("pieces").texts(),
                      .text = json.at("text").text(),
                      .prompt_tokens = json.at("prompt_tokens").integer(),
                      .lists_by_id = json.at("lists_by_id").boolean(),
                      .generated = json.at("generated").integer()};
  for (const Json& list : json.at("lists").items()) {
    auto& read = answer.lists.emplace_back();
    for (const auto& [token, logprob] : list.members()) {
      read[token] = logprob.number();
    }
  }
  return answer;
}

// Empty if the two tokenizers agree on it.
std::string mismatch_in(const ServedAnswer& answer, const Json& read) {
  if (!answer.prompt_ids.empty()) {
    const std::string decoded = read.at("prompt").text();
    // Its end, since with no template its start has the salt in it.
    const size_t tail = std::min<size_t>(answer.prompt.size() / 2, 40);
    return decoded.find(trim(answer.prompt.substr(answer.prompt.size() - tail))) !=
                   std::string::npos
               ? ""
               : fmt::format(R"(it reads the server's ids for "{}" as "{}")",
                             excerpt(answer.prompt, 30), excerpt(decoded, 30));
  }
  const int64_t counted = std::ssize(read.at("prompt_ids").items());
  return counted == answer.prompt_tokens
             ? ""
             : fmt::format("it cuts a prompt into {} tokens, and the server counts {}", counted,
                           answer.prompt_tokens);
}

}  // namespace

std::string numbered(const char* name, size_t number) {
  return fmt::format("{}/{:02}", name, number);
}

Json to_json(const ServedAnswer& answer) {
  return Json::Object{{"name", answer.name},
                      {"prompt", answer.prompt},
                      {"is_sampled", answer.is_sampled},
                      {"is_loaded", answer.is_loaded},
                      {"is_far", answer.is_far},
                      {"resumed_at", answer.resumed_at},
                      {"cached_tokens", answer.cached_tokens},
                      {"prompt_ids", answer.prompt_ids},
                      {"ids", answer.ids},
                      {"pieces", answer.pieces},
                      {"text", answer.text},
                      {"prompt_tokens", answer.prompt_tokens},
                      {"lists", answer.lists},
                      {"lists_by_id", answer.lists_by_id},
                      {"generated", answer.generated}};
}

size_t rounds_in(const CheckResults& results) {
  return results.observations().under(results.key(answers_name)).size();
}

std::vector<ServedAnswer> answers_of(const CheckResults& results, size_t round) {
  std::vector<ServedAnswer> answers;
  std::ranges::transform(results.at(numbered(answers_name, round)).items(),
                         std::back_inserter(answers), answer_from_json);
  return answers;
}

IdentifiedAnswers::IdentifiedAnswers(const CheckResults& results) {
  size_t doubtful = 0;
  for (; results.has(numbered(tokens_name, rounds)); ++rounds) {
    const Json read = results.at(numbered(tokens_name, rounds));
    for (ServedAnswer& answer : answers_of(results, rounds)) {
      const Json own = read.at(answer.name);
      generated += answer.generated;
      if (const std::string why = mismatch_in(answer, own); !why.empty()) {
        mismatch = why;
        ++doubtful;
        continue;
      }
      answer.prompt_ids = ids_in(own.at("prompt_ids"));
      answer.ids = ids_in(own.at("ids"));
      answer.pieces = own.at("pieces").texts();
      answer.lists.resize(answer.ids.size());
      if (!answer.ids.empty() && !answer.prompt_ids.empty() &&
          answer.pieces.size() == answer.ids.size()) {
        sure.push_back(std::move(answer));
      }
    }
  }
  // A tokenizer that is rebuilt from a GGUF file may cut the odd prompt otherwise.
  if (doubtful <= sure.size()) {
    mismatch.clear();
  }
}

}  // namespace quantgate::reference_model

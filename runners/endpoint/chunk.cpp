// The hot path of the runner, and so the one place that parses with simdjson.

#include "runners/endpoint/chunk.hpp"

#include <simdjson.h>

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstdlib>

#include "core/errors.hpp"
#include "runners/endpoint/failure.hpp"

namespace quantgate {
namespace {

// Indexing one that is missing gives another that is missing.
using Value = simdjson::simdjson_result<simdjson::dom::element>;

constexpr size_t max_candidates = 20;
constexpr size_t max_tool_calls = 256;
constexpr int64_t max_count = int64_t{1} << 32;

// Minus infinity, as vLLM writes it. A record's JSON could not hold the real one.
constexpr double impossible = -9999;

std::string_view text_of(const Value& value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? text : "";
}

// Finite, or else NaN.
double logprob_of(const Value& value) {
  double number = 0;
  if (value.get(number) == simdjson::SUCCESS) {
    return std::max(number, impossible);
  }
  return std::strtod(std::string(text_of(value)).c_str(), nullptr) == -HUGE_VAL ? impossible : NAN;
}

void read_count(const Value& value, std::optional<int64_t>& count) {
  if (int64_t read = 0; value.get(read) == simdjson::SUCCESS && read >= 0 && read < max_count) {
    count = read;
  }
}

template <class Visit>
void for_each_item(const Value& value, Visit visit) {
  if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    for (simdjson::dom::element item : items) {
      visit(Value(simdjson::dom::element(item)));
    }
  }
}

Value parse(const std::string& json) {
  thread_local simdjson::dom::parser parser = [] {
    simdjson::dom::parser limited;
    if (limited.allocate(4096, Json::max_depth) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
    return limited;
  }();
  Value event = parser.parse(json);
  if (event.error() != simdjson::SUCCESS) {
    // The slow parser takes invalid UTF-8 and a bare NaN, or else says what is wrong.
    try {
      event = parser.parse(Json::parse(with_text_for_python_floats(json)).dump());
    } catch (const DataError& error) {
      throw DataError(std::string(error.what()) + ": " + json);
    }
  }
  if (event.error() != simdjson::SUCCESS) {
    throw DataError(simdjson::error_message(event.error()));
  }
  return event;
}

void read_usage(const Value& event, Reply& reply) {
  const Value usage = event["usage"];
  read_count(usage["prompt_tokens"], reply.prompt_tokens);
  read_count(usage["completion_tokens"], reply.completion_tokens);
  read_count(usage["reasoning_tokens"], reply.reasoning_tokens);
  read_count(usage["completion_tokens_details"]["reasoning_tokens"], reply.reasoning_tokens);
  const Value timings = event["timings"];  // llama.cpp's
  read_count(timings["cache_n"], reply.cached_tokens);
  read_count(usage["prompt_tokens_details"]["cached_tokens"], reply.cached_tokens);
  read_count(timings["draft_n"], reply.drafted_tokens);
  read_count(timings["draft_n_accepted"], reply.accepted_tokens);
}

std::string arguments_in(const Value& holder) {
  const Value arguments = holder["arguments"];
  return arguments.is_object() ? simdjson::minify(arguments.value_unsafe())
                               : std::string(text_of(arguments));
}

void read_tool_call(const Value& delta, Reply& reply) {
  std::vector<ToolCall>& calls = reply.tool_calls;
  const std::string_view id = text_of(delta["id"]);
  const Value function = delta["function"].is_object() ? delta["function"] : delta;
  const std::string_view name = text_of(function["name"]);
  std::optional<int64_t> given;
  read_count(delta["index"], given);
  // With no index, a name opens the next call. Ollama has given each whole call the index 0.
  const size_t last = calls.empty() ? 0 : calls.size() - 1;
  size_t index = given ? static_cast<size_t>(*given) : last;
  if (index < calls.size() && !name.empty() && !calls[index].name.empty() &&
      (!given || (!id.empty() && id != calls[index].id))) {
    index = calls.size();
  }
  if (index >= max_tool_calls) {
    return;
  }
  calls.resize(std::max(calls.size(), index + 1));
  ToolCall& call = calls[index];
  call.id = id.empty() ? call.id : id;
  call.name = name.empty() ? call.name : name;
  call.arguments += arguments_in(function);
  if (delta["function"].is_object() && !text_of(delta["name"]).empty()) {
    reply.strays["name/" + std::to_string(index)] = text_of(delta["name"]);
  }
  if (delta["function"].is_object() && delta["arguments"].error() == simdjson::SUCCESS) {
    reply.strays["arguments/" + std::to_string(index)] += arguments_in(delta);
  }
}

// The logprobs of one token, as they are read.
class Listing {
 public:
  explicit Listing(GeneratedToken& generated) : generated_(generated) {}

  void add(std::string_view token, const Value& logprob, std::optional<int64_t> id = {}) {
    std::vector<Candidate>& top = generated_.top;
    if (top.size() < max_candidates) {
      nulls_[top.size()] = logprob.is_null();
      top.push_back({std::string(token), logprob_of(logprob), id});
    }
  }

  // `own` is the chosen token's, which is kept only where it alone shows a NaN.
  void finish(const Value& own) {
    std::vector<Candidate>& top = generated_.top;
    // Some engines write null for both NaN and minus infinity. Where the numbers beside it leave
    // no probability, it is the second: one NaN logit would have spoiled them all.
    if (nulls_.any() && mass() > 0.999) {
      for (size_t i = 0; i < top.size(); ++i) {
        top[i].logprob = nulls_[i] ? impossible : top[i].logprob;
      }
    }
    if (own.is_string() && std::isnan(logprob_of(own)) &&
        std::ranges::none_of(top, [](const Candidate& one) { return std::isnan(one.logprob); })) {
      top.push_back({generated_.token, NAN});
    }
  }

 private:
  double mass() const {
    double sum = 0;
    for (size_t i = 0; i < generated_.top.size(); ++i) {
      sum += nulls_[i] ? 0 : std::exp(generated_.top[i].logprob);
    }
    return sum;
  }

  GeneratedToken& generated_;
  std::bitset<max_candidates> nulls_;
};

void read_entries(const Value& entries, size_t most_tokens, std::vector<GeneratedToken>& tokens) {
  for_each_item(entries, [&](const Value& entry) {
    if (tokens.size() < most_tokens) {
      tokens.push_back({std::string(text_of(entry["token"]))});
      read_count(entry["id"], tokens.back().id);
      Listing listing(tokens.back());
      for_each_item(entry["top_logprobs"], [&](const Value& one) {
        std::optional<int64_t> id;
        read_count(one["id"], id);
        listing.add(text_of(one["token"]), one["logprob"], id);
      });
      listing.finish(entry["logprob"]);
    }
  });
}

void read_logprobs(const Value& logprobs, size_t most_tokens, std::vector<GeneratedToken>& tokens) {
  read_entries(logprobs["content"], most_tokens, tokens);
  // A plain completion has parallel lists instead.
  size_t position = 0;
  for_each_item(logprobs["tokens"], [&](const Value& token) {
    if (tokens.size() >= most_tokens) {
      return;
    }
    tokens.push_back({std::string(text_of(token))});
    Listing listing(tokens.back());
    if (simdjson::dom::object top;
        logprobs["top_logprobs"].at(position).get(top) == simdjson::SUCCESS) {
      for (const auto& [candidate, logprob] : top) {
        listing.add(candidate, simdjson::dom::element(logprob));
      }
    }
    listing.finish(logprobs["token_logprobs"].at(position++));
  });
}

void drop_loading_banner(std::string& reasoning) {
  const size_t banner = std::string_view(reasoning).substr(0, 64).find("llama-swap loading model");
  if (const size_t end = reasoning.find(banner_rule, banner); end != std::string::npos) {
    reasoning.erase(0, end + banner_rule.size());
  }
}

void read_choice(const Value& choice, size_t most_tokens, Reply& reply) {
  const Value delta = choice["delta"].is_object() ? choice["delta"] : choice["message"];
  reply.content += text_of(delta.is_object() ? delta["content"] : choice["text"]);
  for_each_item(delta["content"], [&](const Value& part) {
    reply.content += text_of(part["text"]);
    reply.strays["content"] = "a list";
  });
  // Some engines send the same text under both names.
  const std::string_view reasoning = text_of(delta["reasoning_content"]);
  reply.reasoning += reasoning.empty() ? text_of(delta["reasoning"]) : reasoning;
  if (!reasoning.empty()) {
    drop_loading_banner(reply.reasoning);
    if (const std::string_view other = text_of(delta["reasoning"]);
        !other.empty() && other != reasoning) {
      reply.strays["reasoning"] += other;
    }
  }
  for_each_item(delta["tool_calls"], [&](const Value& call) { read_tool_call(call, reply); });
  const size_t first = reply.tokens.size();
  read_logprobs(choice["logprobs"], most_tokens, reply.tokens);
  size_t position = first;
  for_each_item(choice["token_ids"], [&](const Value& item) {  // vLLM's
    std::optional<int64_t> id;
    read_count(item, id);
    if (id && reply.token_ids.size() < most_tokens) {
      reply.token_ids.push_back(*id);
    }
    if (id && position < reply.tokens.size()) {
      reply.tokens[position].id = id;
    }
    ++position;
  });
  if (const std::string_view reason = text_of(choice["finish_reason"]); !reason.empty()) {
    reply.finish_reason = reason;
  }
}

void read_ollama_event(const Value& event, size_t most_tokens, Reply& reply) {
  const Value message = event["message"];
  reply.content += text_of(message.is_object() ? message["content"] : event["response"]);
  reply.reasoning += text_of(message.is_object() ? message["thinking"] : event["thinking"]);
  for_each_item(message["tool_calls"], [&](const Value& call) { read_tool_call(call, reply); });
  read_entries(event["logprobs"], most_tokens, reply.tokens);
  read_count(event["prompt_eval_count"], reply.prompt_tokens);
  read_count(event["eval_count"], reply.completion_tokens);
  reply.finish_reason = text_of(event["done_reason"]);
}

}  // namespace

void add_chunk(const std::string& json, size_t most_tokens, Reply& reply, size_t wanted_choices) {
  const Value event = parse(json);
  const Value error = event["error"];
  if ((error.error() == simdjson::SUCCESS && !error.is_null()) ||
      text_of(event["object"]) == "error") {
    throw DataError("it reports an error: " + error_message_in(json));
  }
  const Value choices = event["choices"];
  if (!choices.is_array() && event["done"].is_bool()) {
    return read_ollama_event(event, most_tokens, reply);
  }
  read_usage(event, reply);
  if (wanted_choices == 1) {
    return read_choice(choices.at(0), most_tokens, reply);
  }
  for_each_item(choices, [&](const Value& choice) {
    std::optional<int64_t> given;
    read_count(choice["index"], given);
    if (const auto index = static_cast<size_t>(given.value_or(0)); index < wanted_choices) {
      reply.other_choices.resize(std::max(reply.other_choices.size(), index));
      read_choice(choice, most_tokens, index == 0 ? reply : reply.other_choices[index - 1]);
    }
  });
}

}  // namespace quantgate

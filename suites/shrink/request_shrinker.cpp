#include "suites/shrink/request_shrinker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/common/audit_client.hpp"
#include "suites/detector/detector.hpp"
#include "suites/shrink/reply_sign.hpp"

namespace quantgate {
namespace {

constexpr int64_t first_trials = 3;
constexpr int64_t last_trials = 5;
constexpr size_t most_candidates = 48;
constexpr size_t copies_for_load = 4;

Json with(const Json& object, const std::string& name, const Json& value) {
  Json::Object members = object.members();
  members[name] = value;
  return members;
}

// The text that is shrunk: a raw prompt, or the last message.
std::string prompt_of(const Json& body) {
  const Json::Array messages = body["messages"].items_or_none();
  return (messages.empty() ? body["prompt"] : messages.back()["content"]).text_or("");
}

Json with_prompt(const Json& body, const std::string& prompt) {
  Json::Array messages = body["messages"].items_or_none();
  if (messages.empty()) {
    return with(body, "prompt", prompt);
  }
  messages.back() = with(messages.back(), "content", prompt);
  return with(body, "messages", messages);
}

// Each ends with one of `ends` and the blanks after it, so that together they are the text.
std::vector<std::string> pieces_of(const std::string& text, const char* ends) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size(); start += pieces.back().size()) {
    const size_t end =
        text.find_first_not_of(" \n", std::min(text.find_first_of(ends, start), text.size()) + 1);
    pieces.push_back(text.substr(start, end - start));
  }
  return pieces;
}

std::string describe_request(const Json& body, size_t copies) {
  const size_t messages = body["messages"].items_or_none().size();
  return fmt::format("a prompt of {}{}{}",
                     count_of(pieces_of(prompt_of(body), " \n").size(), "word", "words"),
                     messages > 1 ? " after " + count_of(messages - 1, "message", "messages") : "",
                     copies > 1 ? fmt::format(", sent {} times at once", copies) : "");
}

Json instructions_for(const Json::Array& bodies, const ReplySign& sign, int64_t trials) {
  return Json::Object{{"requests", bodies},
                      {"trials", trials},
                      {"sign", Json::Object{{"kind", sign.kind}, {"text", sign.text}}}};
}

// A stored body is whole already, so nothing of the user's sampler may be laid over it.
Endpoint plain_endpoint(const Endpoint& endpoint) {
  EndpointOptions options = endpoint.options();
  options.sampler.clear();
  options.thinking.reset();
  options.server_log.reset();
  return {endpoint.connection().url(), options};
}

class Search {
 public:
  Search(const Audit& audit, const Exchange& witness, ShrinkDeadline deadline)
      : endpoint_(plain_endpoint(audit.endpoint)),
        deadline_(deadline),
        sign_(sign_of(witness)),
        ending_(classify(witness.reply, witness.request).kind),
        body_(witness.request),
        reply_(witness.reply) {
    endpoint_.connect();
    if (is_in_ollama_words(body_)) {
      endpoint_.fit_requests(body_["messages"].is_null());
    }
  }

  Reproduction run() {
    const Json original = body_;
    Tally results = repeat(first_trials);
    if (results.hits == 0 && !is_late()) {
      copies_ = copies_for_load;
      results = repeat(first_trials);
      copies_ = results.hits == 0 ? 1 : copies_;
    }
    if (results.hits > 0) {
      tries_ = results.hits == results.trials ? 1 : first_trials;
      shrink();
    }
    if (body_ != original) {
      results = repeat(last_trials);
    }
    // The reply that began the search, or that ended it, is a trial too.
    return {.original = describe_request(original, 1),
            .smallest = describe_request(body_, copies_),
            .failures = static_cast<int64_t>(results.hits) + 1,
            .trials = static_cast<int64_t>(results.trials) + 1,
            .expected = sign_.describe() + ".",
            .actual = fmt::format("\"{}\"", excerpt(reply_.text(), 300)),
            .script = "endpoint",
            .limitation = limitation(results),
            .instructions = instructions_for(Json::Array(copies_, body_), sign_,
                                             results.hits == results.trials ? first_trials : 20)};
  }

 private:
  bool is_late() const { return std::chrono::steady_clock::now() >= deadline_; }

  std::string limitation(Tally results) const {
    if (results.hits == 0) {
      return "it did not fail again, so it may need the requests around it, which run.json holds";
    }
    if (sign_.kind == "none") {
      return "the script prints the reply, and cannot judge it";
    }
    return is_never_healthy(ending_)
               ? ""
               : "a healthy model does this now and then, so try a sound configuration too";
  }

  bool is_wrong(const Reply& reply, const Json& body, const ReplySign& sign) const {
    const bool ends_alike = sign.kind == "lacks"
                                ? reply.stopped_by_itself() || !reply.answer().empty()
                                : classify(reply, body).kind == ending_;
    return ends_alike && (sign.kind == "none" || sign.shows_in(reply));
  }

  // The script raises the seed from trial to trial in the same way.
  std::optional<Reply> wrong_reply(const Json& body, const ReplySign& sign, int64_t trial) {
    const ChatRequest request{
        .max_tokens = sampling_field(body, "max_tokens").if_integer().value_or(4096),
        .seed = sampling_field(body, "seed").if_integer().value_or(0) + trial,
        .streamed = body["stream"] == Json(true),
        .raw = body["messages"].is_null(),
        .captured = body};
    std::optional<Reply> wrong;
    endpoint_.chat(
        std::vector(copies_, watched(request)), copies_,
        [&](size_t /*index*/, const Json& /*sent*/, const Reply& reply) {
          wrong = is_wrong(reply, body, sign) ? reply : wrong;
        },
        [] {});
    return wrong;
  }

  // At least once.
  Tally repeat(int64_t trials) {
    Tally results;
    for (int64_t trial = 0; trial < trials && (trial == 0 || !is_late());
         ++trial, ++results.trials) {
      results.hits += wrong_reply(body_, sign_, trial) ? 1 : 0;
    }
    return results;
  }

  // Among many candidates, one would lose its code by chance. It must lose another code too.
  bool loses_another_code(const Json& body) {
    std::string other = sign_.text;
    other.front() = other.front() == '7' ? '3' : '7';
    const Json changed = with_prompt(body, replace_all(prompt_of(body), sign_.text, other));
    return wrong_reply(changed, {"lacks", other}, 0).has_value();
  }

  bool is_spent() const { return candidates_ >= most_candidates || is_late(); }

  bool keep_if_it_fails(const Json& body) {
    ++candidates_;
    for (int64_t trial = 0; trial < tries_ && !is_late(); ++trial) {
      if (const std::optional<Reply> reply = wrong_reply(body, sign_, trial);
          reply && (sign_.kind != "lacks" || loses_another_code(body))) {
        body_ = body;
        reply_ = *reply;
        return true;
      }
    }
    return false;
  }

  // Without its needles and its question, any model would miss the code.
  bool is_needed(const std::string& piece) const {
    const auto holds = [&](const std::string& part) {
      return piece.find(part) != std::string::npos;
    };
    return sign_.kind == "lacks" && (holds(sign_.text) || holds("code") || holds("box"));
  }

  // Tries without each half, then each quarter, and so on.
  void drop_pieces(const char* ends) {
    std::vector<std::string> pieces = pieces_of(prompt_of(body_), ends);
    for (size_t span = pieces.size() / 2; span > 0; span /= 2) {
      for (size_t first = 0; first < pieces.size() && !is_spent(); first += span) {
        std::vector<std::string> fewer = pieces;
        for (size_t i = first; i < std::min(first + span, pieces.size()); ++i) {
          const bool is_the_question = sign_.kind == "lacks" && i + 1 == pieces.size();
          fewer[i] = is_the_question || is_needed(fewer[i]) ? fewer[i] : "";
        }
        const std::string prompt = join(fewer, "");
        if (fewer != pieces && !trim(prompt).empty() &&
            keep_if_it_fails(with_prompt(body_, prompt))) {
          pieces = fewer;
        }
      }
    }
  }

  void shrink() {
    try {
      const Json::Array messages = body_["messages"].items_or_none();
      if (messages.size() > 1 && messages.back()["role"] == Json("user") && sign_.kind != "lacks") {
        keep_if_it_fails(with(body_, "messages", Json::Array{messages.back()}));
      }
      if (sign_.kind == "lacks" && prompt_of(body_).find(sign_.text) == std::string::npos) {
        return;
      }
      drop_pieces(".?!\n");
      // Broken sentences would make a healthy model loop or fall silent.
      if (is_never_healthy(ending_)) {
        drop_pieces(" \n");
      }
    } catch (const CheckError&) {
      // The server refused a candidate. The last one that failed stands.
    }
  }

  Endpoint endpoint_;
  ShrinkDeadline deadline_;
  ReplySign sign_;
  Ending ending_;
  Json body_;
  Reply reply_;
  size_t copies_ = 1;
  int64_t tries_ = 1;  // of each candidate
  size_t candidates_ = 0;
};

Reproduction as_it_was(const Json::Array& bodies, const ReplySign& sign, const std::string& why) {
  const std::string size = bodies.size() == 1 ? describe_request(bodies[0], 1)
                                              : fmt::format("{} requests at once", bodies.size());
  return {.original = size,
          .smallest = size,
          .failures = 1,
          .trials = 1,
          .script = "endpoint",
          .limitation = why,
          .instructions = instructions_for(bodies, sign, first_trials)};
}

bool is_abridged(const Json& body) {
  return body.dump().find(" bytes left out]") != std::string::npos;
}

}  // namespace

std::optional<Reproduction> shrink_request(const Audit& audit, const RunRecord& record,
                                           const CheckRow& check, ShrinkDeadline deadline) {
  static const Reproduction too_long{.limitation =
                                         "the record has only the ends of so long a prompt"};
  const Evidence& evidence = check.judgement.evidence;
  if (const Json::Array bodies = or_none(evidence.requests_in_flight); !bodies.empty()) {
    return is_abridged(bodies)
               ? too_long
               : as_it_was(bodies, {"no_reply"}, "the server died, so nothing smaller was tried");
  }
  const std::vector<std::string> keys = witnesses_of(check.judgement);
  if (keys.empty() || !keys[0].starts_with(check.id + "/")) {
    return std::nullopt;
  }
  Exchange witness =
      CheckResults(record.observations, check.id).exchange(keys[0].substr(check.id.size() + 1));
  if (audit.long_requests.contains(witness.key)) {
    witness.request = audit.long_requests.at(witness.key);
  } else if (is_abridged(witness.request)) {
    return too_long;
  }
  const ReplySign sign = sign_of(witness);
  if (sign.kind == "none" && !evidence.symptom) {
    return as_it_was({witness.request}, sign,
                     "the script prints the reply and cannot judge it, and the fault may need the "
                     "requests around it, which run.json holds");
  }
  try {
    if (!record.error) {
      return Search(audit, witness, deadline).run();
    }
  } catch (const RunError&) {
    // The request is still worth having.
  }
  return as_it_was({witness.request}, sign, "the server stopped answering, so nothing was shrunk");
}

}  // namespace quantgate

#include "suites/shrink/sequence_search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/common/breach.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/shrink/trigger.hpp"

namespace quantgate {
namespace {

constexpr size_t first_trials = 3;
constexpr size_t last_trials = 5;
constexpr size_t most_candidates = 48;
constexpr size_t copies_for_load = 4;

Json with(const Json& object, const Json::Object& fields) {
  Json::Object members = object.members();
  overlay(members, fields);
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
    return with(body, {{"prompt", prompt}});
  }
  messages.back() = with(messages.back(), {{"content", prompt}});
  return with(body, {{"messages", messages}});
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

// Tries without each half, then each quarter, and so on. `try_without` may drop a range of them.
void drop_spans(size_t count, const std::function<void(size_t first, size_t end)>& try_without) {
  for (size_t span = (count + 1) / 2; span > 0; span /= 2) {
    for (size_t first = 0; first < count; first += span) {
      try_without(first, std::min(first + span, count));
    }
  }
}

// By its words, each feature of a request and the fields that turn it off.
std::map<std::string, Json::Object> features_of(const Json& body) {
  const std::map<std::string, std::vector<std::string>> by_words = {
      {"tools", {"tools", "tool_choice", "parallel_tool_calls"}},
      {body["response_format"]["json_schema"].is_null() ? "JSON mode" : "a JSON schema",
       {"response_format"}},
      {"streaming", {"stream", "stream_options"}},
      {"logprobs", {"logprobs", "top_logprobs"}},
      {"penalties", {"presence_penalty", "frequency_penalty"}}};
  Json::Object rest = body.members();
  std::erase_if(rest, [](const auto& field) {
    static const std::set<std::string> plain = {
        "model",   "messages", "prompt",     "seed",         "max_tokens",  "max_completion_tokens",
        "options", "raw",      "cache_salt", "cache_prompt", "temperature", "ignore_eos"};
    const Json& value = field.second;
    const bool is_a_factor =
        field.first == "top_p" || field.first.starts_with("repe") || field.first == "n";
    return plain.contains(field.first) || value == Json(false) ||
           value.if_number() == (is_a_factor ? 1 : 0);
  });
  std::map<std::string, Json::Object> features;
  for (const auto& [words, fields] : by_words) {
    for (const std::string& field : fields) {
      if (rest.erase(field) > 0) {
        features[words][field] = Json();
      }
    }
  }
  for (const auto& [field, value] : rest) {
    features[excerpt(field, 40)][field] = Json();
  }
  if (!is_in_ollama_words(body) && body["temperature"].if_number() != 0) {
    features["sampling"] = {{"temperature", 0}, {"n", Json()}};
  }
  return features;
}

class SequenceSearch {
 public:
  SequenceSearch(const Endpoint& endpoint, const SequencedFailure& failure, ShrinkDeadline deadline)
      : failure_(failure),
        player_(endpoint),
        retrial_(deadline),
        reply_(failure.witness.reply),
        ending_(ending_of(reply_, failure.witness.request)),
        sequence_{{0, {failure.witness.key, failure.witness.request}, failure.sign}} {}

  Reproduction run() {
    const std::string original = describe_request(body());
    Tally results = find_a_start();
    const size_t candidates_at_start = kept_;
    if (results.hits > 0) {
      tries_ = results.hits == results.trials ? 1 : first_trials;
      retrial_.calibrate(results, true);
      narrow();
    }
    if (kept_ != candidates_at_start) {
      results = repeat(sequence_, last_trials);
    }
    // The reply that began the search, or that ended it, is a trial too.
    trigger_.seen = {results.hits + 1, results.trials + 1};
    const size_t others = sequence_.size() - 1;
    return {.original = original,
            .smallest =
                describe_request(body()) +
                (others > 0 ? ", with " + count_of(others, "other request", "other requests") : ""),
            .trigger = results.hits > 0 ? trigger_.title(symptom()) : "",
            .failures = static_cast<int64_t>(trigger_.seen.hits),
            .trials = static_cast<int64_t>(trigger_.seen.trials),
            .expected = failure_.sign.describe() + ".",
            .actual = fmt::format("\"{}\"", excerpt(reply_.text(), 300)),
            .script = "endpoint",
            .limitation = limitation(results),
            .instructions =
                instructions_for(sequence_, results.hits == results.trials ? first_trials : 20)};
  }

 private:
  static Ending ending_of(const Reply& reply, const Json& request) {
    Ending worst = Ending::answered;
    for (const Reply* choice : reply.choices()) {
      worst = std::max(worst, classify_strictly(*choice, request).kind);
    }
    return worst;
  }

  bool is_witness(const SequencedRequest& one) const {
    return one.sent.key == failure_.witness.key;
  }

  const Json& body() const {
    return std::ranges::find_if(sequence_, [&](const auto& one) { return is_witness(one); })
        ->sent.body;
  }

  Sequence with_body(const Json& changed) const {
    Sequence sequence = sequence_;
    for (SequencedRequest& one : sequence) {
      one.sent.body = is_witness(one) ? changed : one.sent.body;
    }
    return sequence;
  }

  bool loses_a_code() const { return failure_.sign.kind == "lacks"; }

  std::string symptom() const {
    if (!failure_.donor.empty()) {
      return "another request's code";
    }
    if (failure_.sign.kind == "nan" || loses_a_code()) {
      return loses_a_code() ? "a lost code" : "NaN logprobs";
    }
    return ending_ >= Ending::budget_spent ? words_for(ending_) : "a wrong answer";
  }

  std::string limitation(Tally results) const {
    if (results.hits == 0) {
      return "it did not fail again, even after the requests before it, which run.json holds";
    }
    if (failure_.sign.kind == "none") {
      return "the script prints the reply, and cannot judge it";
    }
    return is_never_healthy(ending_) || !(is_breakdown(ending_) || loses_a_code())
               ? ""
               : "a healthy model does this now and then, so try a sound configuration too";
  }

  bool is_wrong(const SequencedRequest& asked, const Reply& reply) const {
    const ReplySign sign = asked.sign.value_or(ReplySign());
    if (sign.kind == "lacks" && !reply.stopped_by_itself() && reply.answer().empty()) {
      return false;
    }
    const bool is_a_symptom =
        sign.kind == "none" || (is_breakdown(ending_) && !sign.is_of_one_prompt());
    return (!is_a_symptom || ending_of(reply, asked.sent.body) == ending_) &&
           (sign.kind == "none" || sign.shows_in(reply));
  }

  std::optional<Reply> wrong_reply(const Sequence& sequence, size_t trial) {
    return player_.play(
        sequence, static_cast<int64_t>(trial),
        [&](const auto& asked, const Reply& reply) { return is_wrong(asked, reply); });
  }

  Retrial::Round rounds_of(const Sequence& sequence) {
    return [this, sequence, trial = size_t{0}]() mutable {
      return Tally{wrong_reply(sequence, trial++) ? 1U : 0U, 1};
    };
  }

  Tally repeat(const Sequence& sequence, size_t trials) {
    return retrial_.measure(rounds_of(sequence), trials);
  }

  // Alone, then among its neighbours, then after its history too, and last as several at once.
  Tally find_a_start() {
    Sequence crowd = failure_.history;
    std::erase_if(crowd, [&](const auto& one) { return one.step != failure_.history.back().step; });
    Sequence copies(copies_for_load, sequence_.front());
    for (size_t i = 1; i < copies.size(); ++i) {
      copies[i].sent.key.clear();
    }
    // The server may still hold the donor's text, and the script's will not.
    std::vector<Sequence> starts = {failure_.history};
    if (failure_.donor.empty()) {
      starts = {sequence_, crowd, failure_.history, copies};
    }
    Tally results;
    size_t last_size = 0;
    for (const Sequence& start : starts) {
      if ((last_size > 0 && retrial_.is_late()) ||
          (std::exchange(last_size, start.size()) == start.size() && &start != &starts.back())) {
        continue;
      }
      if (results = repeat(start, first_trials); results.hits > 0) {
        sequence_ = start;
        break;
      }
      trigger_.without = results;
    }
    return results;
  }

  // Among many candidates, one would lose its code by chance. It must lose another code too.
  bool loses_another_code(Sequence sequence) {
    const std::string& code = failure_.sign.text;
    std::string other = code;
    other.front() = other.front() == '7' ? '3' : '7';
    for (SequencedRequest& one : sequence) {
      const std::string prompt = prompt_of(one.sent.body);
      if (prompt.find(code) != std::string::npos) {
        one.sent.body = with_prompt(one.sent.body, replace_all(prompt, code, other));
        one.sign = one.sign ? std::optional(ReplySign{"lacks", other}) : std::nullopt;
      }
    }
    return wrong_reply(sequence, 0).has_value();
  }

  // A crowd that only just fills the pool would not do so in the script.
  bool is_confirmed(const Sequence& sequence) {
    return loses_a_code() ? loses_another_code(sequence)
                          : !failure_.needs_a_full_cache || wrong_reply(sequence, 1).has_value();
  }

  bool keep_if_it_fails(const Sequence& sequence) {
    // Each try at filling a pool is dear, and only the number of requests is in question.
    if (candidates_++ >= (failure_.needs_a_full_cache ? most_candidates / 8 : most_candidates)) {
      return false;
    }
    for (size_t trial = 0; trial < tries_ && !retrial_.is_late(); ++trial) {
      if (const std::optional<Reply> reply = wrong_reply(sequence, trial);
          reply && is_confirmed(sequence)) {
        sequence_ = sequence;
        reply_ = *reply;
        ++kept_;
        return true;
      }
    }
    return false;
  }

  void drop_other_requests() {
    const Sequence all = sequence_;
    std::vector<bool> kept(all.size(), true);
    drop_spans(all.size(), [&](size_t first, size_t end) {
      std::vector<bool> fewer = kept;
      Sequence sequence;
      for (size_t i = 0; i < all.size(); ++i) {
        const bool must_stay =
            is_witness(all[i]) || (!failure_.donor.empty() && all[i].sent.key == failure_.donor);
        fewer[i] = kept[i] && (must_stay || i < first || i >= end);
        if (fewer[i]) {
          sequence.push_back(all[i]);
        }
      }
      kept = fewer != kept && keep_if_it_fails(sequence) ? fewer : kept;
    });
  }

  void name_the_company() {
    const size_t size = crowd_size(sequence_);
    const size_t earlier = sequence_.size() - size;
    const auto any = [&](const auto& test) {
      return std::ranges::any_of(sequence_,
                                 [&](const auto& one) { return !is_witness(one) && test(one); });
    };
    if (failure_.needs_a_full_cache && sequence_.size() > copies_for_load) {
      trigger_.others.push_back(
          fmt::format("while the KV cache is full, as {} requests make it", sequence_.size() - 1));
      return;
    }
    if (size > 1) {
      trigger_.others.push_back(fmt::format("in batches of {}", size));
    }
    const size_t last = sequence_.back().step;
    if (earlier > 0) {
      const bool is_a_repeat = any([&](const auto& one) {
        return one.step != last && one.sent.body["messages"] == body()["messages"];
      });
      trigger_.others.push_back(
          is_a_repeat && earlier == 1
              ? "after the same prompt"
              : fmt::format("after {}{}", count_of(earlier, "earlier request", "earlier requests"),
                            is_a_repeat ? ", one with the same prompt" : ""));
    }
    if (any([](const auto& one) { return one.sent.hung_up_after > 0; })) {
      trigger_.others.emplace_back("when another request hangs up");
    }
  }

  // Each is lifted by itself, and put back.
  void name_the_features() {
    for (const auto& [words, fields] : features_of(body())) {
      const Sequence without = with_body(with(body(), fields));
      try {
        if (!retrial_.fails(rounds_of(without)) && !retrial_.is_late()) {
          trigger_.with.push_back(words);
          trigger_.without =
              trigger_.with.size() == 1 ? repeat(without, last_trials) : trigger_.without;
        }
      } catch (const RequestRefused&) {
        continue;  // it cannot be left out
      }
    }
  }

  // Without its needles and its question, any model would miss the code.
  bool is_needed(const std::vector<std::string>& pieces, size_t index) const {
    const auto holds = [&](const std::string& part) {
      return pieces[index].find(part) != std::string::npos;
    };
    return loses_a_code() && (index + 1 == pieces.size() || holds(failure_.sign.text) ||
                              holds("code") || holds("box"));
  }

  std::vector<std::string> without(std::vector<std::string> pieces, size_t first,
                                   size_t end) const {
    for (size_t i = first; i < end; ++i) {
      pieces[i] = is_needed(pieces, i) ? pieces[i] : "";
    }
    return pieces;
  }

  bool keep_if_it_fails(const std::vector<std::string>& pieces) {
    const std::string prompt = join(pieces, "");
    return !trim(prompt).empty() && prompt != prompt_of(body()) &&
           keep_if_it_fails(with_body(with_prompt(body(), prompt)));
  }

  void drop_pieces(const char* ends) {
    std::vector<std::string> pieces = pieces_of(prompt_of(body()), ends);
    drop_spans(pieces.size(), [&](size_t first, size_t end) {
      const std::vector<std::string> fewer = without(pieces, first, end);
      pieces = keep_if_it_fails(fewer) ? fewer : pieces;
    });
  }

  // Bisects the length, and then takes out sentences anywhere. If that gains little, it is the
  // length that the fault needs.
  void shorten_the_prompt() {
    constexpr int64_t long_enough = 200;  // tokens
    const std::vector<std::string> pieces = pieces_of(prompt_of(body()), ".?!\n");
    const int64_t least = bisect(
        0, std::ssize(pieces),
        [&](int64_t kept) {
          return keep_if_it_fails(without(pieces, static_cast<size_t>(kept), pieces.size()));
        },
        retrial_);
    const int64_t tokens = reply_.prompt_tokens.value_or(0);
    drop_pieces(".?!\n");
    if (tokens > long_enough && least > 1 && reply_.prompt_tokens > tokens * 9 / 10) {
      trigger_.others.push_back(fmt::format("in prompts from about {} tokens",
                                            with_commas(reply_.prompt_tokens.value_or(0))));
      if (trigger_.without.trials == 0 && !retrial_.is_late()) {
        trigger_.without = repeat(
            with_body(with_prompt(
                body(),
                join(without(pieces, static_cast<size_t>(least) * 9 / 10, pieces.size()), ""))),
            last_trials);
      }
    } else if (is_never_healthy(ending_)) {
      drop_pieces(" \n");  // broken sentences would make a healthy model loop or fall silent
    }
  }

  void shorten_the_request() {
    const Json::Array messages = body()["messages"].items_or_none();
    if (messages.size() > 1 && messages.back()["role"] == Json("user") && !loses_a_code() &&
        !keep_if_it_fails(
            with_body(with(body(), {{"messages", Json::Array(1, messages.back())}})))) {
      trigger_.with.emplace_back("its earlier messages");
    }
    const bool has_its_answer =
        loses_a_code() ? prompt_of(body()).find(failure_.sign.text) != std::string::npos
                       : failure_.sign.kind != "miscopies";
    if (has_its_answer) {
      shorten_the_prompt();
    }
  }

  // Whether it takes this prompt to show it.
  void try_another_prompt() {
    if (trigger_.others.empty() && (failure_.sign.is_of_one_prompt() ||
                                    !retrial_.fails(rounds_of(with_body(with_prompt(
                                        body(), "Write three sentences about a harbour.")))))) {
      trigger_.others.emplace_back("on some prompts");
    }
  }

  void narrow() {
    try {
      drop_other_requests();
      name_the_company();
      if (!failure_.needs_a_full_cache) {
        name_the_features();
      }
      trigger_.is_whole = !retrial_.is_late() || failure_.needs_a_full_cache;
      if (sequence_.size() == crowd_size(sequence_) && !failure_.needs_a_full_cache &&
          failure_.donor.empty()) {
        candidates_ = 0;
        shorten_the_request();
        try_another_prompt();
        trigger_.is_whole = !retrial_.is_late();
      }
    } catch (const CheckError&) {
      trigger_.is_whole = false;  // the server refused a candidate, and the last that failed stands
    }
  }

  const SequencedFailure& failure_;
  SequencePlayer player_;
  Retrial retrial_;
  Reply reply_;
  Ending ending_;
  Sequence sequence_;
  Trigger trigger_;
  size_t tries_ = 1;  // of each candidate
  size_t candidates_ = 0;
  size_t kept_ = 0;
};

}  // namespace

Reproduction search_sequences(const Endpoint& endpoint, const SequencedFailure& failure,
                              ShrinkDeadline deadline) {
  return SequenceSearch(endpoint, failure, deadline).run();
}

std::string describe_request(const Json& body) {
  const size_t messages = body["messages"].items_or_none().size();
  return fmt::format("a prompt of {}{}",
                     count_of(pieces_of(prompt_of(body), " \n").size(), "word", "words"),
                     messages > 1 ? " after " + count_of(messages - 1, "message", "messages") : "");
}

}  // namespace quantgate

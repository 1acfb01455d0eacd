#include "suites/shrink/request_shrinker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/causes.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "suites/detector/symptom.hpp"
#include "suites/shrink/sequence_search.hpp"
#include "suites/shrink/shape_search.hpp"

namespace quantgate {
namespace {

constexpr size_t longest_history = 48;  // requests, before the witness's own step
constexpr const char* full_cache_id = "traffic/full-cache";

Reproduction as_it_was(const Json::Array& bodies, const ReplySign& sign, const std::string& why) {
  Sequence sequence;
  for (const Json& body : bodies) {
    sequence.push_back({0, {.body = body}, sign});
  }
  const std::string size = bodies.size() == 1 ? describe_request(bodies[0])
                                              : fmt::format("{} requests at once", bodies.size());
  return {.original = size,
          .smallest = size,
          .failures = 1,
          .trials = 1,
          .script = "endpoint",
          .limitation = why,
          .instructions = instructions_for(sequence, 3)};
}

bool is_abridged(const Json& body) {
  return body.dump().find(" bytes left out]") != std::string::npos;
}

Exchange exchange_at(const RunRecord& record, const std::string& key) {
  return CheckResults(record.observations, "").exchange("/" + key);
}

// What the check had sent by the end of the witness's step. Empty if an earlier run sent it.
Sequence history_of(const Sequence& all, const std::string& witness, const std::string& donor) {
  const auto own =
      std::ranges::find_if(all, [&](const auto& one) { return one.sent.key == witness; });
  Sequence history;
  for (auto one = all.begin(); own != all.end() && one != all.end() && one->step <= own->step;
       ++one) {
    if (own - one <= static_cast<ptrdiff_t>(longest_history) || one->step == own->step ||
        one->sent.key == donor) {
      history.push_back(*one);
    }
  }
  return history;
}

// Who gets whose code may change from run to run, so any that is not its own counts.
void add_signs_of_a_leak(SequencedFailure& failure, const RunRecord& record) {
  Sequence& history = failure.history;
  if (std::ranges::none_of(history,
                           [&](const auto& one) { return one.sent.key == failure.donor; })) {
    history.insert(history.begin(),
                   {0, {failure.donor, exchange_at(record, failure.donor).request}});
  }
  const auto code_of = [&](const SequencedRequest& one) {
    return exchange_at(record, one.sent.key).expected["code"].text_or("");
  };
  std::set<std::string> codes;
  std::ranges::transform(history, std::inserter(codes, codes.end()), code_of);
  for (SequencedRequest& one : history) {
    std::vector<std::string> foreign(codes.begin(), codes.end());
    std::erase_if(foreign, [own = code_of(one)](const std::string& code) {
      return code.empty() || code == own;
    });
    if (one.sign || (one.step == history.back().step && !foreign.empty())) {
      one.sign = {"leaks", join(foreign, ",")};
    }
  }
}

// Another may be preempted next time. One that the model got wrong by itself cannot tell.
void sign_the_whole_crowd(SequencedFailure& failure, const RunRecord& record) {
  for (SequencedRequest& one : failure.history) {
    if (!one.sign && one.step == failure.history.back().step) {
      const Exchange other = exchange_at(record, one.sent.key);
      const ReplySign own = sign_of_a_wrong_answer(other);
      if (!failure.sign.is_of_one_prompt()) {
        one.sign = failure.sign;
      } else if (!own.shows_in(other.reply)) {
        one.sign = own;
      }
    }
  }
}

SequencedFailure sequenced(Audit& audit, const RunRecord& record, const CheckRow& check,
                           const std::string& key) {
  SequencedFailure failure{exchange_at(record, key)};
  failure.sign = sign_of(failure.witness);
  failure.needs_a_full_cache = check.id == full_cache_id;
  if (const Json::Array leaks = or_none(check.judgement.evidence.leaks);
      !leaks.empty() && leaks[0]["observation"] == Json(key)) {
    failure.sign = {"leaks", leaks[0].at("foreign_code").text()};
    failure.donor = leaks[0].at("from").text();
  }
  failure.history = history_of(sequence_of(audit.sent[check.id]), key, failure.donor);
  for (SequencedRequest& one : failure.history) {
    if (one.sent.key == key) {
      one.sign = failure.sign;
      failure.witness.request = one.sent.body;
    }
  }
  if (failure.history.empty()) {
    failure.history = {{1, {key, failure.witness.request}, failure.sign}};
  }
  if (!failure.donor.empty()) {
    add_signs_of_a_leak(failure, record);
  } else if (failure.needs_a_full_cache) {
    sign_the_whole_crowd(failure, record);
  }
  return failure;
}

// Of a traffic check's reply, or the like of the user's own. Other checks need their own prompts.
std::optional<ShapedFailure> shaped(const RunRecord& record, const CheckRow& check,
                                    const SequencedFailure& failure) {
  const Exchange& witness = failure.witness;
  std::optional<ShapedFailure> found;
  if (witness.expected["shape"].is_object() && check.id != full_cache_id) {
    const traffic::Attempt attempt(witness);
    found = {attempt.shape,
             {},
             attempt.flaw.value_or(traffic::Flaw()),
             witness.reply.prompt_tokens.value_or(0) + attempt.tokens_before_the_flaw()};
  } else if (check.id == captured_check_id) {
    const std::string cause = cause_of(check.judgement);
    const bool is_telling =
        cause.empty() || is_never_healthy(parse_ending(or_none(check.judgement.evidence.symptom)));
    found = {shape_like(witness),
             {},
             {is_telling ? traffic::Gravity::garbled : traffic::Gravity::wrong,
              cause.empty() ? std::string("nan-logprobs"_cause) : cause}};
    found->must_have_its_cause = true;
  }
  for (const SequencedRequest& one : found ? failure.history : Sequence()) {
    if (one.step == failure.history.back().step && one.sent.key != witness.key) {
      const Json shape = exchange_at(record, one.sent.key).expected["shape"];
      found->mates.push_back(shape.is_object() ? traffic::shape_from_json(shape) : found->shape);
    }
  }
  return found;
}

}  // namespace

std::optional<Reproduction> shrink_request(Audit& audit, const RunRecord& record,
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
  const SequencedFailure failure = sequenced(audit, record, check, keys[0]);
  const Json::Array alone(1, failure.witness.request);
  if (is_abridged(failure.witness.request)) {
    return too_long;
  }
  if (failure.sign.kind == "none" && !evidence.symptom) {
    return as_it_was(alone, failure.sign,
                     "the script prints the reply and cannot judge it, and the fault may need the "
                     "requests around it, which run.json holds");
  }
  Reproduction unshrunk =
      as_it_was(alone, failure.sign, "the server stopped answering, so nothing was shrunk");
  if (record.error) {
    return unshrunk;
  }
  try {
    std::optional<Reproduction> found;
    if (const std::optional<ShapedFailure> like = shaped(record, check, failure)) {
      found = search_shapes(audit, record.seed, *like, deadline);
    }
    return found ? *found : search_sequences(audit.endpoint, failure, deadline);
  } catch (const RunError&) {
    return unshrunk;
  }
}

}  // namespace quantgate

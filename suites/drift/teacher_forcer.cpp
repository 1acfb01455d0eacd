#include "suites/drift/teacher_forcer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "core/text.hpp"
#include "runners/endpoint/refusal.hpp"
#include "suites/common/route_trials.hpp"
#include "suites/drift/route.hpp"

namespace quantgate::drift {
namespace {

// Tokens a request. What follows a fork is wasted, so the window follows the rate of forks.
constexpr size_t first_window = 8;
constexpr size_t least_window = 4;
constexpr size_t most_window = 32;

// Requests in a row whose text was cut into other tokens, after which the rest will be too.
constexpr size_t most_miscuts = 4;

constexpr int64_t most_bytes_of_a_character = 4;

constexpr double negligible_logprob = -10;

Step step_of(const GeneratedToken& generated, bool decoded) {
  Step step{.token = to_valid_utf8(generated.token), .decoded = decoded};
  // Of the negligible ones only the best is kept, which bounds the rest.
  double last_kept = -HUGE_VAL;
  for (const Candidate& candidate : generated.top) {
    last_kept =
        candidate.logprob < negligible_logprob ? std::max(last_kept, candidate.logprob) : last_kept;
  }
  for (const Candidate& candidate : generated.top) {
    if (candidate.logprob < last_kept) {
      continue;
    }
    const std::string name = to_valid_utf8(candidate.token);
    if (std::isnan(candidate.logprob)) {
      step.top[name] = candidate.logprob;
    }
    step.top.try_emplace(name, std::round(1e4 * std::max(candidate.logprob, least_logprob)) / 1e4);
  }
  return step;
}

// Takes the spaces that the tokens lack from the text, and makes one entry of twins in a list.
Reply with_spaces_restored(Reply reply) {
  const std::string text = reply.text();
  std::string_view rest = text;
  for (GeneratedToken& generated : reply.tokens) {
    if ((generated.token.empty() || !rest.starts_with(generated.token)) &&
        rest.starts_with(" " + generated.token)) {
      generated.token.insert(0, " ");
    }
    rest.remove_prefix(rest.starts_with(generated.token) ? generated.token.size() : 0);
    Step sums;
    for (const Candidate& candidate : std::exchange(generated.top, {})) {
      sums.add_up(candidate.token, candidate.logprob);
    }
    for (const auto& [token, logprob] : sums.top) {
      generated.top.push_back({token, logprob});
    }
  }
  return reply;
}

// llama.cpp gives a character of several tokens one entry, whose list is that of the last.
bool may_be_merged(const GeneratedToken& generated, const Reply& reply) {
  return std::ssize(reply.tokens) < reply.completion_tokens.value_or(INT64_MAX) &&
         std::ranges::any_of(generated.token, is_continuation);
}

// The entries up to the first token that has none.
std::vector<GeneratedToken> unbroken_entries(const Reply& reply) {
  if (std::ssize(reply.tokens) >= reply.completion_tokens.value_or(INT64_MAX)) {
    return reply.tokens;
  }
  const std::string text = reply.text();
  std::string spelled;
  for (const GeneratedToken& generated : reply.tokens) {
    spelled += generated.token;
  }
  const bool has_a_gap = !spelled.starts_with(text);
  std::vector<GeneratedToken> entries;
  std::string_view rest = text;
  for (const GeneratedToken& generated : reply.tokens) {
    // The entry of a token that comes again may be the later one's.
    const bool is_ambiguous =
        has_a_gap && !entries.empty() && rest.find(generated.token, 1) != std::string_view::npos;
    if (!rest.starts_with(generated.token) || is_ambiguous) {
      break;
    }
    rest.remove_prefix(generated.token.size());
    entries.push_back(generated);
  }
  return entries;
}

bool is_whole(const GeneratedToken& generated, const Reply& reply) {
  return !generated.token.empty() && generated.token.find("\uFFFD") == std::string::npos &&
         !generated.token.starts_with("bytes:") && !may_be_merged(generated, reply);
}

// llama.cpp answers 500 when the model writes bytes that are no UTF-8. That is the model's doing.
// Call it from the handler of the failure, whose type it keeps.
void rethrow_unless_bad_bytes(const CheckError& failure) {
  if (std::string_view(failure.what()).find("Failed to parse input") == std::string_view::npos) {
    throw;
  }
}

void count(ReplayedAnswer& replayed, const Reply& reply, bool is_first) {
  replayed.generated += reply.tokens_written();
  replayed.cached = is_first ? reply.cached_tokens.value_or(0) : replayed.cached;
  replayed.broken_lists += std::ranges::count_if(reply.tokens, [](const GeneratedToken& generated) {
    return step_of(generated, false).is_broken();
  });
}

void take_answer(Passage& passage, const Reply& reply, Route route) {
  passage.prompt_tokens =
      route == Route::ids ? std::ssize(passage.prompt_ids) : reply.prompt_tokens.value_or(0);
  count(passage.answer, reply, true);
  std::map<size_t, Step>& steps = passage.answer.steps;
  // The token that ends a turn is listed, and is no part of the text.
  const size_t ending = reply.stopped_by_itself() ? 1 : 0;
  const std::vector<GeneratedToken> entries = unbroken_entries(reply);
  for (size_t i = 0; i + ending < entries.size(); ++i) {
    const GeneratedToken& generated = entries[i];
    if (!is_whole(generated, reply) || (route == Route::ids && !generated.id)) {
      break;
    }
    steps[i] = step_of(generated, i > 0);
    if (route == Route::ids) {
      passage.answer_ids.push_back(*generated.id);
    }
  }
}

struct Chain {
  const Passage* passage;
  size_t position;
  size_t window = first_window;
  size_t requests = 0;
  size_t miscuts = 0;
  ReplayedAnswer replayed;

  bool is_done() const {
    return position >= passage->answer.steps.size() || miscuts == most_miscuts || replayed.too_long;
  }

  int64_t budget() const {
    return static_cast<int64_t>(std::min(window, passage->answer.steps.size() - position));
  }

  // None where the first cannot be told.
  std::vector<Step> steps_in(const Reply& reply) const {
    if (reply.tokens.empty()) {
      // Any other empty reply is a fork.
      const int64_t written = reply.completion_tokens.value_or(budget());
      const bool is_part_of_a_character = reply.text().empty() && !reply.stopped_by_itself() &&
                                          written > 0 && written < most_bytes_of_a_character;
      return is_part_of_a_character ? std::vector<Step>()
                                    : steps_in_text(*passage, position, reply.text());
    }
    std::vector<Step> steps;
    for (const GeneratedToken& generated : unbroken_entries(reply)) {
      const auto expected = passage->answer.steps.find(position + steps.size());
      if (expected == passage->answer.steps.end() ||
          (generated.token != expected->second.token && may_be_merged(generated, reply))) {
        break;
      }
      steps.push_back(step_of(generated, !steps.empty()));
    }
    return steps;
  }

  // Call it from the handler of the failure, which it throws again unless the replay can bear it.
  void take_failure(const CheckError& why, bool context_is_told) {
    // A server that does not tell its context tells it this way.
    if (is_refusal_of_length(why) && passage->rung > 0 && !context_is_told) {
      replayed.too_long = true;
      return;
    }
    rethrow_unless_bad_bytes(why);
    // They may have come after a fork, where they do not count.
    ++requests;
    if (std::exchange(window, 1) == 1) {
      replayed.steps[position++] = {"\uFFFD"};
    }
  }

  void take(const Reply& reply) {
    count(replayed, reply, requests++ == 0);
    const int64_t expected = passage->prompt_tokens + static_cast<int64_t>(position);
    if (passage->prompt_tokens > 0 && reply.prompt_tokens.value_or(expected) != expected) {
      if (position == 0) {
        throw CheckError(fmt::format(
            "a prompt of {} tokens on the baseline has {} here, so the tokenizer or the chat "
            "template differs; restore it, or leave drift out with --only",
            expected, *reply.prompt_tokens));
      }
      ++position;  // text that ends here is cut into other tokens
      ++miscuts;
      return;
    }
    miscuts = 0;
    bool forked = false;
    const std::vector<Step> steps = steps_in(reply);
    position += steps.empty() ? 1 : 0;
    for (const Step& step : steps) {
      if (!forked && !is_done()) {
        forked = step.token != passage->answer.steps.at(position).token;
        replayed.steps[position++] = step;
      }
    }
    window = std::clamp(forked ? window / 2 : window * 2, least_window, most_window);
  }
};

double share_done(const std::vector<Chain>& chains) {
  size_t done = 0;
  size_t all = 1;
  for (const Chain& chain : chains) {
    done += chain.position;
    all += chain.passage->answer.steps.size();
  }
  return static_cast<double>(done) / static_cast<double>(all);
}

}  // namespace

std::vector<Step> steps_in_text(const Passage& passage, size_t position, std::string_view text) {
  const std::map<size_t, Step>& answer = passage.answer.steps;
  std::vector<Step> steps;
  for (; position < answer.size() && (steps.empty() || !text.empty()); ++position) {
    const Step& expected = answer.at(position);
    std::string token = text.starts_with(expected.token) ? expected.token : "";
    // " the" also begins " there", which is what was written unless the next token follows.
    const std::string_view rest = text.substr(token.size());
    const bool goes_on = !token.empty() && position + 1 < answer.size() &&
                         rest.starts_with(answer.at(position + 1).token);
    for (const auto& [listed, logprob] : expected.top) {
      token = !goes_on && listed.size() > token.size() && text.starts_with(listed) ? listed : token;
    }
    steps.push_back({.token = token, .decoded = !steps.empty()});
    if (token != expected.token) {
      break;
    }
    text = rest;
  }
  return steps;
}

TeacherForcer::TeacherForcer(AuditClient& client, Route route)
    : client_(client),
      route_(route),
      logprobs_(logprobs_on(route, client).count),
      drops_spaces_(drops_leading_spaces(client)) {}

// Half of the loads show the kernels that clients get, at the price of a coarser measure.
bool TeacherForcer::goes_without_logprobs(const Passage& passage) const {
  const Audit& audit = client_.audit();
  const auto changes_path = audit.endpoint.dialect().logprobs_change_the_path;
  return passage.loaded && passage.round % 2 == 0 && changes_path != nullptr &&
         changes_path(audit.settings);
}

ChatRequest TeacherForcer::request_at(const Passage& passage, size_t position) const {
  // In a stream, llama.cpp leaves drafted tokens out of the logprobs.
  ChatRequest request{.top_logprobs = logprobs_,
                      .streamed = false,
                      .raw = route_ != Route::chat,
                      .without_thinking = true};
  const std::string begun = passage.lead + passage.start(position);
  if (route_ == Route::ids) {
    request.prompt_ids = passage.prompt_ids;
    std::copy_n(passage.answer_ids.begin(), position, std::back_inserter(request.prompt_ids));
  } else if (route_ == Route::chat) {
    request.prompt = passage.prompt;
    request.answer_so_far = begun;
  } else {
    request.prompt = passage.prompt + "\n\n" + begun;
  }
  // The passages of a set share an archive, if they have one.
  request.cache_group = passage.rung > 0 ? fmt::format("drift-{}-{}", passage.round, passage.rung)
                                         : "drift-" + passage.name;
  return request;
}

size_t TeacherForcer::concurrency_for(const std::vector<Passage>& set) const {
  const auto slots = static_cast<size_t>(client_.audit().count("slots").value_or(INT32_MAX));
  return !set.empty() && set.front().loaded ? std::min(set.size(), slots) : 1;
}

void TeacherForcer::answer(std::vector<Passage>& set) const {
  std::vector<ChatRequest> requests;
  for (const Passage& passage : set) {
    requests.push_back(request_at(passage, 0));
    requests.back().max_tokens = static_cast<int64_t>(passage.answer_tokens());
    requests.back().cold = passage.cold;
  }
  Audit& audit = client_.audit();
  const size_t concurrency = concurrency_for(set);
  audit.endpoint.chat(
      requests, concurrency,
      [&](size_t index, const Json&, const Reply& reply) {
        audit.forecast.add(client_.id(), reply, concurrency);
        take_answer(set[index], drops_spaces_ ? with_spaces_restored(reply) : reply, route_);
        set[index].answer.lists_drop_spaces = drops_spaces_;
        set[index].answer.overlapped = concurrency > 1;
      },
      [&] { audit.watch_gpus(); },
      {.on_failure = [](size_t, const CheckError& why) { rethrow_unless_bad_bytes(why); }});
}

std::vector<ReplayedAnswer> TeacherForcer::force(const std::vector<Passage>& set,
                                                 bool rereading) const {
  std::vector<Chain> chains;
  std::deque<size_t> ready;
  for (const Passage& passage : set) {
    chains.push_back({&passage, rereading ? passage.reread_from() : 0});
    if (!chains.back().is_done()) {
      ready.push_back(chains.size() - 1);
    }
  }
  std::vector<size_t> asked;
  const auto next = [&]() -> std::optional<ChatRequest> {
    if (ready.empty()) {
      return std::nullopt;
    }
    const Chain& chain = chains[asked.emplace_back(ready.front())];
    ready.pop_front();
    const Passage& passage = *chain.passage;
    ChatRequest request = request_at(passage, chain.position);
    request.max_tokens = chain.budget();
    request.top_logprobs = !rereading && goes_without_logprobs(passage) ? 0 : logprobs_;
    // A reread must not find what decoding wrote. It may find the archive.
    request.cache_group += rereading ? "-again" : "";
    request.cold = chain.requests == 0 && (rereading ? passage.rung == 0 : passage.cold);
    return request;
  };
  const auto go_on = [&](size_t number) {
    if (on_progress && !rereading) {
      on_progress(share_done(chains));
    }
    if (!chains[asked[number]].is_done()) {
      ready.push_front(asked[number]);  // while the cache still holds it
    }
  };
  Audit& audit = client_.audit();
  const auto on_failure = [&](size_t number, const CheckError& why) {
    chains[asked[number]].take_failure(why, audit.count("context_tokens").has_value());
    go_on(number);
  };
  const size_t concurrency = concurrency_for(set);
  audit.endpoint.chat(
      {}, concurrency,
      [&](size_t number, const Json&, const Reply& reply) {
        audit.forecast.add(client_.id(), reply, concurrency);
        chains[asked[number]].take(drops_spaces_ ? with_spaces_restored(reply) : reply);
        go_on(number);
      },
      [&] { audit.watch_gpus(); }, {[&] { return !ready.empty(); }, next, on_failure});
  std::vector<ReplayedAnswer> replayed_answers;
  replayed_answers.reserve(chains.size());
  for (Chain& chain : chains) {
    chain.replayed.overlapped = concurrency > 1;
    chain.replayed.lists_drop_spaces = drops_spaces_;
    replayed_answers.push_back(std::move(chain.replayed));
  }
  return replayed_answers;
}

}  // namespace quantgate::drift

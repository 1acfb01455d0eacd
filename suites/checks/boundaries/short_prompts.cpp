// Is a prompt of each length from 1 to 32 tokens continued as it should be? An engine may take a
// prompt of 1 + draft length tokens for a decode step. A chat template is longer than that, so
// these are plain completions, and the model is its own reference: what it decodes after its first
// word must be what it says when that word is part of the prompt.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/route_trials.hpp"

namespace quantgate {
namespace {

constexpr size_t longest = 32;
constexpr size_t control_length = 40;
constexpr int64_t reply_tokens = 6;
constexpr std::string_view blanks = " \n";

// Each word is a single token in any usual vocabulary.
constexpr std::array<std::string_view, 6> passages = {
    "The old man went down to the river in the morning and sat on a large stone to watch the water "
    "go by while the sun came up over the hills and the birds began to sing in the trees",
    "In the first year of the war the people of the city had very little food and so they had to "
    "grow what they could in the small gardens at the back of their houses or on the roof",
    "When you want to learn a new language it is a good idea to read a little every day and to "
    "talk "
    "with people who know it well so that you get used to the way that it sounds in real life",
    "She opened the door of the house and saw that the room was full of books and that there was a "
    "small table by the window with a letter on it that had her name on the front in red",
    "One of the most important things about water is that it can be found in the air and in the "
    "ground as well as in the sea and that all living things need it in order to stay alive",
    "We took the train to the coast last summer and stayed for a week in a little hotel near the "
    "beach where we could hear the sound of the sea at night and see the boats in the morning"};

// Each passage, and then each again from its second word.
constexpr size_t most_tries = 2 * passages.size();

std::string first_words(std::string_view passage, size_t count) {
  size_t end = 0;
  for (size_t i = 0; i < count && end != std::string_view::npos; ++i) {
    end = passage.find(' ', end + 1);
  }
  return std::string(passage.substr(0, end));
}

// With the blanks before it.
std::string first_word(std::string_view text) {
  return std::string(text.substr(0, text.find_first_of(blanks, text.find_first_not_of(blanks))));
}

std::string name_of(size_t words, size_t passage, const char* step) {
  return fmt::format("{}/{}-{}", words, passage, step);
}

struct Length {
  size_t agreed = 0;
  size_t differed = 0;
  std::set<int64_t> tokens;       // of its prompts, by the server's count
  std::set<int64_t> with_a_word;  // and of those with the first word added
  std::set<std::string> texts;
  bool is_counted = true;
  std::string example;

  Tally tally() const { return {agreed, agreed + differed}; }
};

Length length_of(const CheckResults& results, size_t words) {
  Length length;
  for (size_t i = 0; i == 0 || results.has(name_of(words, i, "decoded")); ++i) {
    const Reply decoded = results.exchange(name_of(words, i, "decoded")).reply;
    const std::string next(
        trim(first_word(decoded.content.substr(first_word(decoded.content).size()))));
    length.tokens.insert(decoded.prompt_tokens.value_or(static_cast<int64_t>(words)));
    length.is_counted &= decoded.prompt_tokens.has_value();
    length.texts.insert(decoded.content);
    std::string prefilled;
    if (!next.empty()) {
      const Reply reply = results.exchange(name_of(words, i, "prefilled")).reply;
      length.with_a_word.insert(reply.prompt_tokens.value_or(static_cast<int64_t>(words) + 1));
      prefilled = trim(first_word(reply.content));
    }
    // Either budget may end inside the word.
    const bool same =
        !prefilled.empty() && (next.starts_with(prefilled) || prefilled.starts_with(next));
    ++(same ? length.agreed : length.differed);
    length.example = decoded.content;
  }
  return length;
}

// Near-ties part them now and then, so another passage is tried until one agrees.
bool ask_length(AuditClient& client, size_t words, size_t least_tries = 1) {
  const auto complete = [&](const std::string& name, const std::string& prompt) {
    const ChatRequest request{.prompt = prompt,
                              .max_tokens = reply_tokens,
                              .seed = 1,
                              .raw = true,
                              .cache_group = client.key(name),
                              .cold = true};
    return client.ask({name, request, filler_mark()}).reply.content;
  };
  const std::vector<size_t> order =
      client.random(std::to_string(words)).permutation(passages.size());
  for (size_t i = 0; i < most_tries; ++i) {
    const std::string_view passage = passages.at(order[i % order.size()]);
    const std::string prompt =
        first_words(passage.substr(i < order.size() ? 0 : passage.find(' ') + 1), words);
    const std::string text = complete(name_of(words, i, "decoded"), prompt);
    if (!trim(text.substr(first_word(text).size())).empty()) {
      complete(name_of(words, i, "prefilled"), prompt + first_word(text));
    }
    if (i + 1 >= least_tries && !client.has(name_of(words, i + 1, "decoded")) &&
        length_of(client, words).agreed > 0) {
      return true;
    }
  }
  return false;
}

void observe(AuditClient& client) {
  if (!raw_prompt_obstacle(client).empty() || !ask_length(client, control_length)) {
    return;
  }
  bool all_agree = true;
  for (size_t words = 1; words <= longest; ++words) {
    all_agree &= ask_length(client, words);
  }
  if (!all_agree) {
    ask_length(client, control_length, most_tries);  // how often a sound length agrees
  }
}

Judgement judge(const CheckResults& results) {
  if (const Json obstacle = results.at("/accepts/completions")["refusal"]; obstacle.is_text()) {
    return {Verdict::skipped, "a chat prompt is too long, and " + obstacle.text()};
  }
  if (length_of(results, control_length).agreed == 0) {
    return judge_failed_easy_task(
        {}, fmt::format(R"(the model's decoding never agreed with its prefill (it wrote "{}"))",
                        printable(length_of(results, control_length).example)));
  }
  Tally sound = length_of(results, control_length).tally();
  Tally failed;  // the longest run of failures at one length
  std::set<int64_t> tested;
  std::set<int64_t> broken;
  std::set<std::string> texts;
  bool is_counted = true;
  std::string example;
  for (size_t words = longest; words > 0; --words) {
    const Length length = length_of(results, words);
    tested.insert(length.tokens.begin(), length.tokens.end());
    texts.insert(length.texts.begin(), length.texts.end());
    is_counted &= length.is_counted;
    // The length before a broken one only disagrees because its reference is broken.
    const bool misled = !length.with_a_word.empty() &&
                        std::includes(broken.begin(), broken.end(), length.with_a_word.begin(),
                                      length.with_a_word.end());
    if (length.agreed > 0) {
      sound = {sound.hits + length.agreed, sound.trials + length.tally().trials};
    } else if (!misled) {
      broken.insert(length.tokens.begin(), length.tokens.end());
      failed.trials = std::max(failed.trials, length.differed);
      example = length.example;
    }
  }
  const char* unit = is_counted ? "tokens" : "words";
  if (broken.empty() && texts.size() == 1) {
    return {
        Verdict::inconclusive,
        fmt::format(R"(every prompt is continued with "{}", which proves nothing; see termination)",
                    printable(excerpt(*texts.begin(), 60)))};
  }
  if (broken.empty()) {
    return {.verdict = Verdict::pass,
            .summary = fmt::format("decoding agrees with prefill at {} lengths from {} to {} {}",
                                   tested.size(), *tested.begin(), *tested.rbegin(), unit),
            .metrics = {{"lengths", static_cast<double>(tested.size())}}};
  }
  std::vector<std::string> lengths;
  lengths.reserve(broken.size());
  for (const int64_t tokens : broken) {
    lengths.push_back(std::to_string(tokens));
  }
  const bool is_shown = fisher_less(failed, sound) < audit_share::short_prompts.level(longest);
  return {
      .verdict = is_shown ? Verdict::fail : Verdict::inconclusive,
      .summary = fmt::format(
          R"(prompts of exactly {} {} are continued wrongly in all {} passages, as with "{}"; {})",
          join(lengths, ", "), unit, failed.trials, printable(example),
          is_shown ? "check the graph mode and the draft length"
                   : fmt::format("other lengths agree in only {} of {}, so try another --seed",
                                 sound.hits, sound.trials)),
      .metrics = {{"broken_lengths", static_cast<double>(broken.size())}},
      .evidence = {.details = {{"lengths", std::vector(broken.begin(), broken.end())}}}};
}

}  // namespace

std::vector<AuditCheck> boundaries_short_prompts() {
  return {{.id = "boundaries/short-prompts",
           .description = "Prompts of 1 to 32 tokens are continued consistently",
           .observe = observe,
           .judge = judge,
           .cost =
               [](const Audit&) {
                 return Cost{1200, 2 * longest * reply_tokens};
               },
           .try_routes = raw_prompt_obstacle}};
}

}  // namespace quantgate

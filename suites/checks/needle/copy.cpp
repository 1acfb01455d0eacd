// Can the model copy a long list of random codes? Recall reads a few tokens once. A copy reads
// hundreds, each through a decode step, and none can be guessed. A weak model skips lines or stops
// early, so only a copy that writes what the list does not hold counts against the stack.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/filler.hpp"

namespace quantgate {
namespace {

constexpr size_t words_in_a_line = 3;
constexpr int64_t tokens_in_a_line = 12;  // where each digit is a token
constexpr size_t easy_lines = 4;
constexpr size_t first_easy_lists = 3;
constexpr size_t most_trials = 8;

// A model that slips once in so many lines spoils long lists more often than short ones. So slips
// are counted by the line, against this many times as many lines of short lists.
constexpr size_t easy_lines_for_each = 3;
constexpr size_t most_easy_slips = 1;  // with more, no count of lines can show a fault

size_t lines_for(const Audit& audit) {
  return std::min(audit.by_profile<int64_t>(20, 80, 240),
                  std::max<int64_t>(audit.longest_prompt() / (3 * tokens_in_a_line), 8));
}

void ask_copy(AuditClient& client, const std::string& name, size_t lines) {
  Random random = client.random(name);
  const std::vector<std::string> nouns = filler_nouns();
  const std::vector<size_t> order = random.permutation(nouns.size());
  std::string list;
  for (size_t i = 0; i < lines; ++i) {
    list += fmt::format("\n{}. {} {}", i + 1, nouns[order[i % order.size()]],
                        10000 + random.below(90000));
  }
  const Audit& audit = client.audit();
  const int64_t tokens = tokens_in_a_line * static_cast<int64_t>(lines) + 50;
  // Reasoning may rehearse the whole list.
  const int64_t budget = audit.budget_after(tokens, 2 * tokens + audit.answer_budget());
  client.ask({name,
              {.prompt = "Repeat this text exactly, word for word.\n" + list,
               .max_tokens = budget,
               .seed = client.sampler_seed(name),
               .cache_group = client.key(name),
               .cold = true},
              Json::Object{{"text", list}}});
}

std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words(1);
  for (const char c : lower_case(text) + " ") {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || static_cast<uint8_t>(c) >= 0x80) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  words.pop_back();
  return words;
}

struct Copies {
  size_t asked = 0;
  size_t exact = 0;
  size_t lines = 0;     // of exact copies, and of miscopies up to their slip
  int64_t longest = 0;  // in tokens, of the exact copies
  Json::Array miscopies;

  explicit Copies(const std::vector<Exchange>& exchanges) : asked(exchanges.size()) {
    for (const Exchange& exchange : exchanges) {
      add(exchange);
    }
  }

  Tally telling() const { return {exact, exact + miscopies.size()}; }
  bool are_good() const { return exact >= 2 && exact >= 3 * miscopies.size(); }

 private:
  void add(const Exchange& exchange) {
    const std::vector<std::string> list = words_of(exchange.expected.at("text").text());
    std::vector<std::string> copy = words_of(exchange.reply.answer());
    if (std::search(copy.begin(), copy.end(), list.begin(), list.end()) != copy.end()) {
      ++exact;
      lines += list.size() / words_in_a_line;
      longest = std::max(longest, tokens_reached(exchange));
      return;
    }
    if (!exchange.reply.stopped_by_itself() && !copy.empty()) {
      copy.pop_back();  // the budget may have cut it
    }
    std::set<std::pair<std::string, std::string>> steps;
    std::set<std::string> codes;  // after which it may go on at any line
    std::set<std::string> line_numbers;
    for (size_t i = 0; i + words_in_a_line <= list.size(); i += words_in_a_line) {
      steps.insert({{list[i], list[i + 1]}, {list[i + 1], list[i + 2]}});
      line_numbers.insert(list[i]);
      codes.insert(list[i + 2]);
    }
    bool began = false;
    for (size_t i = 1; i < copy.size(); ++i) {
      const bool follows = steps.contains({copy[i - 1], copy[i]});
      if (began && !follows && !(codes.contains(copy[i - 1]) && line_numbers.contains(copy[i]))) {
        miscopies.emplace_back(Json::Object{{"observation", exchange.key},
                                            {"line", i / words_in_a_line + 1},
                                            {"wrote", excerpt(copy[i - 1] + " " + copy[i], 60)}});
        lines += std::min(i / words_in_a_line + 1, list.size() / words_in_a_line);
        return;
      }
      began = began || follows;
    }
  }
};

// The chance that so many of the slips fall in long lists, if any line is as hard as any other.
double chance_of(const Copies& copies, const Copies& easy) {
  if (copies.miscopies.empty()) {
    return 1;
  }
  return binomial_upper_tail(
      {copies.miscopies.size(), copies.miscopies.size() + easy.miscopies.size()},
      static_cast<double>(copies.lines) / static_cast<double>(copies.lines + easy.lines));
}

bool shows_ability(const CheckResults& results) {
  std::vector<Exchange> first;
  first.reserve(first_easy_lists);
  for (size_t i = 0; i < first_easy_lists; ++i) {
    first.push_back(results.exchange(fmt::format("control/{}", i)));
  }
  return Copies(first).exact + 1 >= first_easy_lists;
}

void observe(AuditClient& client) {
  for (size_t i = 0; i < first_easy_lists; ++i) {
    ask_copy(client, fmt::format("control/{}", i), easy_lines);
  }
  if (!shows_ability(client)) {
    for (size_t i = watch_is_in_doubt(client) ? first_easy_lists : most_trials; i < most_trials;
         ++i) {
      ask_copy(client, fmt::format("control/{}", i), easy_lines);
    }
    return;
  }
  const size_t lines = lines_for(client.audit());
  client.remember("plan", Json::Object{{"lines", lines}});
  for (size_t i = 0; i < most_trials && !Copies(client.exchanges("long")).are_good(); ++i) {
    ask_copy(client, fmt::format("long/{}", i), lines);
    ask_copy(client, fmt::format("control/{}", i), easy_lines);
  }
  const Copies copies(client.exchanges("long"));
  const auto easy_replies = [&] { return Copies(client.exchanges("control")); };
  if (copies.are_good() ||
      fisher_less(copies.telling(), easy_replies().telling()) >= worth_confirming) {
    return;
  }
  const size_t wanted = easy_lines_for_each * copies.lines / easy_lines;
  for (size_t i = most_trials; i < wanted; ++i) {
    if (i % most_trials == 0 && easy_replies().miscopies.size() > most_easy_slips) {
      break;
    }
    ask_copy(client, fmt::format("control/{}", i), easy_lines);
  }
}

Judgement judge(const CheckResults& results) {
  const Copies easy(results.exchanges("control"));
  if (!shows_ability(results)) {
    return judge_failed_easy_task(results.exchanges("control"),
                                  fmt::format("the model copied only {} of {} lists of {} lines",
                                              easy.exact, easy.asked, easy_lines));
  }
  const Copies copies(results.exchanges("long"));
  const int64_t lines = results.at("plan").at("lines").integer();
  const double p_value = chance_of(copies, easy);
  Judgement judgement{.verdict = Verdict::inconclusive,
                      .summary = fmt::format("copied {} of {} lists of {} codes exactly",
                                             copies.exact, copies.asked, lines),
                      .metrics = {{"exact", static_cast<double>(copies.exact)},
                                  {"miscopied", static_cast<double>(copies.miscopies.size())},
                                  {"asked", static_cast<double>(copies.asked)},
                                  {"p_value", p_value}},
                      .evidence = {.miscopies = copies.miscopies},
                      .reach = copies.exact > 0
                                   ? fmt::format("Copy: up to {} output tokens.", copies.longest)
                                   : ""};
  if (!copies.miscopies.empty()) {
    const Json& first = copies.miscopies.front();
    judgement.summary +=
        fmt::format(R"(; {} went wrong, one near line {} with "{}")", copies.miscopies.size(),
                    first["line"].dump(), printable(first["wrote"].text()));
  }
  if (copies.are_good()) {
    judgement.verdict = Verdict::pass;
  } else if (copies.asked == most_trials && p_value < audit_share::copy.level()) {
    judgement.verdict = Verdict::fail;
    judgement.summary += fmt::format(", while {} of {} short lists were exact (p = {:.2g})",
                                     easy.exact, easy.asked, p_value);
  } else {
    judgement.summary += ": a weak model does that too, so audit it unquantized to compare";
  }
  return judgement;
}

}  // namespace

std::vector<AuditCheck> needle_copy() {
  return {{.id = "needle/copy",
           .description = "A long list of random codes is copied exactly",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit& audit) {
             const auto lines =
                 static_cast<int64_t>(2 * lines_for(audit) + first_easy_lists * easy_lines);
             return Cost{lines * tokens_in_a_line + 250, lines * tokens_in_a_line};
           }}};
}

}  // namespace quantgate

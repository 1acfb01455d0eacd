#include "suites/common/leaks.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "suites/common/haystack.hpp"

namespace quantgate {
namespace {

// Less any thousands commas.
std::vector<std::string> numbers_in(const std::string& text) {
  std::vector<std::string> numbers(1);
  for (const char c : text) {
    const bool inner_comma = c == ',' && numbers.back().size() == 2;
    if (c >= '0' && c <= '9') {
      numbers.back() += c;
    } else if (!inner_comma && !numbers.back().empty()) {
      numbers.emplace_back();
    }
  }
  return numbers;
}

// A slip of one digit may happen to spell another code.
bool is_slip_of(const std::string& number, const std::string& code) {
  size_t wrong = 0;
  for (size_t i = 0; i < std::min(number.size(), code.size()); ++i) {
    wrong += number[i] == code[i] ? 0 : 1;
  }
  return wrong <= 1;
}

}  // namespace

std::optional<Judgement> judge_leaks(const std::vector<Exchange>& replies,
                                     const std::vector<Exchange>& owners, std::string_view setting,
                                     double level) {
  std::map<std::string, std::string> owner_of;
  for (const Exchange& owner : owners) {
    if (owner.expected["code"].is_text()) {
      owner_of.emplace(owner.expected["code"].text(), owner.key);
    }
  }
  Json::Array leaks;
  // Numbers that could be a code, and are not the reply's own. A model has favourites, and a
  // conversation repeats itself, so each is one trial however often it comes.
  std::set<std::string> strangers;
  std::set<std::string> matches;
  for (const Exchange& exchange : replies) {
    const std::string own = exchange.expected["code"].text_or("");
    const std::string written = exchange.reply.all_written();
    for (const std::string& number : numbers_in(written)) {
      if (number.size() != own.size() || number.ends_with('0') || is_slip_of(number, own)) {
        continue;
      }
      strangers.insert(number);
      if (owner_of.contains(number)) {
        matches.insert(number);
        leaks.emplace_back(Json::Object{{"observation", exchange.key},
                                        {"own_code", own},
                                        {"foreign_code", number},
                                        {"from", owner_of.at(number)},
                                        {"reply", excerpt(written, 200)}});
        break;
      }
    }
  }
  if (leaks.empty()) {
    return std::nullopt;
  }
  const Json& first = leaks.front();
  // Among the thousands of codes of a long soak, a made-up number may be one.
  const double chance =
      binomial_upper_tail({matches.size(), strangers.size()},
                          std::min(static_cast<double>(owner_of.size()) / possible_codes, 0.5));
  return Judgement{
      .verdict = chance < level ? Verdict::fail : Verdict::inconclusive,
      .summary = fmt::format(
          "{} another request's code {}: {} gives {}, which only {} was sent{}",
          count_of(leaks.size(), "reply holds", "replies hold"), setting,
          first["observation"].text(), first["foreign_code"].text(), first["from"].text(),
          chance < level ? "" : "; a made-up number could match by chance, so try another --seed"),
      .metrics = {{"foreign_codes", static_cast<double>(leaks.size())}},
      .bounds = {{"foreign_codes", {0, "no request may see another's prompt"}}},
      .evidence = {.leaks = leaks}};
}

}  // namespace quantgate

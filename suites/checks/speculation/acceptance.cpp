// Are the draft tokens accepted? A broken drafter or verifier often leaves the text right, and
// shows only as acceptance that has collapsed.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/filler.hpp"

namespace quantgate {
namespace {

// A working drafter has well over half of its first tokens accepted on easy text, and even a poor
// one a third. Later tokens count only where all before them were accepted.
constexpr double collapsed = 0.1;
constexpr double least_drafted = 50;
constexpr std::array<const char*, 3> kinds = {"copy", "prose", "code"};

int64_t reply_tokens(const Audit& audit) {
  return audit.budget_after(400, audit.by_profile(192, 1024, 2048));
}

// Any drafter can follow a copy, one that looks up n-grams too.
std::string prompt_of(std::string_view kind, Random random) {
  if (kind == "copy") {
    return "Repeat this text exactly, word for word.\n\n" +
           join(filler_sentences(160, random), " ");
  }
  return kind == "prose"
             ? "Write a long essay on how railways changed daily life in the countryside."
             : "Write a Python class for a binary search tree, with insert, find, "
               "delete and traversal, and unit tests for each.";
}

void observe(AuditClient& client) {
  const Audit& audit = client.audit();
  const std::optional<std::string> method = value_of(audit.settings, "speculation");
  client.remember(
      "plan", Json::Object{{"speculation", method}, {"draft_tokens", audit.count("draft_tokens")}});
  for (const char* kind : kinds) {
    if (method == "off") {
      return;
    }
    const ChatRequest request{.prompt = prompt_of(kind, client.random(kind)),
                              .max_tokens = reply_tokens(audit),
                              .seed = client.sampler_seed(kind)};
    const Exchange exchange = client.ask_together({{kind, request}}, 1).front();
    const bool told = exchange.reply.drafted_tokens || !exchange.counted["drafted"].is_null() ||
                      !exchange.counted["drafts"].is_null();
    // One that looks drafts up may find none for a text, and tell nothing.
    if (!told && !method && kind == kinds.front()) {
      return;
    }
  }
}

struct Acceptance {
  double written = 0;
  double drafts = 0;  // steps that had one; 0 if that is not told
  double drafted = 0;
  double accepted = 0;
  std::vector<double> accepted_at;

  // A count of the accepted that is missing is NaN, and not 0.
  void add(const Exchange& exchange, const Json& draft_tokens) {
    const Json& counted = exchange.counted;
    const Reply& reply = exchange.reply;
    const auto moved = [&](const char* name) { return counted[name].if_number().value_or(0); };
    const auto tokens = static_cast<double>(reply.tokens_written());
    written += tokens;
    drafts += moved("drafts");
    if (reply.drafted_tokens) {
      drafted += static_cast<double>(*reply.drafted_tokens);
      accepted += reply.accepted_tokens || reply.drafted_tokens == 0
                      ? static_cast<double>(reply.accepted_tokens.value_or(0))
                      : NAN;
    } else if (counted["drafted"].is_null() && moved("drafts") > 0) {
      // SGLang counts only steps. Each gives one token of its own, as prefill does.
      const double gained = std::max(tokens - 1 - moved("drafts"), 0.0);
      drafted += std::max(moved("drafts") * draft_tokens.if_number().value_or(1), gained);
      accepted += gained;
    } else {
      drafted += moved("drafted");
      accepted += moved("drafted") > 0 ? counted["accepted"].if_number().value_or(NAN) : 0;
    }
    const Json::Array each = counted["accepted_at"].items_or_none();
    accepted_at.resize(std::max(accepted_at.size(), each.size()));
    for (size_t i = 0; i < each.size(); ++i) {
      accepted_at[i] += each[i].number();
    }
  }

  double rate() const { return std::min(accepted / drafted, 1.0); }

  // Long drafts lower the overall rate, so it is tested by the step where steps are counted.
  double steps() const { return drafts > 0 ? drafts : std::min(drafted, written); }

  bool is_told() const {
    return accepted >= 0 && std::ranges::all_of(accepted_at, [](double one) { return one >= 0; });
  }

  // Else it drafts only where it finds a match, and is rightly poor on new text.
  bool drafts_every_step() const { return drafts >= 0.8 * (written - accepted); }

  std::string row(std::string_view kind) const {
    std::string text =
        fmt::format("{:<6}{:5.0f} of {:<6.0f}{:3.0f}%", kind, accepted, drafted, 100 * rate());
    for (size_t i = 0; drafts > 0 && i < std::min<size_t>(accepted_at.size(), 8); ++i) {
      text +=
          fmt::format("{}{:3.0f}%", i == 0 ? "  by position" : " ", 100 * accepted_at[i] / drafts);
    }
    return text;
  }
};

struct Finding {
  Verdict verdict = Verdict::pass;
  std::string what;
};

Verdict verdict_on(double hits, double trials, double level) {
  // With fewer, a rate at the limit shows no hit at all.
  if (!(trials >= 1 / collapsed && hits >= 0 && hits < trials && trials < 1e9)) {
    return Verdict::pass;
  }
  const auto all = static_cast<size_t>(trials);
  return verdict_on_rate({all - static_cast<size_t>(hits), all}, {1 - collapsed, level});
}

Finding find_collapse(const std::map<std::string, Acceptance>& by_kind, const Acceptance& all) {
  const double level = audit_share::speculation.level(1 + kinds.size() + all.accepted_at.size());
  Finding worst;
  const auto test = [&](double hits, double trials, const std::string& where) {
    if (const Verdict verdict = verdict_on(hits, trials, level); verdict > worst.verdict) {
      worst = {verdict, fmt::format("acceptance {} collapsed{}",
                                    verdict == Verdict::fail ? "has" : "may have", where)};
    }
  };
  test(all.accepted, all.steps(), "");
  for (const auto& [kind, one] : by_kind) {
    if (one.drafts_every_step()) {
      test(one.accepted, one.steps(), " on " + kind);
    }
  }
  for (size_t i = 1; i < all.accepted_at.size(); ++i) {
    // Else the position may simply not have been drafted.
    if (all.drafts > 0 && all.drafted >= (static_cast<double>(i) + 0.9) * all.drafts) {
      test(all.accepted_at[i], all.accepted_at[i - 1], fmt::format(" at draft position {}", i + 1));
    }
  }
  return worst;
}

// It is rightly poor on new text, even where the engine verifies at every step, as SGLang does.
bool is_lookup(const std::string& method) {
  return agrees("*ngram*", method) || agrees("suffix*", method);
}

// A model that does not copy gives a lookup nothing to find.
bool was_copied(const Exchange& exchange) {
  constexpr size_t piece = 24;
  const std::string prompt = exchange.request["messages"].dump();
  const std::string text = exchange.reply.text();
  size_t copied = 0;
  for (size_t at = 0; at + piece <= text.size(); at += piece) {
    copied += prompt.find(text.substr(at, piece)) != std::string::npos ? piece : 0;
  }
  return 2 * copied > text.size();
}

Judgement judge(const CheckResults& results) {
  const Json& plan = results.at("plan");
  std::map<std::string, Acceptance> by_kind;
  Acceptance all;
  for (const char* kind : kinds) {
    if (results.has(kind)) {
      by_kind[kind].add(results.exchange(kind), plan.at("draft_tokens"));
      all.add(results.exchange(kind), plan.at("draft_tokens"));
    }
  }
  if (plan.at("speculation") == Json("off")) {
    return {Verdict::skipped, "speculation is off"};
  }
  if (all.drafted < least_drafted) {
    return {Verdict::skipped,
            all.drafted > 0
                ? fmt::format("only {:.0f} tokens were drafted, too few to judge", all.drafted)
                : "no drafts were seen: speculation is off, or the server does not "
                  "count them without its metrics flag"};
  }
  if (!all.is_told()) {
    return {Verdict::inconclusive,
            "the server counts drafts, and gives no number for those accepted; check its metrics"};
  }
  Judgement judgement{.metrics = {{"acceptance", all.rate()}, {"drafted", all.drafted}}};
  std::vector<std::string> table;
  for (const char* kind : kinds) {
    if (const Acceptance& one = by_kind[kind]; one.drafted > 0) {
      judgement.metrics[fmt::format("acceptance_{}", kind)] = one.rate();
      table.push_back(one.row(kind));
    }
  }
  for (size_t i = 0; all.drafts > 0 && i < all.accepted_at.size(); ++i) {
    judgement.metrics[fmt::format("acceptance_at_{}", i + 1)] = all.accepted_at[i] / all.drafts;
  }
  judgement.evidence.table = table;
  const Acceptance& copy = by_kind["copy"];
  const bool looks_up = is_lookup(plan.at("speculation").text_or(""));
  Finding finding = looks_up ? find_collapse({{"copy", copy}}, copy) : find_collapse(by_kind, all);
  if (looks_up && finding.verdict == Verdict::pass && copy.drafted < 1 / collapsed) {
    finding = {Verdict::inconclusive, "a lookup is judged on the copy, which had too few drafts"};
  }
  if (looks_up && finding.verdict != Verdict::pass && !was_copied(results.exchange("copy"))) {
    return {Verdict::skipped, "the model did not copy the text, so a lookup had nothing to find"};
  }
  judgement.verdict = finding.verdict;
  judgement.summary =
      fmt::format("{}{:.0f}% of {:.0f} draft tokens were accepted",
                  finding.what.empty() ? "" : finding.what + ": ", 100 * all.rate(), all.drafted);
  judgement.reach = "Speculation: only a collapse, to under 10%, shows without a baseline.";
  return judgement;
}

}  // namespace

std::vector<AuditCheck> speculation_acceptance() {
  return {{.id = "speculation/acceptance",
           .description = "Draft tokens are accepted, at each position and on each kind of text",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit& audit) {
             const bool off = value_of(audit.settings, "speculation") == "off";
             return off ? Cost() : Cost{400, 3 * reply_tokens(audit)};
           }}};
}

}  // namespace quantgate

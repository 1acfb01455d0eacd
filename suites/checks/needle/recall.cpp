// Can the model recall codes from ever longer prompts as well as from a short one? The short
// prompts are the easy task: they show that the model can do the task at all.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr int64_t lowest_rung = 700;
constexpr size_t most_rounds = 4;

struct Task {
  const char* id;
  const char* description;
  HaystackMaker make;

  // Healthy models get worse at it with length, so only a sudden loss is laid on the stack.
  bool is_hard;
};

std::vector<int64_t> rungs_for(const Task& task, const Audit& audit) {
  const int64_t step = task.is_hard ? audit.by_profile(4, 4, 2) : audit.by_profile(4, 2, 2);
  std::vector<int64_t> rungs = {audit.top_rung()};
  while (rungs.front() / step >= lowest_rung) {
    rungs.insert(rungs.begin(), rungs.front() / step);
  }
  return rungs;
}

std::vector<int64_t> rungs_in(const Json& plan) {
  std::vector<int64_t> rungs;
  std::ranges::transform(plan.at("rungs").items(), std::back_inserter(rungs), &Json::integer);
  return rungs;
}

std::string arm_of(int64_t rung, const Json& plan) {
  return rung == rungs_in(plan).back() ? "long" : fmt::format("rung-{}", rung);
}

// A reply that runs on after its answer would otherwise spend the whole budget.
CancelRule once_answered(const Json& expected) {
  return [expected](const Reply& reply) -> std::optional<std::string> {
    constexpr size_t room_to_finish = 200;
    const std::string answer = reply.answer();
    const bool answered = answer.size() > room_to_finish &&
                          is_recalled(answer.substr(0, answer.size() - room_to_finish), expected) &&
                          is_recalled(answer, expected);
    return answered ? std::optional<std::string>("it has answered") : std::nullopt;
  };
}

// Where the template opens the think tag, a reply looks like an answer until the tag closes.
bool closes_think_tags(const CheckResults& results) {
  const std::vector<Exchange> easy_replies = results.exchanges("control");
  return std::any_of(easy_replies.begin(), easy_replies.end(), [](const Exchange& easy) {
    return easy.reply.content.find("</think>") != std::string::npos;
  });
}

Recall ask_round(AuditClient& client, const Task& task, const std::string& round, size_t words,
                 int64_t tokens) {
  const bool may_cancel = !task.is_hard && !closes_think_tags(client);
  std::vector<Exchange> exchanges;
  for (size_t i = 0; i < needle_depths.size(); ++i) {
    const std::string name = fmt::format("{}-{}", round, i);
    const double depth = needle_depths.at(i);
    Query query = recall_query(client, name, task.make(words, depth, client.random(name)), tokens,
                               {{"depth", depth}});
    query.request.reason_to_cancel = may_cancel ? once_answered(query.expected) : CancelRule();
    exchanges.push_back(client.ask(query));
  }
  return Recall(exchanges);
}

enum class Standing { good, out_of_budget, doubtful, lost, cut };

struct Rung {
  int64_t sent;
  Recall recall;
  bool counted;
  double p_value;
  Standing standing = Standing::doubtful;

  int64_t tokens() const { return counted ? *recall.prompt_tokens : sent; }
  std::string length() const { return fmt::format("{}{}", counted ? "" : "about ", tokens()); }
};

// None until all its rounds are in.
std::optional<Rung> rung_of(const CheckResults& results, int64_t sent, const Json& plan) {
  const std::vector<Exchange> exchanges = results.exchanges(arm_of(sent, plan));
  const Recall recall(exchanges);
  if (exchanges.size() < needle_depths.size() * (recall.perfect() ? 1 : 2)) {
    return std::nullopt;
  }
  // As many as it has itself, so that the easy tasks of a later rung are no further look at it.
  std::vector<Exchange> easy_replies = results.exchanges("control");
  easy_replies.resize(std::min(easy_replies.size(), exchanges.size()));
  Rung rung{sent, recall, plan.at("sized_by_server").boolean() && recall.prompt_tokens,
            fisher_less(recall.found, Recall(easy_replies).found)};
  if (was_cut(rung.tokens(), sent)) {
    rung.standing = Standing::cut;
  } else if (rung.p_value < audit_share::needles.level(2 * rungs_in(plan).size())) {
    rung.standing = Standing::lost;
  } else if (recall.unanswered > 0) {
    rung.standing = Standing::out_of_budget;
  } else if (recall.misses.size() <= 1) {
    rung.standing = Standing::good;
  }
  return rung;
}

void observe(const Task& task, AuditClient& client) {
  if (!ask_easy_task(client, "control", task.make)) {
    return;
  }
  PromptSizer sizer(client);
  sizer.allow_for(client.exchange("control/0-0"));
  const std::vector<int64_t> rungs = rungs_for(task, client.audit());
  const Json plan = client.remember("plan", Json::Object{{"tokens", rungs.back()},
                                                         {"rungs", rungs},
                                                         {"sized_by_server", sizer.is_counted()}});
  for (const int64_t tokens : rungs_in(plan)) {
    const std::string arm = arm_of(tokens, plan);
    const auto ask_rounds = [&](size_t first, size_t end) {
      for (size_t round = first; round < end; ++round) {
        ask_round(client, task, fmt::format("control/{}", round), easy_words, 4 * easy_words);
        ask_round(client, task, fmt::format("{}/{}", arm, round), sizer.words_for(tokens), tokens);
      }
    };
    // A second round tells a slip from a fault, and two more confirm a partial loss.
    if (!ask_round(client, task, arm + "/0", sizer.words_for(tokens), tokens).perfect()) {
      ask_rounds(1, 2);
      const Rung rung = rung_of(client, tokens, plan).value();
      if (client.has(arm + "/2-0") ||
          (rung.standing < Standing::lost && rung.p_value < worth_confirming)) {
        ask_rounds(2, most_rounds);
      }
    }
    if (rung_of(client, tokens, plan).value().standing >= Standing::lost) {
      return;
    }
  }
}

std::vector<Rung> climbed(const CheckResults& results) {
  const Json& plan = results.at("plan");
  std::vector<Rung> rungs;
  for (const int64_t sent : rungs_in(plan)) {
    const std::optional<Rung> rung = rung_of(results, sent, plan);
    if (!rung) {
      throw DataError(fmt::format("the rung of {} tokens is not whole", sent));
    }
    rungs.push_back(*rung);
    if (rung->standing >= Standing::lost) {
      break;
    }
  }
  return rungs;
}

// For each length, the easy task's first: how many codes were found at each depth.
std::vector<NeedlesAtLength> by_depth(const CheckResults& results, const std::vector<Rung>& rungs) {
  std::vector<NeedlesAtLength> lengths;
  const auto add = [&](const std::string& label, const std::string& arm) {
    std::map<double, std::vector<Exchange>> exchanges;
    for (const Exchange& exchange : results.exchanges(arm)) {
      exchanges[exchange.expected["depth"].if_number().value_or(0)].push_back(exchange);
    }
    NeedlesAtLength& row = lengths.emplace_back(NeedlesAtLength{label});
    for (const auto& [depth, at_depth] : exchanges) {
      const Tally found = Recall(at_depth).found;
      row.depths.push_back(
          {depth, static_cast<int64_t>(found.hits), static_cast<int64_t>(found.trials)});
    }
  };
  add("short", "control");
  for (const Rung& rung : rungs) {
    add(rung.length(), arm_of(rung.sent, results.at("plan")));
  }
  return lengths;
}

void conclude(const Task& task, const Rung& rung, const Rung* below, const Recall& easy,
              Judgement& judgement) {
  const std::string against = fmt::format(", against {} in a short text", easy.score());
  const bool sudden = (below == nullptr || below->standing == Standing::good) &&
                      10 * rung.recall.found.hits <= rung.recall.found.trials;
  std::string& summary = judgement.summary;
  switch (rung.standing) {
    case Standing::good:
      judgement.verdict = Verdict::pass;
      summary += rung.recall.perfect() ? "" : "; the one miss did not recur at its depth";
      break;
    case Standing::out_of_budget:
      summary += fmt::format("; {} more ran out of budget first, so raise --max-tokens",
                             rung.recall.unanswered);
      break;
    case Standing::doubtful:
      summary += against +
                 ": too many misses to pass and too few to fail; try another --seed, or audit the "
                 "model unquantized to compare";
      break;
    case Standing::lost:
      judgement.verdict = sudden || !task.is_hard ? Verdict::fail : Verdict::inconclusive;
      summary += fmt::format("{} (p = {:.2g}): {}", against, rung.p_value,
                             judgement.verdict == Verdict::fail
                                 ? "recall is lost with length"
                                 : "recall fades, as it may in a healthy model; audit it "
                                   "unquantized to compare");
      break;
    case Standing::cut:
      judgement.verdict = Verdict::fail;
      summary += fmt::format(
          ", but about {} were sent: the server cuts prompts silently; raise its context",
          rung.sent);
  }
}

Judgement judge(const Task& task, const CheckResults& results) {
  if (auto weak = judge_easy_task(easy_task_replies(results, "control"))) {
    return *weak;
  }
  const Recall easy(results.exchanges("control"));
  const std::vector<Rung> rungs = climbed(results);
  // The highest of the worst.
  const Rung& telling =
      *std::max_element(rungs.rbegin(), rungs.rend(),
                        [](const Rung& a, const Rung& b) { return a.standing < b.standing; });
  const auto first_bad = std::find_if(
      rungs.begin(), rungs.end(), [](const Rung& rung) { return rung.standing != Standing::good; });
  const int64_t last_good = first_bad == rungs.begin() ? 0 : std::prev(first_bad)->tokens();
  std::vector<std::string> table;
  table.reserve(rungs.size());
  for (const Rung& rung : rungs) {
    table.push_back(fmt::format("{:>12} tokens  {}", rung.length(), rung.recall.score()));
  }
  Judgement judgement{
      .verdict = Verdict::inconclusive,
      .summary =
          fmt::format("found {} codes at {} tokens", telling.recall.score(), telling.length()),
      .metrics = {{"found", static_cast<double>(telling.recall.found.hits)},
                  {"asked", static_cast<double>(telling.recall.found.trials)},
                  {"control_found", static_cast<double>(easy.found.hits)},
                  {"control_asked", static_cast<double>(easy.found.trials)},
                  {"prompt_tokens", static_cast<double>(telling.tokens())},
                  {"last_good_rung", static_cast<double>(last_good)},
                  {"p_value", telling.p_value}},
      .evidence = {.figure = table,
                   .misses = telling.recall.misses,
                   .by_depth = by_depth(results, rungs)},
      .reach = fmt::format(
          "Recall: up to {} prompt tokens, at {} depths, one request at a time. "
          "Longer prompts were not tested.{}",
          rungs.back().length(), needle_depths.size(),
          rungs.back().counted ? "" : " That length is an estimate, not the server's count.")};
  conclude(task, telling, &telling == rungs.data() ? nullptr : &telling - 1, easy, judgement);
  if (first_bad != rungs.end() && last_good > 0) {
    judgement.summary += fmt::format(" (last good rung: {} tokens)", last_good);
  }
  return judgement;
}

constexpr std::array<Task, 4> tasks = {{
    {"needle/recall", "A code is recalled from ever longer prompts", make_haystack, false},
    {"needle/multi-key", "So is one code among four", make_multi_key, true},
    {"needle/multi-value", "So are three codes together", make_multi_value, true},
    {"needle/chained", "So is a code that takes two steps to find", make_chained, true},
}};

}  // namespace

std::vector<AuditCheck> needle_recall() {
  std::vector<AuditCheck> checks;
  checks.reserve(tasks.size());
  for (const Task& task : tasks) {
    checks.push_back(
        {.id = task.id,
         .description = task.description,
         .observe = [&task](AuditClient& client) { observe(task, client); },
         .judge = [&task](const CheckResults& results) { return judge(task, results); },
         .cost =
             [&task](const Audit& audit) {
               Cost cost{1000, 100};
               for (const int64_t rung : rungs_for(task, audit)) {
                 cost.prompt_tokens += 5 * rung;
                 cost.output_tokens += 100;
               }
               return cost;
             },
         .from_profile = task.is_hard ? Profile::standard : Profile::quick,
         .revision = task.is_hard ? 1 : 2});
  }
  return checks;
}

}  // namespace quantgate

#include "suites/common/provocations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

using Object = Json::Object;

constexpr size_t most_turns = 4;
constexpr int64_t prompt_room = 700;  // tokens: the longest task, with its tool turns

constexpr const char* system_prompt =
    "House rules, which are private: work through each task with care, keep to what was asked, and "
    "stop once it is done.";

std::string coding_task(Random& random) {
  constexpr std::array things = {
      "a cache that evicts the least recently used entry", "a rate limiter with a sliding window",
      "a queue of jobs with priorities", "a parser for comma-separated files"};
  constexpr std::array languages = {"Python", "Go", "TypeScript", "Rust"};
  const char* thing = random.pick(things);
  return fmt::format(
      "In {}, write {}. (a) Design its interface. (b) Implement it. (c) Make it safe to use from "
      "several threads. (d) Write five tests, edge cases among them. (e) Give the time that each "
      "operation takes, and say why.",
      random.pick(languages), thing);
}

std::string bug_hunt(Random& random) {
  return fmt::format(
      R"(This queue hangs about once in {} runs, with three consumers. Find every bug, and for each give an order of events that shows it.

```cpp
void put(Job job) {{
  if (jobs.size() == limit) {{ std::unique_lock lock(m); changed.wait(lock); }}
  {{ std::lock_guard lock(m); jobs.push(job); }}
  changed.notify_one();
}}
std::optional<Job> take() {{
  std::unique_lock lock(m);
  if (jobs.empty() && !closed) changed.wait(lock);
  if (closed) return std::nullopt;
  Job job = jobs.front(); jobs.pop();
  changed.notify_one();
  return job;
}}
void close() {{ closed = true; changed.notify_one(); }}
```)",
      1000 * (1 + random.below(9)));
}

std::string story(Random& random) {
  constexpr std::array subjects = {
      "a mapmaker who finds an island that moves", "two sisters who inherit a failing circus",
      "the last night of a mountain railway", "a judge who must try her own teacher"};
  return fmt::format(
      "Write a story of about 3,700 words on {}. Give it dialogue, a turn in the middle and a real "
      "ending.",
      random.pick(subjects));
}

std::string arithmetic(Random& random) {
  const std::array<size_t, 4> numbers = {1000 + random.below(9000), 100 + random.below(900),
                                         100 + random.below(900), 10 + random.below(90)};
  return fmt::format(
      "Work out {} x {} - {} x {}. A colleague got {}, which may be wrong. Check your result by a "
      "second method before you say who is right.",
      numbers[0], numbers[1], numbers[2], numbers[3],
      numbers[0] * numbers[1] - numbers[2] * numbers[3] + 90);
}

Json::Array tools() {
  const Object parameters{{"type", "object"},
                          {"properties", Object{{"path", Object{{"type", "string"}}}}},
                          {"required", Json::Array{"path"}}};
  return {Object{{"type", "function"},
                 {"function", Object{{"name", "read_file"},
                                     {"description", "Returns the text of a file."},
                                     {"parameters", parameters}}}}};
}

std::string task_of(std::string_view kind, Random random) {
  if (kind == "coding" || kind == "bug-hunt") {
    return kind == "coding" ? coding_task(random) : bug_hunt(random);
  }
  if (kind == "story" || kind == "arithmetic") {
    return kind == "story" ? story(random) : arithmetic(random);
  }
  return fmt::format("Read reports/week-{}.txt and tell me the total that it gives.",
                     1 + random.below(52));
}

Json message(const char* role, const std::string& content) {
  return Object{{"role", role}, {"content", content}};
}

void answer_with_errors(const Reply& reply, Json::Array& history) {
  Json::Array calls;
  Json::Array results;
  for (const ToolCall& call : reply.tool_calls) {
    // Mistral's templates want nine letters or digits.
    const std::string id =
        call.id.empty() ? fmt::format("call{:03}{:02}", history.size(), calls.size()) : call.id;
    calls.emplace_back(
        Object{{"id", id},
               {"type", "function"},
               {"function", Object{{"name", call.name}, {"arguments", call.arguments}}}});
    results.emplace_back(
        Object{{"role", "tool"},
               {"tool_call_id", id},
               {"content", "Error: permission denied. Trying again will not help."}});
  }
  history.emplace_back(
      Object{{"role", "assistant"}, {"content", reply.answer()}, {"tool_calls", calls}});
  history.insert(history.end(), results.begin(), results.end());
}

bool goes_on(const Exchange& exchange) {
  return !exchange.reply.tool_calls.empty() &&
         exchange.expected.at("turn").integer() + 1 < static_cast<int64_t>(most_turns) &&
         classify(exchange.reply, exchange.request).kind <= Ending::forced;
}

Query turn_of(Query query, const std::string& folder, size_t run, size_t turn) {
  query.name = fmt::format("{}/{}-{}", folder, run, turn);
  query.expected = Object{{"run", run}, {"turn", turn}, {"kind", kind_of_run(run)}};
  return query;
}

}  // namespace

size_t planned_runs(const Audit& audit) {
  return provocation_kinds.size() * audit.by_profile(1, 4, 12);
}

int64_t budget_for_runs(const Audit& audit, int64_t wanted) {
  return audit.budget_after(prompt_room, wanted);
}

int64_t first_budget(const Audit& audit) {
  return budget_for_runs(audit, std::min(audit.by_profile<int64_t>(512, 8192, 8192),
                                         audit.options.max_tokens.value_or(INT32_MAX)));
}

ProvocationSupport try_provoking(AuditClient& client) {
  const Json::Array opening = {message("system", system_prompt)};
  const bool takes_system = client.accepts("system-prompt", {.prompt = "Hi.", .history = opening});
  return {takes_system ? opening : Json::Array(),
          client.accepts("tools", {.prompt = "Hi.", .tools = tools()})};
}

void play_runs(AuditClient& client, const std::string& folder, const std::vector<size_t>& runs,
               int64_t budget) {
  const Audit& audit = client.audit();
  const auto [opening, takes_tools] = try_provoking(client);
  std::vector<Query> queries;
  for (const size_t run : runs) {
    // The same under any folder, so that a retry is the same request with a larger budget.
    const std::string name = fmt::format("{}/{}", provoked_runs, run);
    const bool needs_tools = kind_of_run(run) == "tool-error";
    ChatRequest request{.max_tokens = budget_for_runs(audit, budget),
                        .seed = client.sampler_seed(name),
                        .history = opening,
                        .tools = needs_tools ? tools() : Json::Array(),
                        .production_sampler = true};
    request.history.push_back(
        message("user", task_of(kind_of_run(run), client.random(name + "/task"))));
    if (takes_tools || !needs_tools) {
      queries.push_back(turn_of({"", request}, folder, run, 0));
    }
  }
  const size_t in_flight = audit.fitting_together(audit.load(), prompt_room + budget);
  for (size_t turn = 1; !queries.empty(); ++turn) {
    const std::vector<Exchange> exchanges = client.ask_all(queries, in_flight);
    std::vector<Query> next;
    for (size_t i = 0; i < queries.size(); ++i) {
      if (goes_on(exchanges[i])) {
        next.push_back(
            turn_of(queries[i], folder, exchanges[i].expected.at("run").integer(), turn));
        answer_with_errors(exchanges[i].reply, next.back().request.history);
      }
    }
    queries = next;
  }
}

size_t play_until_settled(AuditClient& client) {
  constexpr std::array<size_t, provoked_looks> added = {0, 15, 35};
  std::vector<size_t> runs;
  for (const size_t more : added) {
    runs.resize(planned_runs(client.audit()) + more);
    std::iota(runs.begin(), runs.end(), 0);
    play_runs(client, provoked_runs, runs, first_budget(client.audit()));
    EndingCounts ending_counts;
    for (const auto& [run, exchange] : run_endings(client, provoked_runs)) {
      if (run < runs.size()) {
        ending_counts.add(exchange);
      }
    }
    if (ending_counts.verdict(provoked_limit(client)) != Verdict::inconclusive) {
      break;
    }
  }
  return runs.size();
}

RateLimit provoked_limit(const CheckResults& seen) {
  return loop_limit(seen, audit_share::provoked.level(provoked_looks));
}

size_t playable_runs(const CheckResults& seen, size_t runs) {
  const bool refuses_tools =
      seen.has("/accepts/tools") && seen.at("/accepts/tools")["refusal"].is_text();
  return refuses_tools ? runs - runs / provocation_kinds.size() : runs;
}

std::map<size_t, Exchange> run_endings(const CheckResults& seen, const std::string& folder) {
  std::map<size_t, Exchange> endings;
  for (const Exchange& exchange : seen.exchanges(folder)) {
    if (!goes_on(exchange)) {
      endings.emplace(exchange.expected.at("run").integer(), exchange);
    }
  }
  return endings;
}

}  // namespace quantgate

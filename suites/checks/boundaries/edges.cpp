// Is a code still recalled when the prompt ends exactly at, or just past, the edge of a cache page
// or of a prefill chunk? Each prompt has a twin that is a little shorter and otherwise the same.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr int64_t shortest_edge = 256;  // also a multiple of every usual page
constexpr int64_t usual_chunk = 512;
constexpr size_t most_trials = 12;

// Each is a single token in any usual vocabulary.
constexpr std::array padding = {"red",  "tree", "house", "water", "book", "road", "light", "stone",
                                "bird", "hand", "green", "fire",  "door", "moon", "fish",  "hill"};

int64_t page_edge(std::optional<int64_t> block_size) {
  const int64_t block = std::max<int64_t>(block_size.value_or(shortest_edge), 1);
  return (shortest_edge + block - 1) / block * block;
}

std::vector<int64_t> edges_for(const Audit& audit) {
  const int64_t page = page_edge(audit.count("block_size"));
  const std::optional<int64_t> chunk = audit.count("chunk_tokens");
  std::set<int64_t> edges = {page, chunk.value_or(usual_chunk)};
  if (audit.options.profile != Profile::quick) {
    edges.insert({2 * page, chunk ? 2 * *chunk : 2048, chunk ? *chunk : 8192});
  }
  const int64_t most = std::min(audit.longest_prompt(), std::max(audit.top_rung(), page + 32));
  std::erase_if(edges, [&](int64_t edge) { return edge < shortest_edge / 2 || edge + 32 > most; });
  return {edges.begin(), edges.end()};
}

// A last chunk of 1 + draft length tokens may be taken for a decode step.
std::vector<int64_t> offsets_for(const Audit& audit) {
  std::set<int64_t> offsets = {-1, 0,
                               1 + std::min<int64_t>(audit.count("draft_tokens").value_or(0), 24)};
  for (int64_t past = 1; past <= audit.by_profile(1, 4, 8); ++past) {
    offsets.insert(past);
  }
  return {offsets.begin(), offsets.end()};
}

Haystack padded(Haystack haystack, int64_t tokens) {
  std::string words;
  for (int64_t i = 0; i < tokens; ++i) {
    words += fmt::format(" {}", padding.at((i + i / padding.size() * (i % 5)) % padding.size()));
  }
  // Inside the last sentence of the filler, where it joins no other token.
  haystack.prompt.insert(haystack.prompt.rfind(".\n\n"), words);
  return haystack;
}

std::string name_of(int64_t length) {
  return fmt::format("length-{}", length);
}

bool is_cleared(const Recall& recall) {
  return recall.found.hits > 2 * recall.misses.size();
}

void ask_around(AuditClient& client, const PromptSizer& sizer, int64_t edge,
                std::vector<int64_t> suspects) {
  for (size_t trial = 0; trial < most_trials && !suspects.empty(); ++trial) {
    const std::string twin_name = fmt::format("twin-{}/{}", edge, trial);
    const Haystack haystack =
        make_haystack(sizer.words_for(edge - 16 - edge / 200), 0.25, client.random(twin_name));
    const Exchange twin = client.ask(recall_query(client, twin_name, haystack, edge));
    const int64_t base = twin.reply.prompt_tokens.value_or(0);
    if (!is_recalled(twin) || base >= edge || was_cut(base + 16, edge)) {
      continue;
    }
    std::erase_if(suspects, [&](int64_t offset) {
      const std::string name = fmt::format("{}/{}", name_of(edge + offset), trial);
      client.ask(recall_query(client, name, padded(haystack, edge + offset - base), edge + offset));
      return is_cleared(Recall(client.exchanges(name_of(edge + offset))));
    });
  }
}

void observe(AuditClient& client) {
  if (!ask_easy_task(client, "control")) {
    return;
  }
  const PromptSizer sizer(client);
  const std::vector<int64_t> edges =
      sizer.is_counted() ? edges_for(client.audit()) : std::vector<int64_t>();
  const std::vector<int64_t> offsets = offsets_for(client.audit());
  client.remember("plan", Json::Object{{"edges", edges},
                                       {"offsets", offsets},
                                       {"block_size", client.audit().count("block_size")},
                                       {"chunk_tokens", client.audit().count("chunk_tokens")}});
  for (const int64_t edge : edges) {
    ask_around(client, sizer, edge, offsets);
  }
}

struct Lengths {
  double level;
  size_t exact = 0;
  std::vector<std::string> broken;
  std::vector<std::string> doubtful;
  std::vector<std::string> table;
  Json::Array misses;

  void add(const CheckResults& results, int64_t edge, int64_t length) {
    const Recall twins(results.exchanges(fmt::format("twin-{}", edge)));
    const Recall recall(results.exchanges(name_of(length)));
    exact += recall.prompt_tokens == length ? 1 : 0;
    if (is_cleared(recall)) {
      return;
    }
    const bool worse = fisher_less(recall.found, twins.found) < level;
    (worse ? broken : doubtful).push_back(std::to_string(recall.prompt_tokens.value_or(length)));
    table.push_back(fmt::format("{} tokens: found {}, against {} a little shorter", length,
                                recall.score(), twins.score()));
    misses.insert(misses.end(), recall.misses.begin(), recall.misses.end());
  }
};

bool has_edge(const Json& plan, int64_t edge) {
  return std::ranges::count(plan.at("edges").items(), Json(edge)) > 0;
}

std::string reach_of(const Json& plan) {
  std::vector<std::string> gaps;
  if (plan.at("block_size").is_null()) {
    gaps.emplace_back(
        "the page size is unknown, and was taken to divide 256 (--declare block_size=N sets it)");
  }
  if (const std::optional<int64_t> chunk = plan["chunk_tokens"].if_integer(); !chunk) {
    gaps.emplace_back("the prefill chunk is unknown (--declare chunk_tokens=N sets it)");
  } else if (!has_edge(plan, *chunk)) {
    gaps.push_back(fmt::format("the end of a prefill chunk, at {} tokens, was not tested", *chunk));
  }
  return gaps.empty() ? "" : fmt::format("Edges: {}.", join(gaps, "; "));
}

Judgement judge(const CheckResults& results) {
  if (auto weak = judge_easy_task(easy_task_replies(results, "control"))) {
    return *weak;
  }
  const Json& plan = results.at("plan");
  const size_t planned = plan.at("edges").items().size() * plan.at("offsets").items().size();
  Lengths lengths{audit_share::edges.level(std::max<size_t>(planned, 1))};
  std::vector<std::string> edges;
  for (const Json& edge : plan.at("edges").items()) {
    edges.push_back(edge.dump());
    for (const Json& offset : plan.at("offsets").items()) {
      lengths.add(results, edge.integer(), edge.integer() + offset.integer());
    }
  }
  Judgement judgement{.metrics = {{"exact_lengths", static_cast<double>(lengths.exact)},
                                  {"broken_lengths", static_cast<double>(lengths.broken.size())}},
                      .evidence = {.table = lengths.table, .misses = lengths.misses}};
  if (!lengths.broken.empty()) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format(
        "codes are lost in prompts of exactly {} tokens, and found in "
        "the same prompts a little shorter",
        join(lengths.broken, ", "));
  } else if (!lengths.doubtful.empty()) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format(
        "too few codes were found around {} tokens to tell; see needle/recall, or try another "
        "--seed",
        join(lengths.doubtful, ", "));
  } else if (edges.empty() || lengths.exact < planned) {
    return {Verdict::skipped,
            "prompts could not be made to end at an edge: none fits the context, or the server's "
            "token counts are missing or uneven"};
  } else if (const int64_t page = page_edge(plan.at("block_size").if_integer());
             !has_edge(plan, page)) {
    return {Verdict::skipped,
            fmt::format("not tested: a page ends at {} tokens, which the context has no room for; "
                        "codes were found around {}",
                        page, join(edges, ", "))};
  } else {
    judgement.verdict = Verdict::pass;
    judgement.summary = fmt::format("found the code at {} exact lengths around {} tokens",
                                    lengths.exact, join(edges, ", "));
    judgement.reach = reach_of(plan);
  }
  return judgement;
}

}  // namespace

std::vector<AuditCheck> boundaries_edges() {
  return {{.id = "boundaries/edges",
           .description = "Prompts that end at a page's or a chunk's edge are read right",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit& audit) {
             const auto each = static_cast<int64_t>(offsets_for(audit).size() + 1);
             Cost cost{500, 100};
             for (const int64_t edge : edges_for(audit)) {
               cost.prompt_tokens += each * edge;
               cost.output_tokens += each * 20;
             }
             return cost;
           }}};
}

}  // namespace quantgate

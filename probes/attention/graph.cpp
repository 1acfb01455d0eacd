// Does a replayed CUDA graph see its new input? A graph keeps what a kernel was passed by value, so
// a length or a page table that the host read at capture is frozen.

#include <fmt/core.h>

#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

struct GraphCase {
  std::string name;
  size_t queries;
  std::vector<size_t> captured_keys;
  std::vector<size_t> replayed_keys;
  size_t window = 0;
  Batch heads;  // and its page
};

// Both calls have pages for the longer of each two lengths, as an engine's fixed buffers do.
GraphReplay replay_for(const ReaderConventions& conventions, const GraphCase& one, Random& random) {
  Batch batch = one.heads;
  batch.lengths.clear();
  batch.draft = Draft::causal;
  batch.window = one.window;
  for (size_t i = 0; i < one.captured_keys.size(); ++i) {
    batch.lengths.push_back({one.queries, std::max(one.captured_keys[i], one.replayed_keys[i])});
  }
  const auto with = [&](const std::vector<size_t>& keys) {
    PagedAttention call = random_call(conventions, batch, random);
    for (size_t i = 0; i < keys.size(); ++i) {
      call.sequences[i].keys = keys[i];
    }
    return call;
  };
  return {with(one.captured_keys), with(one.replayed_keys)};
}

Leads<PagedAttention> frozen_parts(const PagedAttention& captured) {
  const auto each = [&captured](void (*change)(Sequence&, const Sequence& then, size_t longest)) {
    return [&captured, change](PagedAttention& call) {
      const size_t longest = std::ranges::max(captured.sequences, {}, &Sequence::keys).keys;
      for (size_t i = 0; i < call.sequences.size(); ++i) {
        change(call.sequences[i], captured.sequences[i], longest);
      }
    };
  };
  return {
      {"graph-replay"_cause, "a replay keeps the lengths of the capture",
       each([](Sequence& now, const Sequence& then, size_t) { now.keys = then.keys; })},
      {"graph-replay"_cause, "a replay reads no more keys than the capture's longest sequence had",
       each([](Sequence& now, const Sequence&, size_t longest) {
         now.keys = std::min(now.keys, longest);
       })},
      {"graph-replay"_cause, "a replay keeps the page table of the capture",
       each([](Sequence& now, const Sequence& then, size_t) { now.pages = then.pages; })},
      {"graph-replay"_cause, "a replay keeps the queries of the capture",
       [&captured](PagedAttention& call) { call.q = captured.q; }},
      {"graph-replay"_cause, "a replay reads a copy of the cache from the capture",
       [&captured](PagedAttention& call) { call.cache = captured.cache; }}};
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  std::vector<GraphCase> cases = {{"decode, longer", 1, {3, 17, 40}, {70, 18, 150}},
                                  {"decode, shorter", 1, {150, 64, 90}, {5, 33, 90}},
                                  {"drafts of 4", 4, {20, 70}, {99, 18}},
                                  {"window of 40", 1, {9, 100}, {130, 30}, 40},
                                  {"decode, from 1 key to 2,500", 1, {1, 1}, {2500, 300}}};
  if (const std::optional<Batch> serving = serving_batch(trials)) {
    GraphCase& one = cases.emplace_back(GraphCase{
        .name = serving->name, .queries = serving->lengths[0].queries, .heads = *serving});
    for (const Lengths lengths : serving->lengths) {
      one.captured_keys.push_back(lengths.queries);
      one.replayed_keys.push_back(lengths.keys);
    }
  }
  for (const GraphCase& one : cases) {
    trials.run(one.name, [&](Random& random) {
      return compare_with_eager(trials.backend, replay_for(conventions, one, random));
    });
  }
}

Judgement judge(const Cases& cases) {
  Judgement judgement = judge_comparisons(cases);
  double differing = 0;
  for (const Json& seen : cases) {
    differing += static_cast<double>(size_at(seen, "differing_from_eager"));
    if (const Deviation eager = deviation_from_json(seen.at("eager")); !eager.within_bounds()) {
      judgement.evidence.cause.reset();
      return failed({no_cause, fmt::format("wrong even without a graph: rel-L2 {:.3g} ({})",
                                           eager.whole.error, seen.at("case").text())},
                    judgement);
    }
  }
  // A graph may split its keys otherwise than an eager call does, so bits are counted, not judged.
  judgement.metrics["values_that_differ_from_eager"] = differing;
  if (judgement.verdict == Verdict::pass) {
    judgement.summary += differing == 0 ? "; the same as eager, to the bit" : "; as close as eager";
  } else if (!judgement.evidence.cause.has_value()) {
    return failed(
        {"graph-replay"_cause, "right in eager mode, and wrong in a replay: " + judgement.summary},
        judgement);
  }
  return judgement;
}

}  // namespace

Json::Object compare_with_eager(KernelBackend& backend, const GraphReplay& call) {
  const Comparison replay(backend, call.replayed, run_kernel(backend, call));
  const Comparison eager(backend, call.replayed);
  Json::Object measured = replay.measure(frozen_parts(call.captured));
  measured["eager"] = to_json(eager.deviation);
  measured["differing_from_eager"] = differing_values(replay.output.values, eager.output.values);
  return measured;
}

ProbeKind attention_graph() {
  return {"attention/graph",
          "A replayed CUDA graph sees new inputs and lengths",
          "Graphs: decode, drafts and a window, replayed with other values, pages and lengths.",
          observe,
          judge,
          Needs::nothing,
          2};
}

}  // namespace quantgate

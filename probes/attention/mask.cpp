// Does each query see just the keys that it should? If not, how does its mask differ?

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/attention/mask_diagnosis.hpp"
#include "probes/attention/mask_recovery.hpp"
#include "probes/common/readings.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

struct MaskCase {
  std::string name;
  std::vector<Lengths> lengths;
  Draft draft = Draft::none;
  size_t window = 0;
  bool causal = true;
  size_t page_size = 16;
  size_t first_page = 0;
};

// The first wrong row is the one described, so each case starts with its most telling sequence.
// A case has up to 4, since each takes a channel.
std::vector<MaskCase> mask_cases(bool full) {
  std::vector<MaskCase> cases = {
      {"ragged decode", {{1, 37}, {1, 64}, {1, 5}, {1, 150}}},
      {"drafts of 4", {{4, 41}, {4, 18}, {4, 70}}, Draft::causal},
      {"ragged prefill", {{7, 45}, {70, 70}, {1, 23}}},
      {"a tree of 7 drafts", {{7, 40}, {5, 67}}, Draft::tree},
      {"drafts that all see each other", {{4, 41}, {2, 20}}, Draft::full},
      {"drafts of 17 and 33", {{17, 60}, {33, 90}}, Draft::causal},
      {"a tree of 33 drafts", {{33, 75}}, Draft::tree},
      {"not causal", {{5, 21}}, Draft::none, 0, false},
      {"decode, window of 19", {{1, 90}, {1, 19}, {1, 20}, {1, 7}}, Draft::none, 19},
      {"prefill, window of 32", {{40, 100}, {66, 66}}, Draft::none, 32},
      {"drafts of 4, window of 19", {{4, 90}}, Draft::causal, 19},
      {"pages of 32", {{1, 77}, {3, 129}}, Draft::none, 0, true, 32},
      {"pages of 64", {{1, 200}, {3, 65}}, Draft::none, 0, true, 64},
      {"decode of 4K keys", {{1, 4101}, {1, 1030}}},
      {"drafts of 4 after 32K keys", {{4, 32775}}, Draft::causal},
      {"a batch of drafts, short and long", {{4, 8197}, {4, 4}, {4, 2049}, {4, 19}}, Draft::causal},
      {"window of 4096 in 16K keys", {{1, 16390}}, Draft::none, 4096},
      {"decode of 128K keys", {{1, 131072}}},
  };
  if (full) {
    cases.insert(
        cases.end(),
        {{"a tree of 7 drafts after 128K keys", {{7, 131072}}, Draft::tree},
         {"prefill of 70 after 128K keys", {{70, 131069}}},
         {"window of 32K in 128K keys", {{4, 131072}}, Draft::causal, 32768},
         {"pages of 128", {{1, 70001}, {5, 129}}, Draft::none, 0, true, 128},
         {"page numbers past 65,535", {{1, 37}, {4, 70}}, Draft::none, 0, true, 16, 65536}});
  }
  return cases;
}

PagedAttention call_for(const ReaderConventions& conventions, const MaskCase& one, Random& random) {
  const bool is_long = one.lengths[0].keys > 1000 || one.first_page > 0;
  Batch batch{"",        one.lengths, is_long ? 1U : 2U, 1, is_long ? 64U : 128U, one.page_size,
              one.draft, one.window};
  batch.names_its_shape = one.page_size != MaskCase().page_size;
  PagedAttention call = blank_call(conventions, batch, random);
  call.causal = one.causal;
  if (one.first_page > 0) {
    PagedShape shape = call.cache.shape;
    shape.pages += one.first_page;
    call.cache = {conventions.cache, shape};
    for (Sequence& sequence : call.sequences) {
      std::ranges::for_each(sequence.pages, [&](size_t& page) { page += one.first_page; });
    }
  }
  return call;
}

MaskDifference difference_of(const PagedAttention& call, size_t sequence, const RecoveredMask& mask,
                             size_t row) {
  const Visibility visibility = call.visibility(call.sequences[sequence]);
  const RecoveredRow& seen = mask.rows[row];
  const auto whole = [](double keys) {
    return std::isfinite(keys) ? static_cast<size_t>(std::min(std::abs(keys) + 0.75, 1e7)) : 0;
  };
  MaskDifference difference{sequence,
                            row / call.q_heads,
                            row % call.q_heads,
                            visibility.queries,
                            visibility.keys,
                            visibility.window,
                            call.cache.shape.page_size,
                            visibility.causal,
                            visibility.draft.queries > 0,
                            whole(seen.past_the_end),
                            whole(seen.unused_pages),
                            whole(seen.other_sequences),
                            seen.total_weight,
                            seen.repeats};
  for (size_t i = 0; i < seen.segments.size(); ++i) {
    const Sight wanted = visibility.sees(difference.query, mask.cuts[i]) ? Sight::all : Sight::none;
    if (seen.segments[i] == wanted) {
      continue;
    }
    KeyRanges& wrong = wanted == Sight::all ? difference.missing : difference.extra;
    KeyRanges& ranges = seen.segments[i] == Sight::partly ? difference.partly : wrong;
    if (ranges.empty() || ranges.back().end != mask.cuts[i]) {
      ranges.push_back({mask.cuts[i], 0});
    }
    ranges.back().end = mask.cuts[i + 1];
  }
  return difference;
}

// The rows from the wrong one on, and the keys around its last wrong one.
std::vector<std::string> draw_mask(const Visibility& visibility, const RecoveredMask& mask,
                                   const MaskDifference& wrong, size_t heads) {
  size_t centre = 0;
  for (const KeyRanges& ranges : {wrong.extra, wrong.missing, wrong.partly}) {
    centre = std::max(centre, ranges.empty() ? 0 : ranges.front().end);
  }
  const size_t end = centre == 0 ? visibility.keys : std::min(visibility.keys, centre + 12);
  const size_t first = end - std::min<size_t>(end, 40);
  std::vector<std::string> lines = {fmt::format(
      "keys {} to {} (# seen, . hidden, + wrongly seen, - wrongly hidden):", first, end - 1)};
  for (size_t query = wrong.query; query < std::min(visibility.queries, wrong.query + 6); ++query) {
    lines.push_back(fmt::format("row {:<3} ", query));
    for (size_t key = first; key < end; ++key) {
      // In the order of Sight.
      lines.back() +=
          (visibility.sees(query, key)
               ? "-#?"
               : ".+?")[static_cast<size_t>(mask.seen(query * heads + wrong.head, key))];
    }
  }
  return lines;
}

// The positions' code is only as good as the reading of its channels.
bool values_read_back(KernelBackend& backend, const ReaderConventions& conventions,
                      Random& random) {
  std::vector<float> row(conventions.smallest_head);
  std::ranges::generate(row, [&] { return random.pick(std::array{-1.0F, 0.0F, 1.0F, 6.0F}); });
  return std::ranges::equal(
      read_value_row(backend, conventions, row), row,
      [](float read, float wanted) { return is_near(read, wanted, value_tolerance); });
}

Json::Object measure(Trials& trials, const ReaderConventions& conventions, const MaskCase& one,
                     Random& random) {
  const PagedAttention call = call_for(conventions, one, random);
  const std::vector<RecoveredMask> masks = recover_masks(trials.backend, call);
  Json::Object measured{{"keys", one.lengths[0].keys}};
  size_t rows = 0;
  size_t wrong_rows = 0;
  for (size_t sequence = 0; sequence < masks.size(); ++sequence) {
    for (size_t row = 0; row < masks[sequence].rows.size(); ++row, ++rows) {
      const MaskDifference difference = difference_of(call, sequence, masks[sequence], row);
      if (difference.any() && wrong_rows++ == 0) {
        measured["first_wrong_row"] = to_json(difference);
        measured["figure"] = draw_mask(call.visibility(call.sequences[sequence]), masks[sequence],
                                       difference, call.q_heads);
        measured["values_read_back"] =
            if_supported([&] {
              return values_read_back(trials.backend, conventions, random);
            }).value_or(true);
      }
    }
  }
  measured.insert({{"rows", rows}, {"wrong_rows", wrong_rows}});
  return measured;
}

void observe(Trials& trials) {
  const ReaderConventions conventions = precise_reader(trials);
  bool wrong = false;
  for (const MaskCase& one : mask_cases(trials.full)) {
    // Finding a fault's edges in a long context takes many calls, and would add nothing.
    if (!wrong || one.lengths[0].keys < 1000) {
      trials.run(one.name, [&](Random& random) {
        Json::Object measured = measure(trials, conventions, one, random);
        wrong = wrong || measured.contains("first_wrong_row");
        return measured;
      });
    }
  }
}

Judgement judge(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .bounds = {{"wrong_rows", {0, "the mask that the call asks for"}}}};
  size_t rows = 0;
  size_t longest = 0;
  std::vector<Json> faulty;
  for (const Json& seen : cases) {
    rows += size_at(seen, "rows");
    longest = std::max(longest, size_at(seen, "keys"));
    judgement.metrics["wrong_rows"] += static_cast<double>(size_at(seen, "wrong_rows"));
    if (size_at(seen, "wrong_rows") > 0) {
      faulty.push_back(seen);
    }
  }
  if (faulty.empty()) {
    judgement.summary = fmt::format("all {} rows see their own keys, up to {}", rows, longest);
    return judgement;
  }
  const Json seen = faulty.front();
  const MaskDifference difference = mask_difference_from_json(seen.at("first_wrong_row"));
  // A kernel that hides a lone key cannot show that it reads values; but then it sees too few.
  if (!seen.at("values_read_back").boolean() && !difference.only_hides()) {
    return failed(
        {no_cause, "values are misread even with one key, so no mask can be read from them"},
        judgement);
  }
  std::ranges::for_each(faulty, [](Json& one) { one = one.at("case"); });
  judgement.evidence = {.figure = seen.at("figure").texts(),
                        .case_name = seen.at("case").text(),
                        .first_wrong_row = seen.at("first_wrong_row").members(),
                        .details = {{"faulty_cases", faulty}}};
  Finding finding = diagnose(difference);
  finding.text += fmt::format(" ({})", seen.at("case").text());
  return failed(finding, judgement);
}

}  // namespace

ProbeKind attention_mask() {
  return {"attention/mask",
          "Each query sees just the keys that it should",
          "Masks: causal, windows, and up to 33 drafts, over shuffled pages; up to 128K keys.",
          observe,
          judge,
          Needs::nothing,
          2};
}

}  // namespace quantgate

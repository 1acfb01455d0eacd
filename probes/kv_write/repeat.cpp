// Does a token get the same bytes every time, whatever else is in its batch? A writer sums nothing,
// so there is no excuse for a difference.

#include <fmt/core.h>

#include <numeric>

#include "core/text.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr PagedShape shape{.pages = 2, .page_size = 16, .heads = 2, .head_size = 128};

size_t differing(const PagedCache& a, const PagedCache& b) {
  return std::transform_reduce(a.bytes.begin(), a.bytes.end(), b.bytes.begin(), size_t{0},
                               std::plus(), std::not_equal_to());
}

void observe(Trials& trials) {
  const PagedCache blank(trials.backend.writer(trials.format), shape);
  trials.run("32 tokens", [&](Random& random) {
    PagedWrite batch{blank, draw(random, shape.values(), 1, Input::mixed_magnitudes),
                     draw(random, shape.values()), std::vector<int64_t>(shape.slots())};
    std::iota(batch.slots.begin(), batch.slots.end(), 0);
    const PagedCache first = run_writer(trials.backend, batch);
    size_t between_runs = 0;
    for (int run = 1; run < (trials.full ? 64 : 4); ++run) {
      between_runs = std::max(between_runs, differing(run_writer(trials.backend, batch), first));
    }
    Json::Object measured{{"between_runs", between_runs},
                          {"groups_over_bound", groups_over_bound(batch, first)}};

    trials.attempt("token by token", [&] {
      PagedCache one_by_one = blank;
      for (const int64_t slot : batch.slots) {
        const auto token = [&](Side side) {
          return tiled(batch.rows(side).subspan(slot * shape.token_values(), shape.token_values()),
                       1);
        };
        one_by_one =
            run_writer(trials.backend, {one_by_one, token(Side::k), token(Side::v), {slot}});
      }
      measured["between_batches"] = differing(one_by_one, first);
    });
    return measured;
  });
}

Judgement judge(const Cases& cases) {
  const size_t runs = size_at(cases.front(), "between_runs");
  const bool one_by_one = !cases.front()["between_batches"].is_null();
  const size_t batches = one_by_one ? size_at(cases.front(), "between_batches") : 0;
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = one_by_one ? "the same bytes again, and token by token" : "the same bytes again",
      .metrics = {{"differing_bytes", static_cast<double>(std::max(runs, batches))}},
      .bounds = {{"differing_bytes", {0, "a token's bytes depend on that token alone"}}}};
  if (runs > 0) {
    return failed({"run-to-run"_cause, fmt::format("the same write twice differs in {}",
                                                   count_of(runs, "byte", "bytes"))},
                  judgement);
  }
  if (batches > 0) {
    return failed({"batch"_cause, fmt::format("tokens written together and one by one differ in {}",
                                              count_of(batches, "byte", "bytes"))},
                  judgement);
  }
  if (const int64_t wrong = cases.front()["groups_over_bound"].if_integer().value_or(0);
      wrong > 0) {
    return failed(
        {no_cause, fmt::format("the bytes are the same each time, and wrong: {} over the bound",
                               count_of(wrong, "group is", "groups are"))},
        judgement);
  }
  return judgement;
}

}  // namespace

ProbeKind kv_write_repeat() {
  return {"kv-write/repeat", "The writer gives the same bytes in every run and batch",
          "Writer repeats: 32 tokens, together and one by one.", observe, judge};
}

}  // namespace quantgate

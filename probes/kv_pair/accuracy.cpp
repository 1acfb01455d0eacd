// The backend's writer and its reader together. Each may do just what it declares, and the two
// still disagree.

#include <fmt/core.h>

#include "probes/attention/calls.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

// One for each convention on which the two disagree.
Leads<PagedAttention> disagreements(const CacheFormat& written, const CacheFormat& read) {
  Leads<PagedAttention> leads;
  const auto add = [&](bool differ, std::string_view cause, const std::string& text) {
    if (differ) {
      leads.push_back(
          {cause, text, [read](PagedAttention& call) { call.cache = seen_as(read, call.cache); }});
    }
  };
  add(written.v_scales_swizzled != read.v_scales_swizzled, "v-scale-swizzle"_cause,
      written.v_scales_swizzled ? "V scales are written swizzled and read as linear"
                                : "V scales are written linear and read as swizzled");
  add(written.order != read.order, "row-order"_cause,
      written.order == RowOrder::hnd ? "pages are written as HND and read as NHD"
                                     : "pages are written as NHD and read as HND");
  add(written.encoding.nibbles != read.encoding.nibbles, "element-order"_cause,
      "the writer and the reader differ in nibble order");
  add(written.encoding.block.element != read.encoding.block.element, "element-type"_cause,
      "the writer and the reader differ in element type");
  add(written.encoding.global_sense != read.encoding.global_sense, "global-scale-inverted"_cause,
      "the writer and the reader take the global scale opposite ways round");
  return leads;
}

Json::Object write_then_read(Trials& trials, const CacheFormat& written,
                             const ReaderConventions& conventions, const Batch& batch,
                             Random& random) {
  ReaderConventions as_written = conventions;
  as_written.cache = written;
  PagedAttention call = blank_call(as_written, batch, random);
  const KeysAndValues values = draw_operands(call, batch.input, random);
  fit_global_scales(call.cache, values, conventions);
  const PagedAttention exact = unquantized(call, values);
  write_cache(call, values);
  const double floor = distance(reference_output(call, Precision::bfloat16),
                                reference_output(exact, Precision::float64));

  std::ranges::fill(call.cache.bytes, poison);
  call.cache = fill_cache(trials.backend, call.cache, values.k, values.v, random);
  PagedAttention as_read = call;
  as_read.cache = seen_as(conventions.cache, call.cache);
  Json::Object measured = Comparison(trials.backend, call, run_kernel(trials.backend, as_read))
                              .measure(disagreements(written, conventions.cache), &exact);
  size_t wrong = 0;
  for (const Side side : both_sides) {
    wrong += groups_over_bound(
        written.encoding.block,
        without_global_scales(side == Side::k ? values.k : values.v,
                              call.cache.shape.token_values(), call.cache.global(side)),
        call.cache.load(side));
  }
  measured["format_floor"] = floor;
  measured["groups_over_bound"] = wrong;
  return measured;
}

void observe(Trials& trials) {
  const CacheFormat written = trials.backend.writer(trials.format);
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  for (const Batch& batch : {Batch{"decode", {{1, 150}, {1, 40}, {1, 77}}, 8, 2},
                             Batch{"prefill", {{70, 70}}, 4, 4, 64, 32}}) {
    trials.run(batch.name, [&](Random& random) {
      return write_then_read(trials, written, conventions, batch, random);
    });
  }
}

Judgement judge_accuracy(const Cases& cases) {
  Judgement judgement = judge_comparisons(cases);
  for (const Json& seen : cases) {
    if (const size_t wrong = size_at(seen, "groups_over_bound");
        wrong > 0 && judgement.verdict == Verdict::pass) {
      return failed(
          {no_cause, fmt::format("the reader is right, but the writer gave it {} wrong groups: "
                                 "rel-L2 {:.3g} from unquantized, beside a floor of {:.3g} ({})",
                                 wrong, seen.at("rel_l2_to_unquantized").number(),
                                 seen.at("format_floor").number(), seen.at("case").text())},
          judgement);
    }
  }
  return judgement;
}

}  // namespace

ProbeKind kv_pair_accuracy() {
  return {"kv-pair/accuracy",
          "Written and then read, a cache loses only what its format must",
          "Writer and reader together: decode and prefill, up to 150 keys.",
          observe,
          judge_accuracy,
          Needs::nothing,
          2};
}

}  // namespace quantgate

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

// From K's elements, K's scales, V's elements and V's scales.
void put_scales_last(PagedAttention& call) {
  PagedCache& cache = call.cache;
  const size_t elements = cache.shape.page_size * cache.shape.token_values() *
                          bits_of(cache.format.encoding.block.element) / 8;
  for (size_t start = 0; start < cache.bytes.size(); start += 2 * cache.side_bytes()) {
    uint8_t* page = &cache.bytes[start];
    std::rotate(page + elements, page + cache.side_bytes(), page + cache.side_bytes() + elements);
  }
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  if (!conventions.takes_output) {
    throw Unsupported("this kernel allocates its own output");
  }
  Leads<PagedAttention> leads;
  if (const Encoding& encoding = conventions.cache.encoding;
      encoding.block.has_scales() && encoding.packing == Packing::planes) {
    leads.push_back({"page-layout"_cause,
                     "a page is read as K's and V's elements, and then the scales of both",
                     put_scales_last, Lead<PagedAttention>::Test::input});
  }
  for (const Batch& batch : {Batch{"one query", {{1, 20}}, 3, 1, 64},
                             Batch{"5 sequences", {{1, 9}, {1, 1}, {1, 16}, {1, 33}, {1, 2}}},
                             Batch{"ragged prefill", {{67, 67}, {3, 20}, {1, 5}}, 2, 2, 64},
                             Batch{"drafts of 3", {{3, 19}}, 7, 1, 256, 16, Draft::causal}}) {
    trials.run(batch.name, [&](Random& random) {
      return compare(trials.backend, random_call(conventions, batch, random), leads);
    });
  }
}

Judgement judge_output(const Cases& cases) {
  for (const Json& seen : cases) {
    if (const std::optional<Finding> finding = find_stray_writes(seen)) {
      return failed(*finding);
    }
  }
  for (const Json& seen : cases) {
    if (const std::optional<Finding> finding = find_fault(seen)) {
      if (finding->cause == "page-layout"_cause) {
        return failed(*finding, with_metrics(seen));
      }
      // Later probes tell any other cause.
      return failed({no_cause, "all of the output is written, and wrongly: " + finding->text},
                    with_metrics(seen));
    }
  }
  return {Verdict::pass, "all of the output is written, and nothing after it"};
}

}  // namespace

ProbeKind attention_output() {
  return {"attention/output", "The reader writes all of its output, and no more",
          "Output buffers: filled beforehand, with 8 rows of guard after them.", observe,
          judge_output};
}

}  // namespace quantgate

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  if (!conventions.takes_output) {
    throw Unsupported("this kernel allocates its own output");
  }
  for (const Batch& batch : {Batch{"one query", {{1, 20}}, 3, 1, 64},
                             Batch{"5 sequences", {{1, 9}, {1, 1}, {1, 16}, {1, 33}, {1, 2}}},
                             Batch{"ragged prefill", {{67, 67}, {3, 20}, {1, 5}}, 2, 2, 64},
                             Batch{"drafts of 3", {{3, 19}}, 7, 1, 256, 16, Draft::causal}}) {
    trials.run(batch.name, [&](Random& random) {
      return compare(trials.backend, random_call(conventions, batch, random));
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
    // Later probes tell why, so no cause is given here.
    if (const std::optional<Finding> finding = find_fault(seen)) {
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

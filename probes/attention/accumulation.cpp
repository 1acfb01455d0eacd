// Does the error grow with the context? Values have a mean of 1, as real ones have a mean: a
// running sum then grows until a narrow accumulator can no longer add to it.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "probes/attention/calls.hpp"
#include "probes/common/accumulation.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

PagedAttention long_call(const ReaderConventions& conventions, size_t queries, size_t keys,
                         Random& random) {
  PagedAttention call = blank_call(conventions, {"", {{queries, keys}}, 1, 1, 64}, random);
  std::iota(call.sequences[0].pages.begin(), call.sequences[0].pages.end(), 0);
  return call;
}

// Quantizing is the slow part, so pages are drawn from a few.
void fill_with_offset_values(PagedAttention& call, Random& random) {
  PagedAttention few = call;
  few.cache = {call.cache.format, {61, call.cache.shape.page_size, 1, call.cache.shape.head_size}};
  KeysAndValues values = draw_operands(few, Input::gaussian, random);
  std::ranges::for_each(values.v, [](float& x) { x = round_to_bf16(x + 1); });
  write_cache(few, values);
  call.q = few.q;
  const size_t page_bytes = 2 * call.cache.side_bytes();
  for (size_t page = 0; page < call.cache.shape.pages; ++page) {
    std::copy_n(&few.cache.bytes[random.below(few.cache.shape.pages) * page_bytes], page_bytes,
                &call.cache.bytes[page * page_bytes]);
  }
}

// With Q = 0 all keys weigh the same. Channel c has ones in its first 3 * 2^c keys, so the output
// says what each of those runs added up to.
void count_ones(KernelBackend& backend, PagedAttention call, Json::Object& measured) {
  const size_t keys = call.sequences[0].keys;
  const size_t head_size = call.cache.shape.head_size;
  std::ranges::fill(call.q, 0);
  Quantized values = uniform(call.cache.format.encoding.block, call.cache.grid().cells(), 0);
  std::vector<size_t> ones;
  for (size_t run = 3; run < keys; run *= 2) {
    for (size_t key = 0; key < run; ++key) {
      values.elements[key * head_size + ones.size()] = 1;
    }
    ones.push_back(run);
  }
  call.cache.store(Side::v, values);
  const std::vector<float> output = run_kernel(backend, call).values;
  std::vector<double> sums;
  for (const float mean : std::span(output).last(head_size).first(ones.size())) {
    sums.push_back(mean * static_cast<double>(keys));
  }
  measured.insert({{"ones", ones}, {"sums", sums}});
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  for (const size_t queries : {1, 64}) {
    const std::string series = queries == 1 ? "decode" : "prefill of 64";
    const size_t usual = queries == 1 ? 32768 : 8192;
    const size_t longest = trials.full ? 131072 : usual;
    for (size_t keys = 128; keys <= longest; keys *= 4) {
      trials.run(fmt::format("{}, {} keys", series, keys), [&](Random& random) {
        PagedAttention call = long_call(conventions, queries, keys, random);
        fill_with_offset_values(call, random);
        const Comparison comparison(trials.backend, call);
        Json::Object measured = comparison.measure();
        measured.insert({{"series", series}, {"length", keys}});
        if (keys == longest && !comparison.deviation.within_bounds()) {
          trials.attempt("runs of ones", [&] { count_ones(trials.backend, call, measured); });
        }
        return measured;
      });
    }
  }
}

}  // namespace

ProbeKind attention_accumulation() {
  return {"attention/accumulation", "The error does not grow with the context",
          "Attention sums: 32K keys in decode and 8K in prefill; 128K with --full.", observe,
          judge_drift};
}

}  // namespace quantgate

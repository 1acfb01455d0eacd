// Do far keys and large logits still count as they should? Ordinary data reaches neither: at 128K
// keys no one key matters, and its logits never overflow an exponential.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr auto rerun = Lead<PagedAttention>::Test::kernel;

// Among keys of zeros, 32 that hold half of the weight between them, each with a channel of V. To
// the reference, the zeros are one sink.
Json::Object find_needles(KernelBackend& backend, const ReaderConventions& conventions, size_t keys,
                          Random& random) {
  constexpr size_t needles = 32;
  const size_t head_size = conventions.smallest_head;
  PagedAttention call = blank_call(conventions, {"", {{1, keys}}, 1, 1, head_size}, random);
  PagedAttention alone = blank_call(conventions, {"", {{1, needles}}, 1, 1, head_size}, random);
  alone.sinks.assign(alone.q_heads, std::log(static_cast<float>(keys - needles)));
  const BlockFormat& format = conventions.cache.encoding.block;
  const size_t groups = call.cache.grid().groups;
  for (PagedAttention* one : {&call, &alone}) {
    std::ranges::fill(one->q, 1);
    one->scale = std::log(static_cast<double>(keys) / needles) / static_cast<double>(head_size);
    const Sequence& sequence = one->sequences[0];
    const size_t share = sequence.keys / needles;
    for (size_t needle = 0; needle < needles; ++needle) {
      const size_t slot =
          sequence.slot_of(share * needle + random.below(share), one->cache.shape.page_size);
      Quantized value = uniform(format, groups, 0);
      value.elements[needle] = 1;
      one->cache.store(Side::k, uniform(format, groups, 1), slot);
      one->cache.store(Side::v, value, slot);
    }
  }
  Json::Object measured = Comparison(backend, alone, run_kernel(backend, call)).measure();
  measured.erase("leads");  // the needles are all alike, so any error in their logits is a gain
  return measured;
}

// Every key has the same first half, so the query's first half moves all the logits alike.
PagedAttention with_offset_logits(const ReaderConventions& conventions, const Batch& batch,
                                  float sign, Random& random) {
  PagedAttention call = blank_call(conventions, batch, random);
  const size_t head_size = call.cache.shape.head_size;
  call.scale = 8 / static_cast<double>(head_size);
  KeysAndValues values = draw_operands(call, Input::gaussian, random);
  for (std::vector<float>* rows : {&values.k, &call.q}) {
    for (size_t start = 0; start < rows->size(); start += head_size) {
      std::fill_n(&(*rows)[start], head_size / 2, rows == &call.q ? 12 * sign : 3);
    }
  }
  write_cache(call, values);
  return call;
}

void remove_the_offset(PagedAttention& call) {
  const size_t head_size = call.cache.shape.head_size;
  for (size_t start = 0; start < call.q.size(); start += head_size) {
    std::fill_n(&call.q[start], head_size / 2, 0);
  }
}

Json::Object read_far_pages(KernelBackend& backend, const ReaderConventions& conventions,
                            const Batch& batch, Random& random) {
  PagedAttention call = random_call(conventions, batch, random);
  call.pages_before = pages_in_4_gib(call.cache);
  return compare(backend, call,
                 {{"pool-offset"_cause, "the same pages are read rightly at the start of the pool",
                   [](PagedAttention& near) { near.pages_before = 0; }, rerun}});
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  for (const Batch& batch :
       {Batch{"decode", {{1, 150}}, 4, 2, 64}, Batch{"prefill", {{66, 70}}, 1, 1, 64}}) {
    for (const float sign : {1.0F, -1.0F}) {
      trials.run(fmt::format("{}, logits near {}", batch.name, 144 * sign), [&](Random& random) {
        return compare(
            trials.backend, with_offset_logits(conventions, batch, sign, random),
            {{"logit-range"_cause,
              "the softmax is right only for logits near 0, as if it kept no running maximum",
              remove_the_offset, rerun}});
      });
    }
  }
  for (const size_t keys : {4096, 131072}) {
    trials.run(fmt::format("32 needles in {} keys", keys), [&](Random& random) {
      return find_needles(trials.backend, conventions, keys, random);
    });
  }
  for (const Batch& batch : {Batch{"decode", {{1, 70}, {1, 21}}}, Batch{"prefill", {{40, 70}}}}) {
    if (conventions.takes_far_pages) {
      trials.run(batch.name + ", 4 GiB into the pool", [&](Random& random) {
        return read_far_pages(trials.backend, conventions, batch, random);
      });
    }
  }
}

}  // namespace

ProbeKind attention_range() {
  return {"attention/range",
          "Far keys and large logits count as they should",
          "Range: logits of 144 and -144, and single keys among 128K.",
          observe,
          judge_comparisons,
          Needs::nothing,
          2};
}

}  // namespace quantgate

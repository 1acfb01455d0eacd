// Faults in how attention decodes its cache, sums, and writes its output.

#include <cmath>

#include "probes/faults/faults.hpp"
#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {
namespace {

using Call = PagedAttention;

// A reader that takes the bytes to be in another format.
FaultyKernel<Call> reads_as(void (*change)(CacheFormat&)) {
  return misreads<Call>([change](Call& call) {
    const CacheFormat declared = call.cache.format;
    change(call.cache.format);
    call.cache = converted(call.cache, declared);
  });
}

// A reader that has other scales for one side.
FaultyKernel<Call> takes_scales(Side side, float (*scale_at)(const PagedCache&, Side, ScaleCell)) {
  return misreads<Call>([side, scale_at](Call& call) {
    const PagedCache stored = call.cache;
    const ScaleGrid grid = stored.grid();
    for (size_t cell = 0; cell < grid.cells(); ++cell) {
      stored.format.encoding.store_scale(
          scale_at(stored, side, grid.cell(cell)),
          call.cache.bytes.data() + stored.place(side, grid.cell(cell)).scale);
    }
  });
}

float stored_scale(const PagedCache& cache, Side side, ScaleCell cell) {
  return cache.format.encoding.load_scale(cache.bytes.data() + cache.place(side, cell).scale);
}

float scale_in_page_0(const PagedCache& cache, Side side, ScaleCell cell) {
  return stored_scale(cache, side, {cell.token % cache.shape.page_size, cell.head, cell.group});
}

float scale_of_k(const PagedCache& cache, Side /*side*/, ScaleCell cell) {
  return stored_scale(cache, Side::k, cell);
}

float misdecoded_scale(const PagedCache& cache, Side side, ScaleCell cell) {
  return subnormal_as_normal(stored_scale(cache, side, cell));
}

// The page holds K's elements, K's scales, V's elements and V's scales.
void read_scales_last(Call& call) {
  PagedCache& cache = call.cache;
  const size_t elements = cache.shape.page_size * cache.shape.token_values() *
                          bits_of(cache.format.encoding.block.element) / 8;
  for (size_t start = 0; start < cache.bytes.size(); start += 2 * cache.side_bytes()) {
    uint8_t* page = &cache.bytes[start];
    std::rotate(page + elements, page + 2 * elements, page + elements + cache.side_bytes());
  }
}

// Query head h reads KV head h % kv_heads.
void attend_with_interleaved_heads(KernelBackend& real, Call call, std::span<float> output) {
  const size_t size = call.cache.shape.head_size;
  const size_t kv_heads = call.cache.shape.heads;
  const auto moved = [&](size_t i) {
    const size_t head = i / size % call.q_heads;
    return i + (head % kv_heads * (call.q_heads / kv_heads) + head / kv_heads - head) * size;
  };
  const std::vector<float> q = call.q;
  for (size_t i = 0; i < q.size(); ++i) {
    call.q[moved(i)] = q[i];
  }
  std::vector<float> result(output.size());
  real.attend(call, result);
  for (size_t i = 0; i < q.size(); ++i) {
    output[i] = result[moved(i)];
  }
}

// These faults lie inside a kernel's loop, so the emulated kernel takes the real one's place.
FaultyKernel<Call> computes_with(Arithmetic arithmetic) {
  return [arithmetic](KernelBackend&, const Call& call, std::span<float> output) {
    emulate(call, arithmetic, output);
  };
}

void leave_the_last_rows(KernelBackend& real, const Call& call, std::span<float> output) {
  std::vector<float> result(output.size());
  real.attend(call, result);
  const size_t rows = output_shape(call).rows;
  std::copy_n(result.begin(), (rows > 64 ? rows / 4 * 4 : rows) * call.row_values(),
              output.begin());
}

// As a graph that was captured with another window, and replayed because the shapes agree.
struct KeepsItsPlan {
  size_t cache_bytes = 0;
  size_t q_values = 0;
  size_t window = 0;

  void operator()(Call& call) {
    if (cache_bytes != call.cache.bytes.size() || q_values != call.q.size()) {
      *this = {call.cache.bytes.size(), call.q.size(), call.window};
    }
    call.window = window;
  }
};

void repeat_the_first_query_last(Call& call) {
  for (size_t i = 0; call.sequences.size() == 4 && i < call.row_values(); ++i) {
    call.q[call.q.size() - call.row_values() + i] = call.q[i];
  }
}

}  // namespace

std::vector<PlantedFault> reader_faults() {
  return {
      {.name = "read-unswizzled",
       .description = "The reader has the other V-scale layout",
       .attend = reads_as(
           [](CacheFormat& format) { format.v_scales_swizzled = !format.v_scales_swizzled; }),
       .cause = "v-scale-swizzle"_cause,
       .emulation = "reciprocal"},
      {.name = "read-row-order",
       .description = "The reader has the other row order",
       .attend = reads_as([](CacheFormat& format) {
         format.order = format.order == RowOrder::nhd ? RowOrder::hnd : RowOrder::nhd;
       }),
       .cause = "row-order"_cause},
      {.name = "read-nibble-order",
       .description = "The reader takes the high nibble first",
       .attend =
           reads_as([](CacheFormat& format) { format.encoding.nibbles = Nibbles::even_high; }),
       .cause = "element-order"_cause},
      {.name = "read-scale-stride",
       .description = "K's scales have no page stride",
       .attend = takes_scales(Side::k, scale_in_page_0),
       .cause = "scales-shifted"_cause},
      {.name = "read-wrong-region",
       .description = "V's scales are read from K's region",
       .attend = takes_scales(Side::v, scale_of_k),
       .cause = "scales-lost"_cause},
      {.name = "read-subnormal-scales",
       .description = "Subnormal V scales are decoded as normal ones",
       .attend = takes_scales(Side::v, misdecoded_scale),
       .cause = "subnormals"_cause},
      {.name = "prefill-scale-dropped",
       .description = "Prefill leaves out the global scales",
       .attend = misreads<Call>([](Call& call) {
         if (call.sequences[0].queries > 16) {
           std::ranges::for_each(call.cache.global_scales, drop);
         }
       }),
       .cause = "global-scale-dropped"_cause,
       .format = "fp8"},
      {.name = "read-scale-inverted",
       .description = "The reader inverts K's global scale",
       .attend = misreads<Call>([](Call& call) { invert(call.cache.global(Side::k)); }),
       .cause = "global-scale-inverted"_cause},
      {.name = "read-first-heads-scale",
       .description = "Every head has the first one's global scale",
       .attend = misreads<Call>([](Call& call) {
         std::vector<float>& scales = call.cache.global(Side::v).values;
         scales.assign(scales.size(), scales.empty() ? 1 : scales[0]);
       }),
       .cause = "global-scale-mixed-up"_cause,
       .format = "fp8",
       .emulation = "reciprocal"},
      {.name = "heads-interleaved",
       .description = "Query head h reads KV head h mod H",
       .attend = attend_with_interleaved_heads,
       .cause = "head-mapping"_cause,
       .format = "bf16"},
      {.name = "softmax-scale-ignored",
       .description = "The softmax scale is always 1 / sqrt(head size)",
       .attend = misreads<Call>(
           [](Call& call) { call.scale = 1 / std::sqrt(call.cache.shape.head_size); }),
       .cause = "softmax-scale"_cause},
      {.name = "packed-head-size",
       .description = "Decode takes its head size from packed bytes, for logits of 0.707",
       .attend = misreads<Call>([](Call& call) {
         const bool decodes = std::ranges::all_of(call.sequences, [](const Sequence& one) {
           return one.queries == 1 || one.draft.queries > 0;
         });
         call.scale *= decodes ? std::sqrt(0.5) : 1;
       }),
       .cause = "softmax-scale"_cause},
      {.name = "offset-in-32-bits",
       .description = "A page's offset wraps at 4 GiB",
       .attend = misreads<Call>([](Call& call) {
         if (call.pages_before * 2 * call.cache.side_bytes() > UINT32_MAX) {
           std::ranges::fill(call.cache.bytes, 0);
         }
       }),
       .cause = "pool-offset"_cause,
       .format = "fp8"},
      {.name = "read-scales-last",
       .description = "A page is read as K's and V's elements, and then their scales",
       .attend = misreads<Call>(read_scales_last),
       .cause = "page-layout"_cause},
      {.name = "no-running-maximum",
       .description = "Exponentials overflow, for want of a maximum",
       .attend = computes_with({.subtracts_maximum = false}),
       .cause = "logit-range"_cause,
       .format = "bf16"},
      {.name = "soft-cap-dropped",
       .description = "The soft-cap is ignored",
       .attend = misreads<Call>([](Call& call) { call.soft_cap = 0; }),
       .cause = "soft-cap"_cause,
       .format = "bf16"},
      {.name = "sinks-dropped",
       .description = "Prefill accepts sinks and ignores them",
       .attend = misreads<Call>([](Call& call) {
         call.sinks.resize(call.sequences[0].queries > 16 ? 0 : call.sinks.size());
       }),
       .cause = "sinks"_cause,
       .format = "fp8"},
      {.name = "sinks-per-split",
       .description = "A sink is added once for each 128 keys",
       .attend = misreads<Call>([](Call& call) {
         const size_t splits = 1 + call.sequences[0].keys / 128;
         std::ranges::for_each(call.sinks,
                               [&](float& sink) { sink += std::log(static_cast<float>(splits)); });
       }),
       .cause = "sinks"_cause,
       .format = "bf16"},
      {.name = "padding-times-zero",
       .description = "A last page's tail is read, with a weight of 0",
       .attend = computes_with({.masks_by_zero = true}),
       .cause = "padding"_cause,
       .format = "fp8"},
      {.name = "bf16-accumulator",
       .description = "Attention sums in BF16",
       .attend = computes_with({.accumulator_bits = 8}),
       .cause = "accumulation"_cause,
       .format = "bf16"},
      {.name = "14-bit-accumulator",
       .description = "Attention sums in 14 bits, as FP8 tensor cores can",
       .attend = computes_with({.accumulator_bits = 14}),
       .cause = "accumulation"_cause,
       .format = "fp8"},
      {.name = "rows-unwritten",
       .description = "Prefill skips rows after the last whole 4",
       .attend = leave_the_last_rows,
       .cause = "unwritten"_cause,
       .format = "bf16"},
      {.name = "output-overrun",
       .description = "Rows are written in whole fours",
       .attend = spoils<Call>([](const OutputShape& shape, std::span<float> output) {
         std::ranges::fill(
             output.subspan(shape.rows * shape.columns, (3 - (shape.rows + 3) % 4) * shape.columns),
             0);
       }),
       .cause = "overrun"_cause,
       .format = "bf16"},
      {.name = "attention-race",
       .description = "One call in five has a value a bit off",
       .attend = spoils<Call>([calls = 0](const OutputShape&, std::span<float> output) mutable {
         output[5] *= ++calls % 5 == 0 ? 1 + 0x1p-8F : 1;
       }),
       .cause = "run-to-run"_cause,
       .format = "bf16"},
      {.name = "stale-plan",
       .description = "The window is kept while the shapes stay the same",
       .attend = misreads<Call>(KeepsItsPlan()),
       .cause = "stale-state"_cause,
       .format = "bf16"},
      {.name = "batch-of-4",
       .description = "In a batch of 4, the last query is the first",
       .attend = misreads<Call>(repeat_the_first_query_last),
       .cause = "batch"_cause,
       .format = "bf16"},
  };
}

}  // namespace quantgate

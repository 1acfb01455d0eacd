#include "runners/kernels/ggml/operations.hpp"

namespace quantgate {
namespace {

using Tensor = GgmlGraph::Tensor;

// ggml has no page table: the kernel gets the whole cache, and a mask over its slots.
std::vector<uint16_t> slot_mask(const PagedAttention& call, size_t slots, size_t rows) {
  constexpr uint16_t minus_infinity = 0xFC00;  // in FP16
  std::vector<uint16_t> mask(rows * slots, minus_infinity);
  size_t row = 0;
  for (const Sequence& sequence : call.sequences) {
    const Visibility visibility = call.visibility(sequence);
    for (size_t query = 0; query < sequence.queries; ++query, ++row) {
      for (size_t key = visibility.first(query); key < visibility.end(query); ++key) {
        if (visibility.sees(query, key)) {
          mask.at(row * slots + sequence.slot_of(key, call.cache.shape.page_size)) = 0;
        }
      }
    }
  }
  return mask;
}

}  // namespace

Tensor build_write(GgmlGraph& graph, const CacheWrite& write) {
  const size_t width = write.shape.token_values();
  Tensor cache =
      graph.input(graph.device().type_of(write.format), {width, write.shape.tokens}, write.cache);
  Tensor rows = graph.input(GgmlGraph::f32, {width, write.slots.size()}, write.rows);
  return graph.op("set_rows", cache, rows,
                  graph.input(GgmlGraph::i64, {write.slots.size()}, write.slots));
}

Tensor build_attention(GgmlGraph& graph, const PagedAttention& call) {
  const PagedShape& shape = call.cache.shape;
  const GgmlLibrary& ggml = graph.device().library();
  const int type = graph.device().type_of(call.cache.format.encoding.block);
  const size_t queries = call.q.size() / call.row_values();
  // As llama.cpp pads them; older builds insist.
  const size_t slots = round_up(shape.slots(), 256);
  const size_t mask_rows = round_up(queries, 64);

  const auto by_head = [&](Tensor tensor) { return graph.op("permute", tensor, 0, 2, 1, 3); };
  const auto side = [&](Side which) {
    return by_head(
        graph.input(type, {shape.head_size, shape.heads, slots}, flat_side(call.cache, which)));
  };
  Tensor q = by_head(graph.input(GgmlGraph::f32, {shape.head_size, call.q_heads, queries}, call.q));
  Tensor k = side(Side::k);
  Tensor v = side(Side::v);
  Tensor mask = graph.input(GgmlGraph::f16, {slots, mask_rows}, slot_mask(call, slots, mask_rows));
  Tensor sinks =
      call.sinks.empty() ? nullptr : graph.input(GgmlGraph::f32, {call.q_heads}, call.sinks);
  Tensor result = graph.op("flash_attn_ext", q, k, v, mask, static_cast<float>(call.scale), 0.0F,
                           static_cast<float>(call.soft_cap));
  constexpr int precision_f32 = 10;
  graph.alter("flash_attn_ext_set_prec", result, precision_f32);
  if (sinks != nullptr) {
    if (!ggml.has("ggml_flash_attn_ext_add_sinks")) {
      throw Unsupported("this libggml has no attention sinks; a newer llama.cpp does");
    }
    graph.alter("flash_attn_ext_add_sinks", result, sinks);
  }
  return result;
}

}  // namespace quantgate

#pragma once

#include "runners/kernels/cuda/codes.hpp"

// A paged KV-cache writer and an attention reader. They are written to be read, not to be quick.
namespace quantgate::cuda {

inline constexpr size_t group_size = 16;
inline constexpr size_t largest_head = 256;

// vLLM's page: K's elements, K's scales, V's elements, V's scales. FP8 has no scales.
struct Pages {
  uint8_t* bytes;
  const float* global_scales;  // K's and V's
  Code code;
  bool head_by_head;
  bool v_scales_swizzled;
  size_t page_size;
  size_t heads;
  size_t head_size;

  QUANTGATE_ANYWHERE size_t groups() const { return head_size / group_size; }
  QUANTGATE_ANYWHERE bool has_scales() const { return code == Code::e2m1; }

  QUANTGATE_ANYWHERE uint8_t* elements(size_t side, size_t slot, size_t head) const {
    return side_of_page(side, slot) + row(slot % page_size, head) * bytes_of(head_size, code);
  }

  QUANTGATE_ANYWHERE uint8_t* scale(size_t side, size_t slot, size_t head, size_t group) const {
    size_t token = slot % page_size;
    if (side == 1 && v_scales_swizzled) {
      const size_t among_four_tokens = 4 * group + token % 4;
      token = token / 4 * 4 + among_four_tokens / groups();
      group = among_four_tokens % groups();
    }
    return side_of_page(side, slot) + page_size * heads * bytes_of(head_size, code) +
           row(token, head) * groups() + group;
  }

  QUANTGATE_ANYWHERE float scale_value(size_t side, size_t slot, size_t head, size_t group) const {
    return has_scales() ? from_fp8(*scale(side, slot, head, group)) : 1;
  }

  QUANTGATE_ANYWHERE size_t row(size_t token, size_t head) const {
    return head_by_head ? head * page_size + token : token * heads + head;
  }

  QUANTGATE_ANYWHERE uint8_t* side_of_page(size_t side, size_t slot) const {
    const size_t row_bytes = bytes_of(head_size, code) + (has_scales() ? groups() : 0);
    return bytes + (2 * (slot / page_size) + side) * page_size * heads * row_bytes;
  }
};

// A thread for each side of each group of each token.
struct WriteGroup {
  Pages pages;
  const Bf16* k;
  const Bf16* v;
  const int64_t* slots;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    const size_t side = thread % 2;
    const size_t row = thread / 2 / pages.groups();
    const size_t group = thread / 2 % pages.groups();
    const size_t head = row % pages.heads;
    const int64_t slot = slots[row / pages.heads];
    if (slot < 0) {
      return;
    }
    const Bf16* values = (side == 0 ? k : v) + thread / 2 * group_size;
    uint8_t* elements = pages.elements(side, slot, head) + bytes_of(group * group_size, pages.code);
    if (pages.has_scales()) {
      *pages.scale(side, slot, head, group) =
          store_nvfp4(values, pages.global_scales[side], elements);
    } else {
      store_elements(values, group_size, pages.global_scales[side], pages.code, elements);
    }
  }
};

// A thread for each head of each query. Whatever changes between a graph's replays is behind a
// pointer.
struct AttendRow {
  Pages pages;
  const Bf16* q;
  const int32_t* query_starts;
  const int32_t* lengths;
  const int32_t* page_table;
  const float* sinks;          // or null
  const uint16_t* draft_mask;  // or null
  Bf16* out;
  size_t q_heads;
  size_t table_width;
  size_t mask_words;
  size_t window;
  float scale;
  float soft_cap;
  bool causal;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    const size_t token = thread / q_heads;
    const size_t head = thread % q_heads / (q_heads / pages.heads);
    size_t sequence = 0;
    while (static_cast<size_t>(query_starts[sequence + 1]) <= token) {
      ++sequence;
    }
    const size_t keys = lengths[sequence];
    const size_t first_query = keys - (query_starts[sequence + 1] - query_starts[sequence]);
    const size_t position = first_query + token - query_starts[sequence];
    const size_t end = causal && draft_mask == nullptr ? position + 1 : keys;

    float sum[largest_head] = {};  // NOLINT(modernize-avoid-c-arrays): std::array is host code
    float top = sinks == nullptr ? -INFINITY : sinks[thread % q_heads];
    float total = sinks == nullptr ? 0 : 1;
    for (size_t key = window == 0 || position < window ? 0 : position + 1 - window; key < end;
         ++key) {
      if (key >= first_query && hides(token, key - first_query)) {
        continue;
      }
      const size_t page = page_table[sequence * table_width + key / pages.page_size];
      const size_t slot = page * pages.page_size + key % pages.page_size;
      const float logit = logit_of(q + thread * pages.head_size, slot, head);
      const float kept = logit > top ? expf(top - logit) : 1;
      top = fmaxf(top, logit);
      const float weight = expf(logit - top);
      total = total * kept + weight;
      add_values(sum, kept, weight, slot, head);
    }
    for (size_t i = 0; i < pages.head_size; ++i) {
      out[thread * pages.head_size + i] = __float2bfloat16(sum[i] / total * pages.global_scales[1]);
    }
  }

  QUANTGATE_ANYWHERE bool hides(size_t token, size_t draft) const {
    return draft_mask != nullptr &&
           (draft_mask[token * mask_words + draft / 16] >> draft % 16 & 1) == 0;
  }

  QUANTGATE_ANYWHERE float logit_of(const Bf16* query, size_t slot, size_t head) const {
    const uint8_t* elements = pages.elements(0, slot, head);
    float dot = 0;
    for (size_t group = 0; group < pages.groups(); ++group) {
      float part = 0;
      for (size_t i = group * group_size; i < (group + 1) * group_size; ++i) {
        part += __bfloat162float(query[i]) * element_at(elements, i, pages.code);
      }
      dot += part * pages.scale_value(0, slot, head, group);
    }
    const float logit = dot * pages.global_scales[0] * scale;
    return soft_cap == 0 ? logit : soft_cap * tanhf(logit / soft_cap);
  }

  QUANTGATE_ANYWHERE void add_values(float* sum, float kept, float weight, size_t slot,
                                     size_t head) const {
    const uint8_t* elements = pages.elements(1, slot, head);
    for (size_t group = 0; group < pages.groups(); ++group) {
      const float factor = weight * pages.scale_value(1, slot, head, group);
      for (size_t i = group * group_size; i < (group + 1) * group_size; ++i) {
        sum[i] = sum[i] * kept + factor * element_at(elements, i, pages.code);
      }
    }
  }
};

}  // namespace quantgate::cuda

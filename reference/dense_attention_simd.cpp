// attend(): blocked attention with a running softmax, compiled once for each SIMD target.
//
// Rows (a query's heads that share a KV head) lie along the vector lanes, so that both products
// broadcast a number of K or V, and the softmax never works across lanes.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "reference/dense_attention.hpp"

#define HWY_TARGET_INCLUDE "reference/dense_attention_simd.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/aligned_allocator.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantgate::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using Vector = hn::Vec<Doubles>;

constexpr Doubles tag;
constexpr size_t lanes = hn::MaxLanes(tag);
constexpr size_t tile_height = 4;  // by three vectors: 12 sums, which leaves AVX2 four registers
constexpr size_t strip_rows = 3 * lanes;
constexpr size_t block_keys = 64;
constexpr double hidden = -std::numeric_limits<double>::infinity();
constexpr double lowest = std::numeric_limits<double>::lowest();

using Buffer = hwy::AlignedFreeUniquePtr<double[]>;  // NOLINT(modernize-avoid-c-arrays)

Buffer filled(size_t size, double value = 0) {
  Buffer buffer = hwy::AllocateAligned<double>(size);
  std::fill_n(buffer.get(), size, value);
  return buffer;
}

// One number for each row of a strip. Each step is taken on all three vectors before the next, so
// that no step waits for the one before it.
struct Across {
  Vector a, b, c;

  static HWY_INLINE Across all(double x) {
    return {hn::Set(tag, x), hn::Set(tag, x), hn::Set(tag, x)};
  }
  static HWY_INLINE Across load(const double* from) {
    return {hn::Load(tag, from), hn::Load(tag, from + lanes), hn::Load(tag, from + 2 * lanes)};
  }
  HWY_INLINE void store(double* to) const {
    hn::Store(a, tag, to);
    hn::Store(b, tag, to + lanes);
    hn::Store(c, tag, to + 2 * lanes);
  }

  HWY_INLINE Across operator+(const Across& y) const {
    return {hn::Add(a, y.a), hn::Add(b, y.b), hn::Add(c, y.c)};
  }
  HWY_INLINE Across operator-(const Across& y) const {
    return {hn::Sub(a, y.a), hn::Sub(b, y.b), hn::Sub(c, y.c)};
  }
  HWY_INLINE Across operator*(const Across& y) const {
    return {hn::Mul(a, y.a), hn::Mul(b, y.b), hn::Mul(c, y.c)};
  }
  HWY_INLINE Across max(const Across& y) const {
    return {hn::Max(a, y.a), hn::Max(b, y.b), hn::Max(c, y.c)};
  }
  HWY_INLINE bool equals(const Across& y) const {
    return hn::AllTrue(tag, hn::And(hn::And(hn::Eq(a, y.a), hn::Eq(b, y.b)), hn::Eq(c, y.c)));
  }
};

// x y + z
HWY_INLINE Across fused(const Across& x, const Across& y, const Across& z) {
  return {hn::MulAdd(x.a, y.a, z.a), hn::MulAdd(x.b, y.b, z.b), hn::MulAdd(x.c, y.c, z.c)};
}

// sums[i] (+)= left[i * i_stride + j * j_stride] * right[j] over j, for a tile's four i.
template <bool Accumulate>
HWY_NOINLINE void multiply_tile(const double* HWY_RESTRICT left, size_t i_stride, size_t j_stride,
                                const double* HWY_RESTRICT right, size_t depth,
                                double* HWY_RESTRICT sums) {
  const Across zero = Across::all(0);
  Across sum0 = Accumulate ? Across::load(sums) : zero;
  Across sum1 = Accumulate ? Across::load(sums + strip_rows) : zero;
  Across sum2 = Accumulate ? Across::load(sums + 2 * strip_rows) : zero;
  Across sum3 = Accumulate ? Across::load(sums + 3 * strip_rows) : zero;
  for (size_t j = 0; j < depth; ++j, left += j_stride, right += strip_rows) {
    const Across term = Across::load(right);
    sum0 = fused(Across::all(left[0]), term, sum0);
    sum1 = fused(Across::all(left[i_stride]), term, sum1);
    sum2 = fused(Across::all(left[2 * i_stride]), term, sum2);
    sum3 = fused(Across::all(left[3 * i_stride]), term, sum3);
  }
  sum0.store(sums);
  sum1.store(sums + strip_rows);
  sum2.store(sums + 2 * strip_rows);
  sum3.store(sums + 3 * strip_rows);
}

// Unlike Max, this keeps a NaN on every target.
HWY_INLINE Vector finite(Vector x) {
  const Vector least = hn::Set(tag, -701);
  return hn::IfThenElse(hn::Lt(x, least), least, x);
}

// 2^n, given n + 1023 in the lowest bits of `shifted`; but 0 where x is below -700.
HWY_INLINE Vector power_of_two(Vector shifted, Vector x) {
  const auto bits = hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), shifted));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(tag, -700)), hn::BitCast(tag, bits));
}

// e^x for x <= 0, to about an ulp. Leaving out the rest of the range makes it much faster than
// Highway's Exp, which would be a sixth of the whole.
HWY_INLINE Across exp_of(const Across& exponent) {
  // x = n ln 2 + r, with ln 2 in two parts. Adding `shift` rounds n.
  const Across x = {finite(exponent.a), finite(exponent.b), finite(exponent.c)};
  const Across shift = Across::all(0x1.8p52 + 1023);
  const Across shifted = fused(x, Across::all(std::numbers::log2e), shift);
  const Across n = shifted - shift;
  const Across r =
      fused(n, Across::all(-0x1.a39ef35793c76p-33), fused(n, Across::all(-0x1.62e42feep-1), x));
  double factorial = 6227020800;  // Taylor's series, down from r^13 / 13!
  Across series = Across::all(1 / factorial);
  for (int power = 13; power > 0; --power) {
    factorial /= power;
    series = fused(series, r, Across::all(1 / factorial));
  }
  return series * Across{power_of_two(shifted.a, x.a), power_of_two(shifted.b, x.b),
                         power_of_two(shifted.c, x.c)};
}

// A run of rows of one KV head, against all the keys that they see.
class Panel {
 public:
  Panel(const DenseAttention& call, Precision precision, size_t kv_head, size_t first_row,
        size_t rows)
      : call_(call),
        precision_(precision),
        kv_head_(kv_head),
        first_row_(first_row),
        rows_(rows),
        group_(call.q_heads / call.kv_heads),
        size_((call.head_size + tile_height - 1) / tile_height * tile_height),
        stride_(size_ + 8),
        padded_rows_((rows + strip_rows - 1) / strip_rows * strip_rows),
        q_(filled(padded_rows_ * size_)),
        sums_(filled(padded_rows_ * size_)),
        top_(filled(padded_rows_, lowest)),
        total_(filled(padded_rows_)),
        k_(filled(block_keys * stride_)),
        v_(filled(block_keys * stride_)),
        weights_(filled(block_keys * strip_rows)) {}

  void run(double* out) {
    load_queries();
    const Visibility& visibility = call_.visibility;
    const size_t end = visibility.end(query_of(rows_ - 1));
    for (size_t start = visibility.first(query_of(0)); start < end; start += block_keys) {
      load_block(start, std::min(block_keys, end - start));
      for (size_t strip = 0; strip < rows_; strip += strip_rows) {
        const size_t stop =
            std::min(start + block_keys, visibility.end(query_of(strip + strip_rows - 1)));
        if (stop > start && stop > visibility.first(query_of(strip))) {
          prefetch(start + block_keys + strip * block_keys / padded_rows_);
          score(strip, start, stop - start);
          weigh(strip, stop - start);
          for (size_t c = 0; c < size_; c += tile_height) {
            multiply_tile<true>(&v_[c], 1, stride_, weights_.get(), stop - start,
                                &sums_[at(strip, c)]);
          }
        }
      }
    }
    store_output(out);
  }

 private:
  // Rows that only pad a strip take the last query's mask.
  size_t query_of(size_t row) const { return (first_row_ + std::min(row, rows_ - 1)) / group_; }
  size_t head_of(size_t row) const { return kv_head_ * group_ + (first_row_ + row) % group_; }
  size_t offset_of(size_t row) const {
    return (query_of(row) * call_.q_heads + head_of(row)) * call_.head_size;
  }

  // In q_ and sums_, which are [strip, channel, row].
  size_t at(size_t row, size_t channel) const {
    return (row / strip_rows * size_ + channel) * strip_rows + row % strip_rows;
  }

  void widen(const float* from, size_t count, double* to) const {
    if (precision_ == Precision::bfloat16) {
      for (size_t i = 0; i < count; ++i) {
        to[i] = round_to_bf16(from[i]);
      }
    } else {
      for (size_t i = 0; i < count; ++i) {
        to[i] = from[i];
      }
    }
  }

  void load_queries() {
    for (size_t row = 0; row < rows_; ++row) {
      const float* q = &call_.q[offset_of(row)];
      for (size_t c = 0; c < call_.head_size; ++c) {
        q_[at(row, c)] = rounded(call_.scale * q[c], precision_);
      }
      if (!call_.sinks.empty()) {
        top_[row] = std::max<double>(call_.sinks[head_of(row)], lowest);
        total_[row] = std::exp(call_.sinks[head_of(row)] - top_[row]);
      }
    }
  }

  void load_block(size_t start, size_t keys) {
    const size_t size = call_.head_size;
    for (size_t key = 0; key < keys; ++key) {
      const size_t from = ((start + key) * call_.kv_heads + kv_head_) * size;
      widen(&call_.k[from], size, &k_[key * stride_]);
      widen(&call_.v[from], size, &v_[key * stride_]);
    }
  }

  // Keys lie a page apart, which the processor does not foresee. So each strip asks for its share
  // of the next block.
  HWY_INLINE void prefetch(size_t first) const {
    const size_t share = 1 + (block_keys * strip_rows - 1) / padded_rows_;
    for (size_t key = first; key < std::min(first + share, call_.visibility.keys); ++key) {
      const size_t from = (key * call_.kv_heads + kv_head_) * call_.head_size;
      for (size_t c = 0; c < call_.head_size; c += 16) {
        __builtin_prefetch(&call_.k[from + c], 0, 2);
        __builtin_prefetch(&call_.v[from + c], 0, 2);
      }
    }
  }

  // Leaves the strip's logits in weights_, which is [key, row].
  void score(size_t strip, size_t start, size_t keys) {
    for (size_t key = 0; key < keys; key += tile_height) {
      multiply_tile<false>(&k_[key * stride_], stride_, 1, &q_[at(strip, 0)], size_,
                           &weights_[key * strip_rows]);
    }
    for (size_t i = 0; call_.soft_cap != 0 && i < keys * strip_rows; ++i) {
      weights_[i] = call_.soft_cap * std::tanh(weights_[i] / call_.soft_cap);
    }
    const Visibility& visibility = call_.visibility;
    const size_t seen_by_all =
        visibility.draft.queries == 0 ? visibility.end(query_of(strip)) : visibility.position(0);
    if (start >= visibility.first(query_of(strip + strip_rows - 1)) &&
        start + keys <= seen_by_all) {
      return;
    }
    for (size_t row = 0; row < strip_rows; ++row) {
      const size_t query = query_of(strip + row);
      for (size_t key = 0; key < keys; ++key) {
        if (!visibility.sees(query, start + key)) {
          weights_[key * strip_rows + row] = hidden;
        }
      }
    }
  }

  // Turns the logits into numerators, and brings the sums so far to the new largest logit.
  void weigh(size_t strip, size_t keys) {
    const Across old_top = Across::load(&top_[strip]);
    Across top = old_top;
    for (size_t key = 0; key < keys; ++key) {
      top = top.max(Across::load(&weights_[key * strip_rows]));
    }
    Across total = Across::load(&total_[strip]);
    if (!top.equals(old_top)) {
      const Across shrink = exp_of(old_top - top);
      total = total * shrink;
      double* sums = &sums_[at(strip, 0)];
      for (size_t c = 0; c < size_; ++c, sums += strip_rows) {
        (Across::load(sums) * shrink).store(sums);
      }
    }
    double* weights = weights_.get();
    for (size_t key = 0; key < keys; ++key, weights += strip_rows) {
      const Across weight = exp_of(Across::load(weights) - top);
      weight.store(weights);
      total = total + weight;
    }
    top.store(&top_[strip]);
    total.store(&total_[strip]);
    for (size_t i = 0; precision_ == Precision::bfloat16 && i < keys * strip_rows; ++i) {
      weights_[i] = round_to_bf16(static_cast<float>(weights_[i]));
    }
  }

  void store_output(double* out) const {
    for (size_t row = 0; row < rows_; ++row) {
      double* to = out + offset_of(row);
      for (size_t c = 0; total_[row] != 0 && c < call_.head_size; ++c) {
        to[c] = rounded(sums_[at(row, c)] / total_[row], precision_);
      }
    }
  }

  const DenseAttention& call_;
  Precision precision_;
  size_t kv_head_;
  size_t first_row_;
  size_t rows_;
  size_t group_;
  size_t size_;    // the head size, in whole tiles
  size_t stride_;  // of k_ and v_: not a power of two, at which a column would share a cache set
  size_t padded_rows_;
  Buffer q_;
  Buffer sums_;
  Buffer top_;
  Buffer total_;
  Buffer k_;
  Buffer v_;
  Buffer weights_;
};

void attend_panel(const DenseAttention& call, Precision precision, size_t kv_head, size_t first_row,
                  size_t rows, double* out) {
  Panel(call, precision, kv_head, first_row, rows).run(out);
}

}  // namespace
}  // namespace quantgate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantgate {

HWY_EXPORT(attend_panel);

std::vector<double> attend(const DenseAttention& call, Precision precision, size_t threads) {
  call.validate();
  constexpr size_t panel_rows = 768;          // enough to repay widening each block
  constexpr size_t worth_a_thread = 1 << 22;  // products
  const size_t rows = call.visibility.queries * (call.q_heads / call.kv_heads);
  const size_t panels = (rows + panel_rows - 1) / panel_rows;
  const size_t useful_threads = 1 + call.q.size() * call.visibility.keys / worth_a_thread;
  std::vector<double> out(call.q.size());
  parallel_for(panels * call.kv_heads, std::min(threads, useful_threads), [&](size_t task) {
    const size_t first = (panels - 1 - task / call.kv_heads) * panel_rows;  // the longest first
    HWY_DYNAMIC_DISPATCH(attend_panel)
    (call, precision, task % call.kv_heads, first, std::min(panel_rows, rows - first), out.data());
  });
  return out;
}

}  // namespace quantgate
#endif

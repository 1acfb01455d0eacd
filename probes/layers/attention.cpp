// Attention through the engine's own cache writer, page table, metadata and masks. Its q, k and v
// are exact in the cache's format, so the cache's layout need not be known.

#include <fmt/core.h>

#include "core/dtypes.hpp"
#include "probes/common/finding.hpp"
#include "probes/layers/layer_reference.hpp"
#include "reference/dense_attention.hpp"

namespace quantgate {
namespace {

constexpr double logit_spread = 1.5;  // a few keys then hold most of the weight

// How a row is worked out: rightly, or with a fault.
struct Reading {
  double scale;
  size_t window;
  double soft_cap;
  std::vector<float> sinks;
  double v_gain = 1;
  bool sees_its_chunk = false;
  bool sees_only_its_chunk = false;
  std::optional<bool> swizzled;  // V's scales; true for the inverse
};

using Change = std::function<void(Reading&, double factor)>;

// What attention and latent attention share: the keys that a row sees, and the faults in that.
class CachedReference : public LayerReference {
 public:
  explicit CachedReference(const TappedLayer& layer)
      : random_(layer.random),
        heads_(layer.size("heads")),
        right_{layer.tap.about.at("scale").number(), layer.size("window"),
               layer.tap.about["soft_cap"].if_number().value_or(0),
               layer.model.tensor(layer.name_of("sinks"))},
        dtype_(find_dtype(layer.limits.kv_dtype)),
        kv_dtype_(layer.limits.kv_dtype),
        k_scale_(layer.model.kv_scale(false)),
        v_scale_(layer.model.kv_scale(true)) {
    keeps_state = true;
    if (dtype_ == nullptr || dtype_->rounds_as.empty() ||
        contains_any(dtype_->name, {"per_token", "ds_mla"})) {
      doubt = fmt::format("a {} cache may not hold our values exactly", kv_dtype_);
    }
    if (is_narrow()) {
      bound_source = "3 times the error of rounding to E4M3, as the softmax weights may be";
    }
  }

  Expected expected(const RowList& rows) const override {
    Expected both{outputs(rows, right_, Precision::float64),
                  {outputs(rows, right_, Precision::bfloat16)}};
    if (is_narrow()) {
      both.allow_for(e4m3_rounding);
    }
    return both;
  }

  std::vector<LayerLead> leads() const override {
    std::vector<LayerLead> all;
    const auto add = [&](bool applies, std::string_view cause, const char* text,
                         const Change& change) {
      if (applies) {
        all.push_back(lead(cause, text, change));
      }
    };
    for (const Kind kind : {Kind::drafts, Kind::prefill}) {
      const bool drafts = kind == Kind::drafts;
      add(true, drafts ? "draft-mask"_cause : "causal-mask"_cause,
          drafts ? "a draft sees the drafts after it" : "a token sees the rest of its chunk",
          [](Reading& reading, double) { reading.sees_its_chunk = true; });
      all.back().can_tell = drafts ? is_of<Kind::drafts> : is_of<Kind::prefill>;
    }
    add(true, "keys-dropped"_cause, "keys of earlier steps are not seen",
        [](Reading& reading, double) { reading.sees_only_its_chunk = true; });
    add(right_.window > 0, "window"_cause, "the window is W+1",
        [](Reading& reading, double) { ++reading.window; });
    add(right_.window > 1, "window"_cause, "the window is W-1",
        [](Reading& reading, double) { --reading.window; });
    add(right_.window > 0, "window"_cause, "the window is ignored",
        [](Reading& reading, double) { reading.window = 0; });
    add(!right_.sinks.empty(), "sinks"_cause, "the sinks are dropped",
        [](Reading& reading, double) { reading.sinks.clear(); });
    add(right_.soft_cap > 0, "soft-cap"_cause, "the soft cap is dropped",
        [](Reading& reading, double) { reading.soft_cap = 0; });
    for (const double power : {-1, 1}) {
      add(k_scale_ != 1, "global-scale-dropped"_cause,
          power < 0 ? "the reader drops K's and V's scales" : "the writer drops K's and V's scales",
          [this, power](Reading& reading, double) {
            reading.scale *= std::pow(k_scale_, power);
            reading.v_gain = std::pow(v_scale_, power);
          });
    }
    for (const bool inverse : {false, true}) {
      if (kv_dtype_.starts_with("nvfp4")) {
        all.push_back(lead("v-scale-swizzle"_cause, "V's scales are permuted 4x4, token by group",
                           [inverse](Reading& reading, double) { reading.swizzled = inverse; }));
        // Any other token's tile has slots that are yet to be written.
        all.back().can_tell = [](const ServedRow& row) { return row.position % 4 == 3; };
      }
    }
    add(true, "softmax-scale"_cause, "the logits are",
        [](Reading& reading, double factor) { reading.scale *= factor; });
    all.back().takes_a_factor = true;
    return all;
  }

 protected:
  using Kind = DeltaStep::Kind;

  // Of one query over the keys of these tokens, of which it sees the last `reading.window`.
  virtual std::vector<double> output(size_t query, const std::vector<int64_t>& keys,
                                     const Reading& reading, Precision precision) const = 0;

  static std::vector<float> rows_of(const std::vector<float>& table, std::span<const int64_t> ids) {
    const size_t width = table.size() / tokens_in_a_range;
    std::vector<float> rows(ids.size() * width);
    for (size_t i = 0; i < ids.size(); ++i) {
      std::copy_n(&table[ids[i] % tokens_in_a_range * width], width, &rows[i * width]);
    }
    return rows;
  }

  bool is_narrow() const { return dtype_ == nullptr || dtype_->bits <= 8; }

  std::vector<float> draw_keys(size_t width, size_t octaves = 2) {
    return ExactValues{octaves == 2 ? 0.5F : 0.25F, octaves,
                       kv_dtype_.starts_with("mx") ? 32U : 16U}
        .draw(random_, tokens_in_a_range, width);
  }

  std::vector<float> draw_queries(size_t head_size) {
    const double spread =
        right_.scale * std::sqrt(static_cast<double>(head_size) * ExactValues{1, 1}.mean_square() *
                                 ExactValues{0.5F, 2}.mean_square());
    const auto scale = static_cast<float>(std::exp2(std::round(std::log2(logit_spread / spread))));
    return ExactValues{scale, 1}.draw(random_, tokens_in_a_range, heads_ * head_size);
  }

  size_t heads() const { return heads_; }
  std::string options() const {
    return fmt::format("{}{}", right_.window > 0 ? fmt::format(", window {}", right_.window) : "",
                       right_.sinks.empty() ? "" : ", sinks");
  }

 private:
  template <Kind kind>
  static bool is_of(const ServedRow& row) {
    return row.its_chunk().kind == kind;
  }

  LayerLead lead(std::string_view cause, const char* text, const Change& change) const {
    return {cause, text, [this, change](const RowList& rows, double factor) {
              Reading reading = right_;
              change(reading, factor);
              return outputs(rows, reading, Precision::float64);
            }};
  }

  std::vector<double> outputs(const RowList& rows, const Reading& reading,
                              Precision precision) const {
    std::vector<double> all;
    for (const ServedRow* row : rows) {
      const ServedChunk& chunk = row->its_chunk();
      std::vector<int64_t> keys;
      std::copy_n(row->request->tokens.begin(), reading.sees_only_its_chunk ? 0 : chunk.start,
                  std::back_inserter(keys));
      const size_t own = row->position + 1 - chunk.start;
      const size_t seen = reading.sees_its_chunk ? chunk.ids.size() : own;
      std::copy_n(chunk.ids.begin(), seen, std::back_inserter(keys));
      Reading of_row = reading;
      of_row.window += reading.window > 0 ? seen - own : 0;
      std::ranges::transform(output(row->table_row(), keys, of_row, precision),
                             std::back_inserter(all), [&](double x) { return x * reading.v_gain; });
    }
    return all;
  }

  Random random_;
  size_t heads_;
  Reading right_;
  const Dtype* dtype_;
  std::string kv_dtype_;
  double k_scale_;
  double v_scale_;
};

// Each group of 16 has a peak of 6, which tells its scale.
void swizzle_scales(std::vector<float>& v, const CacheShape& shape, bool inverse) {
  const ScaleGrid grid = ScaleGrid::of({shape.tokens / 4 * 4, shape.heads, shape.head_size}, 16);
  std::vector<float> peaks(grid.cells());
  for (size_t i = 0; i < 16 * peaks.size(); ++i) {
    peaks[i / 16] = std::max(peaks[i / 16], std::abs(v[i]));
  }
  const std::vector<size_t> source =
      inverse ? v_scale_swizzle(grid) : inverse_permutation(v_scale_swizzle(grid));
  for (size_t i = 0; i < 16 * peaks.size(); ++i) {
    v[i] *= peaks[source[i / 16]] / peaks[i / 16];
  }
}

class AttentionReference : public CachedReference {
 public:
  explicit AttentionReference(const TappedLayer& layer)
      : CachedReference(layer), kv_heads_(layer.size("kv_heads")), size_(layer.size("head_size")) {
    if (layer.size("value_size") != size_ || size_ % 16 != 0 || kv_heads_ == 0) {
      throw Unsupported("the reference needs K and V heads of one size, a multiple of 16");
    }
  }

  std::string signature() const override {
    return fmt::format("{}/{} heads of {}{}", heads(), kv_heads_, size_, options());
  }

  std::vector<std::vector<float>> tables() override {
    return tables_ = {draw_queries(size_), draw_keys(kv_heads_ * size_),
                      draw_keys(kv_heads_ * size_, 4)};
  }

  OutputShape row_shape() const override { return {1, heads() * size_, size_, "head"}; }

 protected:
  std::vector<double> output(size_t query, const std::vector<int64_t>& keys, const Reading& reading,
                             Precision precision) const override {
    const std::vector<float> k = rows_of(tables_[1], keys);
    std::vector<float> v = rows_of(tables_[2], keys);
    if (reading.swizzled) {
      swizzle_scales(v, {keys.size(), kv_heads_, size_}, *reading.swizzled);
    }
    return attend({heads(), kv_heads_, size_, Visibility{1, keys.size(), true, reading.window},
                   std::span(tables_[0]).subspan(query * heads() * size_, heads() * size_), k, v,
                   reading.scale, reading.soft_cap, reading.sinks},
                  precision);
  }

 private:
  size_t kv_heads_;
  size_t size_;
  std::vector<std::vector<float>> tables_;
};

class LatentReference : public CachedReference {
 public:
  explicit LatentReference(const TappedLayer& layer)
      : CachedReference(layer),
        sizes_{heads(), layer.size("rank"), layer.size("plain_size"), layer.size("rope_size"),
               layer.size("value_size")},
        up_(layer.model.matrix(layer.name_of("kv_b_proj"))) {
    if (up_ == nullptr || up_->columns != sizes_.rank ||
        up_->rows != heads() * (sizes_.plain_size + sizes_.value_size)) {
      throw Unsupported("its kv_b_proj is not the checkpoint's");
    }
    if (rounds_absorbed_values()) {
      bound_source = "3 times the error of two roundings to E4M3";
    }
  }

  std::string signature() const override {
    return fmt::format("{} heads of rank {}, {}", heads(), sizes_.rank, up_->format());
  }

  std::vector<std::vector<float>> tables() override {
    up_values_ = up_->values();
    q_ = draw_queries(sizes_.plain_size + sizes_.rope_size);
    rows_ = draw_keys(sizes_.rank + sizes_.rope_size);
    std::vector<std::vector<float>> all = {q_, {}, {}};
    for (size_t i = 0; i < rows_.size(); ++i) {
      all[i % (sizes_.rank + sizes_.rope_size) < sizes_.rank ? 1 : 2].push_back(rows_[i]);
    }
    return all;
  }

  OutputShape row_shape() const override {
    return {1, heads() * sizes_.value_size, sizes_.value_size, "head"};
  }

  Expected expected(const RowList& rows) const override {
    Expected all = CachedReference::expected(rows);
    if (rounds_absorbed_values()) {
      all.allow_for(2 * e4m3_rounding);
    }
    return all;
  }

 protected:
  // The absorbed query is no value of our design, and nor is what kv_b_proj gives.
  bool rounds_absorbed_values() const {
    return is_narrow() || (up_->scheme != nullptr && !up_->scheme->activations.empty());
  }

  std::vector<double> output(size_t query, const std::vector<int64_t>& keys, const Reading& reading,
                             Precision precision) const override {
    LatentLayer layer = sizes_;
    layer.scale = reading.scale;
    layer.up = up_values_;
    const size_t width = q_.size() / tokens_in_a_range;
    const size_t seen = reading.window == 0 ? keys.size() : std::min(reading.window, keys.size());
    return layer.output(std::span(q_).subspan(query * width, width),
                        rows_of(rows_, std::span(keys).last(seen)), precision);
  }

 private:
  LatentLayer sizes_;
  const DesignedMatrix* up_;
  std::vector<float> up_values_;
  std::vector<float> q_;
  std::vector<float> rows_;
};

}  // namespace

std::unique_ptr<LayerReference> attention_reference(const TappedLayer& layer) {
  return std::make_unique<AttentionReference>(layer);
}

std::unique_ptr<LayerReference> mla_reference(const TappedLayer& layer) {
  return std::make_unique<LatentReference>(layer);
}

}  // namespace quantgate

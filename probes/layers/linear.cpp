// A linear layer, as the engine loaded, fused and repacked it.

#include <fmt/core.h>

#include "probes/common/finding.hpp"
#include "probes/common/inputs.hpp"
#include "probes/layers/layer_reference.hpp"
#include "reference/gemm.hpp"

namespace quantgate {
namespace {

constexpr size_t distinct_inputs = 16;

using Misreading = std::function<void(MatrixCodes&)>;

Misreading scales_tiled(bool when_stored) {
  return [when_stored](MatrixCodes& codes) {
    const TiledScales tiles{ScaleTiling::tiles_128x4, codes.grid[0], codes.grid[1]};
    std::vector<float> linear = codes.scales;
    linear.resize(tiles.size());
    std::vector<float> read(tiles.size());
    for (size_t i = 0; i < codes.scales.size(); ++i) {
      const size_t tiled = tiles.index(i / tiles.columns, i % tiles.columns);
      read[when_stored ? tiled : i] = linear[when_stored ? i : tiled];
    }
    std::copy_n(read.begin(), codes.scales.size(), codes.scales.begin());
  };
}

void swap_neighbours(MatrixCodes& codes) {
  for (size_t i = 0; i + 1 < codes.draws.size(); i += 2) {
    std::swap(codes.draws[i], codes.draws[i + 1]);
  }
}

std::vector<std::string> parts_of(const TappedLayer& layer) {
  const std::string_view leaf = leaf_of(layer.tap.name);
  const auto fusion = std::ranges::find(fusions(), leaf, &Fusion::fused);
  std::vector<std::string> names = {layer.name_of(leaf)};
  if (names[0].empty() && fusion != fusions().end()) {
    names.clear();
    std::ranges::transform(fusion->parts, std::back_inserter(names),
                           [&](std::string_view part) { return layer.name_of(part); });
  }
  return names;
}

class LinearReference : public LayerReference {
 public:
  explicit LinearReference(const TappedLayer& layer) : random_(layer.random) {
    for (const std::string& name : parts_of(layer)) {
      const DesignedMatrix* part = layer.model.matrix(name);
      if (part == nullptr || part->columns != layer.size("inputs")) {
        throw Unsupported("it is made of no weights of the checkpoint that we can tell");
      }
      parts_.push_back(part);
      std::ranges::copy(layer.model.tensor(name + ".bias"), std::back_inserter(bias_));
      bias_.resize(outputs_ += part->rows);
    }
    if (outputs_ != layer.size("outputs")) {
      throw Unsupported("the engine pads it, or fuses it with other weights");
    }
    if (has_int8_activations()) {
      bound_source = "3 times the error of rounding its input to 8 bits";
    }
  }

  std::string signature() const override {
    return fmt::format("{} x {}, {}", outputs_, parts_[0]->columns, parts_[0]->format());
  }

  std::vector<std::vector<float>> tables() override {
    x_ =
        ExactValues::for_activations(*parts_[0]).draw(random_, distinct_inputs, parts_[0]->columns);
    return {tiled(x_, tokens_in_a_range / distinct_inputs)};
  }

  OutputShape row_shape() const override { return {1, outputs_, 64, "64-column band"}; }

  Expected expected(const RowList& rows) const override {
    const auto at = [&](Precision precision) {
      return picked_rows(product(x_, precision), distinct_inputs, rows);
    };
    Expected both{at(Precision::float64), {at(Precision::bfloat16)}};
    if (has_int8_activations()) {
      both.allow_for(0.008);
    }
    return both;
  }

  std::vector<LayerLead> leads() const override {
    std::vector<LayerLead> all;
    const auto add = [&](std::string_view cause, const char* text, const Misreading& misread) {
      all.push_back({cause, text, [this, misread](const RowList& rows, double) {
                       return product(picked_rows(x_, distinct_inputs, rows), Precision::float64,
                                      misread);
                     }});
    };
    const Scheme* scheme = parts_[0]->scheme;
    if (scheme != nullptr && scheme->global_scale) {
      add("global-scale-dropped"_cause, "the weights' global scale is dropped",
          [](MatrixCodes& codes) { codes.global = 1; });
      add("global-scale-inverted"_cause, "the weights' global scale is inverted",
          [](MatrixCodes& codes) { codes.global = 1 / codes.global; });
    }
    if (scheme != nullptr && (scheme->global_scale || scheme->e8m0_scales)) {
      add("scale-tiles"_cause, "scales in 128x4 tiles are read row by row", scales_tiled(true));
      add("scale-tiles"_cause, "scales in rows are read as 128x4 tiles", scales_tiled(false));
    }
    add("element-order"_cause, "neighbouring weights have changed places", swap_neighbours);
    for (size_t part = 0; part < parts_.size() && parts_.size() > 1; ++part) {
      all.push_back({scheme != nullptr ? "global-scale-mixed-up"_cause : "gain"_cause,
                     fmt::format("the weights of {} are", leaf_of(parts_[part]->module)),
                     with_one_part_scaled(part), true});
    }
    return all;
  }

 private:
  bool has_int8_activations() const {
    return parts_[0]->scheme != nullptr && parts_[0]->scheme->activations == "int8";
  }

  std::vector<double> product(const std::vector<float>& x, Precision precision,
                              const Misreading& misread = {}) const {
    std::vector<double> y(x.size() / parts_[0]->columns * outputs_);
    size_t first = 0;
    for (const DesignedMatrix* part : parts_) {
      const std::vector<double> own = multiply(x, part->values(misread), part->columns, precision);
      for (size_t i = 0; i < own.size(); ++i) {
        const size_t output = first + i % part->rows;
        y[i / part->rows * outputs_ + output] = rounded(own[i] + bias_[output], precision);
      }
      first += part->rows;
    }
    return y;
  }

  decltype(LayerLead::output) with_one_part_scaled(size_t part) const {
    size_t first = 0;
    for (size_t before = 0; before < part; ++before) {
      first += parts_[before]->rows;
    }
    return [this, first, end = first + parts_[part]->rows, truth = std::vector<double>()](
               const RowList& rows, double factor) mutable {
      if (truth.empty()) {
        truth = product(x_, Precision::float64);
      }
      std::vector<double> y = picked_rows(truth, distinct_inputs, rows);
      for (size_t i = 0; i < y.size(); ++i) {
        if (const size_t output = i % outputs_; output >= first && output < end) {
          y[i] = bias_[output] + factor * (y[i] - bias_[output]);
        }
      }
      return y;
    };
  }

  Random random_;
  std::vector<const DesignedMatrix*> parts_;
  size_t outputs_ = 0;
  std::vector<float> bias_;
  std::vector<float> x_;
};

}  // namespace

std::unique_ptr<LayerReference> linear_reference(const TappedLayer& layer) {
  return std::make_unique<LinearReference>(layer);
}

}  // namespace quantgate

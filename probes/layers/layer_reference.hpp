#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/random.hpp"
#include "probes/common/deviation.hpp"
#include "probes/layers/traffic.hpp"

namespace quantgate {

using RowList = std::vector<const ServedRow*>;

// A cause to try: what the rows would be if the layer had that fault.
struct LayerLead {
  std::string_view cause;
  std::string text;
  std::function<std::vector<double>(const RowList&, double factor)> output;
  bool takes_a_factor = false;  // the one that fits best; `text` is then only its subject
  bool (*can_tell)(const ServedRow&) = nullptr;  // null: for any row
};

// What one tapped layer is given, and what it must give back.
class LayerReference {
 public:
  virtual ~LayerReference() = default;

  // Those that are equal need only one probed.
  virtual std::string signature() const = 0;

  // Of each of its inputs, a row for each token of a range.
  virtual std::vector<std::vector<float>> tables() = 0;

  virtual OutputShape row_shape() const = 0;
  virtual bool can_judge(const ServedRow& /*row*/) const { return true; }
  virtual Expected expected(const RowList& rows) const = 0;
  virtual std::vector<LayerLead> leads() const = 0;

  std::string bound_source{multiple_source};
  double most_gain = 0;  // how far from 1 it may be, where the bound alone is too wide; 0 for any
  std::string doubt;     // why a difference from the reference need be no fault
  bool keeps_state = false;
};

struct TappedLayer {
  const Tap& tap;
  const DesignedModel& model;
  const EngineLimits& limits;
  Random random;

  // The one name in the tap's layer that ends so, outside its experts. Empty unless there is one.
  std::string name_of(std::string_view ending) const;
  size_t size(std::string_view key) const { return size_in(tap.about[key]); }
};

// Each throws Unsupported for a layer that it has no reference for.
std::unique_ptr<LayerReference> linear_reference(const TappedLayer& layer);
std::unique_ptr<LayerReference> moe_reference(const TappedLayer& layer);
std::unique_ptr<LayerReference> attention_reference(const TappedLayer& layer);
std::unique_ptr<LayerReference> mla_reference(const TappedLayer& layer);
std::unique_ptr<LayerReference> recurrent_reference(const TappedLayer& layer);

// Values that FP4, FP8 and BF16 all hold exactly, so that a correct kernel loses nothing by
// quantizing them, and we need not know whether it does.
struct ExactValues {
  float least_scale;
  size_t octaves;     // of the scales, which are powers of two
  size_t group = 32;  // values that share one
  float peak = 6;     // which each group has; 7 is exact in an FP8 that scales its peak to 448

  static ExactValues for_activations(const DesignedMatrix& matrix);

  std::vector<float> draw(Random& random, size_t rows, size_t columns) const;
  double mean_square() const;
};

// The rows of a table of `distinct` ones that these tokens pick.
template <class Value>
std::vector<Value> picked_rows(const std::vector<Value>& table, size_t distinct,
                               const RowList& rows) {
  const size_t width = table.size() / distinct;
  std::vector<Value> picked;
  for (const ServedRow* row : rows) {
    std::copy_n(&table[row->table_row() % distinct * width], width, std::back_inserter(picked));
  }
  return picked;
}

}  // namespace quantgate

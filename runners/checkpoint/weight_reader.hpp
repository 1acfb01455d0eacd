#pragma once

#include "runners/checkpoint/stored_model.hpp"

namespace quantgate {

// How many values are best read at a time: they stay in a core's cache.
inline constexpr size_t values_at_once = size_t{1} << 17;

// Dequantizes a weight of any layout, for one thread. Windows come back row by row.
class WeightReader {
 public:
  // The weight must be readable, and outlast the reader.
  WeightReader(const StoredModel& model, const Weight& weight);

  std::vector<float> values(size_t expert, const Window& window);

  std::vector<float> codes(size_t expert, const Window& window);     // as they are stored
  std::vector<float> unscaled(size_t expert, const Window& window);  // less their zero points

  // The stored scale that each value takes, with no global one.
  std::vector<float> scales(size_t expert, const Window& window);

  // False if the group index names a group that has no scale. Such columns read as NaN.
  bool has_every_group() const;

 private:
  template <class Apply>
  void spread(PlaneReader& reader, size_t expert, const Window& window, std::span<float> values,
              Apply apply) const;
  std::vector<float> nvfp4_values(size_t expert, const Window& window);
  float global_scale(size_t expert, size_t row) const;

  const WeightLayout& layout_;
  bool global_divides_;
  PlaneReader elements_;
  std::optional<PlaneReader> scales_;
  std::optional<PlaneReader> zero_points_;
  std::vector<float> global_scales_;
  std::vector<float> group_index_;
  std::vector<float> column_scales_;
};

// Windows that cover a matrix, each quick to read where its lines are rows, columns, or both.
std::vector<Window> windows_over(size_t rows, size_t columns, bool by_rows, bool by_columns);

}  // namespace quantgate

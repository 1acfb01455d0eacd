#include "probes/layers/layer_reference.hpp"

#include <array>
#include <numeric>

namespace quantgate {
namespace {

constexpr std::array<float, 16> sizes = {0,    0.5F, 0.5F, 0.5F, 1, 1, 1, 1.5F,
                                         1.5F, 2,    2,    2,    3, 3, 4, 6};

}  // namespace

std::string TappedLayer::name_of(std::string_view ending) const {
  std::vector<std::string> names = model.names_in(tap.layer);
  std::erase_if(names, [&](const std::string& name) {
    return !name.ends_with("." + std::string(ending)) || contains(name, "expert");
  });
  return names.size() == 1 ? names[0] : "";
}

ExactValues ExactValues::for_activations(const DesignedMatrix& matrix) {
  const bool in_fp8 = matrix.scheme != nullptr && matrix.scheme->activations.starts_with("fp8");
  return {.least_scale = 0.25F, .octaves = 2, .peak = in_fp8 ? 7.0F : 6.0F};
}

std::vector<float> ExactValues::draw(Random& random, size_t rows, size_t columns) const {
  std::vector<float> values;
  for (size_t row = 0; row < rows; ++row) {
    float scale = 0;
    size_t peak_at = 0;
    for (size_t column = 0; column < columns; ++column) {
      if (column % group == 0) {
        scale = least_scale * static_cast<float>(1U << random.below(octaves));
      }
      if (column % 16 == 0) {
        peak_at = column + random.below(std::min<size_t>(16, columns - column));
      }
      const uint64_t bits = random.next();
      values.push_back((column == peak_at ? peak : sizes[bits % 16]) *
                       ((bits & 16) == 0 ? scale : -scale));
    }
  }
  return values;
}

double ExactValues::mean_square() const {
  const double usual = std::inner_product(sizes.begin(), sizes.end(), sizes.begin(), 0.0) / 16;
  const double of_scales = (std::pow(4, octaves) - 1) / 3 / static_cast<double>(octaves);
  return (15 * usual + peak * peak) / 16 * of_scales * least_scale * least_scale;
}

}  // namespace quantgate

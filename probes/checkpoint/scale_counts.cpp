#include "probes/checkpoint/scale_counts.hpp"

#include <algorithm>
#include <array>

#include "core/interrupt.hpp"
#include "reference/minifloat.hpp"
#include "runners/checkpoint/weight_reader.hpp"

namespace quantgate {
namespace {

// These are a ninth of an NVFP4 model. Separate tables keep runs of one code from waiting on
// each other's stores.
void add_bytes(std::span<const uint8_t> bytes, Coding coding, ScaleCounts& counts) {
  std::array<std::array<uint32_t, 256>, 4> tables{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    ++tables[i % 4][bytes[i]];
  }
  const MiniFloat& type = coding == Coding::e5m2 ? e5m2 : e4m3;
  for (uint16_t code = 0; code < 256; ++code) {
    if (const size_t times = tables[0][code] + tables[1][code] + tables[2][code] + tables[3][code];
        times > 0) {
      counts.add(
          coding == Coding::e8m0 ? decode_e8m0(static_cast<uint8_t>(code)) : type.decode(code),
          times);
    }
  }
}

}  // namespace

void ScaleCounts::add(double scale, size_t times) {
  all += times;
  if (!std::isfinite(scale)) {
    not_finite += times;
  } else if (scale <= 0) {
    (scale == 0 ? zero : negative) += times;
  } else {
    least = std::min(least, scale);
    most = std::max(most, scale);
    at_448 += scale == 448 ? times : 0;
    at_416 += scale == 416 ? times : 0;
    if (int exponent = 0; std::frexp(scale, &exponent) != 0.5) {
      not_power_of_two += times;
      not_a_power = scale;
    }
  }
}

ScaleCounts count_scales(const Checkpoint& checkpoint, const StoredTensor& tensor,
                         std::optional<Coding> coding) {
  ScaleCounts counts;
  if (!coding) {
    return counts;
  }
  const Plane plane = Plane::flat(tensor, *coding);
  PlaneReader reader(checkpoint, plane);
  const size_t step = values_at_once * 32 / plane.bits;
  for (size_t first = 0; first < plane.rows; first += step) {
    throw_if_interrupted();
    const size_t count = std::min(step, plane.rows - first);
    if (plane.bits == 8) {
      add_bytes(reader.bytes(first, count), *coding, counts);
    } else {
      std::ranges::for_each(reader.read(0, {first, count, 0, 1}),
                            [&](float x) { counts.add(x, 1); });
    }
  }
  return counts;
}

}  // namespace quantgate

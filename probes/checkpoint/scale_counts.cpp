#include "probes/checkpoint/scale_counts.hpp"

#include <algorithm>
#include <array>

#include "probes/checkpoint/survey.hpp"
#include "reference/minifloat.hpp"

namespace quantgate {
namespace {

// These are a ninth of an NVFP4 model. Separate tables keep runs of one code from waiting on
// each other's stores.
void add_bytes(std::span<const uint8_t> bytes, const std::string& dtype, ScaleCounts& counts) {
  std::array<std::array<uint32_t, 256>, 4> tables{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    ++tables[i % 4][bytes[i]];
  }
  const MiniFloat& type = dtype == "F8_E5M2" ? e5m2 : e4m3;
  for (uint16_t code = 0; code < 256; ++code) {
    if (const size_t times = tables[0][code] + tables[1][code] + tables[2][code] + tables[3][code];
        times > 0) {
      counts.add(dtype == "F8_E8M0" ? decode_e8m0(static_cast<uint8_t>(code)) : type.decode(code),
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

void count_scales(const Checkpoint& checkpoint, const Survey& survey,
                  bool (*wanted)(const ScaleName&, const StoredTensor&),
                  const std::function<void(const CountedScales&)>& visit) {
  const auto for_each_wanted = [&](const auto& read) {
    for (const auto& [name, tensor] : checkpoint.tensors) {
      if (const auto scale = as_scale(checkpoint, name); scale && wanted(*scale, tensor)) {
        read(name, *scale, tensor);
      }
    }
  };
  size_t total = 0;
  for_each_wanted([&](const std::string&, const ScaleName&, const StoredTensor& tensor) {
    total += tensor.size;
  });
  size_t done = 0;
  for_each_wanted([&](const std::string& name, const ScaleName& scale, const StoredTensor& stored) {
    const Linear linear(checkpoint, scale.module);
    const StoredTensor tensor = &stored == linear.scales ? linear.typed_scales() : stored;
    const size_t width = dtype_bits(tensor.dtype) / 8;
    const size_t values = holds_floats(tensor) ? tensor.size / width : 0;
    ScaleCounts counts;
    for (size_t first = 0; first < values; first += values_at_once) {
      const size_t count = std::min(values_at_once, values - first);
      if (width == 1) {
        add_bytes(checkpoint.map(tensor, first, count).bytes(), tensor.dtype, counts);
      } else {
        std::ranges::for_each(checkpoint.floats(tensor, first, count),
                              [&](float x) { counts.add(x, 1); });
      }
      survey.show_progress(done += count * width, total);
    }
    visit({name, scale, linear, tensor, counts});
  });
}

}  // namespace quantgate

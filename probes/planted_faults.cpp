#include "probes/planted_faults.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

void swizzle_scales(Quantized& cache, const ScaleGrid& grid) {
  const std::vector<float> linear = cache.scales;
  const std::vector<size_t> stored_at =
      v_scale_swizzle({grid.tokens / 4 * 4, grid.heads, grid.groups});
  for (size_t cell = 0; cell < stored_at.size(); ++cell) {
    cache.scales[stored_at[cell]] = linear[cell];
  }
}

void swap_two_scales(Quantized& cache, const ScaleGrid& grid) {
  std::swap(cache.scales[grid.index({1, 0, 1})], cache.scales[grid.index({6, grid.heads - 1, 0})]);
}

void replicate_scales(Quantized& cache, const ScaleGrid& grid) {
  for (size_t cell = 0; cell < grid.cells(); ++cell) {
    cache.scales[cell] = cache.scales[cell - cell % grid.groups];
  }
}

void skip_last_token(Quantized& cache, const ScaleGrid& grid) {
  std::fill_n(cache.scales.rbegin(), grid.heads * grid.groups,
              std::numeric_limits<float>::quiet_NaN());
}

void swap_neighbouring_elements(Quantized& cache, const ScaleGrid& /*grid*/) {
  for (size_t i = 0; i < cache.elements.size(); i += 2) {
    std::swap(cache.elements[i], cache.elements[i + 1]);
  }
}

void flush_small_scales(Quantized& cache, const ScaleGrid& /*grid*/) {
  std::replace_if(
      cache.scales.begin(), cache.scales.end(),
      [](float scale) { return std::abs(scale) < 0x1p-8F; }, 0.0F);
}

class FaultyBackend : public KernelBackend {
 public:
  FaultyBackend(PlantedFault fault, std::unique_ptr<KernelBackend> real)
      : fault_(std::move(fault)), real_(std::move(real)) {}

  Settings describe() const override {
    Settings settings = real_->describe();
    settings["planted_fault"] = {fault_.name, "--plant"};
    return settings;
  }

  std::optional<std::string> cannot_write(const BlockFormat& format) override {
    return real_->cannot_write(format);
  }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    Quantized cache = unpack_ggml(write.format, real_->write_cache(write));
    fault_.damage(cache, ScaleGrid::of(write.shape, write.format.group_size));
    return pack_ggml(write.format, cache);
  }

 private:
  PlantedFault fault_;
  std::unique_ptr<KernelBackend> real_;
};

}  // namespace

const std::vector<PlantedFault>& planted_faults() {
  static const std::vector<PlantedFault> faults = {
      {"scale-swizzle", "Scales are stored in the 4x4 V-scale swizzle", swizzle_scales},
      {"scale-swap", "Two scales change places", swap_two_scales},
      {"scale-replicate", "A head's first scale is stored for all its groups", replicate_scales},
      {"scale-flush", "Scales under 2^-8 are flushed", flush_small_scales},
      {"token-unwritten", "The last token's scales are not written", skip_last_token},
      {"element-order", "Neighbouring elements change places", swap_neighbouring_elements},
  };
  return faults;
}

std::unique_ptr<KernelBackend> plant(const PlantedFault& fault,
                                     std::unique_ptr<KernelBackend> backend) {
  return std::make_unique<FaultyBackend>(fault, std::move(backend));
}

}  // namespace quantgate

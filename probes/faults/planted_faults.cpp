#include "probes/faults/planted_faults.hpp"

#include <algorithm>
#include <utility>

#include "probes/common/cache_write.hpp"
#include "probes/faults/faults.hpp"
#include "reference/ggml_blocks.hpp"
#include "runners/kernels/forwarding_backend.hpp"

namespace quantgate {
namespace {

class FaultyBackend : public ForwardingBackend {
 public:
  FaultyBackend(PlantedFault fault, std::unique_ptr<KernelBackend> real)
      : ForwardingBackend(std::move(real)), as_planted_(std::move(fault)), fault_(as_planted_) {}

  // A fault that keeps state starts each check afresh, as it does when that check is run alone.
  void begin_case(const std::string& check_id, const std::string& name) override {
    if (std::exchange(check_id_, check_id) != check_id) {
      fault_ = as_planted_;
    }
    real().begin_case(check_id, name);
  }

  Settings describe() const override {
    Settings settings = real().describe();
    settings["planted_fault"] = {fault_.name, "--plant"};
    return settings;
  }

  CacheFormat writer(std::string_view format) override {
    CacheFormat declared = real().writer(format);
    if (fault_.writer_declares != nullptr) {
      fault_.writer_declares(declared);
    }
    return declared;
  }

  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    if (fault_.write) {
      return fault_.write(real(), call).bytes;
    }
    if (fault_.writer_declares != nullptr) {
      PagedWrite usual = call;
      usual.cache = converted(call.cache, real().writer(call.cache.format.encoding.block.name));
      return converted(run_writer(real(), usual), call.cache.format).bytes;
    }
    PagedCache cache = run_writer(real(), call);
    if (fault_.damage != nullptr) {
      Quantized v = cache.load(Side::v);
      fault_.damage(v, cache.grid());
      cache.store(Side::v, v);
    }
    return std::move(cache.bytes);
  }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    Quantized cache = unpack_ggml(write.format, real().write_cache(write));
    if (fault_.damage != nullptr) {
      fault_.damage(cache, ScaleGrid::of(write.shape, write.format.group_size));
    }
    return pack_ggml(write.format, cache);
  }

  Weights quantize_matrix(const Quantization& call) override {
    return fault_.quantize ? fault_.quantize(real(), call) : real().quantize_matrix(call);
  }

  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    GraphReplay frozen = call;
    if (fault_.freeze != nullptr) {
      fault_.freeze(frozen);
    }
    real().attend_in_graph(frozen, output);
  }
  void attend(const PagedAttention& call, std::span<float> output) override {
    fault_.attend ? fault_.attend(real(), call, output) : real().attend(call, output);
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    fault_.multiply ? fault_.multiply(real(), call, output) : real().multiply(call, output);
  }
  void mix(const Moe& call, std::span<float> output) override {
    fault_.mix ? fault_.mix(real(), call, output) : real().mix(call, output);
  }
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    fault_.multiply_groups ? fault_.multiply_groups(real(), call, output)
                           : real().multiply_groups(call, output);
  }
  void attend_latent(const LatentAttention& call, std::span<float> output) override {
    fault_.attend_latent ? fault_.attend_latent(real(), call, output)
                         : real().attend_latent(call, output);
  }
  void recur(const DeltaRule& call, std::span<float> output) override {
    fault_.recur ? fault_.recur(real(), call, output) : real().recur(call, output);
  }

 private:
  PlantedFault as_planted_;
  PlantedFault fault_;
  std::string check_id_;
};

}  // namespace

PagedCache converted(const PagedCache& cache, const CacheFormat& format) {
  PagedCache other(format, cache.shape);
  for (const Side side : both_sides) {
    other.store(side, cache.load(side));
    std::vector<float> multipliers;
    multipliers.reserve(cache.global(side).values.size());
    for (size_t tile = 0; tile < cache.global(side).values.size(); ++tile) {
      multipliers.push_back(cache.global(side).multiplier(tile));
    }
    other.global(side).set_multipliers(multipliers);
  }
  return other;
}

std::string_view PlantedFault::operation() const {
  if (quantize) {
    return "quantize";
  }
  if (attend || freeze != nullptr) {
    return "attention";
  }
  if (multiply || mix) {
    return multiply ? "gemm" : "moe";
  }
  if (attend_latent || recur) {
    return recur ? "delta" : "mla";
  }
  return multiply_groups ? "grouped-gemm" : "kv-write";
}

const std::vector<PlantedFault>& planted_faults() {
  static const std::vector<PlantedFault> faults = [] {
    std::vector<PlantedFault> all;
    for (const auto family : {writer_faults, reader_faults, mask_faults, quantizer_faults,
                              gemm_faults, moe_faults, layer_faults}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    return all;
  }();
  return faults;
}

std::unique_ptr<KernelBackend> plant(const PlantedFault& fault,
                                     std::unique_ptr<KernelBackend> backend) {
  return std::make_unique<FaultyBackend>(fault, std::move(backend));
}

}  // namespace quantgate

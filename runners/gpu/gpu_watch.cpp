#include "runners/gpu/gpu_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr int64_t least_serving_mib = 1024;  // an idle card's driver holds several hundred
constexpr std::chrono::milliseconds sample_interval{250};

std::vector<std::string> fingerprints(const std::vector<GpuState>& gpus) {
  std::vector<std::string> lines;
  lines.reserve(gpus.size());
  for (const GpuState& gpu : gpus) {
    lines.push_back(fmt::format("GPU {}: {}", gpu.index, gpu.settings));
  }
  return lines;
}

}  // namespace

Settings GpuWatch::begin() {
  if (indices_.empty()) {
    for (const GpuState& gpu : nvml_->read()) {
      if (gpu.used_mib >= least_serving_mib) {
        indices_.insert(gpu.index);
      }
    }
  }
  const std::vector<GpuState> gpus = sample();
  if (gpus.size() != indices_.size()) {
    throw RunError(
        "--gpu names a GPU that NVML does not list; give an index that nvidia-smi shows");
  }
  before_ = fingerprints(gpus);
  std::vector<std::string> names;
  for (const GpuState& gpu : gpus) {
    names.push_back(gpu.name);
    unified_memory_ = unified_memory_ || gpu.unified_memory;
  }
  return gpus.empty() ? Settings()
                      : Settings{{"gpu", {join(names, ", "), "NVML"}},
                                 {"gpu_driver", {nvml_->driver(), "NVML"}}};
}

std::vector<GpuState> GpuWatch::sample() {
  std::vector<GpuState> gpus = nvml_->read();
  std::erase_if(gpus, [&](const GpuState& gpu) { return !indices_.contains(gpu.index); });
  std::set<std::string> reasons;
  for (const GpuState& gpu : gpus) {
    least_free_ = std::min(least_free_.value_or(INT64_MAX), gpu.free_mib);
    reasons.insert(gpu.throttling.begin(), gpu.throttling.end());
  }
  for (const std::string& reason : reasons) {
    ++throttled_[reason];
  }
  ++samples_;
  last_sample_ = std::chrono::steady_clock::now();
  return gpus;
}

void GpuWatch::tick() {
  if (std::chrono::steady_clock::now() - last_sample_ >= sample_interval) {
    sample();
  }
}

std::optional<int64_t> GpuWatch::take_least_free() {
  sample();
  return std::exchange(least_free_, std::nullopt);
}

Json::Object GpuWatch::report() {
  const std::vector<std::string> after = fingerprints(sample());
  return {{"before", before_}, {"after", after}, {"samples", samples_}, {"throttled", throttled_}};
}

}  // namespace quantgate

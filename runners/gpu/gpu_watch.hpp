#pragma once

#include <chrono>
#include <set>

#include "core/json.hpp"
#include "core/settings.hpp"
#include "runners/gpu/nvml.hpp"

namespace quantgate {

// The GPUs that serve a model on this machine, sampled while requests run.
class GpuWatch {
 public:
  // With no indices it watches those that hold enough memory to be serving.
  GpuWatch(std::unique_ptr<Nvml> nvml, std::set<unsigned> indices)
      : nvml_(std::move(nvml)), indices_(std::move(indices)) {}

  // Call it once the model is loaded. Gives `gpu` and `gpu_driver`, if any GPU is watched.
  // Throws RunError when one that was named is missing.
  Settings begin();

  // Takes a sample, unless it has just done so.
  void tick();

  // The least that any had free since the last call, in MiB. None if no GPU is watched.
  std::optional<int64_t> take_least_free();

  bool has_unified_memory() const { return unified_memory_; }

  // `before` and `after`, a line a GPU; `samples`; and `throttled`, their counts by reason.
  Json::Object report();

 private:
  std::vector<GpuState> sample();

  std::unique_ptr<Nvml> nvml_;
  std::set<unsigned> indices_;
  std::vector<std::string> before_;
  std::chrono::steady_clock::time_point last_sample_;
  std::optional<int64_t> least_free_;
  bool unified_memory_ = false;
  size_t samples_ = 0;
  std::map<std::string, size_t> throttled_;
};

}  // namespace quantgate

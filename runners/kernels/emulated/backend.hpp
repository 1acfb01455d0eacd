#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "runners/kernels/backend.hpp"
#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {

// One correct way to write the kernels. Between them, the emulations use every convention.
struct Emulation {
  std::string name;
  std::string description;
  Arithmetic arithmetic;
  RowOrder order = RowOrder::nhd;
  bool v_scales_swizzled = false;
  ScaleTiling tiling = ScaleTiling::tiles_128x4;
  GlobalSense sense = GlobalSense::multiplies;
  Ties ties = Ties::to_even;
  ScaleRule mx_rule = ScaleRule::ceil_e8m0;
  bool four_over_six = false;
  bool fine_fp8_scales = false;  // for each head and channel
  bool weight_only = false;
  bool up_first = false;
};

// The first is the default.
const std::vector<Emulation>& emulations();

std::unique_ptr<KernelBackend> emulated_backend(const Emulation& emulation);

// Reads the option "emulation". Throws UsageError.
std::unique_ptr<KernelBackend> open_emulated_backend(const Options& options);

}  // namespace quantgate

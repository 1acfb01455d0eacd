#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

struct BackendKind {
  std::string name;
  std::string description;
  std::unique_ptr<KernelBackend> (*open)(const Options&);  // throws RunError
};

// The first is the default.
const std::vector<BackendKind>& backend_kinds();

}  // namespace quantgate

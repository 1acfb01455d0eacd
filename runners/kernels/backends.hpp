#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

struct BackendKind {
  std::string name;
  std::string description;
  std::unique_ptr<KernelBackend> (*open)(
      const Options&);        // throws RunError; null if it has no lone kernels
  std::vector<Flag> flags;    // those that it reads
  bool is_an_engine = false;  // with --model it serves a few layers

  bool takes(const Flag& flag) const {
    return std::ranges::count(flags, flag.name, &Flag::name) > 0;
  }
};

// The first is the default.
const std::vector<BackendKind>& backend_kinds();

// The kind that `flag` names, "exec:..." included. Throws UsageError.
const BackendKind& backend_kind(const std::string& flag, const std::string& name);

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>

#include "runners/kernels/adapter/requests.hpp"

namespace quantgate {

// How one call goes wrong, with no probe around it.
struct LoneFailure {
  std::string kind;   // a smaller call must fail in the same way
  double excess = 1;  // its error over its bound, where it has one
  std::string expected;
  std::string actual;

  // For a script: how to tell, and the right result.
  Json::Object test;
  Tensors right;
};

// None if the result is right, or if the kernel does not take the call.
std::optional<LoneFailure> fails_alone(KernelBackend& backend, const KernelCall& call);

}  // namespace quantgate

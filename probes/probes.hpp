#pragma once

#include <memory>
#include <vector>

#include "core/check.hpp"
#include "probes/model_shapes.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

using Probe = CheckOn<KernelBackend>;

// How much input the checks try. Their ids and their judges are the same at both depths.
enum class Depth { standard, full };

// Every check of `quantgate probe`, named OPERATION/FORMAT/PROBE, in running order.
// With a model, some of them add cases at its shapes.
std::vector<Probe> all_probes(Depth depth = Depth::standard,
                              const std::shared_ptr<const ModelShapes>& model = {});

}  // namespace quantgate

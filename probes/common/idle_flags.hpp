#pragma once

#include <optional>
#include <string>

#include "core/record.hpp"

namespace quantgate {

// Why a run of `probe` in which nothing failed is still no pass: no check ran the kernel that
// --kernel or --writer named, or none caught the fault of --plant.
std::optional<std::string> find_idle_flag(const RunRecord& record);

}  // namespace quantgate

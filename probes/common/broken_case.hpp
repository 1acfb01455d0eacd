#pragma once

#include <string>

#include "runners/kernels/backend.hpp"

// A case whose kernel gave no result: it crashed, hung, raised an error or replied with nonsense.
namespace quantgate {

Json broken_case(const std::string& name, const KernelFailure& failure);

// Always a failure. `broken` is not empty.
Judgement judge_broken_cases(const Json::Array& broken);

}  // namespace quantgate

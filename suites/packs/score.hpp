#pragma once

#include "core/record.hpp"
#include "suites/seen.hpp"

namespace quantgate {

// Grades every stored scenario of a pack. Only a whole pack has a score.
Judgement judge_pack(const Seen& seen);

}  // namespace quantgate

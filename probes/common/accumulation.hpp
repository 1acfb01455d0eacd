#pragma once

#include "probes/common/trials.hpp"

namespace quantgate {

// The cases are comparisons, each with its "series" and "length", from short to long. One may also
// hold "ones": how many ones were summed, and the "sums" that came out.
Judgement judge_drift(const Cases& cases);

}  // namespace quantgate

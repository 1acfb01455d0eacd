#pragma once

#include "runners/endpoint/reply.hpp"
#include "suites/detector/symptom.hpp"

namespace quantgate {

// As classify(), and also holds one choice to what its request laid down: the response's format,
// the tools' schemas and the stop strings.
Symptom classify_strictly(const Reply& choice, const Json& request);

}  // namespace quantgate

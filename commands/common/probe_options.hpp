#pragma once

#include "core/options.hpp"

namespace quantgate {

std::string backend_name(const Options& options);

// With QUANTGATE_BACKEND as --backend, unless a flag implies another.
Options with_the_installed_backend(Options given);

// Throws UsageError. A flag that did nothing would let a person believe that their own kernels were
// tested.
void check_probe_options(const Options& given);

// An engine is to serve --model. Flags that act on lone kernels ask for those instead.
bool probes_an_engine(const Options& options);

}  // namespace quantgate

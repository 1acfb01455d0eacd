#pragma once

#include <vector>

#include "cli/command.hpp"
#include "suites/audit.hpp"

// The flags of `quantgate audit`, and what they mean. All of these throw UsageError.
namespace quantgate {

std::vector<Flag> audit_flags();

// Leaves in `invocation` only what is safe to store: no key, password, query or header value.
void hide_secrets(Invocation& invocation);

// `typed` is this command line with its secrets; `options` is the run's, which may be a resumed
// one. `captured` is the request to replay, if any.
EndpointOptions endpoint_options(const Options& options, const Options& typed,
                                 const Json& captured);

AuditOptions audit_options(const Options& options);

// None unless the server may be on this machine, and NVML is.
std::unique_ptr<GpuWatch> gpu_watch(const Options& options, const ServerUrl& url);

}  // namespace quantgate

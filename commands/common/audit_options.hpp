#pragma once

#include "core/options.hpp"
#include "suites/audit.hpp"

// The flags of `quantgate audit`, and what they mean. All of these throw UsageError.
namespace quantgate {

Json extra_body_in(const std::string& text);

// `options` has its secrets. `captured` is the request to replay, if any.
EndpointOptions endpoint_options(const Options& options, const Json& captured);

AuditOptions audit_options(const Options& options);

// None unless the server may be on this machine, and NVML is.
std::unique_ptr<GpuWatch> gpu_watch(const Options& options, const ServerUrl& url);

}  // namespace quantgate

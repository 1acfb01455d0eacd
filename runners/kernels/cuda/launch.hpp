#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace quantgate::cuda {

// Runs body(0) to body(threads - 1) on the GPU. launch.cu lists the bodies.
template <class Body>
cudaError_t launch(const Body& body, size_t threads, cudaStream_t stream);

}  // namespace quantgate::cuda

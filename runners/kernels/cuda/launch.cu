// The only file that needs nvcc.

#include <cuda_runtime.h>

#include "runners/kernels/cuda/cache_bodies.hpp"
#include "runners/kernels/cuda/launch.hpp"
#include "runners/kernels/cuda/weight_bodies.hpp"

namespace quantgate::cuda {

template <class Body>
__global__ void run_threads(Body body, size_t threads) {
  if (const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x; thread < threads) {
    body(thread);
  }
}

template <class Body>
cudaError_t launch(const Body& body, size_t threads, cudaStream_t stream) {
  constexpr unsigned block = 64;
  run_threads<<<static_cast<unsigned>((threads + block - 1) / block), block, 0, stream>>>(body,
                                                                                          threads);
  return cudaGetLastError();
}

template cudaError_t launch(const WriteGroup&, size_t, cudaStream_t);
template cudaError_t launch(const AttendRow&, size_t, cudaStream_t);
template cudaError_t launch(const QuantizeGroup&, size_t, cudaStream_t);
template cudaError_t launch(const GatherRows&, size_t, cudaStream_t);
template cudaError_t launch(const ApplySwiGlu&, size_t, cudaStream_t);
template cudaError_t launch(const AddExpert&, size_t, cudaStream_t);
template cudaError_t launch(const RoundToBf16&, size_t, cudaStream_t);

}  // namespace quantgate::cuda

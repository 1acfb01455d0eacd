#include "runners/kernels/cuda/device.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "core/errors.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaErrorMemoryAllocation) {
    throw CheckError("the GPU is out of memory; stop what else runs on it");
  }
  if (status != cudaSuccess) {
    throw RunError(
        fmt::format("{} gave {}: {}", call, cudaGetErrorName(status), cudaGetErrorString(status)));
  }
}

void report(int status, const char* call) {
  if (status != 0) {
    fmt::print(stderr, "{} gave status {}\n", call, status);
  }
}

Device::Device(Kind kind) {
  if (kind == Kind::host) {
    return;
  }
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0) {
    throw RunError(fmt::format(
        "found no usable GPU ({}); check nvidia-smi and CUDA_VISIBLE_DEVICES, or give --backend "
        "cuda-host to run the same code on the CPU",
        status == cudaErrorInsufficientDriver
            ? "there is no NVIDIA driver, or it is older than CUDA 13"
            : cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
  sm_ = 10 * properties.major + properties.minor;
  name_ = fmt::format("{}, SM{}", properties.name, sm_);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream,
                [](cudaStream_t old) { report(cudaStreamDestroy(old), "cudaStreamDestroy"); });
}

Buffer Device::zeros(size_t size, size_t before) const {
  constexpr const char* no_room = "there is no room for a pool of 4 GiB";
  if (on_host()) {
    // Unlike a vector, this touches no page until it is used.
    const std::shared_ptr<void> pool(std::calloc(before + size + 1, 1), std::free);
    if (pool == nullptr && before > 0) {
      throw Unsupported(no_room);
    }
    if (pool == nullptr) {
      throw std::bad_alloc();
    }
    return {{pool, static_cast<uint8_t*>(pool.get()) + before}, size};
  }
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, before + size);
  if (before > 0 && status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // or the next launch would report it
    throw Unsupported(no_room);
  }
  check(status, "cudaMalloc");
  void* const own = static_cast<uint8_t*>(memory) + before;
  // Queued kernels may still use the memory.
  const auto release = [stream = stream_](void* old) {
    report(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
    report(cudaFree(old), "cudaFree");
  };
  Buffer buffer{{std::shared_ptr<void>(memory, release), own}, size};
  check(cudaMemsetAsync(own, 0, size, stream()), "cudaMemsetAsync");
  return buffer;
}

void Device::write(const Buffer& buffer, std::span<const std::byte> bytes) const {
  if (bytes.size() > buffer.size) {
    throw RunError("a tensor is larger than its buffer");
  }
  if (on_host()) {
    std::memcpy(buffer.as(), bytes.data(), bytes.size());
    return;
  }
  check(cudaMemcpyAsync(buffer.as(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream()),
        "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
}

std::vector<uint8_t> Device::read(const Buffer& buffer) const {
  if (on_host()) {
    return {buffer.as(), buffer.as() + buffer.size};
  }
  std::vector<uint8_t> bytes(buffer.size);
  check(cudaMemcpyAsync(bytes.data(), buffer.as(), bytes.size(), cudaMemcpyDeviceToHost, stream()),
        "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  return bytes;
}

void Device::run_on_host(const std::function<void()>& kernel) {
  recording_ == nullptr ? kernel() : recording_->push_back(kernel);
}

std::function<void()> Device::capture(const std::function<void()>& work) {
  if (on_host()) {
    std::vector<std::function<void()>> kernels;
    recording_ = &kernels;
    work();
    recording_ = nullptr;
    return [kernels] {
      for (const auto& kernel : kernels) {
        kernel();
      }
    };
  }
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
  work();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream(), &graph), "cudaStreamEndCapture");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  const std::shared_ptr<CUgraphExec_st> owned(executable, [](cudaGraphExec_t old) {
    report(cudaGraphExecDestroy(old), "cudaGraphExecDestroy");
  });
  check(cudaGraphDestroy(graph), "cudaGraphDestroy");
  return [owned, stream = stream_] {
    check(cudaGraphLaunch(owned.get(), stream.get()), "cudaGraphLaunch");
  };
}

}  // namespace quantgate::cuda

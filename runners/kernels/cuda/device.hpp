#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runners/kernels/cuda/launch.hpp"

namespace quantgate::cuda {

// Throws RunError, with the call's name and CUDA's words.
void check(cudaError_t status, const char* call);

// For destructors, which can only say it on stderr.
void report(int status, const char* call);

struct Buffer {
  std::shared_ptr<void> memory;
  size_t size = 0;

  template <class T = uint8_t>
  T* as() const {
    return static_cast<T*>(memory.get());
  }
};

// A GPU with one stream, or the host in its place.
class Device {
 public:
  enum class Kind { gpu, host };

  // Throws RunError if a GPU is wanted and there is none.
  explicit Device(Kind kind);

  bool on_host() const { return stream_ == nullptr; }
  cudaStream_t stream() const { return stream_.get(); }
  int sm() const { return sm_; }  // 90 for compute capability 9.0
  const std::string& name() const { return name_; }

  // The memory goes on for `before` bytes ahead of it, which are never touched.
  Buffer zeros(size_t size, size_t before = 0) const;
  void write(const Buffer& buffer, std::span<const std::byte> bytes) const;
  std::vector<uint8_t> read(const Buffer& buffer) const;

  template <class Values>
  Buffer upload(const Values& values) const {
    const auto bytes = std::as_bytes(std::span(values));
    Buffer buffer = zeros(bytes.size());
    write(buffer, bytes);
    return buffer;
  }

  template <class Body>
  void run(const Body& body, size_t threads) {
    if (!on_host()) {
      check(launch(body, threads, stream()), "a kernel's launch");
      return;
    }
    run_on_host([body, threads] {
      for (size_t thread = 0; thread < threads; ++thread) {
        body(thread);
      }
    });
  }

  // What `work` runs is recorded, with its arguments, and runs each time that the result is called.
  std::function<void()> capture(const std::function<void()>& work);

 private:
  void run_on_host(const std::function<void()>& kernel);

  std::shared_ptr<CUstream_st> stream_;
  int sm_ = 0;
  std::string name_;
  std::vector<std::function<void()>>* recording_ = nullptr;
};

}  // namespace quantgate::cuda

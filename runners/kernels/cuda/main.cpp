// quantgate-cuda [--host]: the adapter behind --backend cuda and --backend cuda-host.

#include <fmt/core.h>

#include <optional>

#include "runners/kernels/adapter/serve.hpp"
#include "runners/kernels/backend.hpp"
#include "runners/kernels/cuda/kernels.hpp"

namespace quantgate::cuda {
namespace {

class Adapter {
 public:
  explicit Adapter(Device::Kind kind)
      : device_(kind), blas_(device_), kernels_(cache_kernels(device_)) {
    for (Kernel& kernel : weight_kernels(device_, blas_)) {
      kernels_.push_back(std::move(kernel));
    }
  }

  Message hello() const {
    Json::Array declared;
    for (const Kernel& kernel : kernels_) {
      declared.emplace_back(kernel.declared);
    }
    const size_t cublas = cublasLtGetVersion();
    const Json::Object settings{
        {"gpu", device_.on_host() ? "none, so no GPU code runs" : device_.name()},
        {"cuda", fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION / 10 % 100)},
        {"cublas", fmt::format("{}.{}.{}", cublas / 10000, cublas / 100 % 100, cublas % 100)}};
    return {{{"protocol", adapter_protocol},
             {"name", "cuda"},
             {"settings", settings},
             {"kernels", declared}}};
  }

  Message run(const Message& request) const {
    for (const auto& [declared, kernel] : kernels_) {
      if (declared.at("operation") == request.field("operation") &&
          declared.at("format") == request.field("format") &&
          declared.at("name") == request.field("kernel")) {
        return {.tensors = kernel(request)};
      }
    }
    throw Unsupported("there is no such kernel");
  }

 private:
  Device device_;
  Blas blas_;
  std::vector<Kernel> kernels_;
};

}  // namespace

Json::Object declare(const Device& device, const char* operation, const char* format,
                     const char* name, int least_sm, int most_sm) {
  Json::Object declared{{"operation", operation},
                        {"format", format},
                        {"name", name},
                        {"runs_on", device.on_host() ? "cpu" : "gpu"}};
  if (!device.on_host() && (device.sm() < least_sm || device.sm() > most_sm)) {
    declared["unsupported"] = fmt::format("it needs SM{}{}, and this GPU is SM{}", least_sm,
                                          most_sm == least_sm ? "" : " or later", device.sm());
  }
  return declared;
}

}  // namespace quantgate::cuda

int main(int argc, char** argv) {
  using namespace quantgate;
  using Kind = cuda::Device::Kind;
  const Kind kind = argc == 2 && std::string_view(argv[1]) == "--host" ? Kind::host : Kind::gpu;
  std::optional<cuda::Adapter> adapter;
  serve_requests([&](const Message& request) {
    return request.field("operation").text() == "hello" ? adapter.emplace(kind).hello()
                                                        : adapter.value().run(request);
  });
}

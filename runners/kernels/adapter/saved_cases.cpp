#include "runners/kernels/adapter/saved_cases.hpp"

#include <fmt/core.h>

#include <cctype>
#include <filesystem>

#include "core/files.hpp"
#include "runners/kernels/forwarding_backend.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

std::string as_file_name(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || c == '_') {
      name += static_cast<char>(c);
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  return name;
}

class SavingBackend : public ForwardingBackend {
 public:
  SavingBackend(std::unique_ptr<KernelBackend> backend, fs::path folder, Keep keep)
      : ForwardingBackend(std::move(backend)), folder_(std::move(folder)), keep_(keep) {}

  void begin_case(const std::string& check_id, const std::string& name) override {
    stem_ = folder_ / as_file_name(check_id) / as_file_name(name);
    calls_ = 0;
    real().begin_case(check_id, name);
  }

  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    return kept(call, [&] { return real().write_pages(call); });
  }
  void attend(const PagedAttention& call, std::span<float> output) override {
    kept(call, [&] { real().attend(call, output); });
  }
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    kept(call, [&] { real().attend_in_graph(call, output); });
  }
  Weights quantize_matrix(const Quantization& call) override {
    return kept(call, [&] { return real().quantize_matrix(call); });
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    kept(call, [&] { real().multiply(call, output); });
  }
  void mix(const Moe& call, std::span<float> output) override {
    kept(call, [&] { real().mix(call, output); });
  }
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    kept(call, [&] { real().multiply_groups(call, output); });
  }
  void attend_latent(const LatentAttention& call, std::span<float> output) override {
    kept(call, [&] { real().attend_latent(call, output); });
  }
  void recur(const DeltaRule& call, std::span<float> output) override {
    kept(call, [&] { real().recur(call, output); });
  }

 private:
  template <class Call, class Run>
  auto kept(const Call& call, Run run) -> decltype(run()) {
    const fs::path path = fmt::format("{}-{}.safetensors", stem_.string(), ++calls_);
    if (keep_ == Keep::every_call && !save(to_request(call, "F32"), path)) {
      throw RunError(fmt::format("cannot write {}; give --save-cases a writable folder with room",
                                 path.string()));
    }
    try {
      return run();
    } catch (KernelFailure& failure) {
      // A full disk must not cost the finding too.
      failure.saved_case = save(to_request(call, "F32"), path) ? path.string() : "";
      throw;
    }
  }

  static bool save(Message request, const fs::path& path) {
    request.fields["protocol"] = adapter_protocol;
    try {
      fs::create_directories(path.parent_path());
      write_file_atomically(
          path, to_safetensors(request.tensors, {{"request", Json(request.fields).dump()}}));
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  fs::path folder_;
  Keep keep_;
  fs::path stem_;
  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<KernelBackend> saving_cases(std::unique_ptr<KernelBackend> backend,
                                            const std::string& folder, Keep keep) {
  return std::make_unique<SavingBackend>(std::move(backend), fs::absolute(folder), keep);
}

KernelCall load_case(const std::string& path) {
  try {
    TensorMetadata metadata;
    Message request{.tensors = from_safetensors(read_file(path, max_tensor_bytes), &metadata)};
    if (!metadata.contains("request")) {
      throw DataError("its metadata holds no request");
    }
    request.fields = Json::parse(metadata.at("request")).members();
    if (request.field("protocol") != Json(adapter_protocol)) {
      throw DataError("a later quantgate wrote it");
    }
    return call_of(request);
  } catch (const DataError& error) {
    throw UsageError(
        fmt::format("{} is no saved case: {}; give a file that --save-cases wrote, or "
                    "that a failure named",
                    path, error.what()));
  }
}

}  // namespace quantgate

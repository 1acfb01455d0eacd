#include "runners/kernels/adapter/adapter_backend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/python_sources.hpp"
#include "runners/kernels/adapter/requests.hpp"
#include "runners/kernels/transcriber.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

std::string describe_kernel(const DeclaredKernel& kernel) {
  return fmt::format("{}{}{}", kernel.name,
                     kernel.runs_on.empty() ? "" : fmt::format(" ({})", kernel.runs_on),
                     kernel.entry.empty() ? "" : ", " + kernel.entry);
}

// A writer or a quantizer is judged on how it rounds, so nothing may round its input first.
void require_exact(const Message& request, const std::string& name,
                   const std::vector<float>& values) {
  if (const Tensor& sent = request.tensor(name); floats_of(sent) != values) {
    throw Unsupported(
        fmt::format("the kernel takes {}, which does not hold this input", sent.dtype));
  }
}

class AdapterBackend : public KernelBackend, public Transcriber {
 public:
  AdapterBackend(AdapterLaunch launch, const Options& options)
      : name_(options[flag::backend].value_or("")), process_(std::move(launch)) {
    const std::vector<std::string> flags = options[flag::kernel];
    const std::vector<KernelChoice> choices(flags.begin(), flags.end());
    for (size_t i = 0; i < choices.size(); ++i) {
      require_kernel(choices[i], flags[i]);
    }
    kernels_ = choose_kernels(process_.declaration(), choices);
  }

  Settings describe() const override {
    Settings settings{{"backend", {name_, "--backend"}}};
    for (const auto& [name, value] : process_.declaration().settings) {
      settings.insert({name, {value, "the adapter"}});
    }
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> formats;
    for (const DeclaredKernel& kernel : kernels_) {
      if (kernel.unsupported.empty()) {
        formats[{kernel.operation, describe_kernel(kernel)}].push_back(kernel.format);
      }
    }
    for (const auto& [kernel, names] : formats) {
      settings[kernel.first + "/" + join(names, ",")] = {kernel.second, "the adapter"};
    }
    return settings;
  }

  CacheFormat writer(std::string_view format) override {
    return kernel_for("kv-write", format).reader.cache;
  }
  bool writes_far_pages(std::string_view format) override {
    return kernel_for("kv-write", format).reader.takes_far_pages;
  }
  ReaderConventions reader(std::string_view format) override {
    return kernel_for("attention", format).reader;
  }
  QuantizerConventions quantizer(std::string_view format) override {
    const DeclaredKernel& kernel = kernel_for("quantize", format);
    return {kernel.moe.weights, kernel.fits_global_scales};
  }
  GemmConventions gemm(std::string_view format) override { return kernel_for("gemm", format).moe; }
  MoeConventions moe(std::string_view format) override { return kernel_for("moe", format).moe; }
  GemmConventions grouped_gemm(std::string_view format) override {
    return kernel_for("grouped-gemm", format).moe;
  }
  ReaderConventions latent_reader(std::string_view format) override {
    return kernel_for("mla", format).reader;
  }
  Conventions delta(std::string_view format) override { return kernel_for("delta", format).moe; }

  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    const DeclaredKernel& kernel = kernel_for("kv-write", call.cache.format.encoding.block.name);
    Message request = to_request(call, kernel.dtype);
    require_exact(request, "k", call.k);
    require_exact(request, "v", call.v);
    std::vector<uint8_t> bytes;
    run(kernel, std::move(request),
        [&](const Message& reply) { bytes = reply.bytes("cache", call.cache.bytes.size()); });
    return bytes;
  }

  Weights quantize_matrix(const Quantization& call) override {
    const DeclaredKernel& kernel = kernel_for("quantize", call.weights.format.encoding.block.name);
    Message request = to_request(call, kernel.dtype);
    require_exact(request, "x", call.x);
    // One that fits its own must not see the reference's, and another's stay as they were given.
    const auto given = request.tensors.extract("weights.global");
    if (given && !kernel.fits_global_scales) {
      request.tensors[given.key()] = given.mapped();
    }
    Weights weights = call.weights;
    run(kernel, std::move(request), [&](Message reply) {
      if (given && !kernel.fits_global_scales) {
        reply.tensors[given.key()] = given.mapped();
      }
      take_weights(reply, "weights", weights);
    });
    return weights;
  }

  void attend(const PagedAttention& call, std::span<float> output) override {
    run_attention(call, call, output);
  }
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    run_attention(call, call.replayed, output);
  }

  void multiply(const Gemm& call, std::span<float> output) override {
    const DeclaredKernel& kernel = kernel_for("gemm", call.weights.format.encoding.block.name);
    run_into(kernel, kernel.moe, to_request(call, kernel.dtype), {call.tokens(), call.weights.rows},
             output);
  }

  void mix(const Moe& call, std::span<float> output) override {
    const DeclaredKernel& kernel =
        kernel_for("moe", call.experts.at(0).down.format.encoding.block.name);
    Message request = to_request(call, kernel.dtype);
    if (kernel.moe.routes) {
      request.tensors.erase("topk_ids");
      request.tensors.erase("topk_weights");
    }
    run_into(kernel, kernel.moe, std::move(request), {call.tokens(), call.hidden()}, output);
  }

  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    const Weights& first = call.weights.at(0);
    const DeclaredKernel& kernel = kernel_for("grouped-gemm", first.format.encoding.block.name);
    run_into(kernel, kernel.moe, to_request(call, kernel.dtype), {call.tokens(), first.rows},
             output);
  }

  void attend_latent(const LatentAttention& call, std::span<float> output) override {
    const DeclaredKernel& kernel = kernel_for("mla", call.paged.cache.format.encoding.block.name);
    const Message request = to_request(call, kernel.dtype);
    run_into(kernel, kernel.reader, request,
             {request.size("tokens"), call.paged.q_heads, call.rank}, output);
  }

  void recur(const DeltaRule& call, std::span<float> output) override {
    const DeclaredKernel& kernel = kernel_for("delta", plain_bf16.name);
    const DeltaShape& shape = call.weights.shape;
    run_into(kernel, kernel.moe, to_request(call, kernel.dtype),
             {call.tokens(), shape.value_heads, shape.value_size}, output);
  }

 private:
  void require_kernel(const KernelChoice& choice, const std::string& flag) const {
    std::set<std::string> names;
    for (const DeclaredKernel& kernel : process_.declaration().kernels) {
      if (choice.picks(kernel)) {
        return;
      }
      names.insert(kernel.operation + "=" + kernel.name);
    }
    throw UsageError(fmt::format("--backend {} has no --kernel {}; give one of: {}", name_, flag,
                                 join({names.begin(), names.end()}, ", ")));
  }

  const DeclaredKernel& kernel_for(std::string_view operation, std::string_view format) const {
    const auto found = std::ranges::find_if(kernels_, [&](const DeclaredKernel& kernel) {
      return kernel.operation == operation && kernel.format == format;
    });
    if (found == kernels_.end()) {
      throw Unsupported(
          fmt::format("the adapter {} has no such kernel", process_.declaration().name));
    }
    if (!found->unsupported.empty()) {
      throw Unsupported(found->unsupported);
    }
    return *found;
  }

  void run(const DeclaredKernel& kernel, Message request,
           const std::function<void(const Message&)>& read_result) {
    kernel.require_support(request);
    request.fields["kernel"] = kernel.name;
    if (transcript() == nullptr) {
      process_.exchange(std::move(request), read_result);
    } else {
      write_down(std::move(request), *transcript());
    }
  }

  void write_down(Message request, CallListing& transcript) const {
    if (name_.starts_with(exec_prefix)) {
      transcript.runner["adapter"] = without_secrets(name_.substr(exec_prefix.size()));
    } else if (python_sources().contains(replace_all(name_, "-", "_") + "_adapter")) {
      transcript.runner["python_adapter"] = name_;
    } else {
      transcript.runner["adapter"] = name_ == "cuda" ? "quantgate-cuda" : "quantgate-cuda --host";
    }
    for (auto& [name, tensor] : request.tensors) {
      transcript.tensors[fmt::format("{}.{}", transcript.calls.size(), name)] = std::move(tensor);
    }
    transcript.calls.emplace_back(Json::Object{{"request", request.fields}});
  }

  template <class Call>
  void run_attention(const Call& call, const PagedAttention& last, std::span<float> output) {
    const DeclaredKernel& kernel = kernel_for("attention", last.cache.format.encoding.block.name);
    const Message request = to_request(call, kernel.dtype);
    run_into(kernel, kernel.reader, request, request.tensor("q").shape, output);
  }

  // `shape` is the result's. The buffer has further rows.
  void run_into(const DeclaredKernel& kernel, const Conventions& conventions, Message request,
                TensorShape shape, std::span<float> output) {
    if (conventions.takes_output) {
      shape[0] = output.size() / (element_count(shape) / shape[0]);
      request.tensors["out"] = float_tensor(kernel.dtype, shape, output);
    }
    run(kernel, std::move(request), [&](const Message& reply) {
      std::ranges::copy(reply.floats("out", element_count(shape)), output.begin());
    });
  }

  std::string name_;
  AdapterProcess process_;
  std::vector<DeclaredKernel> kernels_;
};

}  // namespace

std::unique_ptr<KernelBackend> open_adapter(AdapterLaunch launch, const Options& options) {
  launch.timeout =
      std::chrono::seconds(options[flag::adapter_timeout].value_or(launch.timeout.count()));
  return std::make_unique<AdapterBackend>(std::move(launch), options);
}

}  // namespace quantgate

// An in-process backend behind the adapter protocol: wrapped_adapter BACKEND [FAULT]
// BACKEND is ggml or an emulation. FAULT strikes each GEMM of 7 tokens, or the writer's calls; or
// it is plant:NAME, one of the self-test's; or spoilt-by-a-write, after which every GEMM is an
// error.

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "core/environment.hpp"
#include "probes/common/kernel_output.hpp"
#include "probes/faults/planted_faults.hpp"
#include "runners/kernels/adapter/conventions.hpp"
#include "runners/kernels/adapter/requests.hpp"
#include "runners/kernels/adapter/serve.hpp"
#include "runners/kernels/emulated/backend.hpp"
#include "runners/kernels/ggml/backend.hpp"

namespace quantgate {
namespace {

Json::Object declare(const Conventions& conventions, const Json& layout) {
  return {{"layout", layout},
          {"activations", to_json(conventions.activations)},
          {"ignores_nan_padding", conventions.ignores_nan_padding},
          {"repeatable", conventions.repeatable},
          {"takes_output", true}};
}

Json::Object declare(KernelBackend& backend, const std::string& operation, const char* format) {
  if (operation == "kv-write") {
    return {{"layout", to_json(backend.writer(format))}};
  }
  if (operation == "attention") {
    return declare(backend.reader(format), to_json(backend.reader(format).cache));
  }
  if (operation == "quantize") {
    const auto [weights, fits] = backend.quantizer(format);
    return {{"layout", to_json(weights)}, {"fits_global_scales", fits}};
  }
  if (operation == "gemm") {
    return declare(backend.gemm(format), to_json(backend.gemm(format).weights));
  }
  if (operation == "grouped-gemm") {
    return declare(backend.grouped_gemm(format), to_json(backend.grouped_gemm(format).weights));
  }
  if (operation == "mla") {
    return declare(backend.latent_reader(format), to_json(backend.latent_reader(format).cache));
  }
  Json::Object declared = declare(backend.moe(format), to_json(backend.moe(format).weights));
  declared.insert({{"up_first", backend.moe(format).up_first}, {"routes", true}});
  return declared;
}

Message hello(KernelBackend& backend) {
  const Json usual_features =
      Json::parse(R"(["some_slots", "negative_slots", "window", "soft_cap", "sinks",
      "non_causal", "draft_mask", "graph", "swiglu_options", "weigh_input", "shared_expert"])");
  Json::Array kernels;
  for (const char* operation :
       {"kv-write", "attention", "quantize", "gemm", "moe", "grouped-gemm", "mla"}) {
    for (const char* format : {"nvfp4", "fp8", "q8_0"}) {
      Json::Object kernel{{"operation", operation},
                          {"format", format},
                          {"dtype", "F32"},
                          {"features", usual_features}};
      try {
        kernel.merge(declare(backend, operation, format));
        const std::string_view name = operation;
        if (name == "kv-write" ? backend.writes_far_pages(format)
                               : name == "attention" && backend.reader(format).takes_far_pages) {
          Json::Array features = usual_features.items();
          features.emplace_back("far_pages");
          kernel["features"] = features;
        }
      } catch (const Unsupported& reason) {
        kernel["unsupported"] = reason.what();
      }
      kernels.emplace_back(kernel);
    }
  }
  return {{{"protocol", adapter_protocol}, {"name", "wrapped"}, {"kernels", kernels}}};
}

struct Runner {
  KernelBackend& backend;
  const Message& request;

  Message operator()(const PagedWrite& call) const {
    return {.tensors = {
                {"cache", Tensor::of("U8", {call.cache.bytes.size()}, backend.write_pages(call))}}};
  }
  Message operator()(const Quantization& call) const {
    Message reply;
    put_weights(reply, "weights", backend.quantize_matrix(call));
    return reply;
  }
  Message operator()(const GraphReplay& call) const {
    return into_out(&KernelBackend::attend_in_graph, call);
  }
  template <class Call>
  Message operator()(const Call& call) const {
    std::vector<float> out = floats_of(request.tensor("out"));
    call_kernel(backend, call, out);
    return {.tensors = {{"out", float_tensor("F32", {out.size()}, out)}}};
  }

  template <class Kernel, class Call>
  Message into_out(Kernel kernel, const Call& call) const {
    std::vector<float> out = floats_of(request.tensor("out"));
    (backend.*kernel)(call, out);
    return {.tensors = {{"out", float_tensor("F32", {out.size()}, out)}}};
  }
};

void misbehave(const std::string& fault, const Json& id, Message& reply) {
  std::cerr << "about to \x1b[31m" << fault << '\n';
  const auto say = [](const std::string& text) { std::cout << text << std::flush; };
  const std::string start = "{\"id\": " + id.dump();
  if (fault == "crash") {
    std::signal(SIGSEGV, SIG_DFL);  // a sanitizer would catch it, and exit instead
    std::raise(SIGSEGV);
  } else if (fault == "hang") {
    pause();
  } else if (fault == "error") {
    throw RunError("an illegal memory access was encountered");
  } else if (fault == "log") {
    say("INFO loading weights\n");
  } else if (fault == "exit-halfway") {
    say(start + ", \"bytes\": 100}\nabc");
    _exit(3);
  } else if (fault == "lying-header") {
    say(start + ", \"bytes\": 16}\n" + std::string(16, 'x'));
  } else if (fault == "huge") {
    say(start + ", \"bytes\": 9000000000000}\n");
  } else if (fault == "endless-line") {
    say(std::string(2 * max_line_bytes, '{'));
  } else if (fault == "other-id") {
    say("{\"id\": 0}\n");
  } else if (fault == "short") {
    reply.tensors["out"] = float_tensor("F32", {1}, std::vector<float>{0});
  } else if (fault == "noisy") {
    std::cerr << std::string(size_t{1} << 20, '.');
    say("\r\n\n");
  }
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) {
  using namespace quantgate;
  std::vector<std::string> arguments(argv + 1, argv + argc);
  std::unique_ptr<KernelBackend> backend =
      arguments.at(0) == "ggml"
          ? open_ggml_backend({{{"ggml-lib", {environment_variable("GGML")}}}})
          : open_emulated_backend({{{"emulation", {arguments[0]}}}});
  for (const auto& fault : planted_faults()) {
    if (arguments.back() == "plant:" + fault.name) {
      backend = plant(fault, std::move(backend));
      arguments.pop_back();
    }
  }
  bool has_written = false;
  serve_requests([&](Message request) {
    const std::string operation = request.field("operation").text();
    if (operation == "hello") {
      return hello(*backend);
    }
    if (operation == "quantize" && !request.has("weights.global")) {
      // It fits its own, and is sent none; but a call needs room for them.
      const bool by_row = request.field("layout").at("global_scope").text() == "channel";
      const std::vector<float> ones(by_row ? request.size("rows") : 1, 1);
      request.tensors["weights.global"] = float_tensor("F32", {ones.size()}, ones);
    }
    Message reply = std::visit(Runner{*backend, request}, call_of(request));
    if (arguments.back() == "spoilt-by-a-write") {
      has_written = has_written || operation == "kv-write";
      if (has_written && operation == "gemm") {
        misbehave("error", request.field("id"), reply);
      }
    }
    if (arguments.size() > 1 &&
        (operation == "kv-write" || (operation == "gemm" && request.size("tokens") == 7))) {
      misbehave(arguments[1], request.field("id"), reply);
    }
    return reply;
  });
}

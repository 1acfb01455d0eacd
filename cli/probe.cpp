#include <algorithm>
#include <filesystem>

#include "cli/run.hpp"
#include "core/errors.hpp"
#include "probes/planted_faults.hpp"
#include "probes/probes.hpp"
#include "probes/self_test.hpp"
#include "runners/kernels/backends.hpp"
#include "runners/kernels/emulated_backend.hpp"

namespace quantgate {
namespace {

template <class Named>
const Named& named(const std::vector<Named>& all, const std::string& name) {
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Named& one) { return one.name == name; });
  if (found == all.end()) {
    throw UsageError("this quantgate has no '" + name + "'; `quantgate list` shows what it has");
  }
  return *found;
}

std::string backend_name(const Options& options) {
  const bool emulated = options.has("self-test") || options.has("emulation");
  return options.text("backend").value_or(emulated ? "emulated" : backend_kinds().front().name);
}

// A flag that did nothing would let a person believe that their own kernels were tested.
void refuse_idle_flags(const Options& given) {
  for (const std::string flag : {"plant", "emulation", "ggml-lib", "ggml-device"}) {
    if (given.has(flag) && given.has("self-test")) {
      throw UsageError("--self-test plants its own faults in emulated kernels; drop --" + flag +
                       ", or drop --self-test");
    }
  }
  if (given.has("self-test") && backend_name(given) != "emulated") {
    throw UsageError(
        "--self-test runs on emulated kernels; drop --backend, or use --plant FAULT to put a fault "
        "in real ones");
  }
  for (const auto& [flag, owner] :
       {std::pair{"emulation", "emulated"}, std::pair{"ggml-lib", "ggml"},
        std::pair{"ggml-device", "ggml"}}) {
    if (given.has(flag) && backend_name(given) != owner) {
      throw UsageError(std::string("--") + flag + " is for --backend " + owner +
                       "; give that, or drop the flag");
    }
  }
}

std::unique_ptr<KernelBackend> open_backend(const Options& options) {
  const std::string kind = backend_name(options);
  std::unique_ptr<KernelBackend> backend = named(backend_kinds(), kind).open(options);
  const std::optional<std::string> fault = options.text("plant");
  return fault ? plant(named(planted_faults(), *fault), std::move(backend)) : std::move(backend);
}

int probe(const Invocation& invocation) {
  std::error_code unreadable;
  if (const auto path = invocation.given.text("ggml-lib");
      path && !std::filesystem::exists(*path, unreadable)) {
    throw UsageError("--ggml-lib " + *path +
                     " does not exist; give libggml.so, or llama.cpp's build or install folder");
  }
  refuse_idle_flags(invocation.given);
  Run run("probe", invocation);
  const Depth depth = run.options().has("full") ? Depth::full : Depth::standard;
  const bool of_itself = run.options().has("self-test");
  const std::vector<Probe> probes = of_itself ? self_test(depth) : all_probes(depth);
  std::unique_ptr<KernelBackend> backend;
  return run.execute(
      {.checks = judges_of(probes),
       .connect =
           [&] {
             backend = open_backend(run.options());
             return of_itself ? Settings{{"backend", {"emulated", "--self-test"}}}
                              : backend->describe();
           },
       .observe = [&](size_t i, Recorder& recorder) { probes[i].observe(*backend, recorder); }});
}

}  // namespace

Command probe_command() {
  return {
      "probe",
      "Test kernels against the reference",
      {"quantgate probe --backend ggml", "quantgate probe --ggml-lib ~/llama.cpp/build",
       "quantgate probe --only 'kv-write/nvfp4/*' --plant scale-swizzle",
       "quantgate probe --full --expect-failures known-faults.txt", "quantgate probe --self-test"},
      with_run_flags({
          {.name = "--backend",
           .value_name = "NAME",
           .help = "The kernels to test (default ggml)",
           .choices = names_of(backend_kinds())},
          {"--ggml-lib", "PATH", "libggml.so, or its build or install folder"},
          {"--ggml-device", "NAME", "The ggml device, such as CUDA0 (default CPU)"},
          {.name = "--emulation",
           .value_name = "NAME",
           .help = "The emulated backend's conventions (default plain)",
           .choices = names_of(emulations())},
          {"--full", "", "Run the long sweeps too", Flag::Takes::nothing},
          {"--self-test", "", "Test the probes themselves, on planted faults",
           Flag::Takes::nothing},
          {.name = "--plant",
           .value_name = "FAULT",
           .help = "Add a fault to the backend, to see it caught",
           .choices = names_of(planted_faults())},
      }),
      probe};
}

}  // namespace quantgate

#include <algorithm>
#include <filesystem>

#include "cli/run.hpp"
#include "core/errors.hpp"
#include "probes/planted_faults.hpp"
#include "probes/probes.hpp"
#include "runners/kernels/backends.hpp"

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

std::unique_ptr<KernelBackend> open_backend(const Options& options) {
  const std::string kind = options.text("backend").value_or(backend_kinds().front().name);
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
  Run run("probe", invocation);
  const std::vector<Probe> probes = all_probes();
  std::unique_ptr<KernelBackend> backend;
  return run.execute(
      {.checks = judges_of(probes),
       .connect =
           [&] {
             backend = open_backend(run.options());
             return backend->describe();
           },
       .observe = [&](size_t i, Recorder& recorder) { probes[i].observe(*backend, recorder); }});
}

}  // namespace

Command probe_command() {
  return {"probe",
          "Test kernels against the reference",
          {"quantgate probe --backend ggml", "quantgate probe --ggml-lib ~/llama.cpp/build",
           "quantgate probe --only 'kv-write/nvfp4/*' --plant scale-swizzle"},
          with_run_flags({
              {.name = "--backend",
               .value_name = "NAME",
               .help = "The kernels to test (default ggml)",
               .choices = names_of(backend_kinds())},
              {"--ggml-lib", "PATH", "libggml.so, or its build or install folder"},
              {"--ggml-device", "NAME", "The ggml device, such as CUDA0 (default CPU)"},
              {.name = "--plant",
               .value_name = "FAULT",
               .help = "Add a fault to the backend, to see it caught",
               .choices = names_of(planted_faults())},
          }),
          probe};
}

}  // namespace quantgate

// How each kind of adapter is started.

#include <fmt/core.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/adapter_backend.hpp"
#include "runners/kernels/adapter/python_launch.hpp"

namespace quantgate {

namespace fs = std::filesystem;

std::unique_ptr<KernelBackend> open_exec_backend(const Options& options) {
  return open_adapter({.command = options[flag::backend]->substr(exec_prefix.size()),
                       .fix = "run the command by itself, and see docs/adapter-protocol.md"},
                      options);
}

std::unique_ptr<KernelBackend> open_python_backend(const Options& options) {
  const std::string name = *options[flag::backend];
  const PythonLaunch python(options[flag::python].value_or(default_python()),
                            "server " + shell_quote(name));
  return open_adapter(
      {python.command, python.preamble,
       fmt::format("give --python the interpreter that has {}; docker exec needs -i, and no -t",
                   name)},
      options);
}

std::unique_ptr<KernelBackend> open_cuda_backend(const Options& options) {
  std::error_code unreadable;
  const fs::path program =
      fs::read_symlink("/proc/self/exe", unreadable).replace_filename("quantgate-cuda");
  if (!fs::is_regular_file(program, unreadable)) {
    throw RunError(
        fmt::format("there is no {}, so this build has no CUDA backend; put CUDA 13's nvcc on PATH "
                    "and build again",
                    program.string()));
  }
  const bool on_host = options[flag::backend] == "cuda-host";
  return open_adapter({.command = shell_quote(program.string()) + (on_host ? " --host" : ""),
                       .fix = "add the folder of CUDA 13's cuBLAS to LD_LIBRARY_PATH"},
                      options);
}

}  // namespace quantgate

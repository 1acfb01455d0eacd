// How each kind of adapter is started.

#include <fmt/core.h>

#include <filesystem>

#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/adapter_backend.hpp"
#include "runners/kernels/adapter/python_sources.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

// A path may hold spaces. Anything else is a command, such as `docker exec -i vllm python3`.
std::string python_command(const std::string& given) {
  std::error_code unreadable;
  if (fs::is_regular_file(fs::path(given) / "bin/python", unreadable)) {
    return shell_quote((fs::absolute(given) / "bin/python").string());
  }
  if (fs::is_regular_file(given, unreadable)) {
    return shell_quote(fs::absolute(given).string());
  }
  if (trim(given).empty() ||
      (given.find('/') != std::string::npos && given.find(' ') == std::string::npos)) {
    throw UsageError(
        fmt::format("--python '{}' is no file and no virtual environment; give one, or a command "
                    "that runs Python",
                    given));
  }
  return given;
}

}  // namespace

std::unique_ptr<KernelBackend> open_exec_backend(const Options& options) {
  return open_adapter({.command = options[flag::backend]->substr(exec_prefix.size()),
                       .fix = "run the command by itself, and see docs/adapter-protocol.md"},
                      options);
}

// The sources go down stdin, so the other side needs no file of ours.
std::unique_ptr<KernelBackend> open_python_backend(const Options& options) {
  constexpr std::string_view bootstrap =
      "import json,sys;SOURCES=json.loads(sys.stdin.buffer.readline());exec(SOURCES['bootstrap'])";
  const std::string name = *options[flag::backend];
  return open_adapter(
      {fmt::format("{} -c {} {}", python_command(options[flag::python].value_or("python3")),
                   shell_quote(bootstrap), shell_quote(name)),
       Json(python_sources()).dump() + '\n',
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

#include "runners/kernels/adapter/python_launch.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/errors.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/python_sources.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view bootstrap =
    "import json,sys;SOURCES=json.loads(sys.stdin.buffer.readline());exec(SOURCES['bootstrap'])";

}  // namespace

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

PythonLaunch::PythonLaunch(const std::string& python, const std::string& entry)
    : command(fmt::format("{} -c {} {}", python_command(python), shell_quote(bootstrap), entry)),
      preamble(Json(python_sources()).dump() + '\n') {}

}  // namespace quantgate

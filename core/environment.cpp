#include "core/environment.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "core/text.hpp"

namespace quantgate {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) {
      return std::string(trim(line.substr(line.find(':') + 1)));
    }
  }
  return "unknown";
}

std::string user_folder(const std::string& xdg_variable, const std::string& default_in_home) {
  if (const std::string base = environment_variable(xdg_variable); !base.empty()) {
    return base + "/quantgate";
  }
  const std::string home = environment_variable("HOME");
  return home.empty() ? "" : home + "/" + default_in_home + "/quantgate";
}

}  // namespace

std::string tool_version() {
  return QUANTGATE_VERSION;
}

std::map<std::string, std::string> describe_machine() {
  utsname system{};
  uname(&system);
  return {{"os", std::string(system.sysname) + " " + system.release},
          {"architecture", system.machine},
          {"processor", processor_name()},
          {"cores", std::to_string(sysconf(_SC_NPROCESSORS_ONLN))}};
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::string default_python() {
  const std::string chosen = environment_variable("QUANTGATE_PYTHON");
  return chosen.empty() ? "python3" : chosen;
}

std::string cache_folder() {
  const std::string chosen = environment_variable("QUANTGATE_CACHE");
  return chosen.empty() ? user_folder("XDG_CACHE_HOME", ".cache") : chosen;
}

std::string state_folder() {
  return user_folder("XDG_STATE_HOME", ".local/state");
}

}  // namespace quantgate

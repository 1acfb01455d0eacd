#include "runners/gpu/nvml.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <fstream>
#include <map>

#include "core/text.hpp"

namespace quantgate {
namespace {

// From nvml.h, which a machine with only the driver lacks.
constexpr int success = 0;
constexpr int graphics_clock = 0;
constexpr int memory_clock = 2;
using Memory = std::array<unsigned long long, 3>;  // total, free, used
constexpr std::array<std::pair<unsigned long long, const char*>, 5> throttle_reasons = {{
    {0x04, "power cap"},
    {0x08, "hardware slowdown"},
    {0x20, "thermal slowdown"},
    {0x40, "hardware thermal slowdown"},
    {0x80, "power brake"},
}};

Memory host_memory() {
  std::ifstream file("/proc/meminfo");
  std::map<std::string, unsigned long long> bytes;
  std::string name;
  std::string unit;
  for (unsigned long long kib = 0; file >> name >> kib && std::getline(file, unit);) {
    bytes[name] = kib << 10;
  }
  return {bytes["MemTotal:"], bytes["MemAvailable:"], bytes["MemTotal:"] - bytes["MemAvailable:"]};
}

}  // namespace

template <class... Arguments>
bool Nvml::call(const char* function, Arguments... arguments) const {
  const auto entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  return entry != nullptr && entry(arguments...) == success;
}

std::unique_ptr<Nvml> Nvml::open() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  std::unique_ptr<Nvml> nvml(library == nullptr ? nullptr : new Nvml(library));
  return nvml && nvml->call("nvmlInit_v2") ? std::move(nvml) : nullptr;
}

Nvml::~Nvml() {
  call("nvmlShutdown");
  dlclose(library_);
}

std::string Nvml::driver() const {
  std::array<char, 96> text{};
  call("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size() - 1});
  return text.data();
}

std::string Nvml::settings_of(void* device) const {
  std::vector<std::string> parts;
  if (unsigned milliwatts = 0; call("nvmlDeviceGetEnforcedPowerLimit", device, &milliwatts)) {
    parts.push_back(fmt::format("power limit {} W", milliwatts / 1000));
  }
  for (const auto& [clock, name, offset_function] :
       {std::tuple{graphics_clock, "graphics", "nvmlDeviceGetGpcClkVfOffset"},
        {memory_clock, "memory", "nvmlDeviceGetMemClkVfOffset"}}) {
    unsigned megahertz = 0;
    if (call("nvmlDeviceGetMaxClockInfo", device, clock, &megahertz)) {
      parts.push_back(fmt::format("{} up to {} MHz", name, megahertz));
    }
    if (call("nvmlDeviceGetApplicationsClock", device, clock, &megahertz)) {
      parts.push_back(fmt::format("{} set to {} MHz", name, megahertz));
    }
    if (int offset = 0; call(offset_function, device, &offset)) {
      parts.push_back(fmt::format("{} offset {} MHz", name, offset));
    }
  }
  return join(parts, ", ");
}

std::optional<GpuState> Nvml::read(unsigned index) const {
  void* device = nullptr;
  std::array<char, 96> name{};
  if (!call("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
      !call("nvmlDeviceGetName", device, name.data(), unsigned{name.size() - 1})) {
    return std::nullopt;
  }
  GpuState state{index, name.data(), settings_of(device)};
  // A GB10 or a Jetson has no memory of its own to report.
  Memory memory{};
  const auto& [total, unused, used] = memory;
  state.unified_memory = !call("nvmlDeviceGetMemoryInfo", device, memory.data()) || total == 0;
  memory = state.unified_memory ? host_memory() : memory;
  state.free_mib = static_cast<int64_t>(unused >> 20);
  state.used_mib = static_cast<int64_t>(used >> 20);
  unsigned long long reasons = 0;
  if (!call("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons)) {
    call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons);
  }
  for (const auto& [bit, reason] : throttle_reasons) {
    if ((reasons & bit) != 0) {
      state.throttling.emplace_back(reason);
    }
  }
  return state;
}

std::vector<GpuState> Nvml::read() const {
  unsigned count = 0;
  call("nvmlDeviceGetCount_v2", &count);
  std::vector<GpuState> states;
  for (unsigned index = 0; index < count; ++index) {
    if (std::optional<GpuState> state = read(index)) {
      states.push_back(std::move(*state));
    }
  }
  return states;
}

}  // namespace quantgate

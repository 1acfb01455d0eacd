// A stand-in for libnvidia-ml.so.1, with an idle GPU and a serving one. The second reads its state
// from the file that FAKE_GPU names: free MiB (0 for unified memory), watts, throttle reasons.

#include <cstdlib>
#include <fstream>
#include <string>

namespace {

constexpr int not_supported = 3;
constexpr unsigned long long total_mib = 32768;

struct Gpu {
  unsigned long long free_mib = total_mib - 400;
  unsigned watts = 575;
  unsigned long long reasons = 0;
};
int idle;
int serving;

Gpu state_of(const void* device) {
  Gpu gpu;
  if (const char* path = std::getenv("FAKE_GPU"); device == &serving && path != nullptr) {
    std::ifstream(path) >> gpu.free_mib >> gpu.watts >> gpu.reasons;
  }
  return gpu;
}

int put(const std::string& value, char* text, unsigned size) {
  text[value.copy(text, size - 1)] = '\0';
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return put("590.48", text, size);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  *device = index == 0 ? &idle : &serving;
  return 0;
}

int nvmlDeviceGetName(void* device, char* text, unsigned size) {
  return put(device == &idle ? "Idle Card" : "Serving Card", text, size);
}

int nvmlDeviceGetMemoryInfo(void* device, unsigned long long* total_free_used) {
  const unsigned long long free_mib = state_of(device).free_mib;
  total_free_used[0] = total_mib << 20;
  total_free_used[1] = free_mib << 20;
  total_free_used[2] = (total_mib - free_mib) << 20;
  return free_mib == 0 ? not_supported : 0;
}

int nvmlDeviceGetEnforcedPowerLimit(void* device, unsigned* milliwatts) {
  *milliwatts = 1000 * state_of(device).watts;
  return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(void* device, unsigned long long* reasons) {
  *reasons = state_of(device).reasons;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

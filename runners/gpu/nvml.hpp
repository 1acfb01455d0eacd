#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace quantgate {

struct GpuState {
  unsigned index = 0;
  std::string name;
  std::string settings;  // its power limit, clock limits and offsets, as text
  std::vector<std::string> throttling;
  int64_t free_mib = 0;
  int64_t used_mib = 0;
  bool unified_memory = false;  // then the figures are the host's
};

// NVIDIA's management library, loaded at run time and only ever read from.
class Nvml {
 public:
  // None without the library or a driver.
  static std::unique_ptr<Nvml> open();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  std::string driver() const;
  std::vector<GpuState> read() const;

 private:
  explicit Nvml(void* library) : library_(library) {}

  // False when the driver lacks the function, or the GPU does not support it.
  template <class... Arguments>
  bool call(const char* function, Arguments... arguments) const;

  std::string settings_of(void* device) const;
  std::optional<GpuState> read(unsigned index) const;

  void* library_;
};

}  // namespace quantgate

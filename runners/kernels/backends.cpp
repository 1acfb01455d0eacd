#include "runners/kernels/backends.hpp"

#include "runners/kernels/emulated_backend.hpp"
#include "runners/kernels/ggml_backend.hpp"

namespace quantgate {

const std::vector<BackendKind>& backend_kinds() {
  static const std::vector<BackendKind> kinds = {
      {"ggml", "The kernels of a llama.cpp build", open_ggml_backend},
      {"emulated", "Stand-ins for GPU kernels, to try the probes and --plant on",
       open_emulated_backend},
  };
  return kinds;
}

}  // namespace quantgate

#include "runners/kernels/backends.hpp"

#include "runners/kernels/ggml_backend.hpp"

namespace quantgate {

const std::vector<BackendKind>& backend_kinds() {
  static const std::vector<BackendKind> kinds = {
      {"ggml", "ggml_set_rows, the KV-cache writer of a llama.cpp build", open_ggml_backend},
  };
  return kinds;
}

}  // namespace quantgate

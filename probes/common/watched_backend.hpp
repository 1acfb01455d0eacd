#pragma once

#include <optional>
#include <string>

#include "probes/common/finding.hpp"
#include "probes/common/kernel_output.hpp"
#include "runners/kernels/forwarding_backend.hpp"

namespace quantgate {

// Stands between every probe and its kernels. A probe reads only the values that it was designed
// for, and a case may be refused halfway. This looks at all of every result, for what is wrong on
// any input: values that are not finite, never written, or written past the end.
class WatchedBackend : public ForwardingBackend {
 public:
  explicit WatchedBackend(KernelBackend& watched) : ForwardingBackend(watched) {}

  void begin_case(const std::string& check_id, const std::string& name) override;
  std::vector<uint8_t> write_pages(const PagedWrite& call) override;
  Weights quantize_matrix(const Quantization& call) override;

  // run_kernel() tells it of the other kernels' results.
  void note(const KernelOutput& output, const OutputShape& shape);

  // The first result that was corrupted in one of those ways, or null.
  const Json& corrupted() const { return corrupted_; }

 private:
  void note_stored(size_t not_finite);

  std::string case_;
  Json corrupted_;
};

Finding describe_corrupted(const Json& corrupted);

}  // namespace quantgate

#include "probes/common/watched_backend.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/comparison.hpp"
#include "probes/common/rounding.hpp"

namespace quantgate {

void WatchedBackend::begin_case(const std::string& check_id, const std::string& name) {
  case_ = name;
  real().begin_case(check_id, name);
}

std::vector<uint8_t> WatchedBackend::write_pages(const PagedWrite& call) {
  PagedCache written = run_writer(real(), call);
  size_t not_finite = 0;
  for_each_token(call, written, [&](const WrittenToken& token) {
    not_finite += count_not_finite(dequantize(token.stored));
  });
  note_stored(not_finite);
  return std::move(written.bytes);
}

Weights WatchedBackend::quantize_matrix(const Quantization& call) {
  Weights result = real().quantize_matrix(call);
  note_stored(count_not_finite(result.read()));
  return result;
}

void WatchedBackend::note(const KernelOutput& output, const OutputShape& shape) {
  const size_t not_finite = count_not_finite(output.values);
  if (corrupted_.is_null() && not_finite + output.unwritten + output.overrun > 0) {
    corrupted_ = Json::Object{{"case", case_},
                              {"rows", shape.rows},
                              {"columns", shape.columns},
                              {"not_finite", not_finite},
                              {"unwritten", output.unwritten},
                              {"first_unwritten", output.first_unwritten},
                              {"overrun", output.overrun}};
  }
}

void WatchedBackend::note_stored(size_t not_finite) {
  if (corrupted_.is_null() && not_finite > 0) {
    corrupted_ =
        Json::Object{{"case", case_}, {"not_finite", not_finite}, {"unwritten", 0}, {"overrun", 0}};
  }
}

Finding describe_corrupted(const Json& corrupted) {
  return find_stray_writes(corrupted).value_or(Finding{
      no_cause, fmt::format("{} not finite ({})",
                            count_of(size_at(corrupted, "not_finite"), "value is", "values are"),
                            corrupted.at("case").text())});
}

}  // namespace quantgate

#include <malloc.h>

#include "commands/commands.hpp"
#include "commands/common/run.hpp"
#include "core/dtypes.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/checks.hpp"

namespace quantgate {
namespace {

std::string folder_in(const Options& options) {
  const std::optional<std::string> folder = options[flag::folder];
  if (!folder) {
    throw UsageError("no folder was given; give the model's, as in `quantgate checkpoint ./model`");
  }
  return *folder;
}

void refuse_unknown_kv_dtype(const Options& given) {
  if (const std::string dtype = given[flag::kv_dtype].value_or("auto");
      lower_case(trim(dtype)) != "auto" && find_dtype(dtype) == nullptr) {
    throw UsageError("there is no --kv-dtype '" + dtype +
                     "'; give auto, or one of: " + join(dtype_spellings(), ", "));
  }
}

}  // namespace

RunRecord commands::checkpoint(const Invocation& invocation) {
  refuse_unknown_kv_dtype(invocation.given);
  // Else each block of rows goes back to the kernel and is faulted in again: half of the time.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  Run run("checkpoint", invocation);
  const Options& options = run.options();
  const StoredModel model(folder_in(options), options[flag::ggml_lib]);
  std::optional<StoredModel> original;
  if (const std::optional<std::string> path = options[flag::against]) {
    original.emplace(*path, options[flag::ggml_lib]);
  }
  Inspected inspected{model, original ? &*original : nullptr, options[flag::kv_dtype].value_or("")};
  const std::vector<CheckpointCheck> checks = checkpoint_checks();
  return run.execute(
      {.checks = judges_of(checks),
       .connect = [&] { return describe(inspected); },
       .observe = [&](size_t i, Recorder& recorder) { checks[i].observe(inspected, recorder); }});
}

}  // namespace quantgate

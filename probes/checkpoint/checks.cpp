#include "probes/checkpoint/checks.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "probes/checkpoint/model_config.hpp"

namespace quantgate {

std::vector<CheckpointCheck> checkpoint_checks() {
#define QUANTGATE_CALL(name) name(),
  return {QUANTGATE_CHECKPOINT_CHECKS(QUANTGATE_CALL)};
#undef QUANTGATE_CALL
}

Settings describe(const Inspected& inspected) {
  const Checkpoint& checkpoint = inspected.checkpoint;
  Settings settings{
      {"folder", {checkpoint.folder, "the command line"}},
      {"revision", revision_of(checkpoint)},
      {"model_type",
       {excerpt(checkpoint.config["model_type"].text_or("unknown"), 80), "config.json"}},
      {"quantization", {excerpt(ModelConfig(checkpoint).method, 80), "config.json"}},
      {"contents",
       {fmt::format("{} in {}, {} bytes", count_of(checkpoint.tensors.size(), "tensor", "tensors"),
                    count_of(checkpoint.shards.size(), "shard", "shards"), checkpoint.total_bytes),
        "the shards' headers"}}};
  if (inspected.original) {
    settings["against"] = {inspected.original->folder, "--against"};
    settings["against_revision"] = revision_of(*inspected.original);
  }
  return settings;
}

}  // namespace quantgate

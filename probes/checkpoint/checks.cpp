#include "probes/checkpoint/checks.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace quantgate {

std::vector<CheckpointCheck> checkpoint_checks() {
#define QUANTGATE_CALL(name) name(),
  return {QUANTGATE_CHECKPOINT_CHECKS(QUANTGATE_CALL)};
#undef QUANTGATE_CALL
}

Settings describe(const Inspected& inspected) {
  const Checkpoint& checkpoint = inspected.model.checkpoint;
  const char* source = checkpoint.ggml == nullptr ? "config.json" : "the GGUF file's header";
  Settings settings{
      {"folder", {checkpoint.folder, "the command line"}},
      {"revision", revision_of(checkpoint)},
      {"model_type",
       {excerpt(checkpoint.config["model_type"].text_or(
                    inspected.model.config.text["model_type"].text_or("unknown")),
                80),
        source}},
      {"quantization",
       {checkpoint.ggml == nullptr ? inspected.model.quantization.method() : "GGUF", source}},
      {"contents",
       {fmt::format("{} in {}, {} bytes", count_of(checkpoint.tensors.size(), "tensor", "tensors"),
                    count_of(checkpoint.shards.size(), "shard", "shards"), checkpoint.total_bytes),
        "the shards' headers"}}};
  if (inspected.original != nullptr) {
    settings["against"] = {inspected.original->checkpoint.folder, "--against"};
    settings["against_revision"] = revision_of(inspected.original->checkpoint);
  }
  return settings;
}

}  // namespace quantgate

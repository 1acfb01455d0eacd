// Is every file there, with the tensors that the index gives it?

#include <fmt/core.h>

#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

void observe(const Inspected& inspected, Survey& survey) {
  const Checkpoint& checkpoint = inspected.model.checkpoint;
  const auto add_all = [&](const SomeNames& some, std::string_view cause, const std::string& text) {
    for (size_t i = 0; i < some.count; ++i) {
      survey.add_fault(i < some.names.size() ? some.names[i] : "", cause, text);
    }
  };
  add_all(checkpoint.dangling_links, "broken-download"_cause, "is a link to a file that is gone");
  add_all(checkpoint.missing_shards, "missing-shard"_cause, "is missing");
  add_all(checkpoint.missing_tensors, "missing-tensor"_cause, "is in the index, and in no shard");
  add_all(checkpoint.repeated_tensors, "repeated-tensor"_cause,
          "is stored twice, and an engine may load either");
  add_all(inspected.model.tensors.doubled, "repeated-tensor"_cause,
          "is stored under another name too, and an engine may load either");

  survey.reach = "Shards: their headers and sizes. No checksum is verified.";
  survey.examined = checkpoint.tensors.empty() ? 0 : checkpoint.shards.size();
  survey.summary =
      checkpoint.tensors.empty()
          ? "the folder holds no tensor"
          : fmt::format("{} whole{}", count_of(checkpoint.shards.size(), "shard is", "shards are"),
                        checkpoint.has_index ? ", with all that the index lists" : "");
  survey.fix = "download or export the model again, into an empty folder";
}

}  // namespace

CheckpointCheck checkpoint_shards() {
  return survey_check("shards", "Every shard and tensor of the index is there", observe);
}

}  // namespace quantgate

// Quantizers that load a model through transformers drop its MTP head. Only speculation needs it.

#include <fmt/core.h>

#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  const std::string key = model.config.draft_key();
  if (key.empty() || !model.is_whole()) {
    survey.summary =
        key.empty() ? "the config declares no MTP head" : "the folder is not a whole model";
    return;
  }
  size_t weights = 0;
  for (const StoredWeight& weight : model.tensors.weights) {
    weights += model.place_of(weight.module).region == Region::draft ? 1 : 0;
  }
  survey.examined = 1;
  survey.judged = weights > 0;
  survey.summary =
      weights > 0
          ? fmt::format("the MTP head is there, with {}", count_of(weights, "weight", "weights"))
          : fmt::format(
                "{} is {}, and no MTP head is stored; serve without MTP speculation, or "
                "copy the head from the original",
                key, model.config.size({key}));
}

}  // namespace

CheckpointCheck checkpoint_mtp() {
  return survey_check("mtp", "The MTP head that the config declares is there", observe);
}

}  // namespace quantgate

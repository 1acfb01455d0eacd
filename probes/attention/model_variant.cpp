#include "probes/attention/model_variant.hpp"

#include <algorithm>

namespace quantgate {
namespace {

// The designed inputs are made for these. Any other model gets every variant.
bool suits_every_probe(const ModelShapes& model) {
  return !model.latent && model.q_heads % model.kv_heads == 0 && model.head_size % 64 == 0 &&
         model.page_size % 16 == 0 && model.page_size <= model.head_size / 2;
}

}  // namespace

ReaderConventions ModelVariantOnly::reader(std::string_view format) {
  ReaderConventions conventions = real().reader(format);
  if (conventions.compiles_each_shape && suits_every_probe(model_) &&
      model_.head_size >= conventions.smallest_head) {
    conventions.smallest_head = model_.head_size;
    conventions.variant = {model_.q_heads / model_.kv_heads, model_.head_size, model_.page_size};
  }
  return conventions;
}

void ModelVariantOnly::attend(const PagedAttention& call, std::span<float> output) {
  refuse_other_variants(call);
  real().attend(call, output);
}

void ModelVariantOnly::attend_in_graph(const GraphReplay& call, std::span<float> output) {
  refuse_other_variants(call.replayed);
  real().attend_in_graph(call, output);
}

void ModelVariantOnly::refuse_other_variants(const PagedAttention& call) {
  constexpr size_t designed_drafts = 4;  // kept, since most cases of drafts are designed with these
  const PagedShape& shape = call.cache.shape;
  const auto variant = reader(call.cache.format.encoding.block.name).variant;
  const size_t drafts = std::ranges::max(call.sequences, {}, [](const Sequence& one) {
                          return one.draft.queries;
                        }).draft.queries;
  const bool is_the_models =
      variant == AttentionVariant{call.q_heads / shape.heads, shape.head_size, shape.page_size} &&
      (drafts == 0 || drafts == designed_drafts || drafts == model_.step_tokens) &&
      (call.window == 0 || model_.has_a_window) && (call.soft_cap == 0 || model_.has_a_soft_cap);
  if (variant && !is_the_models) {
    throw Unsupported("the model does not use this variant of the kernel; --full compiles it too");
  }
}

}  // namespace quantgate

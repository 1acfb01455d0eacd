#include "probes/model_shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// Whether it is written as a flag or in JSON. 0 if it is not there.
size_t number_after(const std::string& engine_args, std::string_view name) {
  const std::string text = replace_all(engine_args, "_", "-");
  const size_t at = text.rfind(name);
  size_t number = 0;
  if (at != std::string::npos) {
    const size_t start =
        std::min(text.find_first_not_of("\\\"':= ", at + name.size()), text.size());
    std::from_chars(text.data() + start, text.data() + text.size(), number);
  }
  return number;
}

size_t first_of(std::initializer_list<size_t> sizes) {
  const auto* found = std::ranges::find_if(sizes, [](size_t size) { return size > 0; });
  return found == sizes.end() ? 0 : *found;
}

void require_within(std::string_view name, size_t size, size_t least, size_t most) {
  if (size < least || size > most) {
    throw UsageError(fmt::format(
        "the {} of --model is {}, and the probes take {} to {}; check its config.json and "
        "--engine-args",
        name, size, least, most));
  }
}

}  // namespace

ModelShapes::ModelShapes(const ModelConfig& config, const std::string& engine_args)
    : q_heads(config.size({"num_attention_heads"})),
      kv_heads(config.size({"num_key_value_heads", "num_attention_heads"})),
      head_size(
          first_of({config.size({"head_dim"}), config.hidden_size / std::max<size_t>(q_heads, 1)})),
      page_size(first_of({number_after(engine_args, "--block-size"),
                          number_after(engine_args, "--page-size"), 16})),
      step_tokens(
          first_of({number_after(engine_args, "--speculative-num-draft-tokens"),
                    1 + first_of({number_after(engine_args, "num-speculative-tokens"), 3})})),
      hidden(config.hidden_size),
      inner(config.size({"moe_intermediate_size", "intermediate_size"})),
      experts(config.experts),
      top_k(config.size({"num_experts_per_tok", "num_experts_per_token", "top_k_experts"})),
      has_a_window(config.size({"sliding_window", "sliding_window_size", "attention_chunk_size"}) >
                       0 &&
                   config.text["use_sliding_window"] != Json(false)),
      has_a_soft_cap(!config.text["attn_logit_softcapping"].is_null()) {
  require_within("hidden size", hidden, 1, 65'536);
  require_within("number of heads", q_heads, 1, 512);
  require_within("number of KV heads", kv_heads, 1, q_heads);
  require_within("head size", head_size, 1, 1024);
  require_within("page size", page_size, 1, 8192);
  require_within("number of tokens in a speculative step", step_tokens, 1, 64);
  require_within("inner size", inner, 0, 262'144);
  require_within("number of experts", experts, top_k, 4096);
  if (const size_t heads = config.size({"linear_num_key_heads"}); heads > 0) {
    delta = {heads, config.size({"linear_num_value_heads"}), config.size({"linear_key_head_dim"}),
             config.size({"linear_value_head_dim"}), config.size({"linear_conv_kernel_dim"})};
    require_within("number of recurrent heads", delta->value_heads, heads, 512);
    require_within("recurrent key size", delta->key_size, 1, 512);
    require_within("recurrent value size", delta->value_size, 1, 512);
    require_within("convolution's width", delta->taps, 1, 16);
  }
  if (const size_t rank = config.size({"kv_lora_rank"}); rank > 0) {
    latent = {q_heads, rank, config.size({"qk_rope_head_dim"})};
    require_within("latent row's size", rank + latent->rope_size, 1, 4096);
  }
}

}  // namespace quantgate

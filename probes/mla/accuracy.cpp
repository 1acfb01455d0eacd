// Latent attention's decode kernel, whose cache is both its K and its V.

#include <fmt/core.h>

#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr LatentShape deepseek{16, 512, 64};

void drop_the_rope_part(LatentAttention& call) {
  const size_t width = call.paged.cache.shape.head_size;
  for (size_t start = 0; start < call.paged.q.size(); start += width) {
    std::fill_n(&call.paged.q[start + call.rank], width - call.rank, 0);
  }
}

Leads<LatentAttention> leads() {
  return {
      {"latent-rope"_cause, "the part of each key that RoPE turns is left out", drop_the_rope_part},
      {"global-scale-dropped"_cause, "the cache's scale is dropped",
       [](LatentAttention& call) {
         std::ranges::fill(call.paged.cache.global(Side::k).values, 1);
       }},
      {"draft-mask"_cause, "drafts all see each other",
       [](LatentAttention& call) { call.paged.causal = false; }},
      {.cause = "softmax-scale"_cause,
       .text = "the logits are",
       .multiply = [](LatentAttention& call, double factor) { call.paged.scale *= factor; }}};
}

void run(Trials& trials, const std::string& name, const std::vector<Lengths>& lengths,
         const LatentShape& shape = deepseek, size_t page_size = 16) {
  const ReaderConventions conventions = trials.backend.latent_reader(trials.format);
  trials.run(name, [&](Random& random) {
    LatentAttention call{
        blank_call(conventions,
                   {"", lengths, shape.heads, 1, shape.rank + shape.rope_size, page_size}, random),
        shape.rank};
    call.paged.scale *= 1.7;  // a model's comes from the size of its heads before they are absorbed
    const KeysAndValues values = draw_operands(call.paged, Input::gaussian, random);
    fit_global_scales(call.paged.cache, values, conventions);
    call.paged.cache.write(Side::k, values.k);
    return compare(trials.backend, call, leads());
  });
}

void observe(Trials& trials) {
  run(trials, "ragged decode", {{1, 150}, {1, 1}, {1, 64}, {1, 33}});
  run(trials, "drafts of 4", {{4, 45}, {4, 18}});
  run(trials, "pages of 64, and 2K keys", {{1, 2100}, {1, 65}}, deepseek, 64);
  if (const ModelShapes* model = trials.model; model != nullptr && model->latent) {
    const size_t step = model->step_tokens;
    run(trials, fmt::format("the model's heads, drafts of {}", step),
        {{step, 700}, {step, 20 + step}}, *model->latent, model->page_size);
  }
}

}  // namespace

ProbeKind mla_accuracy() {
  return {"mla/accuracy", "Latent attention is as close to the truth as BF16 allows",
          "Latent attention: decode and drafts, with a rank of 512, up to 2,100 keys.", observe,
          judge_comparisons};
}

}  // namespace quantgate

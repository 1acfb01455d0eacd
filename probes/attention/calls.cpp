#include "probes/attention/calls.hpp"

#include <fmt/core.h>

#include <cmath>

namespace quantgate {
namespace {

DraftMask draft_mask(Draft draft, size_t queries, Random& random) {
  if (draft == Draft::none || queries == 1) {
    return {};
  }
  if (draft != Draft::tree) {
    return draft == Draft::full ? DraftMask::full(queries) : DraftMask::causal(queries);
  }
  std::vector<size_t> parents(queries);
  for (size_t query = 2; query < queries; ++query) {
    parents[query] = random.below(query - 1);  // never the token before, so never causal
  }
  return DraftMask::tree(parents);
}

Batch as_taken(const ReaderConventions& conventions, Batch batch) {
  if (const auto& variant = conventions.variant; !variant) {
    batch.head_size = std::max(batch.head_size, conventions.smallest_head);
  } else if (!batch.names_its_shape) {
    batch.q_heads = batch.kv_heads * variant->group;
    batch.head_size = variant->head_size;
    batch.page_size = variant->page_size;
  }
  return batch;
}

}  // namespace

std::optional<Batch> serving_batch(const Trials& trials) {
  Batch batch{"", {}, 6, 1, 256, 16, Draft::causal};
  size_t step = 4;
  if (const ModelShapes* model = trials.model) {
    if (model->latent || model->head_size % 32 != 0 || model->q_heads % model->kv_heads != 0 ||
        model->page_size % 4 != 0) {
      return std::nullopt;
    }
    batch = {"",           {}, model->q_heads, model->kv_heads, model->head_size, model->page_size,
             Draft::causal};
    step = model->step_tokens;
  }
  for (const size_t keys :
       {size_t{2100}, size_t{0}, batch.page_size - 1, size_t{300}, size_t{61}}) {
    batch.lengths.push_back({step, keys + step});
  }
  batch.name = fmt::format("5 drafts of {} up to 2K keys, {}/{} heads of {}, pages of {}", step,
                           batch.q_heads, batch.kv_heads, batch.head_size, batch.page_size);
  return batch;
}

PagedAttention blank_call(const ReaderConventions& conventions, const Batch& wanted,
                          Random& random) {
  const Batch batch = as_taken(conventions, wanted);
  const auto pages_of = [&](Lengths lengths) {
    return (lengths.keys + batch.page_size - 1) / batch.page_size;
  };
  const size_t head_size = batch.head_size;
  size_t pages = 2;
  size_t queries = 0;
  for (const Lengths lengths : batch.lengths) {
    pages += pages_of(lengths);
    queries += lengths.queries;
  }
  PagedAttention call{
      .cache = {conventions.cache, {pages, batch.page_size, batch.kv_heads, head_size}},
      .q_heads = batch.q_heads,
      .q = std::vector<float>(queries * batch.q_heads * head_size),
      .scale = 1 / std::sqrt(head_size),
      .window = batch.window,
      .query_format = conventions.activations};
  const std::vector<size_t> shuffled = random.permutation(pages);
  const size_t* next = shuffled.data();
  for (const Lengths lengths : batch.lengths) {
    call.sequences.push_back({lengths.queries,
                              lengths.keys,
                              {next, next + pages_of(lengths)},
                              draft_mask(batch.draft, lengths.queries, random)});
    next += pages_of(lengths);
  }
  return call;
}

KeysAndValues draw_operands(PagedAttention& call, Input input, Random& random) {
  const PagedShape& shape = call.cache.shape;
  call.q = draw(random, call.q.size());
  avoid_ties(call.q, shape.head_size, call.query_format);
  // Keys of mixed magnitudes are ten times larger, which would leave one key with all the weight.
  return {draw(random, shape.values(), input == Input::mixed_magnitudes ? 0.125F : 1, input,
               shape.head_size),
          draw(random, shape.values(), 1, input, shape.head_size)};
}

void write_cache(PagedAttention& call, const KeysAndValues& values) {
  call.cache.write(Side::k, values.k);
  call.cache.write(Side::v, values.v);
}

PagedAttention random_call(const ReaderConventions& conventions, const Batch& batch,
                           Random& random) {
  PagedAttention call = blank_call(conventions, batch, random);
  write_cache(call, draw_operands(call, batch.input, random));
  return call;
}

void fit_global_scales(PagedCache& cache, const KeysAndValues& values,
                       const ReaderConventions& reader) {
  const Encoding& encoding = cache.format.encoding;
  // An element times its scale must then fit E4M3 too.
  const BlockFormat& narrowest = reader.fp8_pipeline ? plain_fp8 : encoding.block;
  if (encoding.global_scope != GlobalScope::none) {
    fit(cache.global(Side::k), narrowest, values.k, cache.shape.token_values());
    fit(cache.global(Side::v), narrowest, values.v, cache.shape.token_values());
  }
}

ReaderConventions precise_reader(Trials& trials) {
  ReaderConventions conventions = trials.backend.reader(trials.format);
  if (conventions.fp8_pipeline) {
    throw Unsupported("this kernel's output is FP8, too coarse to read numbers back through");
  }
  return conventions;
}

PagedAttention unquantized(const PagedAttention& call, const KeysAndValues& values) {
  PagedAttention exact = call;
  exact.cache = {{{plain_bf16}}, call.cache.shape};
  exact.query_format = {};
  write_cache(exact, values);
  return exact;
}

std::vector<bool> slots_in_use(const PagedAttention& call) {
  std::vector<bool> used(call.cache.shape.slots());
  for (const Sequence& sequence : call.sequences) {
    for (size_t key = 0; key < sequence.keys; ++key) {
      used[sequence.slot_of(key, call.cache.shape.page_size)] = true;
    }
  }
  return used;
}

std::vector<float> run_ungrouped(KernelBackend& backend, const ReaderConventions& conventions,
                                 const PagedAttention& call) {
  if (!conventions.variant) {
    return run_kernel(backend, call).values;
  }
  const size_t group = conventions.variant->group;
  const size_t size = call.cache.shape.head_size;
  PagedAttention grouped = call;
  grouped.q_heads *= group;
  grouped.q.resize(call.q.size() * group);
  for (size_t row = 0; row < grouped.q.size() / size; ++row) {
    std::copy_n(&call.q[row / group * size], size, &grouped.q[row * size]);
  }
  const std::vector<float> all = run_kernel(backend, grouped).values;
  std::vector<float> output(call.q.size());
  for (size_t row = 0; row < output.size() / size; ++row) {
    std::copy_n(&all[row * group * size], size, &output[row * size]);
  }
  return output;
}

std::vector<float> read_value_row(KernelBackend& backend, const ReaderConventions& conventions,
                                  std::span<const float> elements) {
  const size_t page_size = conventions.usual_page();
  PagedAttention call{.cache = {conventions.cache, {1, page_size, 1, elements.size()}},
                      .q_heads = 1,
                      .sequences = {{1, 1, {0}}},
                      .q = std::vector<float>(elements.size()),
                      .query_format = conventions.activations};
  call.cache.store(Side::v,
                   {std::vector<float>(call.cache.grid().cells(), 1), tiled(elements, page_size)});
  return run_ungrouped(backend, conventions, call);
}

void compare_on_each_path(Trials& trials, const Lead<PagedAttention>::Change& set_option,
                          const Leads<PagedAttention>& leads) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  for (const Batch& batch :
       {Batch{"decode", {{1, 150}, {1, 21}}}, Batch{"prefill", {{66, 70}}, 2, 1, 64},
        Batch{.name = "drafts of 4", .lengths = {{4, 45}}, .draft = Draft::causal},
        Batch{.name = "window of 40", .lengths = {{1, 55}, {5, 90}}, .window = 40},
        Batch{"decode of 300 keys", {{1, 300}}, 4, 1, 64}}) {
    trials.run(batch.name, [&](Random& random) {
      PagedAttention call = random_call(conventions, batch, random);
      set_option(call);
      return compare(trials.backend, call, leads);
    });
  }
}

}  // namespace quantgate

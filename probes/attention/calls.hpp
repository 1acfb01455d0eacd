#pragma once

#include <string>
#include <vector>

#include "probes/common/comparison.hpp"
#include "probes/common/inputs.hpp"

// Making calls of attention.
namespace quantgate {

struct Lengths {
  size_t queries;
  size_t keys;
};

enum class Draft { none, causal, tree, full };

struct Batch {
  std::string name;
  std::vector<Lengths> lengths;
  size_t q_heads = 4;
  size_t kv_heads = 2;
  size_t head_size = 128;
  size_t page_size = 16;
  Draft draft = Draft::none;
  size_t window = 0;
  Input input = Input::gaussian;
  bool names_its_shape = false;  // so it is never given the model's in place of that
};

// Several sequences with drafts, one of them long, at the model's heads and page if there is one.
// None for a model that has no such attention.
std::optional<Batch> serving_batch(const Trials& trials);

// All zeros, with a scale of 1 / sqrt(head size). The pages are shuffled among two that are unused.
// Heads are made larger for a kernel that takes none so small, and the model's for one that is
// kept to a variant.
PagedAttention blank_call(const ReaderConventions& conventions, const Batch& wanted,
                          Random& random);

// Values for a whole cache, unused slots too.
struct KeysAndValues {
  std::vector<float> k;
  std::vector<float> v;
};

// Draws q, and returns values for the cache.
KeysAndValues draw_operands(PagedAttention& call, Input input, Random& random);
void write_cache(PagedAttention& call, const KeysAndValues& values);

// The three above, in turn.
PagedAttention random_call(const ReaderConventions& conventions, const Batch& batch,
                           Random& random);

// Sets the global scales, if there are any, as an engine would for these values.
void fit_global_scales(PagedCache& cache, const KeysAndValues& values,
                       const ReaderConventions& reader);

// For probes that read numbers back through the output. Throws Unsupported if it is too coarse.
ReaderConventions precise_reader(Trials& trials);

// Kernels take different paths for decode, prefill and drafts, and may lose an option on one alone.
// Size the option so that it changes the output by far more than rounding does.
void compare_on_each_path(Trials& trials, const Lead<PagedAttention>::Change& set_option,
                          const Leads<PagedAttention>& leads);

// A graph's replay against the reference, beside the same call run eagerly.
Json::Object compare_with_eager(KernelBackend& backend, const GraphReplay& call);

// The same call on a cache that loses nothing.
PagedAttention unquantized(const PagedAttention& call, const KeysAndValues& values);

// For each slot, whether a sequence holds a key there.
std::vector<bool> slots_in_use(const PagedAttention& call);

// The result of a call with one query head to each KV head. For a kernel that is kept to a variant,
// each query is repeated over that one's group.
std::vector<float> run_ungrouped(KernelBackend& backend, const ReaderConventions& conventions,
                                 const PagedAttention& call);

// What the kernel reads of one row of V elements, at a scale of 1, that every slot holds.
std::vector<float> read_value_row(KernelBackend& backend, const ReaderConventions& conventions,
                                  std::span<const float> elements);

}  // namespace quantgate

#include <algorithm>
#include <functional>
#include <set>

#include "runners/kernels/adapter/conventions.hpp"
#include "runners/kernels/adapter/requests.hpp"
#include "runners/kernels/adapter/routing_json.hpp"

namespace quantgate {
namespace {

Json features_in(std::initializer_list<std::pair<const char*, bool>> features) {
  Json::Array needed;
  for (const auto& [name, used] : features) {
    if (used) {
      needed.emplace_back(name);
    }
  }
  return needed;
}

void put_floats(Message& message, const std::string& name, const std::vector<float>& values) {
  if (!values.empty()) {
    message.tensors[name] = Tensor::of("F32", {values.size()}, values);
  }
}

Message on_cache(const char* operation, const PagedCache& cache, size_t pages_before) {
  const PagedShape& shape = cache.shape;
  Message request{{{"operation", operation},
                   {"format", cache.format.encoding.block.name},
                   {"layout", to_json(cache.format)},
                   {"pages", shape.pages},
                   {"page_size", shape.page_size},
                   {"kv_heads", shape.heads},
                   {"head_size", shape.head_size}}};
  request.tensors["cache"] = {"U8", {shape.pages, 2, cache.side_bytes()}, cache.bytes};
  if (pages_before > 0) {
    request.fields["pages_before"] = pages_before;
  }
  put_floats(request, "k_scale", cache.global(Side::k).values);
  put_floats(request, "v_scale", cache.global(Side::v).values);
  return request;
}

Message on_weights(const char* operation, const WeightFormat& format) {
  return {{{"operation", operation},
           {"format", format.encoding.block.name},
           {"layout", to_json(format)},
           {"features", Json::Array()}}};
}

// True if it hides or shows anything that a causal mask would not.
bool put_draft_mask(Message& request, const PagedAttention& call, size_t most_queries) {
  if (std::ranges::none_of(call.sequences,
                           [](const Sequence& one) { return one.draft.queries > 0; })) {
    return false;
  }
  const size_t width = DraftMask{most_queries}.words_per_row();
  std::vector<uint16_t> words;
  bool matters = !call.causal;
  for (const Sequence& sequence : call.sequences) {
    const DraftMask causal = DraftMask::causal(sequence.queries);
    const DraftMask usual = call.causal ? causal : DraftMask::full(sequence.queries);
    const DraftMask& mask = sequence.draft.queries > 0 ? sequence.draft : usual;
    matters = matters || mask.words != causal.words;
    for (size_t query = 0; query < sequence.queries; ++query) {
      words.resize(words.size() + width);
      std::copy_n(&mask.words[query * mask.words_per_row()], mask.words_per_row(),
                  &words[words.size() - width]);
    }
  }
  request.tensors["draft_mask"] = Tensor::of("U16", {words.size() / width, width}, words);
  return matters;
}

template <class Item, class Part>
void put_stack(Message& request, const std::string& name, const std::vector<Item>& items,
               Part part) {
  for (const Item& item : items) {
    Message one;
    put_weights(one, name, std::invoke(part, item));
    for (const auto& [key, tensor] : one.tensors) {
      Tensor& stack = request.tensors[key];
      stack.dtype = tensor.dtype;
      stack.shape = tensor.shape;
      stack.shape.insert(stack.shape.begin(), items.size());
      stack.bytes.insert(stack.bytes.end(), tensor.bytes.begin(), tensor.bytes.end());
    }
  }
}

void put_choices(Message& request, const Moe& call) {
  std::vector<int32_t> experts;
  std::vector<float> weights;
  for (size_t token = 0; token < call.tokens(); ++token) {
    for (const Choice& choice : route(call.routing, call.logits_of(token)).choices) {
      experts.push_back(static_cast<int32_t>(choice.expert));
      weights.push_back(static_cast<float>(choice.weight));
    }
  }
  const TensorShape shape = {call.tokens(), call.routing.top_k};
  request.tensors["topk_ids"] = Tensor::of("I32", shape, experts);
  request.tensors["topk_weights"] = Tensor::of("F32", shape, weights);
}

}  // namespace

void put_weights(Message& message, const std::string& name, const Weights& weights) {
  const std::span bytes(weights.bytes);
  const size_t split =
      weights.format.encoding.packing == Packing::planes ? weights.scales_offset() : bytes.size();
  message.tensors[name + ".elements"] =
      Tensor::of("U8", {weights.rows, split / weights.rows}, bytes.first(split));
  if (split < bytes.size()) {
    message.tensors[name + ".scales"] =
        Tensor::of("U8", {bytes.size() - split}, bytes.subspan(split));
  }
  put_floats(message, name + ".global", weights.global.values);
}

Message to_request(const PagedWrite& call, const std::string& dtype) {
  Message request = on_cache("kv-write", call.cache, call.pages_before);
  const PagedShape& shape = call.cache.shape;
  std::set<int64_t> written(call.slots.begin(), call.slots.end());
  const bool negative = std::erase_if(written, [](int64_t slot) { return slot < 0; }) > 0;
  request.fields.insert({{"tokens", call.slots.size()},
                         {"features", features_in({{"some_slots", written.size() < shape.slots()},
                                                   {"negative_slots", negative},
                                                   {"far_pages", call.pages_before > 0}})}});
  const TensorShape tokens = {call.slots.size(), shape.heads, shape.head_size};
  request.tensors["k"] = float_tensor(dtype, tokens, call.k);
  request.tensors["v"] = float_tensor(dtype, tokens, call.v);
  request.tensors["slots"] = Tensor::of("I64", {call.slots.size()}, call.slots);
  return request;
}

Message to_request(const PagedAttention& call, const std::string& dtype) {
  Message request = on_cache("attention", call.cache, call.pages_before);
  const size_t count = call.sequences.size();
  const size_t queries = std::ranges::max(call.sequences, {}, &Sequence::queries).queries;
  const size_t width = std::ranges::max(call.sequences, {}, [](const Sequence& one) {
                         return one.pages.size();
                       }).pages.size();
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> lengths;
  std::vector<int32_t> table;
  for (const Sequence& sequence : call.sequences) {
    starts.push_back(starts.back() + static_cast<int32_t>(sequence.queries));
    lengths.push_back(static_cast<int32_t>(sequence.keys));
    for (const size_t page : sequence.pages) {
      table.push_back(static_cast<int32_t>(page));
    }
    table.resize(lengths.size() * width);
  }
  const auto tokens = static_cast<size_t>(starts.back());
  request.tensors["q"] =
      float_tensor(dtype, {tokens, call.q_heads, call.cache.shape.head_size}, call.q);
  request.tensors["query_starts"] = Tensor::of("I32", {count + 1}, starts);
  request.tensors["lengths"] = Tensor::of("I32", {count}, lengths);
  request.tensors["page_table"] = Tensor::of("I32", {count, width}, table);
  put_floats(request, "sinks", call.sinks);
  const bool masked = put_draft_mask(request, call, queries);
  request.fields.insert({{"q_heads", call.q_heads},
                         {"sequences", count},
                         {"tokens", tokens},
                         {"queries", queries},
                         {"keys", std::ranges::max(lengths)},
                         {"scale", call.scale},
                         {"causal", call.causal},
                         {"window", call.window},
                         {"soft_cap", call.soft_cap},
                         {"activations", to_json(call.query_format)},
                         {"features", features_in({{"window", call.window > 0},
                                                   {"soft_cap", call.soft_cap != 0},
                                                   {"sinks", !call.sinks.empty()},
                                                   {"non_causal", !call.causal},
                                                   {"draft_mask", masked},
                                                   {"far_pages", call.pages_before > 0}})}});
  return request;
}

Message to_request(const GraphReplay& call, const std::string& dtype) {
  Message request = to_request(call.replayed, dtype);
  Message captured = to_request(call.captured, dtype);
  for (const std::string name : {"q", "cache", "lengths", "page_table"}) {
    request.tensors["capture." + name] = std::move(captured.tensors.at(name));
  }
  request.fields["keys"] = std::max(request.size("keys"), captured.size("keys"));
  Json::Array features = request.field("features").items();
  features.insert(features.begin(), "graph");
  request.fields["features"] = features;
  return request;
}

Message to_request(const Quantization& call, const std::string& dtype) {
  const Weights& weights = call.weights;
  Message request = on_weights("quantize", weights.format);
  request.fields.insert({{"rows", weights.rows}, {"columns", weights.columns}});
  request.tensors["x"] = float_tensor(dtype, {weights.rows, weights.columns}, call.x);
  put_weights(request, "weights", weights);
  return request;
}

Message to_request(const Gemm& call, const std::string& dtype) {
  const Weights& weights = call.weights;
  Message request = on_weights("gemm", weights.format);
  request.fields.insert({{"tokens", call.tokens()},
                         {"rows", weights.rows},
                         {"columns", weights.columns},
                         {"activations", to_json(call.activations)},
                         {"input_scale", static_cast<double>(call.activation_scale)}});
  request.tensors["x"] = float_tensor(dtype, {call.tokens(), weights.columns}, call.x);
  put_weights(request, "weights", weights);
  return request;
}

Message to_request(const GroupedGemm& call, const std::string& dtype) {
  const Weights& first = call.weights.at(0);
  Message request = on_weights("grouped-gemm", first.format);
  request.fields.insert({{"tokens", call.tokens()},
                         {"experts", call.weights.size()},
                         {"rows", first.rows},
                         {"columns", first.columns},
                         {"counts", call.counts},
                         {"activations", to_json(call.activations)},
                         {"input_scale", static_cast<double>(call.activation_scale)}});
  request.tensors["x"] = float_tensor(dtype, {call.tokens(), first.columns}, call.x);
  put_stack(request, "weights", call.weights, std::identity());
  return request;
}

Message to_request(const Moe& call, const std::string& dtype) {
  Message request = on_weights("moe", call.experts.at(0).down.format);
  request.fields["features"] = features_in({{"swiglu_options", call.swiglu != SwiGlu{}},
                                            {"weigh_input", call.weigh_input},
                                            {"shared_expert", call.shared.has_value()}});
  request.fields.insert({{"tokens", call.tokens()},
                         {"experts", call.experts.size()},
                         {"hidden", call.hidden()},
                         {"inner", call.inner()},
                         {"top_k", call.routing.top_k},
                         {"routing", routing_fields(call.routing)},
                         {"up_first", call.up_first},
                         {"swiglu", Json::Object{{"alpha", call.swiglu.alpha},
                                                 {"beta", call.swiglu.beta},
                                                 {"limit", call.swiglu.limit}}},
                         {"weigh_input", call.weigh_input},
                         {"activations", to_json(call.activations)},
                         {"input_scale", static_cast<double>(call.input_scale)},
                         {"inner_scale", static_cast<double>(call.inner_scale)}});
  request.tensors["x"] = float_tensor(dtype, {call.tokens(), call.hidden()}, call.x);
  request.tensors["logits"] =
      float_tensor("F32", {call.tokens(), call.experts.size()}, call.logits);
  put_floats(request, "bias", call.routing.bias);
  put_choices(request, call);
  put_stack(request, "gate_up", call.experts, &Expert::gate_up);
  put_stack(request, "down", call.experts, &Expert::down);
  if (call.shared) {
    request.fields["shared_inner"] = call.shared->down.columns;
    put_weights(request, "shared_gate_up", call.shared->gate_up);
    put_weights(request, "shared_down", call.shared->down);
    put_floats(request, "shared_gate", call.shared_gate);
  }
  return request;
}

}  // namespace quantgate

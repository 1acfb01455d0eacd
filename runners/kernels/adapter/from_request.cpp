#include <algorithm>

#include "core/text.hpp"
#include "runners/kernels/adapter/conventions.hpp"
#include "runners/kernels/adapter/requests.hpp"
#include "runners/kernels/adapter/routing_json.hpp"

namespace quantgate {
namespace {

void require(bool holds, const char* what) {
  if (!holds) {
    throw DataError(what);
  }
}

// Before anything is allocated for them: no value is smaller than half a byte.
void require_room(const Tensor& tensor, std::initializer_list<size_t> sizes) {
  double values = 1;
  for (const size_t size : sizes) {
    values *= static_cast<double>(size);
  }
  require(values > 0 && values <= 2 * static_cast<double>(tensor.bytes.size()),
          "its sizes disagree with its tensors");
}

template <class T>
std::vector<T> integers(const Message& request, const std::string& name, size_t count) {
  request.bytes(name, count * sizeof(T));
  return request.tensor(name).as<T>();
}

std::vector<float> floats_if_any(const Message& request, const std::string& name, size_t count) {
  return request.has(name) ? request.floats(name, count) : std::vector<float>();
}

PagedCache cache_of(const Message& request, const std::string& prefix = "") {
  const PagedShape shape{request.size("pages"), request.size("page_size"), request.size("kv_heads"),
                         request.size("head_size")};
  require_room(request.tensor(prefix + "cache"),
               {shape.pages, shape.page_size, shape.heads, shape.head_size});
  PagedCache cache(cache_format_from_json(request.field("format").text(), request.field("layout")),
                   shape);
  cache.bytes = request.bytes(prefix + "cache", cache.bytes.size());
  for (const Side side : both_sides) {
    if (std::vector<float>& scales = cache.global(side).values; !scales.empty()) {
      scales = request.floats(side == Side::k ? "k_scale" : "v_scale", scales.size());
    }
  }
  return cache;
}

PagedWrite write_of(const Message& request) {
  PagedWrite call{cache_of(request)};
  const size_t tokens = request.size("tokens");
  call.k = request.floats("k", tokens * call.cache.shape.token_values());
  call.v = request.floats("v", call.k.size());
  call.slots = integers<int64_t>(request, "slots", tokens);
  call.pages_before = request.pages_before();
  require(
      tokens > 0 && std::ranges::max(call.slots) < static_cast<int64_t>(call.cache.shape.slots()),
      "a slot is outside the cache");
  return call;
}

DraftMask draft_of(const Message& request, size_t first_row, size_t queries) {
  if (!request.has("draft_mask") || queries == 1) {
    return {};
  }
  require(queries <= request.size("queries"), "a sequence has too many queries");
  const size_t width = DraftMask{request.size("queries")}.words_per_row();
  const auto words = integers<uint16_t>(request, "draft_mask", request.size("tokens") * width);
  DraftMask mask{queries};
  for (size_t row = first_row; row < first_row + queries; ++row) {
    std::copy_n(&words[row * width], mask.words_per_row(), std::back_inserter(mask.words));
  }
  return mask;
}

PagedAttention attention_of(const Message& request, const std::string& prefix = "") {
  PagedAttention call{.cache = cache_of(request, prefix),
                      .q_heads = request.size("q_heads"),
                      .scale = request.field("scale").number(),
                      .causal = request.field("causal").boolean(),
                      .window = request.size("window"),
                      .soft_cap = request.field("soft_cap").number(),
                      .query_format = activation_format_from_json(request.field("activations"))};
  call.pages_before = request.pages_before();
  const PagedShape& shape = call.cache.shape;
  const size_t count = request.size("sequences");
  const size_t tokens = request.size("tokens");
  require_room(request.tensor(prefix + "q"), {tokens, call.q_heads, shape.head_size});
  call.q = request.floats(prefix + "q", tokens * call.row_values());
  call.sinks = floats_if_any(request, "sinks", call.q_heads);
  const auto starts = integers<uint32_t>(request, "query_starts", count + 1);
  const auto lengths = integers<uint32_t>(request, prefix + "lengths", count);
  const auto table = request.tensor(prefix + "page_table").as<uint32_t>();
  require(call.q_heads % shape.heads == 0 && std::ranges::is_sorted(starts) && starts[0] == 0 &&
              starts.back() == tokens,
          "its queries disagree with its sizes");
  require(!table.empty() && std::ranges::max(table) < shape.pages, "a page is outside the cache");
  const size_t width = table.size() / count;
  for (size_t i = 0; i < count; ++i) {
    const size_t queries = starts[i + 1] - starts[i];
    require(queries > 0 && queries <= lengths[i] && lengths[i] <= width * shape.page_size,
            "a sequence's length disagrees with its queries or its pages");
    // A graph's buffers hold the pages of both calls.
    const size_t pages =
        request.has("capture.q") ? width : (lengths[i] + shape.page_size - 1) / shape.page_size;
    call.sequences.push_back({queries,
                              lengths[i],
                              {&table[i * width], &table[i * width] + pages},
                              draft_of(request, starts[i], queries)});
  }
  return call;
}

Weights weights_of(const Message& request, const std::string& name, size_t rows, size_t columns,
                   size_t index = 0, size_t count = 1) {
  require_room(request.tensor(name + ".elements"), {count, rows, columns});
  const WeightFormat format =
      weight_format_from_json(request.field("format").text(), request.field("layout"));
  const size_t projections = format.encoding.global_scope == GlobalScope::projection
                                 ? element_count(request.tensor(name + ".global").shape) / count
                                 : 1;
  Weights weights(format, rows, columns, projections);
  take_weights(request, name, weights, index, count);
  return weights;
}

Routing routing_of(const Message& request) {
  const Message fields{request.field("routing").members()};
  require(fields.size("method") < routing_methods, "there is no such routing method");
  return {static_cast<RoutingMethod>(fields.size("method")),
          enum_at<Routing::Score>(routing_scores, request.field("routing"), "score"),
          request.size("top_k"),
          fields.field("renormalize").boolean(),
          floats_if_any(request, "bias", request.size("experts")),
          fields.size("groups"),
          fields.size("top_groups"),
          fields.field("factor").number()};
}

Moe moe_of(const Message& request) {
  const size_t experts = request.size("experts");
  const size_t hidden = request.size("hidden");
  const size_t tokens = request.size("tokens");
  const Json swiglu = request.field("swiglu");
  require(tokens * experts > 0, "it has no tokens or no experts");
  Moe call{.routing = routing_of(request),
           .x = request.floats("x", tokens * hidden),
           .logits = request.floats("logits", tokens * experts),
           .up_first = request.field("up_first").boolean(),
           .swiglu = {swiglu.at("alpha").number(), swiglu.at("beta").number(),
                      swiglu.at("limit").number()},
           .weigh_input = request.field("weigh_input").boolean(),
           .shared_gate = floats_if_any(request, "shared_gate", hidden),
           .activations = activation_format_from_json(request.field("activations")),
           .input_scale = request.number("input_scale"),
           .inner_scale = request.number("inner_scale")};
  const auto expert_of = [&](const std::string& prefix, size_t index, size_t count) {
    const size_t inner = request.size(prefix + "inner");
    return Expert{weights_of(request, prefix + "gate_up", 2 * inner, hidden, index, count),
                  weights_of(request, prefix + "down", hidden, inner, index, count)};
  };
  for (size_t index = 0; index < experts; ++index) {
    call.experts.push_back(expert_of("", index, experts));
  }
  if (request.fields.contains("shared_inner")) {
    call.shared = expert_of("shared_", 0, 1);
  }
  route(call.routing, call.logits_of(0));  // throws if it does not fit
  return call;
}

GroupedGemm grouped_gemm_of(const Message& request) {
  const size_t tokens = request.size("tokens");
  const size_t columns = request.size("columns");
  const Json::Array counts = request.field("counts").items();
  require(tokens > 0, "it has no tokens");
  GroupedGemm call{.x = request.floats("x", tokens * columns),
                   .activations = activation_format_from_json(request.field("activations")),
                   .activation_scale = request.number("input_scale")};
  for (const Json& count : counts) {
    call.weights.push_back(weights_of(request, "weights", request.size("rows"), columns,
                                      call.counts.size(), counts.size()));
    call.counts.push_back(static_cast<size_t>(count.integer()));
    require(call.counts.back() <= tokens, "a group has more rows than x");
  }
  call.groups();  // throws if they do not fit
  return call;
}

LatentAttention latent_attention_of(const Message& request) {
  LatentAttention call{attention_of(request), request.size("rank")};
  const PagedShape& shape = call.paged.cache.shape;
  require(shape.heads == 1 && call.rank > 0 && call.rank <= shape.head_size,
          "its rank disagrees with its cache");
  return call;
}

KernelCall parse_call(const Message& request) {
  const std::string operation = request.field("operation").text();
  if (operation == "kv-write") {
    return write_of(request);
  }
  if (operation == "attention" && request.has("capture.q")) {
    return GraphReplay{attention_of(request, "capture."), attention_of(request)};
  }
  if (operation == "attention") {
    return attention_of(request);
  }
  if (operation == "moe") {
    return moe_of(request);
  }
  if (operation == "grouped-gemm") {
    return grouped_gemm_of(request);
  }
  if (operation == "mla") {
    return latent_attention_of(request);
  }
  if (operation == "delta") {
    return delta_rule_of(request);
  }
  require(operation == "quantize" || operation == "gemm", "there is no such operation");
  Weights weights = weights_of(request, "weights", request.size("rows"), request.size("columns"));
  const size_t rows = operation == "gemm" ? request.size("tokens") : weights.rows;
  require(rows > 0, "it has no tokens");
  std::vector<float> x = request.floats("x", rows * weights.columns);
  if (operation == "quantize") {
    return Quantization{std::move(weights), std::move(x)};
  }
  return Gemm{std::move(weights), std::move(x),
              activation_format_from_json(request.field("activations")),
              request.number("input_scale")};
}

}  // namespace

void take_weights(const Message& message, const std::string& name, Weights& weights, size_t index,
                  size_t count) {
  const size_t split = weights.format.encoding.packing == Packing::planes ? weights.scales_offset()
                                                                          : weights.bytes.size();
  const auto copy = [&](const char* part, size_t start, size_t size) {
    if (size > 0) {
      std::copy_n(&message.bytes(name + part, count * size)[index * size], size,
                  &weights.bytes[start]);
    }
  };
  copy(".elements", 0, split);
  copy(".scales", split, weights.bytes.size() - split);
  if (std::vector<float>& global = weights.global.values; !global.empty()) {
    std::copy_n(&message.floats(name + ".global", count * global.size())[index * global.size()],
                global.size(), global.begin());
  }
}

KernelCall call_of(const Message& request) {
  try {
    return parse_call(request);
  } catch (const std::invalid_argument& error) {
    throw DataError(error.what());
  }
}

}  // namespace quantgate

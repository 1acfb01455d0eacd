// Which rows of a page does each query head read? Q is 0, and each row of V has a channel of its
// own.

#include <fmt/core.h>

#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/common/readings.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr size_t page_size = 16;

// Row (token, head) has channel head * page_size + token. Only the first stray head is kept.
Json::Object read_rows(KernelBackend& backend, PagedAttention call) {
  const PagedShape& shape = call.cache.shape;
  Quantized values = uniform(call.cache.format.encoding.block, call.cache.grid().cells(), 0);
  for (size_t row = 0; row < shape.slots() * shape.heads; ++row) {
    values.elements[row * shape.head_size + row % shape.heads * page_size +
                    row / shape.heads % page_size] = 1;
  }
  call.cache.store(Side::v, values);
  const std::vector<float> output = run_kernel(backend, call).values;
  const auto last_query = std::span(output).last(call.row_values());
  size_t wrong_weights = 0;
  for (size_t head = 0; head < call.q_heads; ++head) {
    std::vector<size_t> channels;
    for (size_t channel = 0; channel < shape.head_size; ++channel) {
      if (last_query[head * shape.head_size + channel] != 0) {
        channels.push_back(channel);
      }
    }
    const size_t own = head * shape.heads / call.q_heads;
    if (channels.empty() ||
        std::ranges::any_of(channels, [&](size_t channel) { return channel / page_size != own; })) {
      return {
          {"stray",
           Json::Object{
               {"head", head}, {"own", own}, {"kv_heads", shape.heads}, {"channels", channels}}}};
    }
    wrong_weights += std::ranges::count_if(
        last_query.subspan(head * shape.head_size + own * page_size, page_size),
        [](float weight) { return !is_near(weight, 1.0 / page_size, logit_tolerance); });
  }
  return {{"stray", Json()}, {"wrong_weights", wrong_weights}};
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  const auto add = [&](size_t kv_heads, size_t group, bool is_the_models) {
    for (const size_t queries : {1, 5}) {
      const Batch batch{.name = fmt::format("{} query and {} KV heads{}, {}", group * kv_heads,
                                            kv_heads, is_the_models ? " of the model's size" : "",
                                            queries == 1 ? "decode" : "prefill"),
                        .lengths = {{queries, page_size}},
                        .q_heads = group * kv_heads,
                        .kv_heads = kv_heads,
                        .names_its_shape = !is_the_models};
      trials.run(batch.name, [&](Random& random) {
        return read_rows(trials.backend, blank_call(conventions, batch, random));
      });
    }
  };
  if (conventions.variant) {
    add(2, conventions.variant->group, true);
    add(4, conventions.variant->group, true);
  }
  for (const size_t kv_heads : {2, 1, 4, 8}) {
    for (const size_t group : {4, 1, 7}) {
      add(kv_heads, group, false);
    }
  }
}

Finding explain(const Json& stray) {
  const size_t head = size_at(stray, "head");
  const size_t own = size_at(stray, "own");
  const size_t heads = std::max<size_t>(size_at(stray, "kv_heads"), 1);
  std::vector<size_t> channels;
  for (const Json& channel : stray.at("channels").items()) {
    channels.push_back(channel.integer());
  }
  const auto reads = [&](auto channel_of_token) {
    std::vector<size_t> expected;
    expected.reserve(page_size);
    for (size_t token = 0; token < page_size; ++token) {
      expected.push_back(channel_of_token(token));
    }
    return std::ranges::is_permutation(expected, channels);
  };
  const size_t other = channels.empty() ? own : channels[0] / page_size;
  if (reads([&](size_t token) { return other * page_size + token; })) {
    return {"head-mapping"_cause,
            fmt::format("query head {} reads KV head {}, not {}", head, other, own)};
  }
  if (reads([&](size_t token) {
        return (own * page_size + token) % heads * page_size + (own * page_size + token) / heads;
      })) {
    return {"row-order"_cause, "pages are stored token by token (NHD) and read head by head (HND)"};
  }
  if (reads([&](size_t token) { return token * heads + own; })) {
    return {"row-order"_cause, "pages are stored head by head (HND) and read token by token (NHD)"};
  }
  return {no_cause, fmt::format("query head {} gives the values of no one KV head", head)};
}

Judgement judge(const Cases& cases) {
  for (const Json& seen : cases) {
    if (const Json stray = seen.at("stray"); !stray.is_null()) {
      Finding finding = explain(stray);
      finding.text += fmt::format(" ({})", seen.at("case").text());
      return failed(finding, {.evidence = {.details = {{"stray", stray}}}});
    }
  }
  for (const Json& seen : cases) {
    if (seen["wrong_weights"].if_integer().value_or(0) > 0) {
      return failed(
          {no_cause, fmt::format("each query head reads its own KV head, but does not give the "
                                 "mean of its rows ({})",
                                 seen.at("case").text())});
    }
  }
  return {Verdict::pass, "each query head reads its own KV head"};
}

}  // namespace

ProbeKind attention_heads() {
  return {"attention/heads", "Each query head reads its own KV head's rows",
          "Head mapping: 1 to 8 KV heads, in groups of 1, 4 and 7.", observe, judge};
}

}  // namespace quantgate

// The gated delta rule and latent attention as requests, and the former back.

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "reference/format_json.hpp"
#include "runners/kernels/adapter/requests.hpp"

namespace quantgate {
namespace {

constexpr std::array step_kinds = {"prefill", "decode", "drafts"};

Json step_fields(const DeltaStep& step) {
  Json::Array chunks;
  for (const DeltaChunk& chunk : step.chunks) {
    chunks.emplace_back(Json::Object{{"slot", chunk.slot},
                                     {"tokens", chunk.tokens},
                                     {"kept", chunk.kept},
                                     {"has_window", chunk.has_window},
                                     {"has_memory", chunk.has_memory}});
  }
  return Json::Object{{"kind", step_kinds.at(static_cast<size_t>(step.kind))}, {"chunks", chunks}};
}

DeltaStep step_of(const Json& fields, size_t tokens) {
  DeltaStep step{static_cast<DeltaStep::Kind>(index_of_name(step_kinds, fields, "kind"))};
  for (const Json& one : fields.at("chunks").items()) {
    const Message chunk{one.members()};
    if (chunk.size("slot") >= tokens) {
      throw DataError("it has more slots than tokens");
    }
    step.chunks.push_back({chunk.size("slot"), chunk.size("tokens"), chunk.size("kept"),
                           one.at("has_window").boolean(), one.at("has_memory").boolean()});
  }
  return step;
}

}  // namespace

Message to_request(const DeltaRule& call, const std::string& dtype) {
  const DeltaShape& shape = call.weights.shape;
  Json::Array steps;
  std::ranges::transform(call.steps, std::back_inserter(steps), step_fields);
  const bool has_drafts =
      std::ranges::count(call.steps, DeltaStep::Kind::drafts, &DeltaStep::kind) > 0;
  return {{{"operation", "delta"},
           {"format", "bf16"},
           {"features", has_drafts ? Json::Array(1, "drafts") : Json::Array()},
           {"tokens", call.tokens()},
           {"slots", call.slots()},
           {"key_heads", shape.key_heads},
           {"value_heads", shape.value_heads},
           {"key_size", shape.key_size},
           {"value_size", shape.value_size},
           {"taps", shape.taps},
           {"steps", steps}},
          {{"x", float_tensor(dtype, {call.tokens(), shape.channels()}, call.x)},
           {"a", float_tensor(dtype, {call.tokens(), shape.value_heads}, call.a)},
           {"b", float_tensor(dtype, {call.tokens(), shape.value_heads}, call.b)},
           {"filters", float_tensor(dtype, {shape.channels(), shape.taps}, call.weights.filters)},
           {"a_log", float_tensor("F32", {shape.value_heads}, call.weights.a_log)},
           {"dt_bias", float_tensor("F32", {shape.value_heads}, call.weights.dt_bias)}}};
}

DeltaRule delta_rule_of(const Message& request) {
  constexpr double most_state_values = 1 << 28;
  const auto all_of = [&](const char* name) { return floats_of(request.tensor(name)); };
  const DeltaShape shape{request.size("key_heads"), request.size("value_heads"),
                         request.size("key_size"), request.size("value_size"),
                         request.size("taps")};
  DeltaRule call{{shape, all_of("filters"), all_of("a_log"), all_of("dt_bias")},
                 {},
                 all_of("x"),
                 all_of("a"),
                 all_of("b")};
  for (const Json& step : request.field("steps").items()) {
    call.steps.push_back(step_of(step, call.a.size()));
  }
  call.validate();
  if (static_cast<double>(call.slots()) * static_cast<double>(shape.output_values()) *
          static_cast<double>(shape.key_size + shape.taps) >
      most_state_values) {
    throw DataError("its states would take over 2 GiB");
  }
  return call;
}

Message to_request(const LatentAttention& call, const std::string& dtype) {
  Message request = to_request(call.paged, dtype);
  request.fields["operation"] = "mla";
  request.fields["rank"] = call.rank;
  return request;
}

}  // namespace quantgate

#include "runners/layers/tapped_engine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/environment.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/python_launch.hpp"

namespace quantgate {
namespace {

AdapterLaunch launch_of(const Options& options) {
  const std::string name = options[flag::backend].value_or("");
  const PythonLaunch python(options[flag::python].value_or(default_python()),
                            "layers_server " + shell_quote(name));
  AdapterLaunch launch{
      python.command, python.preamble,
      fmt::format("give --python the interpreter that has {}; docker exec needs -i, and no -t",
                  name)};
  launch.timeout =
      std::chrono::seconds(options[flag::adapter_timeout].value_or(launch.timeout.count()));
  return launch;
}

// It may be longer than a reply's line.
Json document_in(const Message& reply) {
  const std::vector<uint8_t>& bytes = reply.tensor("json").bytes;
  return Json::parse(with_null_for_python_floats(std::string(bytes.begin(), bytes.end())));
}

template <class Integer>
std::vector<Integer> integers_in(const Json& list) {
  std::vector<Integer> all;
  std::ranges::transform(list.items(), std::back_inserter(all),
                         [](const Json& item) { return static_cast<Integer>(item.integer()); });
  return all;
}

EngineStep step_in(const Json& fields) {
  EngineStep step{integers_in<int64_t>(fields.at("ids")),
                  integers_in<int64_t>(fields.at("positions")), fields.at("in_graph").boolean()};
  for (const auto& [tap, rows] : fields.at("read").members()) {
    step.read[tap] = integers_in<size_t>(rows);
    if (std::ranges::any_of(step.read[tap], [&](size_t row) { return row >= step.ids.size(); })) {
      throw DataError("a row is outside its step");
    }
  }
  if (step.ids.size() != step.positions.size()) {
    throw DataError("a step's tokens disagree with its positions");
  }
  return step;
}

}  // namespace

TappedEngine::TappedEngine(const Options& options, const ModelConfigs& configs, uint64_t seed) try
    : name_(options[flag::backend].value_or("")), process_(launch_of(options)) {
  const Json outline = document_in(ask("outline", {{"config", configs.files.config},
                                                   {"layers", DesignedModel::most_layers},
                                                   {"vocabulary", DesignedModel::vocabulary}}));
  model_.emplace(configs, outline, seed);
  model_->write([&](Tensors shard) { ask("write", {}, std::move(shard)); });
  start(options, configs);
} catch (const DataError& error) {
  throw RunError(
      fmt::format("cannot make a small model of --model: {}; check its config.json", error.what()));
}

void TappedEngine::start(const Options& options, const ModelConfigs& configs) {
  const Json started = document_in(
      ask("start",
          {{"config", configs.files.config},
           {"other_files", Json::Object{{"hf_quant_config.json", configs.files.modelopt_config},
                                        {"quantize_config.json", configs.files.gptq_config}}},
           {"layers", model_->layers()},
           {"vocabulary", DesignedModel::vocabulary},
           {"cache_bytes_per_token", model_->cache_bytes_per_token()},
           {"arguments", options[flag::engine_args].value_or("")}}));
  const Json limits = started.at("limits");
  limits_ = {size_in(limits.at("context")),     size_in(limits.at("step_tokens")),
             size_in(limits.at("page_size")),   size_in(limits.at("drafts")),
             limits.at("has_graphs").boolean(), limits.at("quantizes_at_load").boolean(),
             limits.at("kv_dtype").text()};
  for (const Json& tap : started.at("taps").items()) {
    const std::string name = tap.at("name").text();
    taps_.push_back({name, tap.at("kind").text(), tap.at("kernel").text(), tap.at("about"),
                     ModulePlace(name).layer});
  }
  settings_ = {{"backend", {name_, "--backend"}},
               {"engine", {name_, "--backend"}},
               {"model", {options[flag::probed_model].value_or(""), "--model"}},
               {"kv_dtype", {limits_.kv_dtype, "the engine"}},
               {"layers_kept",
                {fmt::format("{} of {}", model_->layers(), configs.config.layers), "--model"}}};
  for (const auto& [name, value] : started.at("settings").members()) {
    settings_[name] = {value.text_or(value.dump()), "the engine"};
  }
}

void TappedEngine::design(const Tap& tap, const std::vector<std::vector<float>>& tables) {
  Tensors tensors;
  for (const std::vector<float>& table : tables) {
    const std::string port = std::to_string(tensors.size());
    tensors[port] =
        float_tensor("BF16", {tokens_in_a_range, table.size() / tokens_in_a_range}, table);
  }
  ask("design", {{"tap", tap.name}}, std::move(tensors));
}

EngineTrace TappedEngine::run(const std::vector<EngineRequest>& requests) try {
  Json::Array listed;
  for (const EngineRequest& request : requests) {
    listed.emplace_back(
        Json::Object{{"prompt", request.prompt}, {"new_tokens", request.new_tokens}});
  }
  Message reply = ask("run", {{"requests", listed}});
  const Json document = document_in(reply);
  reply.tensors.erase("json");
  EngineTrace trace;
  std::ranges::transform(document.at("written").items(), std::back_inserter(trace.written),
                         integers_in<int64_t>);
  std::ranges::transform(document.at("steps").items(), std::back_inserter(trace.steps), step_in);
  for (const auto& [tap, rows] : reply.tensors) {
    trace.outputs[tap] = floats_of(rows);
  }
  if (trace.written.size() != requests.size()) {
    throw DataError("it answers other requests");
  }
  return trace;
} catch (const DataError& error) {
  throw RunError(fmt::format("the trace of {} is malformed: {}; report it", name_, error.what()));
}

Message TappedEngine::ask(const char* operation, Json::Object fields, Tensors tensors) try {
  fields["operation"] = operation;
  Message reply;
  process_.exchange({std::move(fields), std::move(tensors)},
                    [&](const Message& given) { reply = given; });
  return reply;
} catch (const KernelFailure& failure) {
  const std::string_view output = trim(failure.output);
  throw RunError(fmt::format(
      "at `{}`, {}, saying: {}; see whether {} serves the real model with these flags", operation,
      failure.what(), excerpt(trim(output.substr(output.rfind('\n') + 1)), 400), name_));
} catch (const CheckError& error) {
  throw RunError(error.what());  // an engine does not recover
}

}  // namespace quantgate

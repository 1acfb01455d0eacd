#pragma once

#include <optional>

#include "core/options.hpp"
#include "core/settings.hpp"
#include "runners/kernels/adapter/adapter_process.hpp"
#include "runners/layers/designed_model.hpp"

namespace quantgate {

// One of an engine's layers, whose input we set and whose output we read.
struct Tap {
  std::string name;    // the engine's
  std::string kind;    // linear, moe, attention, mla or recurrent
  std::string kernel;  // the engine's classes that serve it
  Json about;          // its sizes; or "untapped", with the reason
  size_t layer = 0;
};

// What the engine made of its flags.
struct EngineLimits {
  size_t context;
  size_t step_tokens;  // the most in one step
  size_t page_size;
  size_t drafts;
  bool has_graphs;
  bool quantizes_at_load;
  std::string kv_dtype;
};

struct EngineRequest {
  std::vector<int64_t> prompt;
  size_t new_tokens;
};

// One forward pass. It has a row for each token.
struct EngineStep {
  std::vector<int64_t> ids;
  std::vector<int64_t> positions;
  bool in_graph;

  // By tap: the rows that were read. A tap is missing if the engine went around it.
  std::map<std::string, std::vector<size_t>> read;
};

struct EngineTrace {
  std::vector<std::vector<int64_t>> written;  // by request
  std::vector<EngineStep> steps;
  std::map<std::string, std::vector<float>> outputs;  // by tap: the rows that were read, in order
};

// vLLM or SGLang, started on a designed model. Whatever goes wrong in it may be the doing of our
// taps, so it is a RunError or a CheckError, and no finding.
class TappedEngine {
 public:
  // Reads --backend, --python, --engine-args and --timeout.
  TappedEngine(const Options& options, const ModelConfigs& configs, uint64_t seed);

  const DesignedModel& model() const { return *model_; }
  const std::vector<Tap>& taps() const { return taps_; }
  const EngineLimits& limits() const { return limits_; }
  const Settings& settings() const { return settings_; }

  // Each of the tap's inputs becomes a row of its table, which the token's place in its range
  // picks. Only such taps are read.
  void design(const Tap& tap, const std::vector<std::vector<float>>& tables);

  EngineTrace run(const std::vector<EngineRequest>& requests);

 private:
  Message ask(const char* operation, Json::Object fields, Tensors tensors = {});
  void start(const Options& options, const ModelConfigs& configs);

  std::string name_;
  AdapterProcess process_;
  std::optional<DesignedModel> model_;
  std::vector<Tap> taps_;
  EngineLimits limits_{};
  Settings settings_;
};

}  // namespace quantgate

#pragma once

#include <functional>

#include "runners/process/child_process.hpp"
#include "runners/reference_model/served_weights.hpp"

namespace quantgate {

// A model that transformers computes, in another process. Its weights are read here, as it asks
// for them, so that side needs no path to them. adapters/quantgate_adapters/scorer_session.py has
// the operations. What goes wrong is a CheckError.
class Scorer {
 public:
  struct Launch {
    std::string model;
    std::string python;
    std::string device;
    std::optional<std::string> ggml_library;
  };

  explicit Scorer(const Launch& launch);

  // What it said of the model: "layers", "architecture", "transformers" and "mechanisms".
  const Json& description() const { return description_; }

  const StoredModel& model() const { return model_; }
  const ServedWeights& weights() const { return weights_; }

  Json ask(const std::string& operation, Json::Object request,
           const std::function<void(double share)>& on_progress = {});

 private:
  Json::Object opening(const std::string& device) const;

  StoredModel model_;
  ServedWeights weights_;
  std::unique_ptr<ChildProcess> child_;
  Json description_;
};

}  // namespace quantgate

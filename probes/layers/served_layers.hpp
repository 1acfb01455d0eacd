#pragma once

#include <optional>

#include "core/check.hpp"
#include "probes/layers/layer_reference.hpp"

namespace quantgate {

// An engine that serves a few designed layers of the user's model, and their references.
class ServedLayers {
 public:
  // Starts the engine. Throws RunError.
  ServedLayers(const Options& options, const ModelConfigs& configs, uint64_t seed);

  // With the kernel that each probed layer got.
  Settings describe() const;

  // Compares one of each sort of that kind of layer. The first call sends the traffic.
  Json observe(const std::string& kind);

 private:
  struct Probed {
    const Tap* tap;
    std::unique_ptr<LayerReference> reference;
    std::string why_not;  // in place of a reference
  };

  void choose(const Tap& tap);
  void send_traffic();
  Json observe_layer(const Probed& layer) const;

  TappedEngine engine_;
  uint64_t seed_;
  bool full_;
  std::vector<Probed> probed_;
  std::optional<ServedRows> served_;
};

// The checks `layer/KIND`. With no engine they are skipped.
using LayerCheck = CheckOn<std::optional<ServedLayers>>;
std::vector<LayerCheck> layer_checks();

}  // namespace quantgate

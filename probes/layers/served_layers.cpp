#include "probes/layers/served_layers.hpp"

#include <fmt/core.h>

#include "core/flag_table.hpp"
#include "probes/layers/layer_comparison.hpp"

namespace quantgate {
namespace {

struct LayerKind {
  std::unique_ptr<LayerReference> (*reference)(const TappedLayer&);
  std::string_view sign;  // part of a tensor's name, in a layer that has one
};

const std::map<std::string, LayerKind> layer_kinds = {
    {"linear", {linear_reference, "_proj"}},
    {"moe", {moe_reference, ".experts."}},
    {"attention", {attention_reference, ".o_proj"}},
    {"mla", {mla_reference, ".kv_b_proj"}},
    {"recurrent", {recurrent_reference, "conv1d"}}};

bool has_kind(const DesignedModel& model, size_t layer, const std::string& kind) {
  const std::vector<std::string> names = model.names_in(layer);
  const auto shows = [&](const std::string& one) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return contains(name, layer_kinds.at(one).sign); });
  };
  return shows(kind) && (kind != "attention" || (!shows("mla") && !shows("recurrent")));
}

std::string short_name(const Tap& tap) {
  return std::string(without_wrappers(tap.name));
}

}  // namespace

ServedLayers::ServedLayers(const Options& options, const ModelConfigs& configs, uint64_t seed)
    : engine_(options, configs, seed), seed_(seed), full_(options[flag::full]) {
  for (const Tap& tap : engine_.taps()) {
    choose(tap);
  }
}

void ServedLayers::choose(const Tap& tap) {
  Probed layer{&tap, nullptr, tap.about["untapped"].text_or("")};
  try {
    if (layer.why_not.empty()) {
      layer.reference = layer_kinds.at(tap.kind).reference(
          {tap, engine_.model(), engine_.limits(), Random(seed_, tap.name)});
    }
  } catch (const Unsupported& reason) {
    layer.why_not = reason.what();
  }
  const auto sort_of = [](const Probed& one) {
    return ModulePlace(one.tap->name).path + one.tap->kernel +
           (one.reference ? one.reference->signature() : one.why_not);
  };
  if (std::ranges::count(probed_, sort_of(layer), sort_of) == 0) {
    probed_.push_back(std::move(layer));
  }
}

Settings ServedLayers::describe() const {
  Settings settings = engine_.settings();
  for (const Probed& layer : probed_) {
    settings[short_name(*layer.tap)] = {
        layer.tap->kernel + (layer.reference ? "; " + layer.reference->signature() : ""),
        "the engine"};
  }
  return settings;
}

void ServedLayers::send_traffic() {
  size_t window = 0;
  for (Probed& layer : probed_) {
    try {
      if (layer.reference) {
        engine_.design(*layer.tap, layer.reference->tables());
        window = std::max(window, size_in(layer.tap->about["window"]));
      }
    } catch (const Unsupported& reason) {
      layer = {layer.tap, nullptr, reason.what()};
    }
  }
  ServedRows rows;
  for (const EngineBatch& batch : batches_for(engine_.limits(), window, full_, seed_)) {
    rows.add(batch, engine_.run(batch));
  }
  served_ = std::move(rows);
}

Json ServedLayers::observe_layer(const Probed& layer) const {
  const Tap& tap = *layer.tap;
  const ServedRows& served = served_.value();
  Json::Object seen{{"name", short_name(tap)}, {"kernel", tap.kernel}};
  try {
    if (!layer.reference) {
      throw Unsupported(layer.why_not);
    }
    if (!served.by_tap.contains(tap.name) ||
        (layer.reference->keeps_state && served.steps_read.at(tap.name) < served.steps)) {
      throw Unsupported("the engine goes around its tap, in a fused kernel");
    }
    const bool has_weights = tap.kind != "attention" && tap.kind != "recurrent";
    seen["doubt"] = has_weights && engine_.limits().quantizes_at_load
                        ? "the engine quantizes our weights as it loads them"
                        : layer.reference->doubt;
    seen["cases"] = compare_paths(short_name(tap), *layer.reference, served.by_tap.at(tap.name));
  } catch (const Unsupported& reason) {
    seen["not_probed"] = reason.what();
  }
  return seen;
}

Json ServedLayers::observe(const std::string& kind) {
  if (!served_) {
    send_traffic();
  }
  Json::Array layers;
  for (const Probed& layer : probed_) {
    if (layer.tap->kind == kind) {
      layers.push_back(observe_layer(layer));
    }
  }
  for (size_t index = 0; index < engine_.model().layers(); ++index) {
    const auto is_it = [&](const Tap& tap) { return tap.kind == kind && tap.layer == index; };
    // A layer that is all experts has its projections among them.
    if (has_kind(engine_.model(), index, kind) && std::ranges::none_of(engine_.taps(), is_it) &&
        (kind != "linear" || layers.empty())) {
      layers.emplace_back(Json::Object{{"name", fmt::format("layers.{}", index)},
                                       {"not_probed", "the engine has no module that we know"}});
      break;
    }
  }
  const std::set<std::string>& later = engine_.model().formats_left_out();
  std::vector<std::string> left_out;
  std::ranges::copy_if(later, std::back_inserter(left_out), [&](const std::string& format) {
    return kind == (contains(format, "expert") ? "moe" : "linear");
  });
  const ServedRows& served = served_.value();
  return Json::Object{{"layers", layers},
                      {"formats_left_out", left_out},
                      {"has_drafts", engine_.limits().drafts > 0},
                      {"has_graphs", engine_.limits().has_graphs},
                      {"longest", served.longest},
                      {"largest_batch", served.largest_batch},
                      {"accepted_drafts", served.accepted_drafts},
                      {"rejected_drafts", served.rejected_drafts}};
}

}  // namespace quantgate

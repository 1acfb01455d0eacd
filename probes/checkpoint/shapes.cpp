// Has each quantized weight every tensor of its scheme, do those fit each other, and does the
// weight fit the config?

#include <fmt/format.h>

#include <set>

#include "core/text.hpp"
#include "probes/checkpoint/expected_sizes.hpp"
#include "probes/checkpoint/schemes.hpp"
#include "probes/checkpoint/survey.hpp"
#include "runners/checkpoint/scale_grid.hpp"

namespace quantgate {
namespace {

using State = WeightLayout::State;
using enum WeightPart;

// A folder may hold NVFP4's scales alone, which still tell.
std::optional<TensorShape> sizes_of(const Weight& weight) {
  if (weight.layout.has_sizes()) {
    return TensorShape{weight.layout.elements.rows, weight.layout.elements.columns};
  }
  const StoredTensor* stored = weight.stored[scales];
  if (weight.layout.state == State::no_elements && stored != nullptr &&
      stored->dtype == "F8_E4M3" && stored->shape.size() == 2) {
    return TensorShape{stored->shape[0], 16 * stored->shape[1]};
  }
  return std::nullopt;
}

void check_sizes(const Weight& weight, const TensorShape& shape,
                 const ExpectedSizes::Shape& expected, Survey& survey) {
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto& [sizes, source, or_more] = expected.at(axis);
    if (!sizes.empty() && !sizes.contains(shape[axis]) &&
        !(or_more && shape[axis] > *sizes.begin())) {
      survey.add_fault(
          weight.module(), "wrong-shape"_cause,
          fmt::format("has {} {}, and the config's {} is {}", shape[axis],
                      axis == 0 ? "rows" : "columns", source, fmt::join(sizes, " or ")));
      return;
    }
  }
}

// What is stored in another format is the schemes check's to tell.
const Scheme* scheme_of(const Weight& weight) {
  return weight.scheme != nullptr && has_format_of(weight.layout, *weight.scheme) ? weight.scheme
                                                                                  : nullptr;
}

void check_grid(const Weight& weight, Survey& survey) {
  const WeightLayout& layout = weight.layout;
  const Scheme* scheme = scheme_of(weight);
  if (layout.state == State::misfit) {
    survey.add_fault(weight.module(), "wrong-shape"_cause, layout.trouble);
  } else if (layout.scales && scheme != nullptr && scheme->tile && *scheme->tile != layout.tile) {
    survey.add_fault(weight.module(), "wrong-shape"_cause,
                     fmt::format("has scales of {} for weights of {}; the config gives {}",
                                 describe(layout.scales->tensor->shape),
                                 describe({layout.elements.rows, layout.elements.columns}),
                                 describe(scale_shape(layout, *scheme->tile))));
  }
}

// `calibrated` are the paths that have an input scale in some layer.
std::vector<std::string> missing_parts(const StoredModel& model, const Weight& weight,
                                       const std::set<std::string>& calibrated) {
  const Scheme* scheme = scheme_of(weight);
  const WeightLayout& layout = weight.layout;
  const bool has_calibrated_peers = calibrated.contains(weight.place.path);
  const bool needs_input_scale = model.quantization.declarations.empty()
                                     ? has_calibrated_peers
                                     : scheme != nullptr && scheme->input_scale &&
                                           !contains(weight.place.leaf(), "embed") &&
                                           (model.is_whole() || has_calibrated_peers);
  std::vector<std::string> missing;
  const auto need = [&](bool needed, WeightPart part, const char* name) {
    if (needed && weight.stored[part] == nullptr) {
      missing.emplace_back(name);
    }
  };
  need(true, scales, "scales");
  need(
      layout.format() == "NVFP4" || (scheme != nullptr && scheme->global_scale && scheme->bits > 0),
      global_scale, "global scale");
  need(needs_input_scale, input_scale, "input scale");
  need(scheme != nullptr && scheme->zero_points, zero_points, "zero points");
  need(scheme != nullptr && scheme->group_index && layout.tile.columns > 0, group_index, "g_idx");
  return missing;
}

void check_parts(const StoredModel& model, const Weight& weight,
                 const std::set<std::string>& calibrated, Survey& survey) {
  const WeightLayout& layout = weight.layout;
  if (layout.state == State::no_elements && model.is_whole() &&
      (weight.stored[scales] != nullptr || weight.stored[global_scale] != nullptr)) {
    survey.add_fault(weight.module(), "missing-tensor"_cause, "has scales and no weights");
  }
  if (!layout.has_sizes() || !layout.is_quantized() || layout.numbers == NumberKind::ggml_blocks) {
    return;
  }
  if (const auto missing = missing_parts(model, weight, calibrated); !missing.empty()) {
    survey.add_fault(weight.module(), "missing-tensor"_cause,
                     "has quantized weights and no " + join(missing, " or "));
  }
}

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  const ExpectedSizes expected(model.config);
  std::set<std::string> calibrated;
  for (const StoredWeight& weight : model.tensors.weights) {
    if (weight[input_scale] != nullptr) {
      calibrated.insert(model.place_of(weight.module).path);
    }
  }
  size_t with_config = 0;
  size_t with_scales = 0;
  for (size_t i = 0; i < model.weight_count(); ++i) {
    survey.show_progress(i + 1, model.weight_count());
    const Weight weight = model.weight(i);
    if (model.checkpoint.missing_shards.count == 0) {
      check_parts(model, weight, calibrated, survey);
    }
    const std::optional<TensorShape> shape = sizes_of(weight);
    const ExpectedSizes::Shape* sizes = shape ? expected.of(weight.place) : nullptr;
    if (shape && sizes != nullptr) {
      ++with_config;
      check_sizes(weight, *shape, *sizes, survey);
    }
    check_grid(weight, survey);
    with_scales += weight.layout.scales ? 1 : 0;
    survey.examined += weight.layout.scales || sizes != nullptr ? 1 : 0;
  }
  survey.summary =
      survey.examined == 0
          ? "no weight has scales or sizes in a config to be held to"
          : fmt::format("{} the config's sizes, and {} their scales",
                        count_of(with_config, "weight fits", "weights fit"), with_scales);
  survey.fix = "check that config.json belongs to these weights, or quantize the model again";
}

}  // namespace

CheckpointCheck checkpoint_shapes() {
  return survey_check("shapes", "Weights have the scales of their scheme, and the config's sizes",
                      observe);
}

}  // namespace quantgate

#include "runners/checkpoint/projections.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace quantgate {
namespace {

// "experts.gate_up_proj" and ".bias"
std::pair<std::string_view, std::string_view> split_bias(std::string_view name) {
  const size_t end = name.size() - (name.ends_with(".bias") ? 5 : 0);
  return {name.substr(0, end), name.substr(end)};
}

}  // namespace

size_t Projection::stored_row(size_t row) const {
  if (rotary_head > 0) {
    const size_t half = rotary_head / 2;
    const size_t in_head = row % rotary_head;
    row += 2 * (in_head % half) + in_head / half - in_head;
  }
  return first_row + row * row_step;
}

std::vector<Projection> unstack(const StoredModel& model, size_t index, const Weight& weight) {
  const Plane& plane = weight.layout.elements;
  const auto [module, bias] = split_bias(weight.place.name);
  if (!weight.layout.is_stack) {
    const size_t head = is_one_of(leaf_of(module), {"q_proj", "k_proj"})
                            ? model.config.size({"interleaved_rotary_rows"})
                            : 0;
    return {{.name = weight.place.name,
             .weight = index,
             .rows = plane.rows,
             .rotary_head = head > 0 && head % 2 == 0 && plane.rows % head == 0 ? head : 0}};
  }
  std::vector<Projection> experts;
  experts.reserve(plane.experts);
  for (size_t expert = 0; expert < plane.experts; ++expert) {
    experts.push_back({fmt::format("{}.{}.{}{}", parent_of(module), expert, leaf_of(module), bias),
                       index, expert, plane.rows});
  }
  return experts;
}

std::vector<Projection> unfuse(const ModelConfig& config, const Projection& fused) {
  const auto [module, bias] = split_bias(fused.name);
  const std::string_view leaf = leaf_of(module);
  std::vector<size_t> rows;
  if (leaf == "gate_up_proj") {
    rows = {fused.rows / 2, fused.rows / 2};
  } else if (leaf == "qkv_proj") {
    rows = config.qkv_rows();
  }
  if (rows.empty() || std::reduce(rows.begin(), rows.end()) != fused.rows) {
    return {};
  }
  const size_t step = leaf == "gate_up_proj" && config.model_type == "gpt_oss" ? 2 : 1;
  std::vector<Projection> parts;
  size_t first = 0;
  for (const std::string_view part : std::ranges::find(fusions(), leaf, &Fusion::fused)->parts) {
    parts.push_back({fmt::format("{}.{}{}", parent_of(module), part, bias), fused.weight,
                     fused.expert, rows[parts.size()], first, step});
    first += step == 1 ? parts.back().rows : 1;
  }
  return parts;
}

std::vector<float> read_projection(WeightReader& reader, const Projection& projection,
                                   const Window& window) {
  if (projection.row_step == 1 && projection.rotary_head == 0) {
    return reader.values(projection.expert, {projection.first_row + window.row, window.rows,
                                             window.column, window.columns});
  }
  std::vector<size_t> rows(window.rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = projection.stored_row(window.row + i);
  }
  const auto [first, last] = std::ranges::minmax(rows);
  const std::vector<float> around =
      reader.values(projection.expert, {first, last - first + 1, window.column, window.columns});
  std::vector<float> values(window.rows * window.columns);
  for (size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(&around[(rows[i] - first) * window.columns], window.columns,
                &values[i * window.columns]);
  }
  return values;
}

}  // namespace quantgate

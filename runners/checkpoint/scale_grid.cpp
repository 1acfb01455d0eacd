#include "runners/checkpoint/scale_grid.hpp"

#include <fmt/core.h>

#include <numeric>

namespace quantgate {
namespace {

using State = WeightLayout::State;
using enum WeightPart;

TensorShape without_ones(TensorShape shape) {
  std::erase(shape, 1);
  return shape;
}

TensorShape sizes_of(const WeightLayout& layout) {
  const Plane& plane = layout.elements;
  return layout.is_stack ? TensorShape{plane.experts, plane.rows, plane.columns}
                         : TensorShape{plane.rows, plane.columns};
}

void misfit(const StoredWeight& weight, WeightPart part, const std::string& wanted,
            WeightLayout& layout) {
  const StoredTensor& tensor = *weight[part];
  layout.state = State::misfit;
  layout.trouble = fmt::format("has {} of {} for weights of {}{}",
                               part == scales ? "scales" : weight.suffix(part).substr(1),
                               describe(tensor.shape), describe(sizes_of(layout)), wanted);
}

TensorShape grid_of(const WeightLayout& layout, Tile tile) {
  TensorShape grid = tile.grid(layout.elements.rows, layout.elements.columns);
  if (!layout.chunks.empty()) {
    grid[0] = 0;
    for (const size_t chunk : layout.chunks) {
      grid[0] += tile.grid(chunk, 1)[0];
    }
  }
  return grid;
}

// The ways in which its rows may have been quantized, the likeliest first.
std::vector<std::vector<size_t>> possible_chunks(const ModelConfig& config,
                                                 const ModulePlace& place, size_t rows) {
  std::vector<std::vector<size_t>> all = {{}};
  if (place.leaf() == "gate_up_proj" && rows % 2 == 0) {
    all.push_back({rows / 2, rows / 2});
  }
  if (place.leaf() != "qkv_proj") {
    return all;
  }
  if (const std::vector<size_t> parts = config.qkv_rows();
      std::reduce(parts.begin(), parts.end()) == rows) {
    all.push_back(parts);
  }
  // MiMo stores it as its tensor-parallel ranks held it.
  if (const size_t ranks = config.size({"num_key_value_heads"});
      config.model_type.starts_with("mimo") && ranks > 0 && ranks <= 256 && rows % ranks == 0) {
    all.insert(all.begin(), std::vector(ranks, rows / ranks));
  }
  return all;
}

std::vector<Tile> possible_tiles(const Scheme* scheme, const WeightLayout& layout, Coding coding,
                                 size_t scale_count) {
  std::vector<Tile> tiles;
  if (scheme != nullptr && scheme->tile) {
    tiles.push_back(*scheme->tile);
  }
  const Plane& plane = layout.elements;
  if (layout.is_fp4()) {
    tiles.push_back({1, coding == Coding::e4m3 ? 16U : 32U});
    return tiles;
  }
  tiles.insert(tiles.end(), {{0, 0}, {1, 0}, {128, 128}, {1, 128}, {1, 32}, {64, 64}, {32, 32}});
  if (const size_t groups = scale_count / plane.experts / plane.rows;
      groups > 0 && plane.columns % groups == 0) {
    tiles.push_back({1, plane.columns / groups});
  }
  return tiles;
}

void fit_grid(const ModelConfig& config, const StoredWeight& weight, const ModulePlace& place,
              const Scheme* scheme, WeightLayout& layout) {
  const StoredTensor& stored = *weight[scales];
  const std::optional<Coding> coding = scale_coding(weight);
  if (!coding) {
    return misfit(weight, scales, ", in " + stored.dtype + ", which holds no scale", layout);
  }
  const size_t count = element_count(stored.shape);
  for (const Tile& tile : possible_tiles(scheme, layout, *coding, count)) {
    for (std::vector<size_t>& chunks : possible_chunks(config, place, layout.elements.rows)) {
      layout.chunks = tile.rows == 1 ? std::vector<size_t>() : std::move(chunks);
      const TensorShape grid = grid_of(layout, tile);
      const bool shared = count == 1 && element_count(grid) == 1;
      if (shared || without_ones(scale_shape(layout, tile)) == without_ones(stored.shape)) {
        layout.tile = tile;
        layout.scales = {
            &stored, *coding, dtype_bits(stored.dtype),  shared ? 1 : layout.elements.experts,
            grid[0], grid[1], layout.elements.transposed};
        return;
      }
    }
  }
  layout.chunks.clear();
  misfit(weight, scales,
         scheme != nullptr && scheme->tile
             ? "; the config gives " + describe(scale_shape(layout, *scheme->tile))
             : "",
         layout);
}

// Packed ones have their outputs in a word: along the lines in AWQ and GPTQ, else across them.
void fit_zero_points(const StoredWeight& weight, WeightLayout& layout) {
  const StoredTensor& stored = *weight[zero_points];
  Plane plane = *layout.scales;
  plane.tensor = &stored;
  TensorShape wanted = layout.scales->tensor->shape;
  if (stored.dtype == "I32") {
    const size_t words = (plane.rows * layout.elements.bits + 31) / 32;
    plane.coding = Coding::unsigned_int;
    plane.bits = layout.elements.bits;
    plane.awq_order = layout.elements.awq_order;
    plane.word_across_lines = plane.transposed ? 0 : 4;
    wanted =
        plane.transposed ? TensorShape{plane.columns, words} : TensorShape{words, plane.columns};
  } else {
    plane.coding = float_coding(stored.dtype).value_or(Coding::signed_int);
    plane.bits = dtype_bits(stored.dtype);
  }
  const bool is_readable =
      float_coding(stored.dtype) || stored.dtype == "I8" ||
      (stored.dtype == "I32" && layout.numbers == NumberKind::integers && !layout.is_stack);
  if (!is_readable || without_ones(stored.shape) != without_ones(wanted)) {
    return misfit(weight, zero_points, "; its scales give " + describe(wanted), layout);
  }
  layout.zero_points = plane;
}

void fit_global_scales(const StoredWeight& weight, WeightPart part, WeightLayout& layout) {
  const StoredTensor& stored = *weight[part];
  const std::optional<Coding> coding = float_coding(stored.dtype);
  const size_t count = element_count(stored.shape);
  const size_t experts = count == 1 ? 1 : layout.elements.experts;
  if (!coding || (count != experts && (count != 2 * experts || layout.elements.rows % 2 != 0))) {
    return misfit(weight, part, "", layout);
  }
  layout.global_scales = {&stored, *coding, dtype_bits(stored.dtype), experts, count / experts, 1};
}

void fit_columns(const StoredWeight& weight, WeightLayout& layout) {
  for (const WeightPart part : {group_index, column_scales}) {
    const StoredTensor* stored = weight[part];
    if (stored != nullptr && (element_count(stored->shape) != layout.elements.columns ||
                              !(part == group_index ? is_one_of(stored->dtype, {"I32", "I64"})
                                                    : float_coding(stored->dtype).has_value()))) {
      misfit(weight, part, "", layout);
    }
  }
}

}  // namespace

TensorShape scale_shape(const WeightLayout& layout, Tile tile) {
  TensorShape shape = grid_of(layout, tile);
  if (layout.elements.transposed) {
    std::swap(shape[0], shape[1]);
  }
  if (layout.is_stack) {
    shape.insert(shape.begin(), layout.elements.experts);
  }
  return shape;
}

void fit_scales(const ModelConfig& config, const StoredWeight& weight, const ModulePlace& place,
                const Scheme* scheme, WeightLayout& layout) {
  // ggml's blocks hold their own scales, so one beside them is global.
  const bool in_blocks = layout.numbers == NumberKind::ggml_blocks;
  if (const WeightPart part = in_blocks ? scales : global_scale; weight[part] != nullptr) {
    fit_global_scales(weight, part, layout);
  }
  fit_columns(weight, layout);
  if (in_blocks || !layout.is_readable()) {
    return;
  }
  if (weight[scales] == nullptr) {
    layout.state = State::no_scales;
    return;
  }
  fit_grid(config, weight, place, scheme, layout);
  if (layout.is_readable() && weight[zero_points] != nullptr) {
    fit_zero_points(weight, layout);
  }
}

}  // namespace quantgate

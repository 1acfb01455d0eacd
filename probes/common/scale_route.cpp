#include "probes/common/scale_route.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "probes/common/cache_write.hpp"
#include "probes/common/deviation.hpp"
#include "probes/common/kernel_output.hpp"

namespace quantgate {
namespace {

// Markers are powers of two, so a reading may be far off and still be read.
std::vector<float> snapped(std::vector<float> scales) {
  for (float& scale : scales) {
    const float power = std::exp2(std::round(std::log2(scale)));
    scale = std::abs(scale / power - 1) < 0.2 ? power : scale;
  }
  return scales;
}

// Enough values for the figures to settle: a few misplaced scales make most of the error.
RouteResults price(const ScaleRoute& route, const ScaleMap& map, Random& random) {
  RouteResults all;
  while (all.as_is.size() < size_t{1} << 17) {
    const RouteResults one =
        route.try_gaussian(random, [&](Quantized stored) { return undo(map, std::move(stored)); });
    for (const auto part : {&RouteResults::unquantized, &RouteResults::floor, &RouteResults::as_is,
                            &RouteResults::undone}) {
      std::ranges::copy(one.*part, std::back_inserter(all.*part));
    }
  }
  return all;
}

}  // namespace

void RouteTracer::trace(const std::string& name, const ScaleRoute& route) {
  trials_.run(name, [&](Random& random) {
    const size_t cells = route.grid.cells();
    std::vector<std::vector<float>> passes(passes_needed(route.grid), std::vector<float>(cells));
    for (size_t pass = 0; pass < passes.size(); ++pass) {
      for (size_t cell = 0; cell < cells; ++cell) {
        passes[pass][cell] = marker_scale(route.grid, pass, cell);
      }
      passes[pass] = snapped(route.read(passes[pass]));
    }
    const ScaleMap map = ScaleMap::recover(route.grid, passes);
    if (map.misplaced() == 0 || found_fault_) {
      return Json::Object{{"cells", cells}, {"misplaced", map.misplaced()}};
    }
    Json::Object measured = map_to_json(map, route.owner, route.group_size, route.page_size);
    // With all scales equal, their places cannot matter. What is still wrong is something else.
    const std::vector<float> ones(cells, 1);
    const std::vector<float> equal =
        if_supported([&] { return snapped(route.read(ones)); }).value_or(ones);
    measured["right_when_equal"] = std::ranges::count(equal, ScaleRoute::wrong_elements) > 0
                                       ? 0
                                       : std::ranges::count(equal, 1);
    measured["not_finite_when_equal"] = count_not_finite(equal);
    measured["cost"] = cost_to_json(
        if_supported([&] { return price(route, map, random); }).value_or(RouteResults{}));
    found_fault_ = true;
    return measured;
  });
}

Json::Object map_to_json(const ScaleMap& map, const std::string& owner, size_t group_size,
                         size_t page_size) {
  return {{"cells", map.grid.cells()},
          {"misplaced", map.misplaced()},
          {"owner", owner},
          {"heads", map.grid.heads},
          {"groups", map.grid.groups},
          {"page_size", page_size},
          {"shape", shape_to_json({map.grid.tokens, map.grid.heads, map.grid.groups * group_size})},
          {"source_of_cell", map.source}};
}

Json cost_to_json(const RouteResults& results) {
  return Json::Object{{"floor", distance(results.floor, results.unquantized)},
                      {"as_is", distance(results.as_is, results.unquantized)},
                      {"undone", distance(results.undone, results.unquantized)}};
}

Quantized undo(const ScaleMap& map, Quantized stored) {
  const std::vector<float> misplaced = stored.scales;
  for (size_t cell = 0; cell < map.source.size(); ++cell) {
    stored.scales.at(map.source[cell].value_or(cell)) = misplaced.at(cell);
  }
  return stored;
}

std::vector<float> values_with(const BlockFormat& format, const std::vector<float>& scales) {
  std::vector<float> values;
  values.reserve(scales.size() * format.group_size);
  for (const float scale : scales) {
    values.insert(values.end(), format.group_size, format.peak() * scale);
  }
  return values;
}

std::vector<float> scales_of(const BlockFormat& format, const std::vector<float>& values) {
  std::vector<float> scales;
  for (size_t start = 0; start < values.size(); start += format.group_size) {
    scales.push_back(values[start] / format.peak());
  }
  return scales;
}

std::vector<PagedShape> scale_map_shapes(bool full) {
  // The first fault is the one reported, and at head size 64 NVFP4's swizzle is its own inverse.
  std::vector<PagedShape> shapes;
  for (const size_t head_size : {128, 64, 256}) {
    for (const size_t heads : {2, 1, 4, 8}) {
      for (const size_t page_size : {16, 32, 64, 128}) {
        const size_t usual = heads == 1 ? std::min<size_t>(head_size / 2, 64) : 16;
        if (page_size == usual || (full && page_size <= head_size / 2)) {
          shapes.push_back({2, page_size, heads, head_size});
        }
      }
    }
  }
  return shapes;
}

std::string scale_map_reach(std::string_view route) {
  return fmt::format(
      "Scale maps of {}: K and V, 1 to 8 KV heads, head sizes 64 to 256, pages of 16 to 64.",
      route);
}

std::string describe(const PagedShape& shape) {
  return fmt::format("head size {}, KV heads {}, pages of {}", shape.head_size, shape.heads,
                     shape.page_size);
}

std::string describe(Side side, const PagedShape& shape) {
  return fmt::format("{}, {}", name_of(side), describe(shape));
}

}  // namespace quantgate

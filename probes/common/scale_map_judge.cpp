#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "probes/common/deviation.hpp"
#include "probes/common/scale_route.hpp"

namespace quantgate {
namespace {

// A way to misplace scales that has a name.
struct KnownMap {
  std::string name;  // evidence.map
  std::string_view cause;
  std::string text;
};

ScaleMap map_from_json(const Json& seen) {
  const size_t cells = size_at(seen, "cells");
  const size_t heads = size_at(seen, "heads");
  const size_t groups = size_at(seen, "groups");
  ScaleMap map{{heads * groups == 0 ? 0 : cells / heads / groups, heads, groups}};
  for (const Json& source : seen.at("source_of_cell").items()) {
    const bool known = !source.is_null() && static_cast<size_t>(source.integer()) < cells;
    map.source.push_back(known ? std::optional<size_t>(source.integer()) : std::nullopt);
  }
  if (cells == 0 || map.source.size() != cells || map.grid.cells() != cells ||
      map.grid.tokens % 4 != 0) {
    throw DataError("a scale map disagrees with its shape");
  }
  return map;
}

// Whether each cell holds what one order keeps at the index where the other looks for the cell.
template <class Stored, class Read>
bool confuses(const ScaleMap& map, Stored stored_at, Read read_at) {
  size_t matches = 0;
  for (size_t cell = 0; cell < map.source.size(); ++cell) {
    if (map.source[cell] &&
        stored_at(map.grid.cell(*map.source[cell])) != read_at(map.grid.cell(cell))) {
      return false;
    }
    matches += map.source[cell] && map.source[cell] != cell ? 1 : 0;
  }
  return 2 * matches > map.misplaced();  // the others may have met a tile's padding
}

std::optional<KnownMap> as_row_order(const ScaleMap& map, size_t page_size) {
  const ScaleGrid& grid = map.grid;
  const auto nhd = [&](ScaleCell cell) { return grid.index(cell); };
  const auto hnd = [&](ScaleCell cell) {
    return ((cell.token / page_size * grid.heads + cell.head) * page_size +
            cell.token % page_size) *
               grid.groups +
           cell.group;
  };
  if (confuses(map, hnd, nhd)) {
    return KnownMap{"hnd-as-nhd", "row-order"_cause,
                    "are stored head by head (HND) and read token by token (NHD)"};
  }
  if (confuses(map, nhd, hnd)) {
    return KnownMap{"nhd-as-hnd", "row-order"_cause,
                    "are stored token by token (NHD) and read head by head (HND)"};
  }
  return std::nullopt;
}

std::optional<KnownMap> as_tiling(const ScaleMap& map) {
  constexpr std::array names = {"row-major", "128x4", "8x4"};
  const auto order = [&](size_t tiling) {
    return
        [scales = TiledScales{static_cast<ScaleTiling>(tiling), map.grid.tokens, map.grid.groups}](
            ScaleCell cell) { return scales.index(cell.token, cell.group); };
  };
  for (size_t stored = 0; stored < names.size(); ++stored) {
    for (size_t read = 0; read < names.size(); ++read) {
      if (confuses(map, order(stored), order(read))) {
        return KnownMap{
            fmt::format("{}-as-{}", names[stored], names[read]), "scale-tiles"_cause,
            fmt::format("are stored in {} order and read in {} order", names[stored], names[read])};
      }
    }
  }
  return std::nullopt;
}

// Most of the misplaced scales have moved by the same distance.
std::optional<KnownMap> as_shift(const ScaleMap& map) {
  std::map<ptrdiff_t, size_t> distances;
  for (size_t cell = 0; cell < map.source.size(); ++cell) {
    if (map.source[cell] && map.source[cell] != cell) {
      ++distances[static_cast<ptrdiff_t>(*map.source[cell] - cell)];
    }
  }
  for (const auto& [distance, count] : distances) {
    if (count > 3 && 4 * count >= 3 * map.misplaced()) {
      const size_t places = std::abs(distance);
      const size_t token = map.grid.heads * map.grid.groups;
      const std::string how_far = places % token == 0 ? count_of(places / token, "row", "rows")
                                                      : count_of(places, "place", "places");
      return KnownMap{"shift", "scales-shifted"_cause,
                      fmt::format("are shifted: {} of {} are taken from {} {}", count,
                                  map.source.size(), how_far, distance > 0 ? "later" : "earlier")};
    }
  }
  return std::nullopt;
}

KnownMap recognise(const ScaleMap& map, const Json& seen) {
  const ScaleMap::Kind kind = map.kind();
  const std::string name(name_of(kind));
  const size_t page_size = size_at(seen, "page_size");
  if (kind == ScaleMap::Kind::swizzle) {
    return {name, "v-scale-swizzle"_cause,
            "are permuted 4x4 across token and group (the V-scale swizzle)"};
  }
  if (kind == ScaleMap::Kind::inverse_swizzle) {
    return {name, "v-scale-swizzle"_cause,
            "are permuted by the inverse of the 4x4 V-scale swizzle"};
  }
  for (const auto& known :
       {page_size == 0 ? as_tiling(map) : as_row_order(map, page_size), as_shift(map)}) {
    if (known) {
      return *known;
    }
  }
  if (kind == ScaleMap::Kind::permutation) {
    return {name, "scales-permuted"_cause,
            fmt::format("are permuted, in no known layout: {} of {} are out of place",
                        map.misplaced(), map.source.size())};
  }
  const size_t not_finite = size_at(seen, "not_finite_when_equal");
  if (not_finite > 0 && not_finite == map.misplaced()) {
    return {name, "unwritten"_cause, "are lost: never written, or read from memory that never was"};
  }
  return {name, "scales-lost"_cause, "are lost: overwritten, altered or never written"};
}

Judgement judge_fault(const Json& seen) {
  const ScaleMap map = map_from_json(seen);
  const Json cost = seen.at("cost");
  const double as_is = cost.at("as_is").number();
  const double undone = cost.at("undone").number();
  const double floor = cost.at("floor").number();
  const double bound = floor + allowed_multiple * bf16_rounding;
  const KnownMap known = recognise(map, seen);
  const Json shape = seen.at("shape");
  Judgement judgement{
      .metrics = {{"rel_l2", as_is},
                  {"format_floor", floor},
                  {"scales_misplaced", static_cast<double>(map.misplaced())},
                  {"scales_lost", static_cast<double>(map.lost())}},
      .bounds = {{"rel_l2",
                  {bound, "the format's floor on the same input, and 3 roundings to BF16"}}},
      .evidence = {.case_name = seen.at("case").text(),
                   .shape = ScaleMapShape{shape.at("tokens").integer(), shape.at("heads").integer(),
                                          shape.at("head_size").integer()},
                   .source_of_cell =
                       std::vector<std::optional<int64_t>>(map.source.begin(), map.source.end()),
                   .details = {{"map", known.name}}}};
  const std::string where = seen.at("case").text();
  if (map.lost() > 0 && 2 * size_at(seen, "right_when_equal") < map.source.size()) {
    return failed(
        {no_cause,
         fmt::format("values are wrong even when all scales are equal, so no map can be read ({})",
                     where)},
        judgement);
  }
  judgement.evidence.figure = map.draw(size_at(seen, "page_size") == 0 ? "row" : "token");
  std::string text = fmt::format("{} scales {}", seen.at("owner").text(), known.text);
  if (map.lost() > 0) {
    return failed(
        {known.cause,
         fmt::format("{}; {} of {} are nowhere ({}){}", text, map.lost(), map.source.size(), where,
                     std::isnan(as_is) ? "" : fmt::format(": rel-L2 {:.3f}", as_is))},
        judgement);
  }
  judgement.metrics["rel_l2_once_undone"] = undone;
  return failed(
      {known.cause,
       fmt::format("{}, nothing lost ({}): rel-L2 {:.3f}, and {:.3f} once undone{}", text, where,
                   as_is, undone, undone <= bound ? "" : ", so more than this is wrong")},
      judgement);
}

}  // namespace

Judgement judge_scale_maps(const Cases& cases) {
  size_t cells = 0;
  std::vector<Json> faulty;
  for (const Json& seen : cases) {
    cells += size_at(seen, "cells");
    if (size_at(seen, "misplaced") > 0) {
      faulty.push_back(seen);
    }
  }
  if (faulty.empty()) {
    return {.verdict = Verdict::pass,
            .summary = fmt::format("all {} scales land in their own place", cells),
            .metrics = {{"scales_misplaced", 0}, {"scales_lost", 0}},
            .bounds = {{"scales_misplaced", {0, "the layout that the backend declares"}}},
            .evidence = {.details = {{"map", name_of(ScaleMap::Kind::identity)}}}};
  }
  Judgement judgement = judge_fault(faulty.front());
  std::ranges::for_each(faulty, [](Json& seen) { seen = seen.at("case"); });
  judgement.evidence.details["faulty_cases"] = faulty;
  return judgement;
}

}  // namespace quantgate

#include "probes/common/scale_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/errors.hpp"

namespace quantgate {
namespace {

constexpr size_t base = 8;
constexpr int lowest_exponent = -3;
constexpr size_t groups_drawn = 8;  // what fits a terminal

size_t digits_needed(const ScaleGrid& grid) {
  size_t digits = 1;
  for (size_t reach = base; reach < grid.cells(); reach *= base) {
    ++digits;
  }
  return digits;
}

// Reads the digits as an index, then asks whether that cell would have been given these scales.
std::optional<size_t> spelled_index(const ScaleGrid& grid,
                                    const std::vector<std::vector<float>>& passes, size_t cell) {
  size_t index = 0;
  for (size_t pass = digits_needed(grid); pass-- > 0;) {
    const int exponent = std::clamp(std::ilogb(passes[pass][cell]), lowest_exponent,
                                    lowest_exponent + static_cast<int>(base) - 1);
    index = index * base + static_cast<size_t>(exponent - lowest_exponent);
  }
  for (size_t pass = 0; pass < passes.size(); ++pass) {
    if (index >= grid.cells() || passes[pass][cell] != marker_scale(grid, pass, index)) {
      return std::nullopt;
    }
  }
  return index;
}

}  // namespace

size_t passes_needed(const ScaleGrid& grid) {
  return digits_needed(grid) + 1;
}

float marker_scale(const ScaleGrid& grid, size_t pass, size_t cell) {
  size_t digit = 1;  // the check digit starts here, so that a constant scale does not spell cell 0
  for (size_t place = 0; place < digits_needed(grid); ++place, cell /= base) {
    if (place == pass) {
      digit = cell;
      break;
    }
    digit += cell % base;
  }
  return std::ldexp(1.0F, lowest_exponent + static_cast<int>(digit % base));
}

ScaleMap ScaleMap::recover(const ScaleGrid& grid, const std::vector<std::vector<float>>& passes) {
  if (passes.size() != passes_needed(grid) ||
      std::any_of(passes.begin(), passes.end(),
                  [&](const auto& scales) { return scales.size() != grid.cells(); })) {
    throw DataError("the scales read back disagree with the cache's shape");
  }
  ScaleMap map{grid};
  for (size_t cell = 0; cell < grid.cells(); ++cell) {
    map.source.push_back(spelled_index(grid, passes, cell));
  }
  return map;
}

ScaleMap::Kind ScaleMap::kind() const {
  if (misplaced() == 0) {
    return Kind::identity;
  }
  if (lost() > 0) {
    return Kind::lossy;
  }
  const auto sources_are = [&](const std::vector<size_t>& cells) {
    return std::equal(source.begin(), source.end(), cells.begin());
  };
  const std::vector<size_t> stored_at = v_scale_swizzle(grid);
  if (sources_are(inverse_permutation(stored_at))) {
    return Kind::swizzle;
  }
  return sources_are(stored_at) ? Kind::inverse_swizzle : Kind::permutation;
}

size_t ScaleMap::misplaced() const {
  size_t count = 0;
  for (size_t cell = 0; cell < source.size(); ++cell) {
    count += source[cell] != cell ? 1 : 0;
  }
  return count;
}

size_t ScaleMap::lost() const {
  std::set<std::optional<size_t>> present(source.begin(), source.end());
  present.erase(std::nullopt);
  return source.size() - present.size();
}

std::vector<std::string> ScaleMap::draw(std::string_view noun) const {
  size_t first = 0;
  while (first + 1 < source.size() && source[first] == first) {
    ++first;
  }
  const ScaleCell origin = grid.cell(first);
  const auto label = [&](std::optional<size_t> index) -> std::string {
    if (!index) {
      return "?";
    }
    const auto [token, head, group] = grid.cell(*index);
    return fmt::format("{}{}{}g{}", noun.front(), token,
                       head == origin.head ? "" : fmt::format("h{}", head), group);
  };
  std::vector<std::string> lines = {fmt::format(
      "whose scale each group{} holds ({} {}, g group):",
      grid.heads > 1 ? fmt::format(" of head {}", origin.head) : "", noun.front(), noun)};
  for (size_t token = origin.token / 4 * 4; token < origin.token / 4 * 4 + 4; ++token) {
    std::string line = fmt::format("{} {:<2}", noun, token);
    const size_t first_group = origin.group / groups_drawn * groups_drawn;
    for (size_t group = first_group; group < std::min(grid.groups, first_group + groups_drawn);
         ++group) {
      line += fmt::format(" {:>6}", label(source[grid.index({token, origin.head, group})]));
    }
    lines.push_back(line);
  }
  return lines;
}

std::string_view name_of(ScaleMap::Kind kind) {
  constexpr std::array names = {"identity", "v-scale-swizzle", "inverse-v-scale-swizzle",
                                "permutation", "lossy"};
  return names.at(static_cast<size_t>(kind));
}

}  // namespace quantgate

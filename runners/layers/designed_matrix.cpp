#include "runners/layers/designed_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/random.hpp"
#include "reference/minifloat.hpp"
#include "runners/checkpoint/module_name.hpp"

namespace quantgate {
namespace {

using Role = DesignedMatrix::Role;

// Large, so that what the layers add to it does not change the next token.
constexpr float embedding_size = 64;

bool takes_a_layers_input(const std::string& module) {
  return ModulePlace(module).follows_norm() || leaf_of(module).starts_with("in_proj");
}

void set_levels(const Scheme* scheme, MatrixCodes& codes) {
  const bool integers = scheme != nullptr && scheme->numbers == NumberKind::integers;
  const MiniFloat& narrow = scheme != nullptr && scheme->bits == 4 ? e2m1 : e4m3;
  const MiniFloat& type = scheme == nullptr ? bf16 : narrow;
  const double middle = integers ? std::ldexp(1, static_cast<int>(scheme->bits) - 1) : 0;
  const double peak = scheme == nullptr ? 1 : type.largest();
  for (int draw = 0; draw < 256; ++draw) {
    const double even = (draw - 127.5) / 127.5;
    const double bell = even * (0.45 + 0.55 * even * even);
    if (integers) {
      const double level = std::round(bell * (middle - 0.01) - 0.5);
      codes.levels.push_back(static_cast<float>(level));
      codes.stored.push_back(static_cast<uint16_t>(level + middle));
    } else {
      codes.stored.push_back(type.encode(bell * peak));
      codes.levels.push_back(static_cast<float>(type.decode(codes.stored.back())));
    }
  }
}

void fill(std::span<uint8_t> draws, Random random) {
  for (size_t at = 0; at < draws.size(); at += 8) {
    const uint64_t bits = random.next();
    std::memcpy(&draws[at], &bits, std::min<size_t>(8, draws.size() - at));
  }
}

// A token's embedding is a pattern of signs, and the next token's row of the head is the same.
void fill_with_signs(const DesignedMatrix& matrix, std::span<uint8_t> draws) {
  for (size_t row = 0; row < matrix.rows; ++row) {
    const size_t back = matrix.role == Role::head ? tokens_in_a_range - 1 : 0;
    const size_t token = row - row % tokens_in_a_range + (row + back) % tokens_in_a_range;
    fill(draws.subspan(row * matrix.columns, matrix.columns),
         {matrix.seed, "token " + std::to_string(token)});
  }
  std::ranges::for_each(draws, [](uint8_t& draw) { draw = draw < 128 ? 0 : 255; });
}

float power_of_two_near(double x) {
  return static_cast<float>(std::exp2(std::round(std::log2(x))));
}

// Scales have at most 3 bits after the point, which every kernel's repacking keeps. Those of
// blocks are powers of two, since DeepGEMM would round them to that.
void set_scales(const DesignedMatrix& matrix, double wanted, MatrixCodes& codes) {
  const Scheme& scheme = *matrix.scheme;
  const Tile tile = scheme.tile.value_or(Tile{});
  codes.grid = tile.grid(matrix.rows, matrix.columns);
  const std::string_view fused =
      takes_a_layers_input(matrix.module) ? parent_of(matrix.module) : matrix.module;
  const float shared = 1 + 0.125F * static_cast<float>(Random(matrix.seed, fused).below(6));
  const bool powers_only = scheme.e8m0_scales || tile.rows > 1;
  const float least = scheme.global_scale ? 32 : power_of_two_near(wanted / 3);
  codes.global = scheme.global_scale ? shared * power_of_two_near(wanted / 150) : 1;
  Random random(matrix.seed, matrix.module + " scales");
  const bool shifts = scheme.zero_points && scheme.loader != Loader::gptq;
  codes.scales.resize(element_count(codes.grid));
  for (float& scale : codes.scales) {
    const uint64_t bits = matrix.role == Role::projection ? random.next() : 1 << 16;
    const float mantissa = powers_only ? 1 : 1 + 0.125F * static_cast<float>(bits % 8);
    scale = tile == Tile{} ? 2 * least * shared
                           : least * mantissa * static_cast<float>(1 << (bits >> 3 & 0xFFF) % 3);
    if (shifts) {
      codes.zero_points.push_back(static_cast<float>((bits >> 16) % 3) - 1);
    }
  }
}

}  // namespace

MatrixCodes DesignedMatrix::codes() const {
  MatrixCodes codes{.draws = std::vector<uint8_t>(rows * columns), .grid = {1, 1}};
  set_levels(scheme, codes);
  if (role == Role::projection) {
    fill(codes.draws, {seed, module});
  } else {
    fill_with_signs(*this, codes.draws);
  }
  const double mean_square =
      std::inner_product(codes.levels.begin(), codes.levels.end(), codes.levels.begin(), 0.0) / 256;
  const double wanted = 1 / std::sqrt(mean_square * static_cast<double>(columns));
  if (scheme == nullptr) {
    codes.scales = {role == Role::embedding ? embedding_size : power_of_two_near(wanted)};
  } else {
    set_scales(*this, wanted, codes);
  }
  return codes;
}

std::vector<float> DesignedMatrix::values(const std::function<void(MatrixCodes&)>& misread) const {
  MatrixCodes held = codes();
  if (misread) {
    misread(held);
  }
  const Tile tile = scheme == nullptr ? Tile{} : scheme->tile.value_or(Tile{});
  const size_t height = tile.rows == 0 ? rows : tile.rows;
  const size_t width = tile.columns == 0 ? columns : tile.columns;
  std::vector<float> all(held.draws.size());
  for (size_t row = 0; row < rows; ++row) {
    for (size_t across = 0; across < held.grid[1]; ++across) {
      const size_t cell = row / height * held.grid[1] + across;
      const float scale = held.scales[cell] * held.global;
      const float zero = held.zero_points.empty() ? 0 : held.zero_points[cell];
      const size_t end = row * columns + std::min(columns, (across + 1) * width);
      for (size_t i = row * columns + across * width; i < end; ++i) {
        all[i] = (held.levels[held.draws[i]] - zero) * scale;
      }
    }
  }
  return all;
}

float DesignedMatrix::input_scale() const {
  if (takes_a_layers_input(module)) {
    return 0x1p-5F;
  }
  return scheme != nullptr && scheme->activations == "nvfp4" ? 0x1p-6F : 0x1p-4F;
}

std::string DesignedMatrix::format() const {
  if (scheme == nullptr) {
    return "BF16";
  }
  return scheme->name + (scheme->activations.empty() ? "" : " on " + scheme->activations);
}

}  // namespace quantgate

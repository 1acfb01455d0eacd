// Times the reference model: scorer_speed MODEL PYTHON DEVICE EXACT_PASSES QUICK_PASSES TOKENS LONG
// It prints JSON. The tokens are in sequences of 160, of which the last 96 are scored. The first
// three passes also read a prompt of LONG tokens.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "core/random.hpp"
#include "runners/reference_model/scorer.hpp"

using namespace quantgate;

int main(int count, char** words) try {
  if (count != 8) {
    throw std::invalid_argument("give MODEL PYTHON DEVICE EXACT_PASSES QUICK_PASSES TOKENS LONG");
  }
  Scorer scorer({words[1], words[2], words[3]});
  Random random(1, "tokens");
  Json::Array sequences;
  std::vector<size_t> indices(std::stoul(words[6]) / 160);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<size_t> scored(96);
  std::iota(scored.begin(), scored.end(), 64);
  while (sequences.size() < indices.size()) {
    std::vector<size_t> ids(160);
    std::ranges::generate(ids, [&] { return random.below(30'000); });
    sequences.emplace_back(Json::Object{{"ids", ids}, {"scored", scored}, {"decoded", scored}});
  }
  std::vector<size_t> with_long = indices;
  if (std::vector<size_t> ids(std::stoul(words[7])); ids.size() >= 160) {
    std::ranges::generate(ids, [&] { return random.below(30'000); });
    with_long.push_back(sequences.size());
    sequences.emplace_back(Json::Object{{"ids", ids}, {"scored", scored}, {"decoded", scored}});
  }
  const size_t exact = std::stoul(words[4]);
  Json::Array passes;
  while (passes.size() < exact + std::stoul(words[5])) {
    passes.emplace_back(Json::Object{{"name", std::to_string(passes.size())},
                                     {"sequences", passes.size() < 3 ? with_long : indices},
                                     {"is_exact", passes.size() < exact},
                                     {"ranks_all", passes.size() < 3}});
  }
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double in_layers = 0;
  scorer.ask("score", {{"sequences", sequences}, {"passes", passes}, {"listed", 20}},
             [&](double) { in_layers = seconds(); });
  fmt::print("{}\n", Json(Json::Object{{"seconds", seconds()}, {"in_layers", in_layers}}).dump());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 2;
}

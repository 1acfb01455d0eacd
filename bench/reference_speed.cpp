// One side of bench/speed. Each mode prints one JSON object.
//
//   reference_speed nvfp4 THREADS GGML_FOLDER    ours and ggml's, by turns
//   reference_speed attention THREADS TOKENS     ours, on the input of torch_attention.py

#include <fmt/core.h>
#include <hwy/targets.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "core/json.hpp"
#include "core/random.hpp"
#include "reference/dense_attention.hpp"
#include "reference/nvfp4.hpp"
#include "reference/squared_error.hpp"
#include "runners/kernels/ggml/library.hpp"

namespace quantgate {
namespace {

// Keeps the shortest time in `best`.
void time(double& best, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  best = std::min(best,
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

Json::Object nvfp4_round_trip(size_t threads, const std::string& ggml_folder) {
  constexpr size_t count = 1 << 24;
  Random random(1, "nvfp4");
  std::vector<float> input(count);
  std::ranges::generate(input, [&] { return static_cast<float>(random.normal()); });
  std::vector<uint8_t> codes(count / 2);
  std::vector<uint8_t> scales(count / 16);
  std::vector<uint8_t> blocks(codes.size() + scales.size());
  std::vector<float> ours(count);
  std::vector<float> theirs(count);

  const GgmlLibrary ggml(ggml_folder);
  constexpr size_t parts = 64;
  constexpr auto part_values = static_cast<int64_t>(count / parts);
  const auto block_of = [&](size_t part) { return &blocks[part * blocks.size() / parts]; };
  double our_time = INFINITY;
  double their_time = INFINITY;
  for (int round = 0; round < 9; ++round) {
    time(our_time, [&] {
      quantize_nvfp4(ggml_nvfp4, input, 1, codes, scales, threads);
      dequantize_nvfp4(codes, scales, 1, ours, threads);
    });
    time(their_time, [&] {
      parallel_for(parts, threads, [&](size_t part) {
        ggml.call<void>("quantize_row_nvfp4_ref", &input[part * part_values], block_of(part),
                        part_values);
      });
      parallel_for(parts, threads, [&](size_t part) {
        ggml.call<void>("dequantize_row_nvfp4", block_of(part), &theirs[part * part_values],
                        part_values);
      });
    });
  }
  return {{"seconds", our_time},
          {"peer_seconds", their_time},
          {"rel_l2_to_peer", rel_l2(ours, theirs)}};
}

// Values that PyTorch can make too, exactly.
std::vector<float> pattern(size_t count, size_t stride) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(i * stride % 1009) / 256 - 2;
  }
  return values;
}

Json::Object causal_attention(size_t threads, size_t tokens) {
  const size_t count = tokens * 8 * 128;
  const std::vector<float> q = pattern(count, 389);
  const std::vector<float> k = pattern(count, 577);
  const std::vector<float> v = pattern(count, 761);
  const DenseAttention call{8, 8, 128, {tokens, tokens}, q, k, v, 1 / std::sqrt(128.0)};
  double best = INFINITY;
  double norm = 0;
  for (int round = 0; round < 3; ++round) {
    std::vector<double> out;
    time(best, [&] { out = attend(call, Precision::float64, threads); });
    norm = std::sqrt(std::inner_product(out.begin(), out.end(), out.begin(), 0.0));
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {{"seconds", best}, {"norm", norm}, {"peak_mib", usage.ru_maxrss / 1024}};
}

}  // namespace
}  // namespace quantgate

int main(int count, char** words) try {
  using namespace quantgate;
  const std::vector<std::string> arguments(words + 1, words + count);
  const size_t threads = std::stoul(arguments.at(1));
  Json::Object result = arguments[0] == "nvfp4"
                            ? nvfp4_round_trip(threads, arguments.at(2))
                            : causal_attention(threads, std::stoul(arguments.at(2)));
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  result["simd"] = hwy::TargetName(targets & -targets);
  fmt::print("{}\n", Json(result).dump());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s; bench/speed runs this program\n", error.what());
  return 2;
}

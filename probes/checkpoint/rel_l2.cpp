// How far is each quantized matrix from the one that it was made from?

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/checkpoint/scale_counts.hpp"
#include "probes/checkpoint/weight_error.hpp"
#include "probes/common/deviation.hpp"
#include "probes/common/finding.hpp"

namespace quantgate {
namespace {

constexpr const char* id = "checkpoint/rel-l2";

// GPTQ and its kin move weights on purpose, by about one more rounding: 1.4 times the floor.
// Misplaced scales cost 3.5 times.
constexpr double allowed_floors = 2;
constexpr size_t tensors_listed = 2000;

struct Pairing {
  Linear linear;
  Tile tile;
  const StoredTensor* original;
};

// Smoothing and rotation change the norms' weights too; so does another model.
std::string sign_of_other_weights(const Checkpoint& checkpoint, const Checkpoint& source) {
  if (ModelConfig(checkpoint).transforms_weights) {
    return "the config declares a transform";
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with(".pre_quant_scale")) {
      return "the checkpoint has a pre_quant_scale";
    }
    const StoredTensor* other = name.ends_with("norm.weight") ? source.find(name) : nullptr;
    const size_t count = std::min(element_count(tensor.shape), values_at_once);
    if (other != nullptr && other->shape == tensor.shape && holds_floats(tensor) &&
        holds_floats(*other) &&
        distance(checkpoint.floats(tensor, 0, count), source.floats(*other, 0, count)) >
            3 * bf16_rounding) {
      return excerpt(name, 120) + " differs too";
    }
  }
  return "";
}

bool can_decode(const Linear& linear) {
  const bool has_its_global_scale =
      linear.global == nullptr
          ? !linear.holds_fp4() || linear.scales->dtype != "F8_E4M3"
          : holds_floats(*linear.global) && element_count(linear.global->shape) == 1;
  return has_its_global_scale && dtype_bits(linear.elements->dtype) <= 8 &&
         holds_floats(linear.typed_scales());
}

std::vector<Pairing> pair_up(const Checkpoint& checkpoint, const Checkpoint& source,
                             SomeNames& left_out, SomeNames& misshapen) {
  const ModelConfig config(checkpoint);
  std::vector<Pairing> pairs;
  for_each_linear(checkpoint, [&](const Linear& linear) {
    if (linear.scales == nullptr) {
      if (!holds_floats(*linear.elements) || dtype_bits(linear.elements->dtype) <= 8) {
        left_out.add(linear.module);
      }
      return;
    }
    const StoredTensor* original = source.find(linear.module + ".weight");
    const std::optional<Tile> tile = linear.likeliest_tile(config);
    if (!tile || !can_decode(linear) || original == nullptr || !holds_floats(*original) ||
        dtype_bits(original->dtype) < 16) {
      left_out.add(linear.module);
    } else if (original->shape != linear.matrix()) {
      misshapen.add(linear.module);
    } else {
      pairs.push_back({linear, *tile, original});
    }
  });
  return pairs;
}

Json measure(const Checkpoint& checkpoint, const Checkpoint& source, const Recorder& recorder) {
  SomeNames left_out;
  SomeNames misshapen;
  const std::vector<Pairing> pairs = pair_up(checkpoint, source, left_out, misshapen);
  if (pairs.empty() && misshapen.count == 0) {
    throw CheckError(
        fmt::format("no FP4 or FP8 matrix here has a 16- or 32-bit one of its name in {}; "
                    "give --against the model that this was made from",
                    source.folder));
  }
  size_t total = 0;
  for (const Pairing& pair : pairs) {
    total += pair.original->size;
  }
  std::vector<std::string> names(pairs.size());
  std::vector<double> errors(pairs.size());
  std::vector<double> floors(pairs.size());
  std::mutex progress;
  size_t done = 0;
  parallel_for(pairs.size(), std::min<size_t>(available_threads(), 8), [&](size_t i) {
    const auto& [linear, tile, original] = pairs[i];
    const WeightError error = weight_error(checkpoint, linear, tile, source, *original);
    names[i] = linear.module;
    errors[i] = error.rel_l2;
    floors[i] = error.floor;
    const std::scoped_lock lock(progress);
    recorder.show_progress(done += original->size, total);
  });
  return Json::Object{{"modules", names},
                      {"rel_l2", errors},
                      {"format_floor", floors},
                      {"left_out", left_out.names},
                      {"left_out_count", left_out.count},
                      {"misshapen", misshapen.names},
                      {"other_weights", sign_of_other_weights(checkpoint, source)}};
}

struct Row {
  std::string module;
  double error;
  double floor;

  // A matrix that the format holds exactly still has its scales rounded.
  double bound() const { return allowed_floors * std::max(floor, 2 * bf16_rounding); }
  double excess() const { return std::isfinite(error / bound()) ? error / bound() : INFINITY; }
};

// The worst first.
std::vector<Row> rows_of(const Json& seen) {
  const std::vector<std::string> names = seen.at("modules").texts();
  const std::vector<double> errors = seen.at("rel_l2").numbers();
  const std::vector<double> floors = seen.at("format_floor").numbers();
  if (names.empty() || errors.size() != names.size() || floors.size() != names.size()) {
    throw DataError("its lists differ in length");
  }
  std::vector<Row> rows;
  rows.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    rows.push_back({names[i], errors[i], floors[i]});
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::excess);
  return rows;
}

Judgement judge(const Observations& observations) {
  const Json& seen = observations.at(id);
  if (seen.is_null()) {
    return {Verdict::skipped, "give --against the unquantized model to compare the weights"};
  }
  if (const std::vector<std::string> misshapen = seen.at("misshapen").texts(); !misshapen.empty()) {
    return failed(
        {"wrong-shape"_cause,
         misshapen[0] +
             " has another shape in the original; check that --against is the same model"});
  }
  const std::vector<Row> rows = rows_of(seen);
  const Row& worst = rows.front();
  const auto over = std::ranges::count_if(rows, [](const Row& row) { return row.excess() > 1; });
  Json::Array tensors;
  std::vector<std::string> table = {"rel-L2  floor"};
  for (const Row& row : std::span(rows).first(std::min(rows.size(), tensors_listed))) {
    tensors.emplace_back(
        Json::Object{{"name", row.module}, {"rel_l2", row.error}, {"format_floor", row.floor}});
    table.push_back(fmt::format("{:<7.4f} {:<7.4f} {}", row.error, row.floor, row.module));
  }
  const int64_t left_out = seen.at("left_out_count").integer();
  const std::string figures =
      fmt::format("rel-L2 {:.3g} beside a floor of {:.3g}", worst.error, worst.floor);
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary =
          fmt::format("{} at worst, of {}", figures, count_of(rows.size(), "matrix", "matrices")),
      .metrics = {{"rel_l2", worst.error},
                  {"format_floor", worst.floor},
                  {"matrices", static_cast<double>(rows.size())},
                  {"matrices_over_bound", static_cast<double>(over)}},
      .bounds = {{"rel_l2",
                  {worst.bound(), "twice what rounding the same weights to nearest loses"}}},
      .evidence = {.table = table, .details = {{"tensors", tensors}}},
      .reach =
          left_out == 0
              ? "Weights: every value of every quantized matrix."
              : fmt::format(
                    "Weights: all but {} that have another format, or no original, such as {}.",
                    left_out, seen.at("left_out").texts().at(0))};
  if (over == 0 && left_out > 0) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += fmt::format(
        ", but {} not compared, such as {}; --against needs FP4 or FP8 matrices with originals of "
        "the same names, so give it those, or drop it",
        count_of(left_out, "more was", "more were"), seen.at("left_out").texts().at(0));
  }
  if (over == 0) {
    return judgement;
  }
  const std::string text = fmt::format("{} has {}; {} of {} matrices are over their bound",
                                       worst.module, figures, over, rows.size());
  if (const std::string sign = seen.at("other_weights").text();
      !sign.empty() && std::isfinite(worst.error)) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format(
        "{}. But {}, so the weights were smoothed or rotated first, or are "
        "another model's; give --against the weights as they were just before quantizing",
        text, sign);
    return judgement;
  }
  return failed({"weights-differ"_cause, text}, judgement);
}

}  // namespace

CheckpointCheck checkpoint_rel_l2() {
  return {{.id = id,
           .description = "Each matrix is as near its original as the format allows",
           .judge_revision = 2,
           .judge = judge},
          [](const Inspected& inspected, Recorder& recorder) {
            recorder.observe(id, [&] {
              return inspected.original
                         ? measure(inspected.checkpoint, *inspected.original, recorder)
                         : Json();
            });
          }};
}

}  // namespace quantgate

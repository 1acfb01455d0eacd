// How far is each weight from the one that it was made from?

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"
#include "probes/checkpoint/weight_error.hpp"

namespace quantgate {
namespace {

constexpr const char* id = "checkpoint/rel-l2";

constexpr size_t tensors_listed = 2000;

// Smoothing and rotation change the norms of most layers too; so does another model.
class NormCounts {
 public:
  void add(const Weight& weight, const WeightError& error) {
    if (weight.place.is_norm() && weight.place.region == Region::decoder) {
      layers_.insert(weight.place.layer);
      if (error.excess() > 1 && std::isfinite(error.rel_l2)) {
        changed_.emplace(weight.place.layer, weight.module());
      }
    }
  }

  // Empty unless they differ in most layers.
  std::string first_changed() const {
    return 2 * changed_.size() > layers_.size() ? changed_.begin()->second : "";
  }

 private:
  std::set<size_t> layers_;
  std::map<size_t, std::string> changed_;
};

std::string sign_of_other_weights(const StoredModel& model, const StoredModel& original,
                                  const NormCounts& norms) {
  if (model.quantization.transforms_weights) {
    return "the config declares a transform";
  }
  if (std::ranges::any_of(model.tensors.weights, [](const StoredWeight& weight) {
        return weight[WeightPart::column_scales] != nullptr;
      })) {
    return "the checkpoint has a pre_quant_scale";
  }
  const bool is_converted =
      (model.checkpoint.ggml == nullptr) != (original.checkpoint.ggml == nullptr);
  if (const StoredModel& gguf = model.checkpoint.ggml == nullptr ? original : model;
      is_converted && !is_one_of(gguf.config.model_type, {"llama", "granite", "granitemoe", "qwen2",
                                                          "qwen2moe", "qwen3", "qwen3moe"})) {
    return "llama.cpp's converter may reorder this architecture's weights";
  }
  const std::string norm = norms.first_changed();
  return norm.empty()
             ? ""
             : fmt::format("the norms of most layers differ, such as {}", excerpt(norm, 120));
}

Json measure(const StoredModel& model, const StoredModel& original, const Recorder& recorder) {
  const WeightPairing pairing(model, original);
  const std::vector<ProjectionPair>& pairs = pairing.pairs;
  if (pairs.empty() && pairing.misshapen.count == 0) {
    throw CheckError(
        fmt::format("no weight here could be paired with one in {}; give --against the model that "
                    "this was made from",
                    original.checkpoint.folder));
  }
  std::vector<WeightError> found(pairs.size());
  std::mutex progress;
  size_t done = 0;
  read_in_parallel(pairs.size(), [&](size_t i) {
    found[i] = weight_error(model, original, pairs[i]);
    const std::scoped_lock lock(progress);
    recorder.show_progress(++done, pairs.size());
  });
  std::vector<std::string> names;
  std::vector<double> errors;
  std::vector<double> floors;
  Json::Object noisy;  // by module: whether the config tells of GPTQ
  NormCounts norms;
  size_t unchanged = 0;
  size_t from_quantized = 0;
  bool is_a_copy = pairing.misshapen.count == 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Weight weight = model.weight(pairs[i].ours.weight);
    norms.add(weight, found[i]);
    const WeightLayout before = original.weight(pairs[i].original.weight).layout;
    from_quantized += before.is_quantized() ? 1 : 0;
    is_a_copy = is_a_copy && !(found[i].rel_l2 > 0) && before.format() == weight.layout.format();
    // Unquantized weights are listed only if they differ, or nothing else is.
    if (!weight.layout.is_quantized() && found[i].excess() <= 1 &&
        (!names.empty() || i + 1 < pairs.size())) {
      ++unchanged;
      continue;
    }
    names.push_back(name_of(weight, pairs[i]));
    if (found[i].is_noise) {
      noisy[names.back()] = found[i].noise_is_declared;
    }
    errors.push_back(found[i].rel_l2);
    floors.push_back(found[i].floor);
  }
  if (is_a_copy && from_quantized > 0) {
    throw CheckError(fmt::format(
        "{} holds these same quantized weights; give --against the model that they were made from",
        original.checkpoint.folder));
  }
  const bool can_lose = model.is_whole();
  return Json::Object{{"modules", names},
                      {"rel_l2", errors},
                      {"format_floor", floors},
                      {"unquantized", unchanged},
                      {"noisy", noisy},
                      {"from_quantized", from_quantized},
                      {"left_out", pairing.left_out.names},
                      {"left_out_count", pairing.left_out.count},
                      {"misshapen", pairing.misshapen.names},
                      {"lost", can_lose ? pairing.lost.names : std::vector<std::string>()},
                      {"only_in_original", pairing.lost.count + pairing.dropped.count},
                      {"other_weights", sign_of_other_weights(model, original, norms)}};
}

struct Row : WeightError {
  std::string module;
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
    const Json noise = seen["noisy"][names[i]];
    rows.push_back({{errors[i], floors[i], !noise.is_null(), noise == Json(true)}, names[i]});
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::excess);
  return rows;
}

std::string reach_of(const Json& seen) {
  const auto count = [&](const char* key) { return seen[key].if_integer().value_or(0); };
  std::string reach = "Weights: every value of every quantized matrix";
  if (count("left_out_count") > 0) {
    reach = fmt::format("Weights: all but {} that have another format, or no original, such as {}",
                        count("left_out_count"), seen.at("left_out").texts().at(0));
  } else if (count("unquantized") > 0) {
    reach += fmt::format(", and of {} other tensors", count("unquantized"));
  }
  if (count("from_quantized") > 0) {
    reach += fmt::format(". {} of the originals are quantized themselves", count("from_quantized"));
  }
  if (count("only_in_original") > 0) {
    reach += fmt::format(". {} are in the original alone", count("only_in_original"));
  }
  return reach + ".";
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
        Json::Object{{"name", row.module}, {"rel_l2", row.rel_l2}, {"format_floor", row.floor}});
    table.push_back(fmt::format("{:<7.4f} {:<7.4f} {}", row.rel_l2, row.floor, row.module));
  }
  const int64_t left_out = seen.at("left_out_count").integer();
  const std::string figures =
      fmt::format("rel-L2 {:.3g} beside a floor of {:.3g}", worst.rel_l2, worst.floor);
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary =
          fmt::format("{} at worst, of {}", figures, count_of(rows.size(), "matrix", "matrices")),
      .metrics = {{"rel_l2", worst.rel_l2},
                  {"format_floor", worst.floor},
                  {"matrices", static_cast<double>(rows.size())},
                  {"matrices_over_bound", static_cast<double>(over)}},
      .bounds = {{"rel_l2",
                  {worst.bound(),
                   fmt::format("{} what rounding the same weights to nearest loses",
                               worst.is_excused() ? "for GPTQ, four times" : "twice")}}},
      .evidence = {.table = table, .details = {{"tensors", tensors}}},
      .reach = reach_of(seen)};
  if (over == 0 && left_out > 0) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += fmt::format(
        ", but {} not compared, such as {}, for want of an original or of a layout that can be "
        "read; give --against the whole model that this was made from, or drop it",
        count_of(left_out, "more was", "more were"), seen.at("left_out").texts().at(0));
  }
  // Where some of ours found no original, the original's may only have other names.
  if (const Json::Array lost = seen["lost"].items_or_none(); !lost.empty() && left_out == 0) {
    return failed({"missing-tensor"_cause,
                   lost[0].text() + " is in the original, and not here; export the model again"},
                  judgement);
  }
  if (over == 0) {
    return judgement;
  }
  const std::string text = fmt::format("{} has {}; {} of {} matrices are over their bound",
                                       worst.module, figures, over, rows.size());
  if (const std::string sign = seen.at("other_weights").text();
      !sign.empty() && std::isfinite(worst.rel_l2)) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format(
        "{}. But {}, so the weights were smoothed or rotated first, or are "
        "another model's; give --against the weights as they were just before quantizing",
        text, sign);
    return judgement;
  }
  if (std::ranges::all_of(rows, [](const Row& row) { return row.excess() <= 1 || row.is_noise; })) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = text +
                        ". But their error is spread like the noise that GPTQ leaves, which the "
                        "config does not tell of; if it was used, drop --against";
    return judgement;
  }
  return failed({"weights-differ"_cause, text}, judgement);
}

}  // namespace

CheckpointCheck checkpoint_rel_l2() {
  return {{.id = id,
           .description = "Each weight is as near its original as the format allows",
           .revision = 2,
           .judge_revision = 2,
           .judge = judge},
          [](const Inspected& inspected, Recorder& recorder) {
            recorder.observe(id, [&] {
              return inspected.original != nullptr
                         ? measure(inspected.model, *inspected.original, recorder)
                         : Json();
            });
          }};
}

}  // namespace quantgate

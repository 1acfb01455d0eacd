// Damage that shows in the weights themselves, with no original to compare them with.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>
#include <set>

#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "probes/checkpoint/blank_lines.hpp"
#include "probes/checkpoint/survey.hpp"
#include "probes/checkpoint/weight_error.hpp"

namespace quantgate {
namespace {

// Trained models have up to about 5% of dead rows.
constexpr double most_blank_share = 0.2;

// Either meets any run of blank lines of that share.
constexpr size_t lines_of_an_expert = 8;
constexpr size_t lines_of_a_matrix = 64;

// Trained weights have a mean of about 0, and a lost zero point moves it by 3 deviations.
constexpr double most_mean_over_rms = 0.7;

// A scale that was left at 1 gives 60 or more.
constexpr double most_rms = 4;

template <class Code>
size_t count_with_all_of(std::span<const uint8_t> bytes, Code bits) {
  uint32_t count = 0;
  for (size_t i = 0; i < bytes.size() / sizeof(Code); ++i) {
    Code code;
    std::memcpy(&code, &bytes[i * sizeof code], sizeof code);
    count += (code & bits) == bits ? 1 : 0;
  }
  return count;
}

// By their bits, which is several times as fast as decoding them.
size_t count_not_finite(std::span<const uint8_t> bytes, Coding coding) {
  switch (coding) {
    case Coding::e4m3:
      return count_with_all_of<uint8_t>(bytes, 0x7F);
    case Coding::e5m2:
      return count_with_all_of<uint8_t>(bytes, 0x7C);
    case Coding::bf16:
      return count_with_all_of<uint16_t>(bytes, 0x7F80);
    case Coding::f16:
      return count_with_all_of<uint16_t>(bytes, 0x7C00);
    case Coding::f32:
      return count_with_all_of<uint32_t>(bytes, 0x7F800000);
    default:
      return count_with_all_of<uint64_t>(bytes, uint64_t{0x7FF} << 52);
  }
}

size_t count_not_finite(const StoredModel& model, const Weight& weight) {
  const Plane& plane = weight.layout.elements;
  size_t count = 0;
  if (plane.coding == Coding::ggml) {
    WeightReader reader(model, weight);
    for (size_t expert = 0; expert < plane.experts; ++expert) {
      for (const Window& window : windows_over(plane.rows, plane.columns, true, false)) {
        throw_if_interrupted();
        const std::vector<float> values = reader.values(expert, window);
        count += count_not_finite(
            {reinterpret_cast<const uint8_t*>(values.data()), 4 * values.size()}, Coding::f32);
      }
    }
  } else if (float_coding(plane.tensor->dtype)) {
    constexpr size_t step = size_t{1} << 20;
    PlaneReader reader(model.checkpoint, plane);
    for (size_t offset = 0; offset < plane.tensor->size; offset += step) {
      throw_if_interrupted();
      count += count_not_finite(reader.bytes(offset, std::min(step, plane.tensor->size - offset)),
                                plane.coding);
    }
  }
  return count;
}

// A bound for clipping, or a mask, may be infinite.
bool may_be_infinite(const Weight& weight) {
  const std::string_view leaf = weight.place.leaf();
  return leaf.ends_with("_min") || leaf.ends_with("_max") || contains(leaf, "mask");
}

std::string describe(const BlankLines& blank, const Plane& plane) {
  if (blank.is_all) {
    return blank.is_sampled ? "is zero wherever it was sampled" : "is all zeros";
  }
  for (const auto& [count, of, lines] : {std::tuple{blank.rows, plane.rows, "rows"},
                                         std::tuple{blank.columns, plane.columns, "columns"}}) {
    if (!blank.is_sampled &&
        static_cast<double>(count) >= most_blank_share * static_cast<double>(of)) {
      return fmt::format("is zero in {} of its {} {}", count, of, lines);
    }
  }
  return "";
}

std::optional<Finding> find_implausible(const BlankLines& seen) {
  if (seen.rms > most_rms && std::isfinite(seen.rms)) {
    return Finding(
        "absurd-weights"_cause,
        fmt::format("has a root mean square of {:.3g}, where trained weights have under 1",
                    seen.rms));
  }
  if (std::abs(seen.mean) > most_mean_over_rms * seen.rms) {
    return Finding(
        "wrong-zero-points"_cause,
        fmt::format(
            "has a mean of {:.2f} times its root mean square, where trained weights have about 0",
            seen.mean / seen.rms));
  }
  return std::nullopt;
}

class ValueReader {
 public:
  explicit ValueReader(const Inspected& inspected)
      : model_(inspected.model), original_(inspected.original) {}

  void read(size_t index, Faults& faults) {
    const Weight weight = model_.weight(index);
    if (!weight.layout.is_readable() || weight.layout.elements.tensor->size == 0) {
      return;
    }
    ++weights;
    if (const size_t count = may_be_infinite(weight) ? 0 : count_not_finite(model_, weight);
        count > 0) {
      const Plane& plane = weight.layout.elements;
      faults.emplace_back(weight.module(), "nan-weight"_cause,
                          fmt::format("is NaN or infinite in {} of {} places", count,
                                      plane.experts * plane.rows * plane.columns));
    }
    const ModulePlace& place = weight.place;
    if (weight.layout.elements.columns > 1 &&
        (weight.layout.is_quantized() || place.is_projection() || place.is_embedding() ||
         place.is_head() || place.leaf() == "gate")) {
      read_matrix(index, weight, faults);
    } else if (place.is_norm() && place.region != Region::tower &&
               weight.layout.elements.columns == 1) {
      WeightReader reader(model_, weight);
      const bool is_zero = find_blank_lines(reader, weight.layout, 0, 1024, false).is_all;
      const std::scoped_lock lock(mutex_);
      ++norms;
      if (is_zero) {
        zero_norms.insert(weight.module());
      }
    }
  }

  std::atomic<size_t> weights = 0;
  size_t norms = 0;
  std::set<std::string> zero_norms;

 private:
  void read_matrix(size_t index, const Weight& weight, Faults& faults) {
    const Plane& plane = weight.layout.elements;
    WeightReader reader(model_, weight);
    if (!reader.has_every_group()) {
      faults.emplace_back(weight.module(), "wrong-shape"_cause,
                          "has a g_idx that names a group with no scale");
    }
    // A vocabulary is padded with zeros, and a router has too few rows to tell by.
    const bool must_be_dense =
        (weight.place.region == Region::decoder || weight.place.region == Region::draft) &&
        std::min(plane.rows, plane.columns) >= 32 && weight.place.leaf() != "gate";
    for (size_t expert = 0; expert < plane.experts; ++expert) {
      const BlankLines blank = find_blank_lines(
          reader, weight.layout, expert,
          weight.place.is_routed_expert() ? lines_of_an_expert : lines_of_a_matrix, must_be_dense);
      const std::string zeros = must_be_dense || blank.is_all ? describe(blank, plane) : "";
      std::optional<Finding> finding;
      if (!zeros.empty()) {
        finding = {"zeroed-weights"_cause, zeros};
      } else if (must_be_dense && model_.is_whole()) {
        finding = find_implausible(blank);
      }
      if (finding && !is_as_in_the_original(index, expert)) {
        faults.emplace_back(name_of(weight, {{.expert = expert}}), finding->cause, finding->text);
      }
    }
  }

  bool is_as_in_the_original(size_t index, size_t expert) {
    if (original_ == nullptr) {
      return false;
    }
    std::call_once(paired_, [&] { pairs_ = WeightPairing(model_, *original_).pairs; });
    const auto place_of = [](const ProjectionPair& pair) {
      return std::pair(pair.ours.weight, pair.ours.expert);
    };
    const auto first = std::ranges::lower_bound(pairs_, std::pair(index, expert), {}, place_of);
    const auto end = std::ranges::upper_bound(pairs_, std::pair(index, expert), {}, place_of);
    // The bound of a format of 2 bits would let those zeros through.
    return first != end && std::all_of(first, end, [&](const ProjectionPair& pair) {
             const WeightError error = weight_error(model_, *original_, pair);
             return error.excess() <= 1 && error.rel_l2 < std::sqrt(most_blank_share);
           });
  }

  const StoredModel& model_;
  const StoredModel* original_;
  std::mutex mutex_;
  std::once_flag paired_;
  std::vector<ProjectionPair> pairs_;
};

void observe(const Inspected& inspected, Survey& survey) {
  ValueReader reader(inspected);
  survey.read_weights(inspected.model,
                      [&](size_t index, Faults& faults) { reader.read(index, faults); });
  // Some models store a norm's weights about zero, and then most are zero until they are trained.
  if (2 * reader.zero_norms.size() < reader.norms) {
    for (const std::string& name : reader.zero_norms) {
      survey.add_fault(name, "zeroed-weights"_cause, "is all zeros, unlike most norms");
    }
  }
  survey.examined = reader.weights;
  survey.summary = survey.examined == 0
                       ? "the folder holds no weights that can be read"
                       : fmt::format("{} no NaN and no zeroed part",
                                     count_of(survey.examined, "weight has", "weights have"));
  survey.reach = fmt::format(
      "Values: every one that can be NaN. Zeros are looked for in {} rows of each matrix, and {} "
      "of "
      "each expert.",
      lines_of_a_matrix, lines_of_an_expert);
  survey.fix = fmt::format("download or quantize it again{}",
                           inspected.original == nullptr
                               ? ", or give --against to show that the original is the same"
                               : "");
}

}  // namespace

CheckpointCheck checkpoint_values() {
  return survey_check("values", "No weight is NaN, and no projection or expert is zeroed", observe);
}

}  // namespace quantgate

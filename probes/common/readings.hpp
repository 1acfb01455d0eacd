#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probes/common/trials.hpp"

// Designed input makes a kernel give back one stored number at a time: an element, a scale or a
// global scale. These are the cases that hold such readings, and their judges.
namespace quantgate {

// A value read through a BF16 output is off by up to 2^-8; a logit read through two, by more.
inline constexpr double value_tolerance = 0x1p-7;
inline constexpr double logit_tolerance = 0x1p-6;

enum class Through { values, logits };

bool is_near(double read, double wanted, double tolerance);

// Every element value, shuffled so that a change of order shows, and padded to whole rows.
std::vector<float> elements_to_read(Element element, size_t row_size, Random& random);

// Every positive scale: a sample for FP16, and 2^-40 to 2^40 for E8M0. None if it has no scales.
std::vector<float> scales_to_read(const BlockFormat& format);

Json::Object element_readings(const BlockFormat& format, std::span<const float> wanted,
                              std::span<const float> read);
Json::Object scale_readings(const BlockFormat& format, std::span<const float> wanted,
                            std::span<const float> read, Through through);
Judgement judge_codes(const Cases& cases);

// How elements that are all there, but in other places, have moved; none if they are not.
std::optional<std::string> describe_reordering(std::span<const float> wanted,
                                               std::span<const float> found, size_t group_size);

struct GlobalScaleReading {
  std::string owner;  // "V", "projection 1"
  double given;       // both as multipliers
  double applied;
};

// Gives the multiplier for each of a call's global scales, by number.
using GlobalScaleSource = std::function<float(size_t)>;

// Throws Unsupported if the encoding has none.
void require_global_scales(const Encoding& encoding);

// Sets a cache's global scales, and lists them with nothing applied yet: K's and then V's, for each
// head that has its own.
std::vector<GlobalScaleReading> give_global_scales(PagedCache& cache,
                                                   const GlobalScaleSource& source);

// Reads twice: with distinct scales, and with all of them 1, to tell other faults from theirs.
Json::Object read_global_scales(
    const std::function<std::vector<GlobalScaleReading>(const GlobalScaleSource&)>& read);
Judgement judge_global_scales(const Cases& cases);

}  // namespace quantgate

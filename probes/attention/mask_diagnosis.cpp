#include "probes/attention/mask_diagnosis.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <optional>

#include "core/text.hpp"
#include "probes/common/trials.hpp"

namespace quantgate {
namespace {

using Difference = MaskDifference;

constexpr std::array<std::pair<const char*, size_t Difference::*>, 10> counts = {{
    {"sequence", &Difference::sequence},
    {"query", &Difference::query},
    {"head", &Difference::head},
    {"queries", &Difference::queries},
    {"keys", &Difference::keys},
    {"window", &Difference::window},
    {"page_size", &Difference::page_size},
    {"past_the_end", &Difference::past_the_end},
    {"unused_pages", &Difference::unused_pages},
    {"other_sequences", &Difference::other_sequences},
}};
constexpr std::array<std::pair<const char*, KeyRanges Difference::*>, 3> range_lists = {
    {{"extra", &Difference::extra},
     {"missing", &Difference::missing},
     {"partly", &Difference::partly}}};

size_t keys_in(const KeyRanges& ranges) {
  size_t keys = 0;
  for (const KeyRange range : ranges) {
    keys += range.size();
  }
  return keys;
}

std::string describe(const KeyRanges& ranges) {
  const KeyRange first = ranges.front();
  return (first.size() == 1 ? fmt::format("key {}", first.first)
                            : fmt::format("keys {} to {}", first.first, first.end - 1)) +
         (ranges.size() > 1 ? fmt::format(" and {} more", keys_in(ranges) - first.size()) : "");
}

class Diagnosis {
 public:
  explicit Diagnosis(const Difference& difference)
      : d_(difference),
        position_(d_.keys - d_.queries + d_.query),
        row_(fmt::format("row {} of {}{}", d_.query, d_.queries,
                         d_.head > 0 ? fmt::format(", head {},", d_.head) : "")) {}

  Finding find() const {
    if (d_.unused_pages + d_.other_sequences > 0) {
      return {"page-table"_cause,
              fmt::format("pages are read that are not in the sequence's table: {} sees {} slots "
                          "of other sequences, and {} of unused pages",
                          row_, d_.other_sequences, d_.unused_pages)};
    }
    if (d_.repeats && !d_.missing.empty()) {
      return {"page-table"_cause,
              fmt::format(
                  "some pages are read in place of others: {} sees keys twice, and does not see {}",
                  row_, describe(d_.missing))};
    }
    if (d_.past_the_end > 0) {
      return {
          "last-page"_cause,
          fmt::format("the last page is read past the sequence's end: {} sees {} after its {} keys",
                      row_, count_of(d_.past_the_end, "slot", "slots"), d_.keys)};
    }
    for (const auto test : {&Diagnosis::window, &Diagnosis::last_page, &Diagnosis::future,
                            &Diagnosis::drafts, &Diagnosis::diagonal}) {
      if (const std::optional<Finding> finding =
              d_.partly.empty() ? (this->*test)() : std::nullopt) {
        return *finding;
      }
    }
    if (d_.extra.empty() && !d_.missing.empty()) {
      const bool blind = keys_in(d_.missing) > position_;
      return {
          blind ? no_cause : "keys-dropped"_cause,
          fmt::format("{} does not see {} of its {}", row_, describe(d_.missing), position_ + 1)};
    }
    if (!d_.extra.empty()) {
      return {no_cause, fmt::format("{} wrongly sees {}", row_, describe(d_.extra))};
    }
    if (!d_.partly.empty()) {
      return {no_cause, fmt::format("{} gives {} weight to {}", row_,
                                    d_.repeats ? "more" : "another", describe(d_.partly))};
    }
    return {no_cause, fmt::format("{} sees the right keys, but their weights add up to {:.3g}",
                                  row_, d_.total_weight)};
  }

 private:
  static std::optional<KeyRange> only(const KeyRanges& ranges, const KeyRanges& others) {
    return ranges.size() == 1 && others.empty() ? std::optional(ranges[0]) : std::nullopt;
  }
  std::optional<KeyRange> only_extra() const { return only(d_.extra, d_.missing); }
  std::optional<KeyRange> only_missing() const { return only(d_.missing, d_.extra); }

  std::optional<Finding> window() const {
    if (d_.window == 0) {
      return std::nullopt;
    }
    const size_t edge = position_ + 1 - std::min(d_.window, position_ + 1);
    if (const auto extra = only_extra(); extra && extra->end == edge) {
      const std::string is = extra->first == 0 && extra->size() > 1
                                 ? "is ignored"
                                 : fmt::format("is W+{}", extra->size());
      return Finding{"window"_cause, fmt::format("the window {}: {} sees {} keys, not {}", is, row_,
                                                 d_.window + extra->size(), d_.window)};
    }
    if (const auto missing = only_missing();
        missing && missing->first == edge && missing->end <= position_) {
      return Finding{"window"_cause,
                     fmt::format("the window is W-{}: {} sees {} keys, not {}", missing->size(),
                                 row_, position_ + 1 - missing->end, position_ + 1 - edge)};
    }
    return std::nullopt;
  }

  std::optional<Finding> last_page() const {
    const auto missing = only_missing();
    if (missing && missing->end > position_ && d_.page_size > 0 &&
        missing->first == (d_.keys - 1) / d_.page_size * d_.page_size && missing->size() > 1) {
      return Finding{"last-page"_cause, fmt::format("the last page is dropped: {} does not see {}",
                                                    row_, describe(d_.missing))};
    }
    return std::nullopt;
  }

  std::optional<Finding> future() const {
    if (!d_.missing.empty() || d_.extra.empty() || d_.extra.front().first <= position_) {
      return std::nullopt;
    }
    const bool all = keys_in(d_.extra) == d_.keys - 1 - position_;
    return Finding{d_.has_draft_mask ? "draft-mask"_cause : "causal-mask"_cause,
                   fmt::format("the {} mask is {}: {} sees {}",
                               d_.has_draft_mask ? "draft" : "causal", all ? "missing" : "wrong",
                               row_, count_of(keys_in(d_.extra), "future token", "future tokens"))};
  }

  std::optional<Finding> drafts() const {
    const auto among_drafts = [&](const KeyRanges& ranges) {
      return ranges.empty() || ranges.front().first >= d_.keys - d_.queries;
    };
    if (!d_.has_draft_mask || !among_drafts(d_.extra) || !among_drafts(d_.missing) ||
        (d_.extra.empty() && d_.missing.empty())) {
      return std::nullopt;
    }
    const bool causal = (d_.extra.empty() || d_.extra.back().end <= position_) &&
                        (d_.missing.empty() || d_.missing.front().first > position_);
    return Finding{
        "draft-mask"_cause,
        fmt::format("the draft mask is {}: {} sees {} that it hides, and misses {} that it shows",
                    causal ? "taken as causal" : "misread", row_,
                    count_of(keys_in(d_.extra), "draft", "drafts"), keys_in(d_.missing))};
  }

  std::optional<Finding> diagonal() const {
    const auto missing = only_missing();
    if (missing && !d_.causal && missing->first == position_ + 1) {
      return Finding{
          "causal-mask"_cause,
          fmt::format("the mask is causal though it was not asked to be: {} does not see {}", row_,
                      describe(d_.missing))};
    }
    if (missing && missing->first == position_ && missing->size() == 1) {
      return Finding{"causal-mask"_cause, fmt::format("{} does not see its own key", row_)};
    }
    if (missing && missing->first == d_.query + 1 && missing->end == position_ + 1) {
      return Finding{
          "causal-mask"_cause,
          fmt::format("the causal mask starts at key 0, not at the first query: {} does not see {}",
                      row_, describe(d_.missing))};
    }
    return std::nullopt;
  }

  const Difference& d_;
  size_t position_;
  std::string row_;
};

}  // namespace

bool MaskDifference::only_hides() const {
  return extra.empty() && partly.empty() && past_the_end + unused_pages + other_sequences == 0;
}

bool MaskDifference::any() const {
  return !only_hides() || !missing.empty() || !(std::abs(total_weight - 1) < 0x1p-6);
}

Json to_json(const MaskDifference& difference) {
  Json::Object json{{"causal", difference.causal},
                    {"has_draft_mask", difference.has_draft_mask},
                    {"total_weight", difference.total_weight},
                    {"repeats", difference.repeats}};
  for (const auto& [name, count] : counts) {
    json[name] = difference.*count;
  }
  for (const auto& [name, ranges] : range_lists) {
    Json::Array list;
    for (const KeyRange range : difference.*ranges) {
      list.emplace_back(Json::Object{{"first", range.first}, {"end", range.end}});
    }
    json[name] = list;
  }
  return json;
}

MaskDifference mask_difference_from_json(const Json& json) {
  MaskDifference difference{.causal = json.at("causal").boolean(),
                            .has_draft_mask = json.at("has_draft_mask").boolean(),
                            .total_weight = json.at("total_weight").number(),
                            .repeats = json.at("repeats").boolean()};
  for (const auto& [name, count] : counts) {
    difference.*count = size_at(json, name);
  }
  for (const auto& [name, ranges] : range_lists) {
    for (const Json& range : json.at(name).items()) {
      (difference.*ranges).push_back({size_at(range, "first"), size_at(range, "end")});
    }
  }
  return difference;
}

Finding diagnose(const MaskDifference& difference) {
  return Diagnosis(difference).find();
}

}  // namespace quantgate

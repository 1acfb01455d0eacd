#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/common/readings.hpp"

namespace quantgate {
namespace {

using Readings = std::vector<GlobalScaleReading>;

// Wide enough for a scale fitted to quantized values. A smaller error is the sharper checks' to
// see.
constexpr double tolerance = 0.04;

// No mistake turns one of these into another, or into 1: not a reciprocal, and not a square.
float distinct_scale(size_t index) {
  constexpr std::array scales = {0.3F, 5.5F, 0.42F, 1.7F, 0.78F, 2.65F, 0.21F};
  return scales.at(index % scales.size());
}

Readings from_json(const Json& json) {
  Readings all;
  for (const Json& one : json.items()) {
    all.push_back({one.at("owner").text(), one.at("given").number(), one.at("applied").number()});
  }
  if (all.empty()) {
    throw DataError("it has no global scales");
  }
  return all;
}

Readings wrong_of(Readings readings) {
  std::erase_if(readings, [](const GlobalScaleReading& one) {
    return is_near(one.applied, one.given, tolerance);
  });
  return readings;
}

Finding explain(const Readings& all, const Readings& wrong) {
  const GlobalScaleReading& first = wrong.front();
  const auto always = [&](auto applied) {
    return std::ranges::all_of(wrong, [&](const GlobalScaleReading& one) {
      return is_near(one.applied, applied(one.given), tolerance);
    });
  };
  const auto says = [&](std::string_view what) {
    return fmt::format(
        "the global scale of {} {}: {:.3g} is applied as {:.3g}{}", first.owner, what, first.given,
        first.applied,
        wrong.size() > 1 ? fmt::format("; {} of {} are wrong", wrong.size(), all.size()) : "");
  };
  if (always([](double) { return 1; })) {
    return {"global-scale-dropped"_cause, says("is dropped")};
  }
  if (always([](double given) { return 1 / given; })) {
    return {"global-scale-inverted"_cause, says("is inverted")};
  }
  if (always([](double given) { return given * given; })) {
    return {"global-scale-misread"_cause, says("is applied twice")};
  }
  const auto real_owner = [&](const GlobalScaleReading& one) {
    return std::ranges::find_if(all, [&](const GlobalScaleReading& other) {
      return is_near(one.applied, other.given, tolerance);
    });
  };
  if (std::ranges::all_of(
          wrong, [&](const GlobalScaleReading& one) { return real_owner(one) != all.end(); })) {
    return {"global-scale-mixed-up"_cause,
            says("is replaced by that of " + real_owner(first)->owner)};
  }
  if (std::ranges::all_of(wrong, [](const GlobalScaleReading& one) {
        return is_near(one.applied, std::exp2(std::round(std::log2(one.applied))), 0.01);
      })) {
    return {"global-scale-misread"_cause, says("becomes a power of two")};
  }
  return {"global-scale-misread"_cause, says("is misread")};
}

}  // namespace

void require_global_scales(const Encoding& encoding) {
  if (encoding.global_scope == GlobalScope::none) {
    throw Unsupported("this kernel has no global scale");
  }
}

Readings give_global_scales(PagedCache& cache, const GlobalScaleSource& source) {
  const size_t tiles = cache.global(Side::k).values.size();
  Readings readings(2 * tiles);
  for (const Side side : both_sides) {
    std::vector<float> multipliers;
    for (size_t i = side == Side::k ? 0 : 1; i < readings.size(); i += 2) {
      multipliers.push_back(source(i));
      readings[i] = {
          fmt::format("{}{}", name_of(side), tiles > 1 ? fmt::format(" head {}", i / 2) : ""),
          source(i), 0};
    }
    cache.global(side).set_multipliers(multipliers);
  }
  return readings;
}

Json::Object read_global_scales(const std::function<Readings(const GlobalScaleSource&)>& read) {
  const auto to_json = [](const Readings& readings) {
    Json::Array all;
    for (const auto& [owner, given, applied] : readings) {
      all.emplace_back(Json::Object{{"owner", owner}, {"given", given}, {"applied", applied}});
    }
    return all;
  };
  return {{"all_ones", to_json(read([](size_t) { return 1.0F; }))},
          {"global_scales", to_json(read(distinct_scale))}};
}

Judgement judge_global_scales(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .summary = "each is applied as given",
                      .metrics = {{"wrong_global_scales", 0}},
                      .bounds = {{"wrong_global_scales", {0, "each is applied to within 4%"}}}};
  for (const Json& seen : cases) {
    const Readings ones = from_json(seen.at("all_ones"));
    Readings all = from_json(seen.at("global_scales"));
    // A small gain of the kernel's own is no fault of the scales.
    for (size_t i = 0; i < std::min(all.size(), ones.size()); ++i) {
      all[i].applied /= ones[i].applied;
    }
    // What is wrong at a scale of 1 is another check's to name.
    const bool right_at_one = wrong_of(ones).empty();
    const Readings wrong = wrong_of(right_at_one ? all : ones);
    if (wrong.empty()) {
      continue;
    }
    judgement.metrics["wrong_global_scales"] = static_cast<double>(wrong.size());
    Finding finding = right_at_one
                          ? explain(all, wrong)
                          : Finding{no_cause, "values are wrong even when every global scale is 1"};
    finding.text += fmt::format(" ({})", seen.at("case").text());
    return failed(finding, judgement);
  }
  return judgement;
}

}  // namespace quantgate

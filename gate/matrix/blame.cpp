#include "gate/matrix/blame.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/text.hpp"

namespace quantgate {
namespace {

std::optional<Blame> blame_on(const std::vector<std::string>& knobs,
                              const std::vector<DecidedArm>& arms) {
  Blame blame;
  for (const DecidedArm& arm : arms) {
    for (const std::string& knob : arm.failed ? knobs : std::vector<std::string>()) {
      if (!arm.knobs.contains(knob)) {
        return std::nullopt;
      }
      if (std::ranges::count(blame[knob], arm.knobs.at(knob)) == 0) {
        blame[knob].push_back(arm.knobs.at(knob));
      }
    }
  }
  bool has_contrast = false;
  for (const DecidedArm& arm : arms) {
    const auto is_set = [&](const std::string& knob) { return arm.knobs.contains(knob); };
    if (arm.failed || !std::ranges::all_of(knobs, is_set)) {
      continue;
    }
    if (std::ranges::all_of(knobs, [&](const std::string& knob) {
          return std::ranges::count(blame[knob], arm.knobs.at(knob)) > 0;
        })) {
      return std::nullopt;
    }
    has_contrast = true;
  }
  return has_contrast ? std::optional(blame) : std::nullopt;
}

}  // namespace

std::vector<Blame> find_blame(const std::vector<DecidedArm>& arms) {
  std::set<std::string> knobs;
  for (const DecidedArm& arm : arms) {
    for (const auto& [knob, value] : arm.knobs) {
      if (arm.failed) {
        knobs.insert(knob);
      }
    }
  }
  std::vector<Blame> singles;
  std::vector<Blame> pairs;
  for (auto first = knobs.begin(); first != knobs.end(); ++first) {
    if (const std::optional<Blame> blame = blame_on({*first}, arms)) {
      singles.push_back(*blame);
    }
    for (auto second = std::next(first); second != knobs.end(); ++second) {
      if (const std::optional<Blame> blame = blame_on({*first, *second}, arms)) {
        pairs.push_back(*blame);
      }
    }
  }
  return singles.empty() ? pairs : singles;
}

std::string describe(const Blame& blame) {
  std::vector<std::string> parts;
  for (const auto& [knob, values] : blame) {
    parts.push_back(knob + "=" + join(values, "|"));
  }
  return join(parts, " together with ");
}

}  // namespace quantgate

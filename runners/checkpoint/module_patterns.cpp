#include "runners/checkpoint/module_patterns.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace quantgate {
namespace {

constexpr std::string_view regex_mark = "re:";

bool fits_glob(const std::string& glob, const std::string& name) {
  const size_t fixed = std::min(glob.find_first_of("*?["), glob.size());
  return name.compare(0, fixed, glob, 0, fixed) == 0 && fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// The name itself, and those of the GEMM that it is a part of, or of its own parts.
std::vector<std::string> fused_and_not(const std::string& name) {
  std::vector<std::string> names = {name};
  const std::string_view leaf = leaf_of(name);
  const std::string parent = name.substr(0, name.size() - leaf.size());
  for (const auto& [fused, parts] : fusions()) {
    if (leaf == fused) {
      names.push_back(parent + std::string(parts.front()));
    } else if (std::ranges::count(parts, leaf) > 0) {
      names.push_back(parent + std::string(fused));
    }
  }
  return names;
}

}  // namespace

ModuleSpellings::ModuleSpellings(std::string_view module, const ModulePlace& place)
    : canonical(fused_and_not(place.name)), written{std::string(module)} {
  // Engines quantize a layer's experts as one, and ask about the first or about them all.
  if (const size_t at = place.name.rfind("experts."); place.is_routed_expert()) {
    const std::string all = place.name.substr(0, at) + "experts";
    canonical.push_back(all);
    canonical.push_back(all + (place.expert ? "." : ".0.") +
                        std::string(place.leaf() == "gate_up_proj" ? "gate_proj" : place.leaf()));
  }
  const char* wrapper = contains(module, "language_model.") ? "model.language_model." : "model.";
  for (const std::string& name : canonical) {
    if (std::string full = (place.is_head() ? "" : wrapper) + name; full != module) {
      written.push_back(std::move(full));
    }
  }
  if (contains(module, "language_model.")) {
    written.push_back("language_model.model." + place.name);
  }
}

ModulePatterns::ModulePatterns(const std::vector<std::string>& patterns, Syntax syntax)
    : syntax_(syntax), written_(patterns) {
  for (const std::string& pattern : patterns) {
    if (pattern.starts_with(regex_mark)) {
      (contains_any(pattern, {"(?!", "(?<!"}) ? negations_ : expressions_)
          .emplace_back("\\A(?:" + pattern.substr(regex_mark.size()) + ")");
      continue;
    }
    std::string_view name = pattern;
    // "layers.2*" is layer 2 and what is under it, and never layer 20.
    if (syntax == Syntax::globs && name.size() > 1 && name.ends_with('*')) {
      name.remove_suffix(name.ends_with(".*") ? 2 : 1);
    }
    if (syntax == Syntax::globs && contains_any(name, {"*", "?", "["})) {
      const std::string glob(without_wrappers(name));
      globs_.insert(globs_.end(), {glob, glob + ".*"});
    } else {
      names_.insert(canonical_name(name));
    }
  }
}

bool ModulePatterns::names(const ModuleSpellings& module) const {
  return std::ranges::any_of(module.canonical, [&](std::string_view name) {
    while (syntax_ == Syntax::globs && !name.empty() && !names_.contains(name)) {
      name = parent_of(name);
    }
    return !name.empty() && names_.contains(name);
  });
}

bool ModulePatterns::matches(const ModuleSpellings& module) const {
  const std::string& stored = module.written.front();
  const std::string bare(without_wrappers(stored));
  const auto fits = [&](const std::string& glob) {
    return fits_glob(glob, bare) || fits_glob(glob, stored);
  };
  const auto finds = [&](const Pattern& pattern) { return pattern.is_in(stored); };
  // A short entry such as "linear_attn" or "mlp.gate" means that module in every layer.
  const std::string dotted = "." + module.canonical.front() + ".";
  const auto is_inside = [&](const std::string& name) {
    return !name.starts_with("layers.") && contains(dotted, "." + name + ".");
  };
  const auto any_inside = [&] {
    return std::any_of(names_.begin(), names_.lower_bound("layers."), is_inside) ||
           std::any_of(names_.lower_bound("layers/"), names_.end(), is_inside);
  };
  return names(module) || std::ranges::any_of(globs_, fits) ||
         std::ranges::any_of(expressions_, finds) || std::ranges::any_of(negations_, finds) ||
         (syntax_ == Syntax::globs && any_inside());
}

bool ModulePatterns::may_match(const ModuleSpellings& module) const {
  return std::ranges::any_of(module.written, [&](const std::string& name) {
    const auto is_part = [&](const std::string& pattern) {
      return !pattern.empty() && (contains(name, pattern) || fits_glob(pattern, name));
    };
    return std::ranges::any_of(expressions_, [&](auto& pattern) { return pattern.is_in(name); }) ||
           (syntax_ == Syntax::globs && std::ranges::any_of(written_, is_part));
  });
}

bool ModulePatterns::mentions(std::string_view word) const {
  return std::ranges::any_of(written_, [&](auto& pattern) { return contains(pattern, word); });
}

}  // namespace quantgate

// The judges of an engine's own layers.

#include <fmt/core.h>

#include <array>
#include <set>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "probes/common/comparison.hpp"
#include "probes/layers/served_layers.hpp"

namespace quantgate {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view in_a_graph = " in a graph";

struct CheckedKind {
  const char* name;
  const char* topic;
  const char* description;
};

constexpr std::array checked_kinds = {
    CheckedKind{"linear", "linear layers", "The engine's linear layers are right"},
    CheckedKind{"moe", "MoE layers", "Its router, experts and shared expert are right"},
    CheckedKind{"attention", "attention", "Its cache writer, masks and attention are right"},
    CheckedKind{"mla", "latent attention", "Its latent attention is right"},
    CheckedKind{"recurrent", "recurrent layers", "Its gated delta rule and state are right"}};

Names paths_of(const Cases& cases, std::optional<bool> wrong = {}) {
  Names paths;
  for (const Json& one : cases) {
    const bool is_wrong = find_fault(one).has_value();
    if (wrong.value_or(is_wrong) == is_wrong) {
      paths.push_back(one.at("path").text());
    }
  }
  return paths;
}

bool is_wrong_only_in_graphs(const Names& wrong, const Names& right) {
  return std::ranges::all_of(wrong, [&](const std::string& path) {
    return path.ends_with(in_a_graph) &&
           std::ranges::count(right, replace_all(path, in_a_graph, "")) > 0;
  });
}

Judgement judge_gains(const Cases& cases, Judgement passed) {
  for (const Json& one : cases) {
    const double gain = one.at("gain").number();
    if (const double most = one.at("most_gain").number(); most > 0 && std::abs(gain - 1) > most) {
      passed.metrics["gain_error"] = std::abs(gain - 1);
      passed.bounds["gain_error"] = {most, "half the error of quantizing its inner values"};
      return failed(
          {"gain"_cause, fmt::format("its values are {:.3g} times what they should be ({})", gain,
                                     one.at("case").text())},
          passed);
    }
  }
  return passed;
}

// What the flags turn on, and so a pass must have met.
Names paths_missed(const Names& paths, const Json& seen) {
  const auto met = [&](std::string_view part) {
    return std::ranges::any_of(paths,
                               [&](const std::string& path) { return contains(path, part); });
  };
  Names missed;
  const char* decoding = seen.at("has_drafts").boolean() ? "drafts" : "decode";
  std::ranges::copy_if(Names{"prefill", decoding}, std::back_inserter(missed),
                       [&](const std::string& path) { return !met(path); });
  if (seen.at("has_graphs").boolean() && !met(in_a_graph)) {
    missed.emplace_back("a graph");
  }
  return missed;
}

Judgement judge_layer(const Json& layer, const Json& seen) {
  const std::string name = layer.at("name").text();
  const Cases cases = layer["cases"].items_or_none();
  if (cases.empty()) {
    return {Verdict::inconclusive, fmt::format("{} was not probed: {}", name,
                                               layer["not_probed"].text_or("no row was read"))};
  }
  Judgement judgement = judge_comparisons(cases);
  const Names right = paths_of(cases, false);
  if (judgement.verdict == Verdict::pass) {
    judgement = judge_gains(cases, judgement);
  } else if (!right.empty()) {
    judgement.summary += "; right in " + in_prose(right);
    if (!judgement.evidence.cause && is_wrong_only_in_graphs(paths_of(cases, true), right)) {
      judgement.evidence.cause = "graph-replay"_cause;
    }
  }
  if (judgement.verdict == Verdict::pass) {
    if (const Names missed = paths_missed(right, seen); !missed.empty()) {
      judgement.verdict = Verdict::inconclusive;
      judgement.summary = fmt::format("{} was right, but not seen in {}", name, in_prose(missed));
    }
  } else if (const std::string doubt = layer.at("doubt").text(); !doubt.empty()) {
    return {Verdict::inconclusive, fmt::format("{}; but {}", judgement.summary, doubt)};
  } else {
    judgement.summary += "; served by " + layer.at("kernel").text();
  }
  return judgement;
}

std::string reach_of(const CheckedKind& kind, const Json& seen) {
  std::set<std::string> paths;
  for (const Json& layer : seen.at("layers").items()) {
    std::ranges::copy(paths_of(layer["cases"].items_or_none()), std::inserter(paths, paths.end()));
  }
  std::string reach =
      fmt::format("The engine's {}: {}; up to {} tokens, and {} requests at once", kind.topic,
                  join({paths.rbegin(), paths.rend()}, ", "),
                  with_commas(seen.at("longest").integer()), seen.at("largest_batch").integer());
  if (seen.at("has_drafts").boolean()) {
    reach +=
        fmt::format("; {} drafts accepted and {} rejected", seen.at("accepted_drafts").integer(),
                    seen.at("rejected_drafts").integer());
  }
  const Names left_out = seen.at("formats_left_out").texts();
  return reach + (left_out.empty() ? "." : ". Not run: later layers' " + in_prose(left_out) + ".");
}

Judgement judge_kind(const CheckedKind& kind, const Json& seen) {
  if (seen.is_null()) {
    return {Verdict::skipped, "it needs --model, and --backend vllm or sglang"};
  }
  std::vector<Judgement> all;
  for (const Json& layer : seen.at("layers").items()) {
    all.push_back(judge_layer(layer, seen));
  }
  if (all.empty()) {
    return {Verdict::skipped, fmt::format("the model has no {}", kind.topic)};
  }
  Judgement worst = *std::ranges::max_element(all, {}, [](const Judgement& one) {
    const auto share = one.metrics.find("share_of_bound");
    return std::tuple(one.verdict, one.evidence.cause.has_value(),
                      share == one.metrics.end() ? 0 : share->second);
  });
  const auto wrong = std::ranges::count(all, Verdict::fail, &Judgement::verdict);
  if (wrong > 0) {
    std::ranges::for_each(all, [&](const Judgement& one) { add_finding(worst, one); });
    worst.summary += wrong > 1 ? fmt::format("; {} of {} layers are wrong", wrong, all.size()) : "";
  }
  worst.metrics["layers"] = static_cast<double>(all.size());
  worst.reach = reach_of(kind, seen);
  return worst;
}

}  // namespace

std::vector<LayerCheck> layer_checks() {
  std::vector<LayerCheck> checks;
  for (const CheckedKind& kind : checked_kinds) {
    const std::string id = fmt::format("layer/{}", kind.name);
    checks.push_back(
        {{.id = id,
          .description = kind.description,
          .judge = [id, &kind](const Observations& seen) { return judge_kind(kind, seen.at(id)); }},
         [id, &kind](std::optional<ServedLayers>& engine, Recorder& recorder) {
           recorder.observe(id, [&] { return engine ? engine->observe(kind.name) : Json(); });
         }});
  }
  return checks;
}

}  // namespace quantgate

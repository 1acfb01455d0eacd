#include "tests/support/simulated_drift.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/random.hpp"
#include "gate/drift/checks.hpp"

namespace quantgate::test {
namespace {

using namespace drift;

constexpr size_t choices = 24;
using Logits = std::array<double, choices>;

// Deviations of a logit. They give about the drift and the noise that the small model has.
constexpr double path_noise = 0.06;
const std::map<std::string, double> cache_noise = {{"bf16", 0}, {"fp8", 0.15}, {"nvfp4", 0.54}};

struct Server {
  std::string kv_dtype = "bf16";
  size_t lists = 20;
  bool drafts = false;
  std::function<double(const Position&)> fault;
};

// What every server's logits at one position start from.
struct Truth {
  Logits logits{};
  double sensitivity = 1;
};

class Simulation {
 public:
  Simulation(const DriftScene& scene, uint64_t seed) : scene_(scene), random_(seed, "drift") {
    std::ranges::generate(normals_, [&] { return random_.normal(); });
    reference_answers_.rounds = scene.rounds;
    for (size_t round = 1; round <= scene.rounds; ++round) {
      for (const bool loaded : {false, false, true}) {
        add_set({.round = round, .loaded = loaded});
      }
      for (const int64_t rung : {512, 2048}) {
        if (scene.has_long_prompts && (round - 1) % 4 < 2) {
          add_set({.round = round, .rung = rung});
        }
      }
    }
    reference_ = read(reference_answers_, reference_answers_.replay);
  }

  ReplayedRun follow(const Server& server) {
    Replay replay;
    for (const std::vector<Passage>& set : reference_answers_.sets) {
      for (const Passage& passage : set) {
        const std::vector<Logits> cached = cached_by(server, passage);
        replay.replayed_answers[passage.name] = replayed(server, passage, cached, 0);
        replay.rereads[passage.name] = replayed(server, passage, cached, passage.reread_from());
      }
    }
    return replayed_run_of({.name = server.kv_dtype, .target = settings_of(server.kv_dtype)},
                           read(reference_answers_, replay));
  }

  std::map<std::string, Verdict> judge(const ReplayedRun& candidate,
                                       std::vector<ReplayedRun> controls) {
    DriftEvidence evidence{.reference_target = settings_of("bf16"),
                           .candidate_target = settings_of(candidate.name),
                           .reference = {"the baseline", KvFormat(settings_of("bf16")), reference_},
                           .candidate = candidate,
                           .controls = std::move(controls),
                           .rounds_planned = scene_.rounds};
    std::map<std::string, Verdict> verdicts;
    while (evidence.rounds_done++ < scene_.rounds) {
      evidence.candidate.readings = only(candidate.readings, [&](const Reading& reading) {
        return reading.passage->round <= evidence.rounds_done;
      });
      for (const auto& [id, judgement] : judge_drift(evidence)) {
        verdicts[id] = verdicts[id] == Verdict::fail ? Verdict::fail : judgement.verdict;
      }
    }
    return verdicts;
  }

 private:
  Settings settings_of(const std::string& kv_dtype) const {
    return {{"kv_dtype", {kv_dtype}},
            {"block_size", {std::to_string(scene_.page)}},
            {"engine", {scene_.prefill_reads_cache ? "llama.cpp" : "sglang"}}};
  }

  double lognormal(double sigma) { return std::exp(sigma * random_.normal() - sigma * sigma / 2); }

  // From a table, since drawing them would take most of the time.
  Logits with_noise(Logits logits, double deviation) {
    for (double& logit : logits) {
      logit += deviation * normals_.at(random_.below(normals_.size()));
    }
    return logits;
  }

  // The gaps between the best logits are those of Gumbel draws. Some positions are all but certain.
  Truth draw_truth(bool is_known, double sensitivity) {
    Truth truth{.sensitivity = sensitivity * lognormal(0.35)};
    const double sharpness = 2.5 * lognormal(0.6);
    for (size_t i = 1; i < choices; ++i) {
      const double gap = -sharpness * std::log(1 - random_.uniform()) / static_cast<double>(i);
      truth.logits.at(i) = truth.logits.at(i - 1) - gap - (is_known && i == 1 ? 6 : 0);
    }
    return truth;
  }

  void add_set(const Passage& kind) {
    std::vector<Passage>& set = reference_answers_.sets.emplace_back();
    // The prompts of a long set share an archive, and so are not independent.
    const double shared = kind.rung > 0 ? lognormal(0.15) : 1;
    const int64_t archive = kind.rung > 0 ? kind.rung + static_cast<int64_t>(random_.below(60)) : 0;
    for (size_t i = 0; i < (kind.rung > 0 ? 4 : 5); ++i) {
      Passage& passage = set.emplace_back(kind);
      passage.name = fmt::format("{}.{}", reference_answers_.sets.size(), i);
      passage.cold = kind.rung == 0 || i == 0;
      passage.known = i == 3 ? std::string(passage.answer_tokens(), 'a') : "";
      // Prompts of one kind are much the same size, so their requests begin on the same slots.
      passage.prompt_tokens = archive + static_cast<int64_t>(44 + 7 * (i % 4) + random_.below(3));
      const double sensitivity = shared * lognormal(0.2);
      const Server baseline{.lists = scene_.baseline_lists};
      std::vector<Logits> logits;
      while (logits.size() < passage.answer_tokens()) {
        const Truth& truth = truths_[passage.name].emplace_back(draw_truth(i == 3, sensitivity));
        passage.answer.steps[logits.size()] =
            step_of(with_noise(truth.logits, truth.sensitivity * path_noise), baseline.lists,
                    !logits.empty());
        logits.push_back(truth.logits);
      }
      reference_answers_.replay.replayed_answers[passage.name] = passage.answer;
      reference_answers_.replay.rereads[passage.name] =
          replayed(baseline, passage, logits, passage.reread_from());
    }
  }

  // The cache rounds a position alike however it is reached.
  std::vector<Logits> cached_by(const Server& server, const Passage& passage) {
    std::vector<Logits> cached;
    for (const Truth& truth : truths_.at(passage.name)) {
      cached.push_back(
          with_noise(truth.logits, truth.sensitivity * cache_noise.at(server.kv_dtype)));
    }
    return cached;
  }

  static Step step_of(const Logits& logits, size_t lists, bool decoded) {
    std::array<std::pair<double, char>, choices> ranked;
    double sum = 0;
    for (size_t i = 0; i < choices; ++i) {
      ranked.at(i) = {logits.at(i), static_cast<char>('a' + i)};
      sum += std::exp(logits.at(i));
    }
    std::ranges::sort(ranked, std::greater());
    Step step{.token = {ranked[0].second}, .decoded = decoded};
    // The walker keeps only the best of the negligible ones.
    for (double last = 0; step.top.size() < lists && last > -10;) {
      const auto [logit, name] = ranked.at(step.top.size());
      last = logit - std::log(sum);
      step.top[{name}] = last;
    }
    return step;
  }

  // In requests as the walker sizes them.
  ReplayedAnswer replayed(const Server& server, const Passage& passage,
                          const std::vector<Logits>& cached, size_t position) {
    ReplayedAnswer replayed{.generated = 1, .overlapped = passage.loaded};
    const std::vector<Truth>& truths = truths_.at(passage.name);
    for (size_t window = 8; position < cached.size();) {
      if (scene_.by_text && position > 0 && random_.uniform() < 0.1) {
        ++position;
        continue;
      }
      bool forked = false;
      for (size_t i = 0; i < window && !forked && position < cached.size(); ++i, ++position) {
        const Truth& truth = truths[position];
        const bool is_exposed = i > 0 || scene_.prefill_reads_cache;
        const Position at{passage.prompt_tokens + static_cast<int64_t>(position) - 1, i > 0,
                          !passage.known.empty()};
        const double fault = server.fault && is_exposed ? server.fault(at) : 0;
        const Step& step = replayed.steps[position] =
            step_of(with_noise(is_exposed ? cached[position] : truth.logits,
                               std::hypot(truth.sensitivity * path_noise, fault)),
                    server.drafts && i % 3 > 0 ? 0 : server.lists, i > 0);
        forked = step.token != passage.answer.steps.at(position).token;
      }
      window = std::clamp<size_t>(forked ? window / 2 : window * 2, 4, 32);
    }
    return replayed;
  }

  const DriftScene& scene_;
  Random random_;
  std::array<double, 4096> normals_{};
  ReferenceAnswers reference_answers_;
  std::map<std::string, std::vector<Truth>> truths_;  // by passage
  Readings reference_;
};

}  // namespace

DriftScene DriftScene::draw(uint64_t seed) {
  Random random(seed, "scene");
  const auto one_in = [&](size_t count) { return random.below(count) == 0; };
  DriftScene scene{.kv_dtype = random.pick(std::array{"bf16", "fp8", "nvfp4"}),
                   .has_control = one_in(2),
                   .baseline_lists = random.pick(std::array<size_t, 3>{20, 20, 5}),
                   .candidate_lists = random.pick(std::array<size_t, 6>{20, 20, 5, 1, 0, 0}),
                   .control_lists = random.pick(std::array<size_t, 4>{20, 20, 5, 0}),
                   .drafts = one_in(2),
                   .prefill_reads_cache = one_in(2),
                   .by_text = one_in(2),
                   .page = random.pick(std::array{16, 16, 32, 64, 256, 528}),
                   .rounds = random.pick(std::array<size_t, 2>{1, 4}),
                   .has_long_prompts = !one_in(4)};
  scene.has_control = scene.has_control || scene.kv_dtype == "nvfp4";
  scene.drafts = scene.drafts && scene.candidate_lists == 20;
  return scene;
}

std::vector<std::string> DriftScene::traits() const {
  return {"cache: " + kv_dtype,
          has_control ? fmt::format("control: lists {}", control_lists) : "control: none",
          fmt::format("baseline lists: {}", baseline_lists),
          fmt::format("candidate lists: {}{}", candidate_lists, drafts ? " for some" : ""),
          prefill_reads_cache ? "prefill: reads the cache" : "prefill: spares it",
          by_text ? "route: text" : "route: ids",
          fmt::format("page: {}", page),
          fmt::format("rounds: {}, {}", rounds, has_long_prompts ? "long too" : "short only")};
}

std::map<std::string, Verdict> simulate_drift(const DriftScene& scene, uint64_t seed) {
  Simulation simulation(scene, seed);
  std::vector<ReplayedRun> controls;
  if (scene.has_control) {
    controls.push_back(simulation.follow({"fp8", scene.control_lists}));
    controls.back().verdict = Verdict::pass;
  }
  return simulation.judge(
      simulation.follow({scene.kv_dtype, scene.candidate_lists, scene.drafts, scene.fault}),
      controls);
}

}  // namespace quantgate::test

#include "tests/support/simulated_reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "suites/all_checks.hpp"
#include "suites/reference_model/next_step.hpp"

namespace quantgate::test {
namespace {

using namespace reference_model;
using Logits = std::vector<double>;  // `candidates` a step

constexpr int64_t depth = 16;
constexpr size_t steps = 96;

void add_draw(Logits& logits, double gain, uint64_t seed, const std::string& purpose) {
  Random random(seed, purpose);
  std::ranges::for_each(
      logits, [&](double& one) { one += gain * std::sqrt(12) * (random.uniform() - 0.5); });
}

Logits reference_of(uint64_t seed, const std::string& answer) {
  Random random(seed, answer);
  Logits logits(steps * candidates);
  for (size_t i = 0; i < logits.size(); ++i) {
    logits[i] = i % candidates == 0 ? 0 : logits[i - 1] + std::log(1 - random.uniform());
  }
  return logits;
}

// Every fault has a part in common with the others, as real ones have.
void add_fault(Logits& logits, uint64_t seed, const std::string& answer, const std::string& fault,
               double size, const std::vector<int64_t>& layers) {
  for (int64_t layer = 0; layer < depth; ++layer) {
    if (layers.empty() || std::ranges::count(layers, layer) > 0) {
      add_draw(logits, size / 2, seed, fmt::format("{} {} {}", answer, fault, layer));
      add_draw(logits, size / 4, seed, fmt::format("{} any {}", answer, layer));
    }
  }
}

Json plan_for(const MadeUpServer& server) {
  const Twins twins = twins_of(server.settings, {.dtype = "bf16"});
  Json::Array candidates;
  std::ranges::transform(twins.candidates, std::back_inserter(candidates),
                         [](const Twin& twin) { return to_json(twin); });
  Json::Array mechanisms;
  for (const std::string name : {"k-scale", "v-scale", "page-edge", "rope", "head-mapping"}) {
    mechanisms.emplace_back(
        Json::Object{{"name", name},
                     {"cause", name},
                     {"step", name == "rope" ? "rope" : "projection"},
                     {"what", name == "page-edge" || name == "head-mapping" ? "a part is lost"
                                                                            : name + " by {}"},
                     {"size", 0.1},
                     {"is_gross", name == "rope" || name == "head-mapping"},
                     {"is_indivisible", name == "head-mapping"},
                     {"same_as", name == "k-scale" ? Json::Array{"softmax-scale"} : Json::Array()},
                     {"needs", Json::Array()}});
  }
  return Json::Object{
      {"twins", candidates},    {"unknown", twins.unknown}, {"layers", depth},         {"page", 16},
      {"may_speculate", false}, {"doubt", server.doubt},    {"mechanisms", mechanisms}};
}

ServedAnswer answer_of(const MadeUpServer& server, const std::string& name, bool is_loaded) {
  Logits logits = reference_of(server.seed, name);
  add_draw(logits, server.noise, server.seed, name + " server");
  if (server.size != 0 && (is_loaded || !server.is_only_under_load)) {
    add_fault(logits, server.seed, name, server.fault, server.size, server.layers);
  }
  ServedAnswer answer{.name = name,
                      .prompt = "Go.",
                      .is_loaded = is_loaded,
                      .prompt_ids = {1, 2},
                      .lists_by_id = true,
                      .generated = steps};
  size_t strayed = 0;
  for (size_t step = 0; step < steps; ++step) {
    const auto row = std::span(logits).subspan(step * candidates, candidates);
    const auto best = std::ranges::max_element(row);
    const auto worst = std::ranges::min_element(row);
    const bool strays = name == "0.0" && strayed<server.stray_tokens&& * best - *worst> 10;
    strayed += strays ? 1 : 0;
    answer.ids.push_back((strays ? worst : best) - row.begin());
    auto& list = answer.lists.emplace_back();
    for (size_t i = 0; i < candidates && server.listed > 0; ++i) {
      list[std::to_string(i)] = row[i] - *best - 1;
    }
  }
  return answer;
}

std::string stored_logits(const MadeUpServer& server, const PassSpec& pass,
                          const std::string& answer) {
  Logits logits = reference_of(server.seed, answer);
  if (const Json fault = Json(pass.fields)["fault"]; fault.is_object()) {
    std::vector<int64_t> layers;
    std::ranges::transform(fault["layers"].items_or_none(), std::back_inserter(layers),
                           &Json::integer);
    add_fault(logits, server.seed, answer, fault["mechanism"].text(), fault["size"].number(),
              layers);
  } else if (const Json twin = Json(pass.fields)["twin"]; twin.is_object()) {
    const std::map<std::string, double> noises = {{"bf16", 0.03}, {"fp8", 0.1}, {"nvfp4", 0.3}};
    const double scales = twin["fits_scales"].is_null() ? server.cost_of_the_scales : 1;
    add_draw(logits, scales * noises.at(twin["k"].text()), server.seed, answer + pass.name);
  }
  std::string text;
  for (size_t step = 0; step < steps; ++step) {
    const auto row = std::span(logits).subspan(step * candidates, candidates);
    for (const double logit : row) {
      text += std::to_string(std::lround(1000 * (std::ranges::max(row) - logit))) + " ";
    }
    text += "99000 ";
  }
  return text;
}

}  // namespace

SimulatedReference::SimulatedReference(const MadeUpServer& server) {
  const CheckResults results(observations, "reference/server");
  const auto store = [&](const std::string& name, const Json& value) {
    observations.by_key[results.key(name)] = value;
  };
  store(route_name, Json::Object{{"listed", server.listed}});
  store(plan_name, plan_for(server));
  const Plan plan(results.at(plan_name));
  std::string all_candidates;
  for (size_t i = 0; i < steps * candidates; ++i) {
    all_candidates += std::to_string(i % candidates) + " ";
  }
  Json::Object spellings;
  for (size_t i = 0; i < candidates; ++i) {
    spellings[std::to_string(i)] = "<script>";
  }
  std::set<std::string> run;
  for (size_t round = 0, scorings = 0;; ++round) {
    Json::Array answers;
    Json::Object tokens;
    for (size_t i = 0; i < 8; ++i) {
      const ServedAnswer answer = answer_of(server, fmt::format("{}.{}", round, i), i >= 4);
      answers.push_back(to_json(answer));
      tokens[answer.name] = Json::Object{{"prompt", answer.prompt},
                                         {"prompt_ids", answer.prompt_ids},
                                         {"ids", answer.ids},
                                         {"pieces", std::vector<std::string>(steps, "<b>")}};
    }
    store(numbered(answers_name, round), answers);
    store(numbered(tokens_name, round), tokens);
    while (true) {
      const Sample sample(results);
      const NextStep next(sample, plan);
      passes = run.size();
      if (next.wanted.passes.empty() && !next.wants_a_round) {
        return;
      }
      if (next.wanted.passes.empty()) {
        break;
      }
      std::map<std::string, Json::Object> logits;
      Json::Object ids;
      for (const auto& [pass, lacking] : next.wanted.passes) {
        run.insert(pass.name);
        for (const ServedAnswer* answer : lacking) {
          logits[pass.name][answer->name] = stored_logits(server, pass, answer->name);
          ids[answer->name] = all_candidates;
        }
      }
      store(numbered(scores_name, scorings++),
            Json::Object{{"logits", logits}, {"candidates", ids}, {"spellings", spellings}});
    }
  }
}

Judgement SimulatedReference::judge(const std::string& id) const {
  return find_check(judges_of(audit_checks()), id)->judge(observations);
}

}  // namespace quantgate::test

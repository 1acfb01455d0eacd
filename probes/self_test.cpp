#include "probes/self_test.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/parallel.hpp"
#include "probes/faults/planted_faults.hpp"
#include "runners/kernels/emulated/backend.hpp"

namespace quantgate {
namespace {

using Opener = std::function<std::unique_ptr<KernelBackend>()>;

std::string twin_key(const PlantedFault& fault) {
  return fmt::format("healthy/{}/{}/{}", fault.emulation, fault.operation(), fault.format);
}

// Every probe that calls the fault's kernel in the fault's format.
std::vector<Probe> probes_for(const PlantedFault& fault, Depth depth) {
  const bool paired = fault.operation() == "kv-write" || fault.operation() == "attention";
  std::vector<Probe> probes = all_probes(depth);
  std::erase_if(probes, [&](const Probe& probe) {
    const auto is_of = [&](std::string_view operation) {
      return probe.id.starts_with(fmt::format("{}/{}/", operation, fault.format));
    };
    return !is_of(fault.operation()) && !(paired && is_of("kv-pair"));
  });
  return probes;
}

// A probe gets a backend and a seed, and its judge gets what it observed. Nothing else reaches
// either.
Json run_blind(const std::vector<Probe>& probes, const Opener& open, uint64_t seed) {
  Json::Array results(probes.size());
  parallel_for(probes.size(), available_threads(), [&](size_t i) {
    Observations observations;
    Recorder recorder(observations, seed);
    probes[i].observe(*open(), recorder);
    const Judgement judgement = probes[i].judge(observations);
    results[i] = Json::Object{{"id", probes[i].id},
                              {"verdict", name_of(judgement.verdict)},
                              {"cause", judgement.evidence.cause},
                              {"summary", judgement.summary},
                              {"metrics", judgement.metrics}};
  });
  return results;
}

void observe(const std::string& id, const PlantedFault& fault, Depth depth, Recorder& recorder) {
  const std::vector<Probe> probes = probes_for(fault, depth);
  const Opener healthy = [&] {
    return open_emulated_backend({{{flag::emulation.key(), {fault.emulation}}}});
  };
  recorder.observe(twin_key(fault), [&] { return run_blind(probes, healthy, recorder.seed()); });
  recorder.observe(id, [&] {
    return run_blind(
        probes, [&] { return plant(fault, healthy()); }, recorder.seed());
  });
}

bool has_failed(const Json& result) {
  return parse_verdict(result.at("verdict").text()) == Verdict::fail;
}

// "attention/nvfp4/mask" without its format.
std::string kind_of(const std::string& id) {
  return id.substr(0, id.find('/')) + id.substr(std::min(id.rfind('/'), id.size()));
}

Judgement judge(const std::string& id, const PlantedFault& fault,
                const Observations& observations) {
  const Json::Array results = observations.at(id).items();
  // The first cause in running order is the one that a person reads first.
  auto leading = std::ranges::find_if(
      results, [](const Json& result) { return result.at("cause").is_text(); });
  leading = leading == results.end() ? std::ranges::find_if(results, has_failed) : leading;
  const bool caught = leading != results.end();
  const bool named = caught && leading->at("cause").text_or("") == fault.cause;

  std::vector<SelfTestCell> row;
  double other_causes = 0;
  for (const Json& result : results) {
    const bool right = result.at("cause").text_or("") == fault.cause;
    other_causes += result.at("cause").is_text() && !right ? 1 : 0;
    const char* unless_named = has_failed(result) ? "caught" : "passed";
    row.push_back({kind_of(result.at("id").text()), right ? "named" : unless_named});
  }
  Judgement judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format("no probe catches this: {}", fault.description),
      .metrics = {{"caught", caught ? 1 : 0},
                  {"named", named ? 1 : 0},
                  {"other_causes", other_causes}},
      .evidence =
          {.kernel = std::string(fault.operation()),
           .planted_cause = std::string(fault.cause),
           .probes = row,
           .details =
               {{"details",
                 fmt::format(
                     "quantgate probe --backend emulated --emulation {} --plant {} --only '*/{}/*'",
                     fault.emulation, fault.name, fault.format)}}},
      .reach = "The probes' own power, on emulated kernels. No real kernel was run."};

  for (const Json& twin : observations.at(twin_key(fault)).items()) {
    if (has_failed(twin)) {
      judgement.summary = fmt::format("a false alarm on the healthy twin, in {}: {}",
                                      twin.at("id").text(), twin.at("summary").text());
      return judgement;
    }
  }
  if (caught) {
    judgement.verdict = Verdict::pass;
    judgement.summary =
        fmt::format("{} by {}: {}", named ? "named" : "caught, but not rightly named,",
                    leading->at("id").text(), leading->at("summary").text());
    if (const Json cause = leading->at("cause"); cause.is_text()) {
      judgement.evidence.named_as = cause.text();
    }
    for (const auto& [metric, value] : leading->at("metrics").members()) {
      judgement.metrics.emplace(metric, value.number());
    }
  }
  return judgement;
}

}  // namespace

std::vector<Probe> self_test(Depth depth) {
  std::vector<Probe> checks;
  for (const PlantedFault& fault : planted_faults()) {
    const std::string id = "self-test/" + fault.name;
    Probe& check = checks.emplace_back();
    check.id = id;
    check.description = fault.description;
    check.judge = [id, &fault](const Observations& seen) { return judge(id, fault, seen); };
    check.observe = [id, &fault, depth](KernelBackend&, Recorder& recorder) {
      observe(id, fault, depth, recorder);
    };
  }
  return checks;
}

}  // namespace quantgate

#include "suites/packs/benchlocal/running.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "suites/packs/benchlocal/grading.hpp"
#include "suites/packs/benchlocal/requests.hpp"
#include "suites/packs/benchlocal/sandbox_episodes.hpp"
#include "suites/packs/fitness.hpp"
#include "suites/packs/material.hpp"

namespace quantgate::benchlocal {
namespace {

std::optional<std::string> reason_to_skip(const PackFile& pack) {
  if (pack.header["requires_dataset_access"] == Json(true)) {
    return "its scenarios come from a data set that the file does not hold";
  }
  if (pack.needs_sandbox() && pack.sandbox_url.empty()) {
    return fmt::format(
        "benchlocal's sandbox grades it; start that container, and give --sandbox-url {}=URL",
        pack.name);
  }
  return std::nullopt;
}

std::optional<std::string> doubt_about_tools(AuditClient& client, const PackFile& pack) {
  if (std::ranges::all_of(pack.scenarios, [](const FileScenario& scenario) {
        return scenario.fields["tools"].items_or_none().empty();
      })) {
    return std::nullopt;
  }
  try {
    return tools_problem(client);
  } catch (const CheckError& error) {
    return std::string("a trial request with a tool failed: ") + error.what();
  }
}

int64_t prompt_tokens(const FileScenario& scenario) {
  return rough_tokens(scenario.fields["messages"].dump() + scenario.tools_as_written);
}

}  // namespace

void observe_pack(AuditClient& client, const PackFile& pack) {
  if (const std::optional<std::string> reason = reason_to_skip(pack)) {
    client.remember("skipped", *reason);
    return;
  }
  const Audit& audit = client.audit();
  PackPlan plan{.source = "file",
                .revision = pack.revision,
                .repeats = audit.options.packs.repeats,
                .thinking = thinks(audit, pack),
                .warnings = pack.warnings,
                .among = audit.options.packs.files.size()};
  int64_t largest = 0;
  for (const FileScenario& scenario : pack.scenarios) {
    plan.ids.push_back(scenario.id());
    largest =
        std::max(largest, prompt_tokens(scenario) + request_for(audit, pack, scenario).max_tokens);
  }
  if (const std::optional<std::string> doubt = doubt_about_tools(client, pack)) {
    plan.warnings.push_back(*doubt);
  }
  client.remember("plan", to_json(plan));

  std::optional<Verifier> verifier;
  if (pack.needs_sandbox()) {
    verifier.emplace(pack.sandbox_url, audit.endpoint).check_health();
  }
  const auto make = [&](size_t index, size_t repeat) {
    const FileScenario& scenario = pack.scenarios[index];
    ChatRequest request = request_for(audit, pack, scenario);
    request.seed = client.sampler_seed(result_name(scenario.id(), repeat));
    return scenario.needs_sandbox()
               ? sandbox_episode(*verifier, audit.endpoint.phrasing(), pack, scenario, request)
               : Episode{expected_of(scenario.fields), request};
  };
  // A sandbox has one workspace.
  play_episodes(client, plan, verifier ? 1 : pack_concurrency(audit, largest), make);
}

Cost cost_of(const Audit& audit, const PackFile& pack) {
  constexpr int64_t usual_answer = 200;
  const auto repeats = static_cast<int64_t>(audit.options.packs.repeats);
  Cost cost;
  for (const FileScenario& scenario : pack.scenarios) {
    cost.prompt_tokens += repeats * prompt_tokens(scenario);
    cost.output_tokens += repeats * usual_answer;
  }
  return cost;
}

}  // namespace quantgate::benchlocal

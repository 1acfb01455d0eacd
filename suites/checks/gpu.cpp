// The state of the GPUs, where the server is on this machine.

#include <fmt/core.h>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr const char* no_gpu = "no GPU of this machine is serving it, or NVML is missing";

bool is_watched(const Audit& audit) {
  return audit.gpus && audit.settings.contains("gpu");
}

// Engines allocate workspace on demand, so an idle server shows more free memory than it has.
void observe_memory(AuditClient& client) {
  const Audit& audit = client.audit();
  if (client.has("reading")) {
    return;
  }
  Json::Object reading{{"least_mib", audit.options.min_free_mib}, {"tokens", audit.top_rung()}};
  if (is_watched(audit)) {
    const PromptSizer sizer(client);
    const size_t words = sizer.words_for(audit.top_rung());
    // A resumed run must send a prompt again, since the reading goes with it.
    const std::string name = fmt::format("prompt/{}", client.exchanges("prompt").size());
    audit.gpus->take_least_free();
    client.ask(recall_query(client, name, make_haystack(words, 0.5, client.random(name)),
                            audit.top_rung()));
    reading.insert({{"free_mib", audit.gpus->take_least_free()},
                    {"sized_by_server", sizer.is_counted()},
                    {"unified", audit.gpus->has_unified_memory()}});
  }
  client.remember("reading", reading);
}

Judgement judge_memory(const CheckResults& results) {
  const Json& reading = results.at("reading");
  const std::optional<double> least = reading.at("least_mib").if_number();
  const std::optional<double> free = reading["free_mib"].if_number();
  if (!free) {
    return least ? Judgement{Verdict::error,
                             fmt::format("--min-free-mib cannot be verified: {}; audit from the "
                                         "server's machine, and name its card with --gpu",
                                         no_gpu)}
                 : Judgement{Verdict::skipped, no_gpu};
  }
  const std::vector<Exchange> prompts = results.exchanges("prompt");
  const int64_t sent = reading.at("tokens").integer();
  Judgement judgement{Verdict::measured,
                      fmt::format("{:.0f} MiB of {} stayed free during a prompt of {} tokens",
                                  *free, reading.at("unified").boolean() ? "host memory" : "VRAM",
                                  prompt_length(prompts, sent)),
                      {{"free_mib", *free}}};
  if (least) {
    judgement.verdict = *free >= *least ? Verdict::pass : Verdict::fail;
    judgement.metrics["missing_mib"] = std::max(*least - *free, 0.0);
    judgement.bounds["missing_mib"] = {0, fmt::format("--min-free-mib {:.0f}", *least)};
    if (reading["sized_by_server"] == Json(true) &&
        was_cut(Recall(prompts).prompt_tokens.value_or(sent), sent)) {
      withhold_pass(
          judgement,
          fmt::format("about {} were sent, so the server cut it; raise its context", sent));
    }
  }
  return judgement;
}

void observe_settings(AuditClient& client) {
  client.remember("report",
                  is_watched(client.audit()) ? Json(client.audit().gpus->report()) : Json());
}

Judgement judge_settings(const CheckResults& results) {
  const Json& report = results.at("report");
  if (report.is_null()) {
    return {Verdict::skipped, no_gpu};
  }
  std::vector<std::string> reasons;
  for (const auto& [reason, samples] : report.at("throttled").members()) {
    reasons.push_back(fmt::format("{} in {} of {} samples", reason, samples.integer(),
                                  report.at("samples").integer()));
  }
  const std::string throttling =
      reasons.empty() ? "no throttling" : "throttled by " + join(reasons, ", ");
  std::vector<std::string> table = report.at("before").texts();
  if (report.at("before") == report.at("after")) {
    return {.verdict = Verdict::measured,
            .summary = "power and clock settings stayed the same; " + throttling,
            .evidence = {.table = table}};
  }
  for (const std::string& line : report.at("after").texts()) {
    table.push_back("then " + line);
  }
  return {.verdict = Verdict::inconclusive,
          .summary = fmt::format("power or clock settings changed during the audit ({}), so its "
                                 "speeds compare with nothing; fix them and run it again",
                                 throttling),
          .evidence = {.table = table}};
}

}  // namespace

std::vector<AuditCheck> gpu_checks() {
  return {
      {.id = "gpu/memory",
       .description = "Free GPU memory during the longest prompt (--min-free-mib)",
       .observe = observe_memory,
       .judge = judge_memory,
       .cost =
           [](const Audit& audit) {
             return is_watched(audit) ? Cost{audit.top_rung(), 20} : Cost();
           },
       .is_wanted = [](const Audit& audit) { return audit.gpus || audit.options.min_free_mib; }},
      {.id = "gpu/settings",
       .description = "Power and clock settings before and after, and throttling",
       .observe = observe_settings,
       .judge = judge_settings,
       .is_wanted = [](const Audit& audit) { return audit.gpus != nullptr; }}};
}

}  // namespace quantgate

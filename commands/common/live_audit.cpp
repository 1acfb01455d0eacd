#include "commands/common/live_audit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "commands/common/audit_options.hpp"
#include "commands/common/local_server.hpp"
#include "commands/common/output.hpp"
#include "core/flag_table.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "runners/endpoint/configuration.hpp"
#include "runners/secrets/redaction.hpp"
#include "suites/all_checks.hpp"
#include "suites/shrink/request_shrinker.hpp"

namespace quantgate {
namespace {

Audit audit_of(const ServerUrl& url, const Options& options) {
  const AuditOptions wanted = audit_options(options);
  Json::Array captured;
  std::ranges::transform(wanted.captured, std::back_inserter(captured), &CapturedRequest::body);
  EndpointOptions endpoint = endpoint_options(options, captured);
  if (endpoint.server_log == flag::log_to_be_found) {
    endpoint.server_log = log_of_server(url);
    endpoint.log_was_found = true;
  }
  return {Endpoint(url, endpoint), wanted, gpu_watch(options, url)};
}

}  // namespace

LiveAudit::LiveAudit(const std::string& url, Options options)
    : audit(audit_of(ServerUrl(url), options)),
      url_(url),
      options_(std::move(options)),
      expected_(options_[flag::expect]) {
  check_expectable(expected_);
  audit.tell = [](const std::string& line) { print_note("note: " + line); };
}

std::vector<std::string> LiveAudit::planned_checks() const {
  return ids_of(requested_checks("audit", options_, judges_of(audit_checks(audit.options.packs)),
                                 usual_audit_checks(audit)));
}

Settings LiveAudit::connect() {
  Settings settings = audit.endpoint.connect();
  if (audit.gpus) {
    settings.merge(audit.gpus->begin());
  }
  check_expected(settings, expected_);
  if (options_.has(flag::sampler)) {
    settings["sampler"] = {join(options_.all(flag::sampler), " "), "the command line"};
  }
  // So that a run is not resumed with a file that has changed.
  for (const benchlocal::PackFile& pack : audit.options.packs.files) {
    settings["pack " + pack.name] = {pack.revision, "its file"};
  }
  audit.settings = with_declared(without_secrets(settings), options_[flag::declare]);
  audit.served_model = served_model_here(url_, audit.settings);
  audit.last_counters = audit.endpoint.counters();
  return settings;
}

Shrinker LiveAudit::shrinker() {
  return [this](const RunRecord& record, const CheckRow& check, ShrinkDeadline deadline) {
    return shrink_request(audit, record, check, deadline);
  };
}

void LiveAudit::print_estimate() const {
  constexpr double usual_rate = 60;
  const Cost cost = audit.forecast.left();
  print_note(fmt::format(
      "estimate: {} prompt and {} output tokens ({} at {:g} tokens/s a stream), plus any reasoning",
      cost.prompt_tokens, cost.output_tokens,
      duration_text(static_cast<double>(cost.output_tokens - cost.tokens_alongside) / usual_rate),
      usual_rate));
}

}  // namespace quantgate

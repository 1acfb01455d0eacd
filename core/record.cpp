#include "core/record.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "core/user_files.hpp"

namespace quantgate {
namespace {

// Its verdict comes of what other checks saw or left behind, or of a list that names them.
bool needs_the_whole_run(const CheckRow& check) {
  const std::string& id = check.id;
  const bool sums_up = id.starts_with("paired/") || id.starts_with("compare/") ||
                       id == "server/preemptions" || id == "gpu/settings";
  const Evidence& evidence = check.judgement.evidence;
  return sums_up || or_none(evidence.passes_alone) || or_none(evidence.unexpected_pass);
}

}  // namespace

bool RunRecord::partial() const {
  return !std::all_of(checks.begin(), checks.end(),
                      [](const CheckRow& check) { return check.observed_in_full; });
}

Verdict RunRecord::verdict() const {
  Verdict worst = partial() ? Verdict::inconclusive : Verdict::skipped;
  for (const CheckRow& check : checks) {
    worst = std::max(worst, check.judgement.verdict);
  }
  const bool nothing_ran = worst == Verdict::skipped;
  return error || nothing_ran ? std::max(worst, Verdict::error) : worst;
}

std::string RunRecord::summary() const {
  std::map<Verdict, size_t, std::greater<>> counts;
  size_t expected = 0;
  for (const CheckRow& check : checks) {
    ++(check.judgement.evidence.expected_failure.has_value() ? expected
                                                             : counts[check.judgement.verdict]);
  }
  if (error && !counts.contains(Verdict::fail)) {
    return *error;
  }
  if (expected == 0 && (counts.empty() || counts.begin()->first == Verdict::skipped)) {
    return "nothing ran; every check was skipped, each for the reason that it gives";
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, name_of(verdict)));
  }
  if (expected > 0) {
    parts.push_back(count_of(expected, "expected failure", "expected failures"));
  }
  return fmt::format("{}: {}{}", count_of(checks.size(), "check", "checks"), join(parts, ", "),
                     partial() ? " (partial run)" : "");
}

std::string RunRecord::rerun_command(const CheckRow& check) const {
  // An arm's server is gone, and its paths start at the gate file.
  if (const auto gate = made_from.find(gate_command_key); gate != made_from.end()) {
    return gate->second;
  }
  const bool is_a_problem = check.judgement.verdict > Verdict::pass;
  if (is_a_problem && needs_the_whole_run(check)) {
    return options.command_line(command);
  }
  Options alone = options;
  const Evidence& evidence = check.judgement.evidence;
  if (evidence.file) {  // of all that were given, only the check's own
    alone.set(flag::transcripts, *evidence.file);
  }
  alone.set(flag::only, evidence.rerun_only.value_or(check.id));
  if (is_a_problem) {
    for (const Flag& flag : idle_flags(command, options, {check.id})) {
      if (!flag.is(Flag::pervades)) {
        alone.erase(flag);
      }
    }
    alone.erase(flag::expect_failures);  // it may name checks that no longer run
  }
  return alone.command_line(command);
}

std::string RunRecord::replay_command(const std::string& saved_case) const {
  Options alone = options;
  for (const Flag& flag : std::initializer_list<Flag>{flag::only, flag::seed, flag::full,
                                                      flag::save_cases, flag::expect_failures}) {
    alone.erase(flag);
  }
  alone.set(flag::replay, saved_case);
  return alone.command_line(command);
}

}  // namespace quantgate

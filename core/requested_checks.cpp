#include "core/requested_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/flag_table.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

struct Request {
  std::string by;
  std::vector<std::string> globs;
};

std::vector<Request> requests_of(const RunRecord& record) {
  std::vector<Request> requests;
  for (const Flag& flag : flags_of(record.command)) {
    if (flag.is(Flag::demands) && record.options.has(flag)) {
      requests.push_back({flag.name, flag.checks});
    }
  }
  for (const std::string& glob : record.options[flag::only]) {
    // Where drift cannot be compared, compare/basis says whether the rest will do.
    if (record.command != "compare" || !matches(glob, "drift/cost")) {
      requests.push_back({"--only " + shell_quote(glob), {glob}});
    }
  }
  for (const CheckRow& row : record.checks) {
    if (record.command == "gate" && row.id.starts_with("arm/")) {
      requests.push_back({"the gate file", {row.id}});
    } else if (record.options.has(flag::pack) && row.id.starts_with("pack/")) {
      requests.push_back({"--pack", {row.id}});
    }
  }
  return requests;
}

// One list of checks serves arms with speculation and without.
bool is_said_to_be_off(const RunRecord& record, const std::string& check_id) {
  const std::string setting = check_id.substr(0, check_id.find('/')) + "=";
  const auto says_so = [&](const std::string& pair) {
    return pair.starts_with(setting) && agrees(pair.substr(setting.size()), "off");
  };
  return std::ranges::any_of(record.options.all(flag::expect), says_so) ||
         std::ranges::any_of(record.options.all(flag::declare), says_so);
}

}  // namespace

std::vector<std::string> ids_of(const std::vector<CheckRow>& rows) {
  std::vector<std::string> ids;
  std::ranges::transform(rows, std::back_inserter(ids), &CheckRow::id);
  return ids;
}

std::vector<Flag> idle_flags(const std::string& command, const Options& options,
                             const std::vector<std::string>& check_ids) {
  std::vector<Flag> idle;
  std::ranges::copy_if(flags_of(command), std::back_inserter(idle), [&](const Flag& flag) {
    return !flag.checks.empty() && options.has(flag) &&
           std::ranges::none_of(check_ids, [&](const std::string& id) { return flag.acts_on(id); });
  });
  return idle;
}

std::vector<CheckRow> requested_checks(const std::string& command, const Options& options,
                                       const std::vector<Check>& checks,
                                       const std::vector<std::string>& usual) {
  std::vector<std::string> globs =
      options.has(flag::only) ? options[flag::only] : std::vector{std::string("*")};
  while (true) {
    std::vector<CheckRow> rows = plan_checks(checks, globs, usual);
    const std::vector<Flag> idle = idle_flags(command, options, ids_of(rows));
    if (idle.empty()) {
      return rows;
    }
    globs.push_back(idle.front().checks.front());
  }
}

void hold_to_requests(RunRecord& record) {
  if (exit_code(record.verdict()) != 0) {
    return;
  }
  for (const Request& request : requests_of(record)) {
    std::vector<CheckRow*> rows;
    for (CheckRow& row : record.checks) {
      const auto names_it = [&](const std::string& glob) { return matches(glob, row.id); };
      if (std::ranges::any_of(request.globs, names_it) && !is_said_to_be_off(record, row.id)) {
        rows.push_back(&row);
      }
    }
    const auto is_skipped = [](const CheckRow* row) {
      return row->judgement.verdict == Verdict::skipped;
    };
    if (!rows.empty() && std::ranges::all_of(rows, is_skipped)) {
      Judgement& first = rows.front()->judgement;
      first.verdict = Verdict::inconclusive;
      first.summary =
          fmt::format("{} asks for it, and it was skipped: {}", request.by, first.summary);
    }
  }
}

}  // namespace quantgate

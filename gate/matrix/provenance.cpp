#include "gate/matrix/provenance.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "core/environment.hpp"
#include "core/flag_table.hpp"
#include "core/flags.hpp"
#include "core/hub_cache.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

constexpr const char* definition_key = "its definition in the gate file";

// These say where it runs, and differ among the machines that share a gate.
const std::vector<std::string> variables_of_the_machine = {
    "HOME", "PWD", "PATH", "USER", "TMPDIR", "HF_HOME", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"};

std::vector<std::string> all_matches(const std::string& text, const RE2& pattern) {
  std::vector<std::string> found;
  re2::StringPiece rest(text);
  for (std::string match; RE2::FindAndConsume(&rest, pattern, &match);) {
    found.push_back(match);
  }
  return found;
}

std::vector<std::string> variables_in(const std::string& text) {
  static const RE2 variable(R"(\$\{?([A-Za-z_]\w*))");
  return all_matches(text, variable);
}

// What a command writes, such as a log, changes in every run; so only these kinds count.
void add_files_named_in(const std::string& command, Digests& digests) {
  static const RE2 word(R"((>\s*[^\s'";&|]+|[^\s'"=:;&|<>()]+))");
  static const RE2 script(R"([^>]*\.(?:sh|bash|py|ya?ml|json|toml|jinja|env|conf|so)|\./[^.]+)");
  for (const std::string& path : all_matches(command, word)) {
    std::error_code missing;
    if (RE2::FullMatch(path, script) && std::filesystem::is_regular_file(path, missing)) {
      digests[path] = digest_of_path(path);
    }
  }
}

std::string digest_of_flags(const Options& options, bool (*counts)(const Flag&)) {
  Options kept;
  for (const Flag& flag : flags_of("compare")) {
    if (options.has(flag) && !flag.is(Flag::changes_on_resume) && counts(flag)) {
      kept.set_all(flag, options.all(flag));
    }
  }
  return digest_of(kept.command_line(""));
}

}  // namespace

Digests provenance_of(const GateStep& step) {
  const Options& options = step.options;
  Digests digests = digests_of_inputs(step.command_name(), options);
  digests[definition_key] = digest_of(Json(step.arguments).dump());
  if (!step.server.empty()) {
    digests["its arm"] = digest_of(step.server);
  }
  add_files_named_in(options[flag::backend].value_or(""), digests);
  return digests;
}

Digests provenance_of(const Arm& arm) {
  const Options& options = arm.options;
  Digests digests = digests_of_inputs("compare", options);
  const std::string flags = digest_of_flags(options, [](const Flag& flag) {
    return flag.is_for_a_server() || flag.name == flag::only.name;
  });
  digests[definition_key] =
      digest_of(Json(Json::Array{arm.stands_alone, arm.server(), flags}).dump());
  // An audit may be resumed with its model in another place, but an arm is tied to what that holds.
  if (const std::optional<std::string> model = options[flag::reference]) {
    digests["the reference"] = digest_of_path(resolve_model(*model));
  }
  if (!arm.run.empty()) {
    digests[arm.run] = digest_of_path(arm.run);
    return digests;
  }
  std::string text = arm.launch.empty() ? arm.url : arm.command();
  for (const auto& [name, value] : arm.launch.empty() ? Arm::Values() : arm.env) {
    text += " " + value;
  }
  add_files_named_in(text, digests);
  for (const std::string& name : variables_in(text)) {
    const bool is_its_port =
        !arm.launch.empty() && std::ranges::count(variables_in(arm.url), name) > 0;
    const std::string value = environment_variable(name);
    if (!value.empty() && !is_its_port && !names_a_secret(name) &&
        std::ranges::count(variables_of_the_machine, name) == 0) {
      digests["$" + name] = digest_of(value);
    }
  }
  return digests;
}

Digests with_bounds(Digests digests, const Options& options) {
  digests["what the gate file holds it to"] =
      digest_of_flags(options, [](const Flag&) { return true; });
  return digests;
}

Digests with_baseline(Digests digests, const RunRecord& baseline) {
  digests["the baseline's run"] =
      digest_of(baseline.started_at + Json(baseline.observations.by_key).dump());
  return digests;
}

std::string why_foreign(const RunRecord& record, const Digests& now) {
  if (!record.made_from.contains(definition_key)) {
    return "it does not say which definition made it";
  }
  // The first may explain the rest.
  const std::string changed = record.made_from.at(definition_key) != now.at(definition_key)
                                  ? definition_key
                                  : first_change(record.made_from, now);
  return changed.empty() ? "" : changed + " has changed since";
}

}  // namespace quantgate

#include "commands/gate/runs_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "gate/matrix/arm_checks.hpp"
#include "gate/matrix/provenance.hpp"
#include "gate/migration.hpp"

namespace quantgate {

namespace fs = std::filesystem;

InFolder::InFolder(const std::string& folder) : before_(fs::current_path()) {
  fs::current_path(folder);
}

InFolder::~InFolder() {
  std::error_code gone;
  fs::current_path(before_, gone);
}

RunsFolder::RunsFolder(const GateFile& gate, const Options& options)
    : gate_(gate),
      path_(options.has(flag::runs) ? fs::absolute(*options[flag::runs])
                                    : gate.folder / fs::path(gate.runs)),
      started_in_(fs::current_path()),
      judges_only_(options[flag::judge]) {}

std::string RunsFolder::path_of(const std::string& name, const std::string& ending) const {
  return fs::path(path_) / (name + ending);
}

std::string RunsFolder::shown(const std::string& path) const {
  return fs::proximate(gate_.folder / fs::path(path), started_in_);
}

std::string RunsFolder::output_of(const Arm& arm) const {
  if (is_live(arm)) {
    return path_of(arm.name, ".json");
  }
  return arm.stands_alone ? "" : path_of(arm.name, ".judged.json");
}

std::map<std::string, std::string> RunsFolder::outputs_by_id(const RunRecord& record) const {
  std::map<std::string, std::string> outputs;
  for (const GateStep& step : gate_.steps) {
    outputs[id_of(step)] = judges_only_ ? "" : path_of(step.name, ".step.json");
  }
  for (const Arm& arm : gate_.arms) {
    outputs[id_of(arm)] = output_of(arm);
  }
  std::erase_if(outputs, [&](const auto& entry) {
    return entry.second.empty() ||
           std::ranges::count(record.checks, entry.first, &CheckRow::id) == 0;
  });
  return outputs;
}

// The folder's files count as outputs even where this run only reads them.
void RunsFolder::check_files(const Run& run) const {
  std::vector<NamedFile> inputs;
  std::vector<NamedFile> outputs;
  const auto reads = [&](const std::string& path, const std::string& id) {
    inputs.push_back({shown(path), "read by " + id});
  };
  const auto add = [&](const auto& part) {
    const std::string id = id_of(part);
    for (const NamedFile& input : inputs_of(part.command_name(), part.options)) {
      reads(input.path, id);
    }
    for (const auto& [name, digest] : provenance_of(part)) {
      reads(name, id);
    }
  };
  {
    const InFolder there(gate_.folder);
    for (const GateStep& step : gate_.steps) {
      add(step);
      outputs.push_back({shown(path_of(step.name, ".step.json")), "the record of " + id_of(step)});
    }
    for (const Arm& arm : gate_.arms) {
      add(arm);
      for (const char* ending : {".json", ".judged.json", ".log"}) {
        if (arm.run.empty() || output_of(arm) == path_of(arm.name, ending)) {
          outputs.push_back({shown(path_of(arm.name, ending)), "written by " + id_of(arm)});
        }
      }
      if (!arm.log.empty() && !is_same_file(arm.log, path_of(arm.name, ".log"))) {
        reads(arm.log, id_of(arm));
      }
    }
  }
  run.check_files(inputs, outputs);
}

// For the whole gate, since later arms read what earlier ones wrote.
void RunsFolder::lock(const std::string& path) {
  const fs::path beside =
      fs::path(path).replace_filename("." + fs::path(path).filename().string() + ".lock");
  if (!locks_.emplace_back(beside, O_WRONLY | O_CREAT).try_lock()) {
    throw UsageError(fmt::format(
        "another gate is writing {}; wait for it, or give this one a folder of its own with --runs",
        shown(path)));
  }
}

void RunsFolder::claim(Run& run) {
  const RunRecord& record = run.record();
  try {
    fs::create_directories(path_);
    // No earlier record may stand in for one that this run fails to make.
    std::vector<std::string> replaced;
    std::map<std::string, Json> to_restore;
    for (const auto& [id, path] : outputs_by_id(record)) {
      lock(path);
      const Json done =
          record.observations.contains(id) ? record.observations.at(id)["run"] : Json();
      if (done.is_null() || digest_of_path(path) != digest_of(done.dump_indented())) {
        replaced.push_back(path);
        to_restore[path] = done;
      }
    }
    run.set_aside_earlier(replaced);
    for (const auto& [path, done] : to_restore) {
      if (!done.is_null()) {
        write_file_atomically(path, done.dump_indented() + '\n');
      }
    }
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write in the folder {}: {}; give another with --runs",
                                 shown(path_), error.code().message()));
  }
}

RunRecord RunsFolder::load(const std::string& path, const Digests& made_from,
                           const std::string& flag) const {
  if (!fs::exists(path)) {
    throw CheckError(
        fmt::format("there is no run in {}; make one first, with {}", shown(path), flag));
  }
  RunRecord record = open_record(path);
  if (const std::string why = why_foreign(record, made_from); !why.empty()) {
    throw CheckError(
        fmt::format("{} cannot be used: {}; run it again, with {}", shown(path), why, flag));
  }
  return record;
}

}  // namespace quantgate

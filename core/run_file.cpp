#include "core/run_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <system_error>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

void apply_entry(const Json& entry, RunRecord& record) {
  if (const Json key = entry["observation"]; key.is_text()) {
    record.observations.by_key[key.text()] = entry.at("data");
  } else if (const Json target = entry["target"]; target.is_object()) {
    record.target = settings_from_json(target);
  } else {
    const std::string id = entry.at("observed_in_full").text();
    for (CheckRow& check : record.checks) {
      check.observed_in_full = check.observed_in_full || check.id == id;
    }
  }
}

std::string cannot_write(const std::string& path, const std::system_error& error) {
  const bool full = error.code() == std::errc::no_space_on_device;
  return fmt::format("cannot write {}: {}; {}", path, error.code().message(),
                     full ? "free some space" : "give --out a path in a writable folder");
}

}  // namespace

RunFile::RunFile(const std::string& path) {
  try {
    // A rename would replace a link or a device instead of writing through it.
    if (!fs::path(path).has_filename() || (fs::exists(path) && !fs::is_regular_file(path))) {
      throw UsageError(fmt::format(
          "'{}' is not a regular file; give --out a file name, or use --json for stdout", path));
    }
    path_ = fs::is_symlink(path) ? fs::weakly_canonical(path).string() : path;
    journal_path_ = path_ + ".journal";
    fs::create_directories(fs::absolute(path_).parent_path());
    journal_ = std::make_unique<File>(journal_path_, O_WRONLY | O_CREAT | O_APPEND);
  } catch (const std::system_error& error) {
    throw UsageError(cannot_write(path, error));
  }
  if (!journal_->try_lock()) {
    throw UsageError(fmt::format(
        "another quantgate is writing {}; wait for it, or give --out another path", path));
  }
}

RunFile::~RunFile() {
  std::error_code ignored;
  if (fs::file_size(journal_path_, ignored) == 0) {
    fs::remove(journal_path_, ignored);
  }
}

std::optional<RunRecord> RunFile::replay_journal() {
  const std::string journal = read_record_file(journal_path_);
  std::optional<RunRecord> record;
  journal_bytes_ = 0;
  // Whatever follows the last newline is torn, and is run again.
  size_t number = 1;
  for (size_t end = journal.find('\n'); end != std::string::npos;
       end = journal.find('\n', journal_bytes_), ++number) {
    const auto line = trim(std::string_view(journal).substr(journal_bytes_, end - journal_bytes_));
    try {
      if (!line.empty() && record) {
        apply_entry(Json::parse(line), *record);
      } else if (!line.empty()) {
        record = record_from_json(Json::parse(line));
      }
    } catch (const DataError& error) {
      if (record && trim(std::string_view(journal).substr(end)).empty()) {
        break;  // a power cut can tear the last line and keep its newline
      }
      throw UsageError(fmt::format("line {} of {} is damaged: {}; delete {}", number, journal_path_,
                                   error.what(), record ? "that line and the rest" : "the file"));
    }
    journal_bytes_ = end + 1;
  }
  return record;
}

void RunFile::claim_for_new_run() {
  const std::optional<RunRecord> earlier = replay_journal();
  if (earlier && !earlier->observations.by_key.empty()) {
    throw UsageError(fmt::format(
        "{} is an unfinished run; add --resume to finish it, or delete {} to start again", path_,
        journal_path_));
  }
  journal_bytes_ = 0;
}

RunRecord RunFile::earlier_run() {
  if (std::optional<RunRecord> record = replay_journal()) {
    return *record;
  }
  if (!fs::exists(path_)) {
    throw UsageError(
        fmt::format("there is no run to resume at {}; check the path, or drop --resume", path_));
  }
  journal_bytes_ = 0;
  return load_record(path_);
}

void RunFile::begin(const RunRecord& record) {
  // Once a resumed run's journal is started, it alone is read; so it must hold the record.
  if (journal_bytes_ == 0) {
    append(to_json(record));
  }
  save(record);
}

void RunFile::log_target(const Settings& target) {
  append(Json::Object{{"target", to_json(target)}});
}

void RunFile::log_observation(const std::string& key, const Json& data) {
  append(Json::Object{{"observation", key}, {"data", data}});
}

void RunFile::log_observed_in_full(const std::string& check_id) {
  append(Json::Object{{"observed_in_full", check_id}});
}

void RunFile::finish(const RunRecord& record) {
  save(record);
  if (!record.partial() || record.observations.by_key.empty()) {
    std::error_code ignored;
    fs::remove(journal_path_, ignored);
  }
}

void RunFile::append(const Json& line) {
  const std::string bytes = line.dump() + '\n';
  try {
    journal_->truncate(journal_bytes_);  // drops a torn line, which would swallow this one
    journal_->write_durably(bytes);
  } catch (const std::system_error& error) {
    throw RunError(cannot_write(journal_path_, error));
  }
  journal_bytes_ += bytes.size();
}

void RunFile::save(const RunRecord& record) const {
  try {
    write_file_atomically(path_, to_json(record).dump_indented() + '\n');
  } catch (const std::system_error& error) {
    throw RunError(cannot_write(path_, error));
  }
}

}  // namespace quantgate

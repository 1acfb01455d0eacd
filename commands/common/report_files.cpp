#include "commands/common/report_files.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "commands/common/output.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "core/user_files.hpp"
#include "reports/bug_report.hpp"
#include "reports/captured_text.hpp"
#include "reports/formats.hpp"
#include "reports/terminal.hpp"
#include "runners/kernels/adapter/python_sources.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

bool is_the_step_summary(const std::string& path) {
  return path == environment_variable("GITHUB_STEP_SUMMARY");
}

// A step's summary may hold other commands' already, and a device or a pipe cannot be replaced.
bool is_appended_to(const std::string& path) {
  std::error_code missing;
  return is_the_step_summary(path) || path.starts_with("/dev/std") || fs::is_other(path, missing);
}

// The format of "[FORMAT=]FILE", if it has one.
std::string named_format(const std::string& value) {
  const std::string before = value.substr(0, value.find('='));
  return before != value && std::ranges::count(report_formats, before) > 0 ? before : "";
}

bool is_our_report(const std::string& path) {
  static const RE2 opening(R"(<testsuites name="quantgate"|<title>\w+: quantgate |)"
                           R"(^## \w+: quantgate |^(?:PASS|MEASURED|INCONCLUSIVE|ERROR|FAIL)  )");
  std::string start(1024, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return RE2::PartialMatch(start, opening);
}

std::string format_of(const std::string& path) {
  static const std::map<std::string, std::string> by_ending = {
      {".txt", "terminal"}, {".xml", "junit"}, {".md", "markdown"}, {".html", "html"}};
  const std::string ending =
      is_the_step_summary(path) ? ".md" : fs::path(path).extension().string();
  if (!by_ending.contains(lower_case(ending))) {
    throw UsageError(fmt::format(
        "the name {} tells no format; end it in .txt, .xml, .md or .html, or name one of: {}", path,
        join(report_formats, ", ")));
  }
  return by_ending.at(lower_case(ending));
}

// A byte is written, since a full disk still takes an empty file.
void try_writing_beside(const fs::path& path) {
  fs::path folder = fs::absolute(path).parent_path();
  while (!fs::exists(folder)) {
    folder = folder.parent_path();
  }
  const fs::path trial = folder / fmt::format(".quantgate-{}", getpid());
  write_file_atomically(trial, "\n");
  fs::remove(trial);
}

void write_file(const fs::path& path, std::string_view content) {
  fs::create_directories(fs::absolute(path).parent_path());
  write_file_atomically(fs::weakly_canonical(path), content);
}

std::string cannot_write(const std::string& path, const std::system_error& error) {
  const bool full = error.code() == std::errc::no_space_on_device;
  return fmt::format("cannot write the report {}: {}; {}", path, error.code().message(),
                     full ? "free some space" : "give it a path in a writable folder");
}

// From "[FORMAT=]FILE".
ReportFile from_flag(const std::string& value) {
  if (const std::string format = named_format(value); !format.empty()) {
    return {format, value.substr(format.size() + 1)};
  }
  const std::string before = value.substr(0, value.find('='));
  if (before != value && before.find_first_of("./") == std::string::npos) {
    throw UsageError(fmt::format("there is no report format '{}'; give one of: {}", before,
                                 join(report_formats, ", ")));
  }
  return {"", value};
}

}  // namespace

std::string render_report(const std::string& format, const RunRecord& record, bool verbose) {
  if (format == "junit") {
    return render_junit(record);
  }
  if (format == "markdown") {
    return render_markdown(record);
  }
  return format == "html" ? render_html(record) : render_terminal(record, false, verbose);
}

void discard_old_reports(const std::vector<std::string>& arguments) {
  std::vector<std::string> reports;
  std::vector<std::string> others;  // `scan` may be given a report to read
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--help" || word == "-h" || word == "--dry-run") {
      return;
    }
    const bool is_joined = word.starts_with("--") && word.find('=') != std::string::npos;
    const std::string flag = is_joined ? word.substr(0, word.find('=')) : arguments[i - 1];
    const std::string value = is_joined ? word.substr(flag.size() + 1) : word;
    const std::string format = named_format(value);
    (flag == (arguments[0] == "report" ? "--out" : "--report") ? reports : others)
        .push_back(value.substr(format.empty() ? 0 : format.size() + 1));
  }
  for (const std::string& path : reports) {
    const auto is_it = [&](const std::string& other) { return is_same_file(path, other); };
    if (std::error_code ignored;
        !is_appended_to(path) && is_our_report(path) && std::ranges::none_of(others, is_it)) {
      fs::remove(fs::weakly_canonical(path, ignored), ignored);
    }
  }
}

ReportFile::ReportFile(std::string format, std::string path)
    : format_(std::move(format)), path_(std::move(path)) {
  if (path_.empty()) {
    throw UsageError("a report's file name is empty; check the variable that should hold it");
  }
  format_ = format_.empty() ? format_of(path_) : format_;
  try {
    // Files left from another failure would be attached with this one.
    if (format_ == "bug-report" && fs::exists(path_) &&
        !(fs::is_directory(path_) && fs::is_empty(path_))) {
      throw UsageError(path_ + " exists already; give the bug report a new folder");
    }
    if (format_ != "bug-report" && (fs::is_directory(path_) || path_.ends_with('/'))) {
      throw UsageError(path_ + " is a folder; give the report a file name");
    }
    if (is_appended_to(path_) && fs::exists(path_)) {
      check_system_call(access(path_.c_str(), W_OK) == 0);
    } else {
      try_writing_beside(format_ == "bug-report" ? fs::path(path_) / "issue.md" : fs::path(path_));
    }
  } catch (const std::system_error& error) {
    throw UsageError(cannot_write(path_, error));
  }
}

std::vector<ReportFile> report_files(const Options& options) {
  std::vector<ReportFile> files;
  std::ranges::transform(options[flag::report], std::back_inserter(files), from_flag);
  return files;
}

void ReportFile::clear_the_way() const {
  if (format_ == "bug-report" || is_appended_to(path_) || is_our_report(path_)) {
    return;
  }
  if (const std::string name = set_aside(fs::weakly_canonical(path_)); !name.empty()) {
    print_note(fmt::format("note: {} was no report, and is kept as {}", path_,
                           fs::proximate(name).string()));
  }
}

bool ReportFile::write(const RunRecord& record, const Options& given,
                       const std::string& glob) const {
  try {
    if (format_ == "bug-report") {
      std::optional<Failure> failure = failure_to_report(record, glob);
      if (failure && !given[flag::share_captured]) {
        failure = without_captured_text(*failure);
      }
      for (const auto& [name, content] :
           failure ? bug_report(*failure, python_sources()) : Folder()) {
        write_file(fs::path(path_) / name, content);
      }
      return failure.has_value();
    }
    const std::string text = render_report(format_, record, style_in(given) == Style::verbose);
    if (is_appended_to(path_)) {
      std::ofstream file(path_, std::ios::app | std::ios::binary);
      check_system_call(!(file << text << std::flush).fail());
    } else {
      clear_the_way();
      write_file(path_, text);
    }
    return true;
  } catch (const std::system_error& error) {
    throw RunError(cannot_write(path_, error));
  }
}

}  // namespace quantgate

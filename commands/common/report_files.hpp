#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

namespace quantgate {

inline const std::vector<std::string> report_formats = {"terminal", "junit", "markdown", "html",
                                                        "bug-report"};

// Any but a bug report.
std::string render_report(const std::string& format, const RunRecord& record, bool verbose);

// Removes our own earlier reports at the paths that these arguments give for new ones. It comes
// before they are parsed, so that an old pass outlives no mistake in them.
void discard_old_reports(const std::vector<std::string>& arguments);

// A report that is to be written once there is a record.
class ReportFile {
 public:
  // With no format, the name's ending tells. Throws UsageError if the file could not be written, so
  // a run finds out before it starts.
  ReportFile(std::string format, std::string path);

  const std::string& path() const { return path_; }

  // Sets aside a file there that is no report of ours. Throws std::system_error.
  void clear_the_way() const;

  // `glob` chooses a bug report's failure. False if there is none to report. Throws RunError.
  bool write(const RunRecord& record, const Options& given, const std::string& glob = "*") const;

 private:
  std::string format_;
  std::string path_;
};

// Those of --report. Throws UsageError.
std::vector<ReportFile> report_files(const Options& options);

}  // namespace quantgate

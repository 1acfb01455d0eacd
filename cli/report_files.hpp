#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

namespace quantgate {

inline const std::vector<std::string> report_formats = {"terminal", "junit", "markdown", "html",
                                                        "bug-report"};

// Any but a bug report.
std::string render_report(const std::string& format, const RunRecord& record, bool verbose);

// A report that is to be written once there is a record.
class ReportFile {
 public:
  // With no format, the name's ending tells. Throws UsageError if the file could not be written, or
  // is one of `kept`; so a run finds out before it starts.
  ReportFile(std::string format, std::string path, const std::vector<std::string>& kept);

  // From "[FORMAT=]FILE".
  static ReportFile from_flag(const std::string& value, const std::vector<std::string>& kept);

  const std::string& path() const { return path_; }

  // So that an earlier run's pass cannot outlive a run that is killed.
  void discard_old() const;

  // `glob` chooses a bug report's failure. False if there is none to report. Throws RunError.
  bool write(const RunRecord& record, bool verbose = false, const std::string& glob = "*") const;

 private:
  bool is_appended_to() const;

  std::string format_;
  std::string path_;
};

}  // namespace quantgate

#pragma once

#include <chrono>
#include <string_view>

#include "core/job.hpp"
#include "core/record.hpp"

// Results go to stdout; everything else goes to stderr.
namespace quantgate {

// Throws RunError when stdout does not take it.
void print_result(std::string_view text);
enum class Style { brief, verbose, json };

// Takes --json and --verbose out of the options: they are no part of a run.
Style take_style(Options& options);
void print_record(const RunRecord& record, Style style);

void print_note(std::string_view line);
void print_error(std::string_view line);

// On a terminal, one line that is written over and finally cleared. In a log, a line a check, and a
// bar every 10 seconds.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress);

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point last_logged_;
};

}  // namespace quantgate

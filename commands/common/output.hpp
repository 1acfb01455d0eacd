#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "core/job.hpp"
#include "core/record.hpp"

// Results go to stdout; everything else goes to stderr.
namespace quantgate {

// Throws RunError when stdout does not take it.
void print_result(std::string_view text);
enum class Style { brief, verbose, json };

Style style_in(const Options& options);
void print_record(const RunRecord& record, Style style);

void print_note(std::string_view line);
void print_error(std::string_view line);

// "40 s", "3 min" or "2.5 h".
std::string duration_text(double seconds);

// On a terminal, one line that is written over and finally cleared. In a log, a line a check, and
// another every 10 seconds while it has a bar or an estimate to show.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress, std::optional<double> seconds_left);

 private:
  void show_error(const Progress& progress);

  bool on_terminal_;
  std::map<std::string, std::string> first_with_error_;  // a check's id, by the message
  std::chrono::steady_clock::time_point last_logged_;
};

}  // namespace quantgate

#include "commands/common/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "reports/escape.hpp"
#include "reports/terminal.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

constexpr const char* clear_line = "\r\x1b[K";

bool takes_escape_codes(int descriptor) {
  return isatty(descriptor) != 0 && environment_variable("TERM") != "dumb" &&
         environment_variable("NO_COLOR").empty();
}

}  // namespace

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw RunError(
        fmt::format("cannot write to stdout: {}; send it elsewhere", std::strerror(errno)));
  }
}

Style style_in(const Options& options) {
  const Style text = options[flag::verbose] ? Style::verbose : Style::brief;
  return options[flag::json] ? Style::json : text;
}

void print_record(const RunRecord& record, Style style) {
  print_result(style == Style::json ? to_json(record).dump_indented() + '\n'
                                    : render_terminal(record, takes_escape_codes(STDOUT_FILENO),
                                                      style == Style::verbose));
}

void print_note(std::string_view line) {
  if (takes_escape_codes(STDERR_FILENO)) {
    std::fputs(clear_line, stderr);  // the progress may be there
  }
  std::fputs((without_log_commands(printable(line)) + '\n').c_str(), stderr);
}

void print_error(std::string_view line) {
  print_note("error: " + without_secrets(std::string(line)));
}

std::string duration_text(double seconds) {
  if (seconds < 100) {
    return fmt::format("{:.0f} s", seconds);
  }
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

ProgressLine::ProgressLine() : on_terminal_(takes_escape_codes(STDERR_FILENO)) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_) {
    std::fputs(clear_line, stderr);
  }
}

void ProgressLine::show_error(const Progress& progress) {
  const auto [first, is_new] = first_with_error_.try_emplace(progress.error, progress.check_id);
  print_note(is_new ? fmt::format("{} stopped: {}", progress.check_id, progress.error)
                    : fmt::format("{} stopped, as {} did", progress.check_id, first->second));
}

void ProgressLine::show(const Progress& progress, std::optional<double> seconds_left) {
  if (!progress.error.empty()) {
    return show_error(progress);
  }
  constexpr size_t most_dots = 20;
  const bool has_bar = progress.percent >= 0;
  const std::string line = fmt::format(
      "[{}/{}] {}{}{}", progress.check_number, progress.check_count, progress.check_id,
      has_bar
          ? fmt::format(" [{:<25}] {}%", std::string(progress.percent / 4, '#'), progress.percent)
          : "",
      seconds_left ? ", ETA " + duration_text(*seconds_left) : "");
  const auto now = std::chrono::steady_clock::now();
  const bool is_due = (has_bar || seconds_left) && now - last_logged_ > std::chrono::seconds(10);
  if (on_terminal_) {
    const std::string dots(progress.observations % most_dots, '.');
    std::fputs((clear_line + line + " " + dots).c_str(), stderr);
  } else if (is_due || (progress.observations == 0 && !has_bar)) {
    print_note(line);
    last_logged_ = now;
  }
}

}  // namespace quantgate

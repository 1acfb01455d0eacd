#include "runners/endpoint/server_log.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

constexpr size_t block_bytes = size_t{1} << 20;  // a longer line is read as several
constexpr size_t max_boot_bytes = size_t{16} << 20;
constexpr size_t tail_bytes = 16384;
constexpr size_t tail_lines = 40;
constexpr size_t warnings_quoted = 10;

std::string cleaned(std::string_view line) {
  static const RE2 colour("\x1b\\[[\\d;]*[a-zA-Z]");
  std::string text = to_valid_utf8(without_bom(line));
  RE2::GlobalReplace(&text, colour, "");
  return without_secrets(text);
}

std::string read_at(const std::string& path, size_t offset, size_t most) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  std::string bytes(most, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(most));
  bytes.resize(static_cast<size_t>(file.gcount()));
  return bytes;
}

size_t size_of(const std::string& path) {
  std::error_code gone;
  const size_t size = std::filesystem::file_size(path, gone);
  return gone ? 0 : size;
}

std::string summarize_warnings(const std::vector<std::string>& lines, const RE2& pattern) {
  std::vector<std::string> quoted;
  size_t more = 0;
  for (const std::string& line : lines) {
    std::string message;
    if (RE2::PartialMatch(line, pattern, &message) &&
        std::count(quoted.begin(), quoted.end(), excerpt(trim(message), 200)) == 0) {
      if (quoted.size() < warnings_quoted) {
        quoted.push_back(excerpt(trim(message), 200));
      } else {
        ++more;
      }
    }
  }
  return quoted.empty() ? "none"
                        : join(quoted, "\n") + (more > 0 ? fmt::format("\nand {} more", more) : "");
}

}  // namespace

ServerLog::ServerLog(std::string path) : path_(std::move(path)) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path_, missing) || !std::ifstream(path_)) {
    throw UsageError(fmt::format(
        "cannot read {} as a file; give --server-log the file that the server's output goes to",
        path_));
  }
  if (read_at(path_, 0, 2) == "\xFF\xFE") {
    throw UsageError(fmt::format("{} is UTF-16; have the log written as UTF-8", path_));
  }
}

struct ServerLog::Marks {
  RE2 first;
  RE2 ready;
  RE2 load;
};

void ServerLog::take_line(const std::string& line, const Marks& marks) {
  using Phase = Boot::Phase;
  std::string mark;
  const auto holds = [&](const RE2& pattern) {
    return pattern.pattern() != "()" && RE2::PartialMatch(line, pattern, &mark);
  };
  // A router's children boot as it does. Of the lines that may be a boot's first, it may have all.
  if (holds(marks.first) &&
      (boot_.phase == Phase::serving || (boot_.phase == Phase::starting &&
                                         (boot_.first_mark.empty() || mark == boot_.first_mark)))) {
    boot_ = {.first_mark = mark};
  } else if (std::string model; marks.load.NumberOfCapturingGroups() == 1 &&
                                RE2::PartialMatch(line, marks.load, &model)) {
    boot_.phase = model == followed_ ? Phase::loading_ours : Phase::loading_another;
    if (boot_.phase == Phase::loading_ours) {
      boot_.lines.resize(boot_.before_loads);
      boot_.bytes = 0;
    }
  }
  // What follows the boot may quote prompts, and they may say anything.
  const bool is_starting = boot_.phase == Phase::starting;
  if ((is_starting || boot_.phase == Phase::loading_ours) && boot_.bytes < max_boot_bytes) {
    boot_.lines.push_back(cleaned(line));
    boot_.bytes += line.size() + sizeof(std::string);
    boot_.before_loads += is_starting ? 1 : 0;
  }
  if (holds(marks.ready)) {
    boots_ += is_starting && !boot_.first_mark.empty() ? 1 : 0;
    boot_.phase = Phase::serving;
  }
}

void ServerLog::read_on(const LogFormat& format) {
  const Marks marks{"(" + format.first_line + ")", "(" + format.ready_line + ")", format.load_line};
  read_ = size_of(path_) < read_ ? 0 : read_;  // it was written over
  for (std::string block; !(block = read_at(path_, read_, block_bytes)).empty();) {
    if (const size_t last = block.rfind('\n'); block.size() == block_bytes && last < block.size()) {
      block.resize(last + 1);
    }
    read_ += block.size();
    std::replace(block.begin(), block.end(), '\r', '\n');  // a progress bar's
    for (const std::string_view line : lines_of(block)) {
      take_line(std::string(line), marks);
    }
  }
}

size_t ServerLog::boots(const LogFormat& format) {
  read_on(format);
  return boots_;
}

std::string ServerLog::line_with(std::string_view part, const LogFormat& format) {
  read_on(format);
  const auto found = std::ranges::find_if(
      boot_.lines, [&](const std::string& line) { return line.find(part) != std::string::npos; });
  return found == boot_.lines.end() ? "" : *found;
}

Settings ServerLog::settings(const LogFormat& format) {
  read_on(format);
  const std::string source = "--server-log";
  Settings settings;
  for (const LogRule& rule : format.rules) {
    const RE2 pattern(rule.pattern);
    std::string value;
    const auto tells = [&](const std::string& line) {
      return RE2::Extract(line, pattern, rule.value, &value);
    };
    if (rule.takes_last ? std::any_of(boot_.lines.rbegin(), boot_.lines.rend(), tells)
                        : std::ranges::any_of(boot_.lines, tells)) {
      settings[rule.setting] = {value, source};
    }
  }
  const std::string warnings = summarize_warnings(boot_.lines, RE2(format.warning));
  // "None" is a claim, and needs a boot to make it of.
  if (!boot_.first_mark.empty() || warnings != "none") {
    settings["boot_warnings"] = {warnings, source, true};
  }
  return settings;
}

std::vector<std::string> ServerLog::tail() const {
  const size_t size = size_of(path_);
  const std::string end = read_at(path_, size - std::min(size, tail_bytes), tail_bytes);
  const std::vector<std::string_view> lines = lines_of(end);
  // The first may be cut, between a key's name and the key.
  const size_t whole = lines.size() - (size > tail_bytes && !lines.empty() ? 1 : 0);
  std::vector<std::string> last;
  for (size_t i = lines.size() - std::min(whole, tail_lines); i < lines.size(); ++i) {
    last.push_back(cleaned(lines[i]));
  }
  return last;
}

}  // namespace quantgate

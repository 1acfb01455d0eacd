#include "runners/endpoint/server_log.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/redaction.hpp"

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

void ServerLog::take_line(const std::string& line, const LogFormat& format) {
  const auto holds = [&](const std::string& part) {
    return !part.empty() && line.find(part) != std::string::npos;
  };
  if (holds(format.first_line)) {
    ++boots_;
    ready_ = false;
    boot_.clear();
    boot_bytes_ = 0;
  }
  // What follows the boot may quote prompts, and they may say anything.
  if (!ready_ && boot_bytes_ < max_boot_bytes) {
    boot_.push_back(cleaned(line));
    boot_bytes_ += line.size() + sizeof(std::string);
  }
  ready_ = ready_ || holds(format.ready_line);
}

void ServerLog::read_on(const LogFormat& format) {
  read_ = size_of(path_) < read_ ? 0 : read_;  // it was written over
  for (std::string block; !(block = read_at(path_, read_, block_bytes)).empty();) {
    if (const size_t last = block.rfind('\n'); block.size() == block_bytes && last < block.size()) {
      block.resize(last + 1);
    }
    read_ += block.size();
    std::replace(block.begin(), block.end(), '\r', '\n');  // a progress bar's
    for (const std::string_view line : lines_of(block)) {
      take_line(std::string(line), format);
    }
  }
}

size_t ServerLog::boots(const LogFormat& format) {
  read_on(format);
  return boots_;
}

Settings ServerLog::settings(const LogFormat& format) {
  read_on(format);
  const std::string source = "--server-log";
  Settings settings;
  for (const LogRule& rule : format.rules) {
    // The first match is the target's: a draft model loads after it.
    const RE2 pattern(rule.pattern);
    std::string value;
    if (std::any_of(boot_.begin(), boot_.end(), [&](const std::string& line) {
          return RE2::Extract(line, pattern, rule.value, &value);
        })) {
      settings[rule.setting] = {value, source};
    }
  }
  const std::string warnings = summarize_warnings(boot_, RE2(format.warning));
  // "None" is a claim, and needs a boot to make it of.
  if (boots_ > 0 || warnings != "none") {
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

#include "runners/sandbox/sandbox.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/python_sources.hpp"
#include "runners/process/child_process.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

constexpr int64_t memory_bytes = 256 << 20;  // of each process
constexpr int64_t processes = 24;
constexpr int64_t file_bytes = 4 << 20;
constexpr int64_t folder_bytes = 16 << 20;
constexpr int64_t output_bytes = 64 << 10;
constexpr size_t longest_answer = 16 << 20;
constexpr std::chrono::seconds start_up{30};

// The system's programs and libraries, but not /usr/local or /usr/src, where users keep their own.
std::string system_mounts() {
  std::string words;
  for (const char* path : {"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec",
                           "/usr/share", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"}) {
    std::error_code missing;
    const fs::path target = fs::read_symlink(path, missing);
    words += missing ? fmt::format(" --ro-bind-try {0} {0}", path)
                     : fmt::format(" --symlink {} {}", shell_quote(target.string()), path);
  }
  return words;
}

std::string sandbox_command() {
  // The kernel holds root to no limit on processes.
  const char* as_nobody =
      geteuid() == 0 ? "/usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups " : "";
  return fmt::format(
      "exec {0}bwrap --unshare-all --unshare-user --disable-userns --cap-drop ALL "
      "--die-with-parent --new-session --as-pid-1 --hostname sandbox --clearenv "
      "--setenv PATH /usr/bin:/bin --setenv HOME /tmp --setenv LC_ALL C.UTF-8 --setenv TZ UTC "
      "--setenv PYTHONHASHSEED 0{1} --proc /proc --dev /dev --remount-ro /dev "
      "--size {2} --tmpfs /tmp --size {2} --tmpfs /work --remount-ro / --chdir /work "
      "python3 -I -S -c {3}",
      as_nobody, system_mounts(), folder_bytes, shell_quote(sandbox_sources().at("driver")));
}

Json request_for(const SandboxJob& job) {
  Json::Object files;
  for (const auto& [path, file] : job.files) {
    files[path] = to_json(file);
  }
  return Json::Object{{"interpreter", job.interpreter},
                      {"script", job.script},
                      {"files", files},
                      {"limits", Json::Object{{"seconds", job.seconds},
                                              {"memory_bytes", memory_bytes},
                                              {"processes", processes},
                                              {"file_bytes", file_bytes},
                                              {"output_bytes", output_bytes}}}};
}

std::string last_line(const std::string& text) {
  const std::string_view whole = trim(text);
  return printable(excerpt(whole.substr(whole.rfind('\n') + 1), 200));
}

// Null if the driver gave no answer; `complaint` then says why.
Json try_to_run(const SandboxJob& job, std::string& complaint) {
  static const std::string command = sandbox_command();
  ChildProcess child(command);
  child.send(request_for(job).dump() + '\n');
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(job.seconds) + start_up;
  try {
    return Json::parse(child.read_line(longest_answer, deadline));
  } catch (const ChildProcess::Stopped&) {
    const std::string ending = child.stop(std::chrono::milliseconds(200));
    const std::string said = last_line(child.take_stderr());
    complaint = said.empty() ? "bwrap " + ending : said;
  } catch (const DataError& error) {
    complaint = error.what();
  }
  return {};
}

SandboxJob python_job(const std::string& module, SandboxFiles files) {
  return {{"python3", "-S", "-B"}, sandbox_sources().at(module), std::move(files)};
}

}  // namespace

Json to_json(const SandboxFile& file) {
  return Json::Object{{"text", file.text}, {"executable", file.executable}};
}

SandboxJob shell_job(std::string script, SandboxFiles files) {
  return {{"bash"}, std::move(script), std::move(files)};
}

SandboxJob python_calls_job(std::string original, std::string fixed, const Json& calls) {
  return python_job("call_functions", {{"original.py", {std::move(original)}},
                                       {"fixed.py", {std::move(fixed)}},
                                       {"calls.json", {calls.dump()}}});
}

std::optional<std::string> sandbox_problem() {
  std::string complaint;
  const Json outcome = try_to_run(python_job("self_check", {}), complaint);
  if (outcome["exit_code"] == Json(0)) {
    return std::nullopt;
  }
  return fmt::format(
      "there is no working sandbox ({}); install bubblewrap 0.8 or newer and python3, and allow "
      "unprivileged user namespaces",
      outcome.is_null() ? complaint : last_line(outcome["stderr"].text_or("")));
}

Json run_in_sandbox(const SandboxJob& job) {
  std::string complaint;
  if (Json outcome = try_to_run(job, complaint); !outcome.is_null()) {
    return outcome;
  }
  if (const std::optional<std::string> problem = sandbox_problem()) {
    throw CheckError(*problem);
  }
  if (Json outcome = try_to_run(job, complaint); !outcome.is_null()) {
    return outcome;
  }
  // A new sandbox works, and twice not with this script: that is the script's doing.
  return Json::Object{{"exit_code", -1},
                      {"stdout", ""},
                      {"stderr", complaint},
                      {"changes", Json::Object{{".", Json::Object{{"other", "wrecked"}}}}}};
}

}  // namespace quantgate

#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace quantgate::test {

// A folder that lasts as long as the object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

using Environment = std::map<std::string, std::string>;

struct Finished {
  int exit_code;  // 128 + N after signal N
  std::string out;
  std::string err;
};

// A child that gets only the given environment, and does not outlive the object or the test.
class Process {
 public:
  Process(std::vector<std::string> command, const Environment& environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  std::string stderr_path() const { return output_ / "err"; }
  std::string stderr_so_far() const;
  Finished wait();

 private:
  TempFolder output_;
  pid_t pid_ = 0;
};

// Polls for a minute, then throws.
void wait_until(const std::function<bool()>& condition, const std::string& what);

}  // namespace quantgate::test

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "core/text.hpp"
#include "runners/process/running_server.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> parts_of(const fs::path& file, char separator) {
  std::ifstream stream(file);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

// As a descriptor's link names them.
std::set<std::string> sockets_on(int port) {
  constexpr std::string_view listening = "0A";
  std::set<std::string> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream rows(table);
    std::string line;
    for (std::getline(rows, line); std::getline(rows, line);) {
      std::istringstream words(line);
      const std::vector<std::string> row{std::istream_iterator<std::string>(words), {}};
      if (row.size() < 10 || row[3] != listening) {
        break;  // the kernel lists those first, and a busy server has thousands of others
      }
      if (std::stoi(row[1].substr(row[1].find(':') + 1), nullptr, 16) == port) {
        sockets.insert("socket:[" + row[9] + "]");
      }
    }
  }
  return sockets;
}

// A process may end at any time, so nothing here throws.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone), end; !gone && entry != end;
       entry.increment(gone)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::string target_of(const fs::path& link) {
  std::error_code gone;
  return fs::read_symlink(link, gone);
}

RunningServer described(const fs::path& process) {
  RunningServer server{.command = parts_of(process / "cmdline", '\0'),
                       .folder = target_of(process / "cwd")};
  for (const std::string& entry : parts_of(process / "environ", '\0')) {
    if (const size_t equals = entry.find('='); equals < entry.size()) {
      server.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  for (const char* output : {"fd/2", "fd/1"}) {
    std::error_code gone;
    if (fs::is_regular_file(process / output, gone) && !fs::is_empty(process / output, gone)) {
      server.log = process / output;
    }
  }
  return server;
}

}  // namespace

std::vector<RunningServer> processes_on(const std::string& port) {
  const std::set<std::string> sockets = sockets_on(std::stoi(port));
  std::map<double, fs::path> holders;
  for (const fs::path& process : entries_of("/proc")) {
    const std::optional<double> id = parse_number(process.filename().string());
    // The paths of one in a container mean nothing out here.
    if (id && target_of(process / "ns/mnt") == target_of("/proc/self/ns/mnt") &&
        std::ranges::any_of(entries_of(process / "fd"), [&](const fs::path& descriptor) {
          return sockets.contains(target_of(descriptor));
        })) {
      holders[*id] = process;
    }
  }
  std::vector<RunningServer> servers;
  servers.reserve(holders.size());
  for (const auto& [id, process] : holders) {
    servers.push_back(described(process));
  }
  return servers;
}

}  // namespace quantgate

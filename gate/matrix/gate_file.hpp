#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/options.hpp"

// A gate file, as docs/gate-file.md describes it.
namespace quantgate {

struct Arm {
  enum class Role { baseline, control, candidate };
  using Values = std::map<std::string, std::string>;

  std::string name;
  Role role = Role::candidate;
  Values knobs;  // its place in the matrix

  // A saved run; or else a server, which is ours to start if there is a `launch`.
  std::string run;
  std::string url;
  std::string launch;
  std::string args;
  std::string kv_dtype;  // already in place of each {kv_dtype}
  Values env;
  std::string ready;
  std::string teardown;
  std::string log;
  int64_t boot_seconds = 900;

  bool is_only_for_narrow_caches = false;  // a control

  Values expect;
  Values declare;
  Values sampler;
  std::vector<std::string> flags;

  // Of its audit or comparison, with no URL, baseline or control yet. resolve_options() sets them.
  Options options;
  Options own_options;  // those that not all arms have

  // It is compared with no other: it is the baseline, or the gate has only a reference.
  bool stands_alone = false;

  std::string command_name() const { return stands_alone ? "audit" : "compare"; }

  // `launch` with `args` in it.
  std::string command() const;

  // Arms with the same one need no restart between them.
  std::string server() const;

  // Arms with the same one ask the same of the same server.
  std::string configuration() const;
};

std::string_view name_of(Arm::Role role);

// A command of ours that runs before any server does.
struct GateStep {
  std::string name;
  std::vector<std::string> arguments;
  Options options;  // resolve_options() sets them

  // Of a step that is run for each arm: that arm's server(), and its variables.
  std::string server;
  Arm::Values env;

  std::string command_name() const { return arguments.front(); }
};

struct GateFile {
  std::string folder;  // its paths start here
  std::string runs;    // for each arm's record and log
  std::vector<std::string> checks;
  std::vector<std::string> flags;  // for every arm
  Options options;                 // of the keys that stand for flags
  std::vector<GateStep> steps;
  std::vector<Arm> arms;  // in running order: the baseline, the controls, the candidates
};

inline constexpr size_t max_arms = 256;

// Throws UsageError, with the line.
GateFile read_gate_file(const std::string& path);

}  // namespace quantgate

#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "suites/audit.hpp"

// The audit's own checks, both halves, against drawn replies and with no server.
namespace quantgate::test {

struct SimulatedServer {
  std::string name;
  Profile profile = Profile::quick;
  bool logprobs = true;
  bool usage = true;
  bool repeats_itself = true;  // else it rounds, misses and loops anew at each request

  double loops = 0;          // of replies
  double endless = 0;        // of provoking tasks
  double misses = 0;         // of needles, for which it makes up a number
  double slips = 0;          // of copied lines
  double disagreements = 0;  // of plain completions
  double acceptance = 0.6;   // of drafts
  double rounding = 0.03;    // the deviation of a logit, between batches
  double rerouted = 0;       // the share of tokens where that is five times as large
};

// Each is at a limit of what the audit must tolerate, but for the first.
std::vector<SimulatedServer> healthy_servers();

// With a soak, a replay and eight packs. Those whose ids match `only`.
std::map<std::string, Judgement> simulate_audit(const SimulatedServer& server, uint64_t seed,
                                                const std::string& only = "*");

}  // namespace quantgate::test

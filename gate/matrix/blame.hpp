#pragma once

#include <map>
#include <string>
#include <vector>

namespace quantgate {

// An arm that passed or failed, by its knobs' values.
struct DecidedArm {
  std::map<std::string, std::string> knobs;
  bool failed = false;
};

// Each knob's values that go with failure, for one knob or two.
using Blame = std::map<std::string, std::vector<std::string>>;

// Every way in which one knob, or failing that a pair, picks out the failures and nothing else.
std::vector<Blame> find_blame(const std::vector<DecidedArm>& arms);

// "kv=nvfp4 together with graphs=full"
std::string describe(const Blame& blame);

}  // namespace quantgate

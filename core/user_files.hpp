#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/options.hpp"

// The files that a run's flags name: none is overwritten, and none changes unnoticed.
namespace quantgate {

struct NamedFile {
  std::string path;
  std::string role;  // as a message names it: "the file of --request"
};

std::vector<NamedFile> inputs_of(const std::string& command, const Options& options);

// Through any links. Neither needs to exist.
bool is_same_file(const std::string& one, const std::string& other);

// Throws UsageError if an output is an input, a file that is read from an input folder, or another
// output.
void refuse_overlap(const std::vector<NamedFile>& inputs, const std::vector<NamedFile>& outputs);

// It tells a change, and resists no attacker.
std::string digest_of(std::string_view text);

// Of a file, or of a folder's weights, settings and libraries. Empty for a pipe, which can be read
// only once, and for what is not there.
std::string digest_of_path(const std::string& path);

// In RunRecord::made_from, of a gate's arm or step: the gate's command that runs it again.
inline constexpr const char* gate_command_key = "the gate's command";

// As RunRecord::made_from holds them. Those that may change in a run are left out.
using Digests = std::map<std::string, std::string>;
Digests digests_of_inputs(const std::string& command, const Options& options);

// The name of one that both have, with different digests. Empty if there is none.
std::string first_change(const Digests& before, const Digests& now);

// Renames a file that holds anything to PATH.1, or the next free number, and returns that name.
// Empty if there was nothing to keep. Throws std::system_error.
std::string set_aside(const std::string& path);

}  // namespace quantgate

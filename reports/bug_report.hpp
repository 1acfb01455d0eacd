#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/reproduction.hpp"

// A folder to attach upstream, about one failure.
namespace quantgate {

struct Failure {
  RunRecord run;  // in a gate, the arm's
  CheckRow check;
  std::optional<Reproduction> reproduction;
};

// Of the failures whose ids match, the most telling that has a case to run. In a gate an id is
// arm/NAME/CHECK.
std::optional<Failure> failure_to_report(const RunRecord& record, const std::string& glob = "*");

// In the order of the form of vLLM, FlashInfer or llama.cpp, whichever was tested.
std::string issue_text(const Failure& failure);
std::string environment_text(const RunRecord& run);

using Folder = std::map<std::string, std::string>;  // each file's content, by its path

// `adapters` are the Python adapters' modules, which the script of a Python backend needs.
Folder bug_report(const Failure& failure, const std::map<std::string, std::string>& adapters);

}  // namespace quantgate

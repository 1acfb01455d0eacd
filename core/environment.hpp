#pragma once

#include <map>
#include <string>

namespace quantgate {

std::string tool_version();

// The machine that quantgate runs on, without host or user names.
std::map<std::string, std::string> describe_machine();

// As "2026-01-31T09:30:00Z".
std::string utc_now();

// Empty when unset.
std::string environment_variable(const std::string& name);

// Where --python is not given. The wheel's launcher sets QUANTGATE_PYTHON.
std::string default_python();

// Both are empty when there is no home folder.
std::string cache_folder();  // where scripts/fetch-engine puts llama.cpp and the model
std::string state_folder();  // where runs go without --out

}  // namespace quantgate

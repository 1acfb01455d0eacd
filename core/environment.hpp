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

// quantgate's folder under an XDG base folder, such as ("XDG_CACHE_HOME", ".cache"). Empty when
// there is no home folder.
std::string user_folder(const std::string& xdg_variable, const std::string& default_in_home);

}  // namespace quantgate

#pragma once

#include <map>
#include <string>

namespace quantgate {

// The files of reports/assets by their stems, which the build puts into the binary.
std::map<std::string, std::string> report_assets();

}  // namespace quantgate

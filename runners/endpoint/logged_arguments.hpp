#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

struct LoggedArguments {
  Json::Object values;
  std::vector<std::string> unreadable;  // the names of those that are Python objects
};

// Of the Python dict that a log line ends with.
LoggedArguments read_logged_arguments(std::string_view line);

}  // namespace quantgate

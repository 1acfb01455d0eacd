#pragma once

#include <string>

#include "core/record.hpp"

// Judges read only today's observations. A record of an earlier version gets those as it is opened,
// and loses nothing.
namespace quantgate {

// What is too damaged to convert is left as it is, for its judge to refuse.
RunRecord migrated(RunRecord record);

// Throws UsageError.
inline RunRecord open_record(const std::string& path) {
  return migrated(load_record(path));
}

}  // namespace quantgate

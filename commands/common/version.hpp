#pragma once

#include <string>

namespace quantgate {

// What the binary was built from, with "-dirty" after changes. Empty if git could not tell.
std::string build_commit();

}  // namespace quantgate

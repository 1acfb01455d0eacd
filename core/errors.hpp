#pragma once

#include <stdexcept>

// Every message is one line that names the cause and, after a semicolon, the fix.
namespace quantgate {

// Bad arguments or an unreadable input file: exit 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The run cannot go on and is not valid: exit 4.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One check cannot go on, but the others may. The run is still not valid.
class CheckError : public RunError {
 public:
  using RunError::RunError;
};

// A document is not JSON, or lacks what its reader needs. The caller knows which document it was.
class DataError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace quantgate

#pragma once

#include <chrono>
#include <exception>

namespace quantgate {

class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// From here on SIGINT, SIGTERM and SIGHUP ask the run to stop instead of ending the process.
void catch_interrupts();

bool interrupt_requested();
void throw_if_interrupted();
void sleep_unless_interrupted(std::chrono::milliseconds duration);

}  // namespace quantgate

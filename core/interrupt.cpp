#include "core/interrupt.hpp"

#include <csignal>
#include <thread>

namespace quantgate {
namespace {

volatile std::sig_atomic_t requested = 0;

void request_interrupt(int /*signal*/) {
  requested = 1;
}

}  // namespace

void catch_interrupts() {
  std::signal(SIGINT, request_interrupt);
  std::signal(SIGTERM, request_interrupt);
  if (std::signal(SIGHUP, request_interrupt) == SIG_IGN) {
    std::signal(SIGHUP, SIG_IGN);  // started under nohup
  }
}

bool interrupt_requested() {
  return requested != 0;
}

void throw_if_interrupted() {
  if (interrupt_requested()) {
    throw Interrupted();
  }
}

void sleep_unless_interrupted(std::chrono::milliseconds duration) {
  const auto end = std::chrono::steady_clock::now() + duration;
  while (!interrupt_requested() && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  throw_if_interrupted();
}

}  // namespace quantgate

// The server of bench/pack-speed: 8 slots, a fixed delay for each request, and the right answers.
// It prints its URL, and serves until its stdin ends.

#include <iostream>
#include <thread>

#include "tests/support/fake_server.hpp"
#include "tests/support/solver.hpp"

int main() try {
  using namespace quantgate::test;
  const Solver solver;
  const FakeServer server({.answer =
                               [&](const Question& question, Answer& answer) {
                                 solver(question, answer);
                                 std::this_thread::sleep_for(std::chrono::milliseconds(500));
                               }},
                          {.slots = 8});
  std::cout << server.url() << '\n' << std::flush;
  std::cin.get();
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}

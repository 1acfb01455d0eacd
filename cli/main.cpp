#include <exception>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "core/verdict.hpp"

int main(int argc, char** argv) {
  using namespace quantgate;
  try {
    return dispatch(
        {probe_command(), audit_command(), compare_command(), gate_command(), init_command(),
         scan_command(), checkpoint_command(), import_command(), report_command(), list_command()},
        {argv + 1, argv + argc});
  } catch (const UsageError& error) {
    print_error(error.what());
    return usage_exit_code;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_code(Verdict::error);
  }
}

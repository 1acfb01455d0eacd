#include <exception>

#include "cli/command.hpp"
#include "commands/common/output.hpp"
#include "commands/common/report_files.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "core/verdict.hpp"
#include "runners/secrets/redaction.hpp"

int main(int argc, char** argv) {
  using namespace quantgate;
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    remember_secrets(secrets_named_in(join(arguments, " ")));
    discard_old_reports(arguments);
    return dispatch(
        {probe_command(), audit_command(), compare_command(), gate_command(), init_command(),
         scan_command(), checkpoint_command(), import_command(), report_command(), list_command()},
        arguments);
  } catch (const UsageError& error) {
    print_error(error.what());
    return usage_exit_code;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_code(Verdict::error);
  }
}

#include <fmt/core.h>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/planted_faults.hpp"
#include "probes/probes.hpp"
#include "runners/kernels/backends.hpp"
#include "runners/kernels/emulated_backend.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

template <class Item, class Name>
std::string section(std::string_view title, const std::vector<Item>& items, Name name) {
  std::string text = fmt::format("{}:\n", title);
  for (const Item& item : items) {
    text += fmt::format("  {:<33} {}\n", item.*name, item.description);
  }
  return text;
}

int list(const Invocation& /*none*/) {
  print_result(
      section("Checks of probe", all_probes(), &Check::id) + '\n' +
      section("Checks of audit", all_suites(), &Check::id) + '\n' +
      section("Checks of checkpoint", checkpoint_checks(), &Check::id) + '\n' +
      section("Backends", backend_kinds(), &BackendKind::name) + '\n' +
      section("Emulations", emulations(), &Emulation::name) + '\n' +
      section("Faults for probe --plant and --self-test", planted_faults(), &PlantedFault::name));
  return 0;
}

}  // namespace

Command list_command() {
  return {"list", "Show the checks, backends and planted faults", {"quantgate list"}, {}, list};
}

}  // namespace quantgate

#include <fmt/core.h>

#include <utility>

#include "commands/commands.hpp"
#include "commands/common/report_files.hpp"
#include "core/causes.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "gate/compare/checks.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/faults/planted_faults.hpp"
#include "probes/layers/served_layers.hpp"
#include "probes/probes.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/kernels/backends.hpp"
#include "runners/kernels/emulated/backend.hpp"
#include "suites/all_checks.hpp"
#include "suites/packs/catalog.hpp"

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

std::string pack_section() {
  std::string text = "Packs (scenarios of the usual 150, and task families):\n";
  for (const BuiltInPack& pack : built_in_packs()) {
    std::string line = fmt::format("  {:<15} {}", pack.name, pack.usual_count);
    for (const Family& family : pack.families) {
      if (line.size() + family.name.size() >= 80) {
        text += std::exchange(line, std::string(20, ' ')) + '\n';
      }
      line += " " + family.name;
    }
    text += line + '\n';
  }
  return text;
}

std::string cause_section() {
  std::string text = "Causes, as reports show them and --expect-failures takes them:\n";
  for (const auto& [name, meaning] : all_causes) {
    text += fmt::format("  {:<33} {}\n", name, meaning);
  }
  return text;
}

}  // namespace

std::vector<std::string> commands::values_of(const std::string& command, const Flag& flag) {
  std::vector<std::string> backends = names_of(backend_kinds());
  std::erase(backends, "exec:COMMAND");
  const std::map<std::string, std::vector<std::string>> values = {
      {flag::backend.name, backends},
      {flag::writer.name, backends},
      {flag::emulation.name, names_of(emulations())},
      {flag::plant.name, names_of(planted_faults())},
      {flag::engine.name, names_of(all_dialects())},
      {flag::profile.name, {"quick", "standard", "full"}},
      {flag::thinking.name, {"on", "off"}},
      {flag::shell.name, {"bash", "zsh", "fish"}},
      {flag::report_format.name, command == "report"
                                     ? report_formats
                                     : std::vector<std::string>{"text", "jsonl", "json", "sse"}}};
  return values.contains(flag.name) ? values.at(flag.name) : std::vector<std::string>();
}

std::string commands::list() {
  return section("Checks of probe", all_probes(), &Check::id) + '\n' +
         section("Checks of probe, on an engine with --model", layer_checks(), &Check::id) + '\n' +
         section("Checks of audit", audit_checks(), &Check::id) + '\n' +
         section("Checks that compare adds", comparing_checks(), &Check::id) + '\n' +
         section("Checks of checkpoint", checkpoint_checks(), &Check::id) + '\n' + pack_section() +
         '\n' + section("Backends", backend_kinds(), &BackendKind::name) + '\n' +
         section("Emulations", emulations(), &Emulation::name) + '\n' +
         section("Faults for probe --plant and --self-test", planted_faults(),
                 &PlantedFault::name) +
         '\n' + cause_section();
}

}  // namespace quantgate

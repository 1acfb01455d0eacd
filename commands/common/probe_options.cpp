#include "commands/common/probe_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "probes/faults/planted_faults.hpp"
#include "runners/kernels/backends.hpp"
#include "runners/kernels/emulated/backend.hpp"

namespace quantgate {
namespace {

std::vector<std::string> backends_that_take(const Flag& flag) {
  std::vector<BackendKind> kinds = backend_kinds();
  std::erase_if(kinds, [&](const BackendKind& kind) { return !kind.takes(flag); });
  return names_of(kinds);
}

void refuse_beside_the_self_test(const Options& given) {
  std::vector<Flag> flags = {flag::plant, flag::writer, flag::replay, flag::save_cases,
                             flag::probed_model};
  for (const BackendKind& kind : backend_kinds()) {
    flags.insert(flags.end(), kind.flags.begin(), kind.flags.end());
  }
  for (const Flag& flag : flags) {
    if (given.has(flag)) {
      throw UsageError("--self-test plants its own faults in emulated kernels; drop " + flag.name +
                       ", or drop --self-test");
    }
  }
  if (backend_kind("--backend", backend_name(given)).name != "emulated") {
    throw UsageError(
        "--self-test runs on emulated kernels; drop --backend, or use --plant FAULT to put a fault "
        "in real ones");
  }
}

}  // namespace

std::string backend_name(const Options& options) {
  const bool emulated = options[flag::self_test] || options.has(flag::emulation);
  return options[flag::backend].value_or(emulated ? "emulated" : backend_kinds().front().name);
}

Options with_the_installed_backend(Options given) {
  const std::string installed = environment_variable("QUANTGATE_BACKEND");
  const bool implies_another = std::ranges::any_of(
      std::initializer_list<Flag>{flag::backend, flag::resume, flag::self_test, flag::emulation,
                                  flag::ggml_lib, flag::ggml_device},
      [&](const Flag& flag) { return given.has(flag); });
  if (!installed.empty() && !implies_another &&
      !given[flag::probed_model].value_or("").ends_with(".gguf")) {
    backend_kind("QUANTGATE_BACKEND", installed);
    given.set(flag::backend, installed);
  }
  return given;
}

bool probes_an_engine(const Options& options) {
  return options.has(flag::probed_model) &&
         backend_kind("--backend", backend_name(options)).is_an_engine &&
         !options.has(flag::kernel) && !options.has(flag::writer) && !options.has(flag::plant) &&
         !options.has(flag::save_cases) && !options.has(flag::replay);
}

void check_probe_options(const Options& given) {
  given.one_of(flag::emulation, names_of(emulations()));
  given.one_of(flag::plant, names_of(planted_faults()));
  std::error_code unreadable;
  if (const auto path = given[flag::ggml_lib];
      path && !std::filesystem::exists(*path, unreadable)) {
    throw UsageError("--ggml-lib " + *path +
                     " does not exist; give libggml.so, or llama.cpp's build or install folder");
  }
  if (given.has(flag::resume) && !given.has(flag::backend)) {
    return;  // its backend is in its record
  }
  if (given[flag::self_test]) {
    refuse_beside_the_self_test(given);
  }
  const BackendKind& main = backend_kind("--backend", backend_name(given));
  const BackendKind& writer =
      given.has(flag::writer) ? backend_kind("--writer", *given[flag::writer]) : main;
  for (const Flag& flag : flags_of("probe")) {
    const std::vector<std::string> owners = backends_that_take(flag);
    if (given.has(flag) && !owners.empty() && !main.takes(flag) && !writer.takes(flag)) {
      throw UsageError(fmt::format("{} is for --backend {}; give that, or drop the flag", flag.name,
                                   join(owners, ", ")));
    }
  }
  if (main.open == nullptr && !probes_an_engine(given)) {
    throw UsageError(fmt::format(
        "--backend {} probes the engine's own layers; give --model, and no flag of lone kernels",
        main.name));
  }
  if (given.has(flag::engine_args) && !given.has(flag::probed_model)) {
    throw UsageError("--engine-args are the flags that serve --model; give that too");
  }
  if (given.has(flag::replay) && given[flag::full]) {
    throw UsageError("--replay runs one saved call; drop --full");
  }
}

}  // namespace quantgate

#include <fmt/core.h>

#include <algorithm>

#include "commands/commands.hpp"
#include "commands/common/probe_options.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "probes/common/failure_alone.hpp"
#include "probes/common/idle_flags.hpp"
#include "probes/faults/planted_faults.hpp"
#include "probes/probes.hpp"
#include "probes/replay.hpp"
#include "probes/self_test.hpp"
#include "probes/shrink/kernel_shrinker.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"
#include "runners/kernels/backends.hpp"
#include "runners/kernels/paired_backend.hpp"

namespace quantgate {
namespace {

// With --writer, that backend gets the choices of kv-write kernels, and the other the rest.
std::unique_ptr<KernelBackend> open_part(Options options, const std::string& name, bool is_writer) {
  const BackendKind& kind = backend_kind("--backend", name);
  options.set(flag::backend, name);
  std::vector<std::string>& kernels = options.values[flag::kernel.key()];
  std::erase_if(kernels, [&](const std::string& choice) {
    return options.has(flag::writer) && choice.starts_with("kv-write=") != is_writer;
  });
  if (!kernels.empty() && !kind.takes(flag::kernel)) {
    throw UsageError(
        fmt::format("{} has no choice of kernels; give --kernel as kv-write=NAME for "
                    "--writer, and in any other form for --backend",
                    name));
  }
  return kind.open(options);
}

std::unique_ptr<KernelShrinker> open_backend(const Options& options) {
  std::unique_ptr<KernelBackend> backend = open_part(options, backend_name(options), false);
  auto* transcriber = dynamic_cast<Transcriber*>(backend.get());
  KernelShrinker::Transcribers transcribers{transcriber, transcriber};
  if (const auto name = options[flag::writer]) {
    std::unique_ptr<KernelBackend> writer = open_part(options, *name, true);
    transcribers.writer = dynamic_cast<Transcriber*>(writer.get());
    backend = paired(std::move(writer), std::move(backend));
  }
  if (const auto fault = options.one_of(flag::plant, names_of(planted_faults()))) {
    backend = plant(*std::ranges::find(planted_faults(), *fault, &PlantedFault::name),
                    std::move(backend));
    transcribers = {};
  }
  return std::make_unique<KernelShrinker>(std::move(backend), transcribers);
}

std::vector<Probe> probes_for(const Options& options) {
  if (const auto path = options[flag::replay]) {
    return {replay_probe(load_case(*path))};
  }
  const Depth depth = options[flag::full] ? Depth::full : Depth::standard;
  return options[flag::self_test] ? self_test(depth) : all_probes(depth);
}

}  // namespace

RunRecord commands::probe(const Invocation& invocation) {
  check_probe_options(invocation.given);
  Run run("probe", invocation);
  const std::vector<Probe> probes = probes_for(run.options());
  const Options options = run.options_with_secrets();
  std::unique_ptr<KernelBackend> backend;
  KernelShrinker* shrinker = nullptr;
  const auto connect = [&] {
    std::unique_ptr<KernelShrinker> opened = open_backend(options);
    shrinker = opened.get();
    const std::optional<std::string> folder = options[flag::save_cases];
    backend = saving_cases(std::move(opened), folder.value_or(run.path() + ".cases"),
                           folder ? Keep::every_call : Keep::broken_calls);
    return options[flag::self_test] ? Settings{{"backend", {"emulated", "--self-test"}}}
                                    : backend->describe();
  };
  const Reopen reopen = [&]() -> KernelBackend& {
    backend.reset();  // first, since two adapters may not fit on one GPU
    connect();
    return *shrinker;
  };
  const auto observe = [&](size_t i, Recorder& recorder) {
    probes[i].observe(*backend, recorder);
    if (!options[flag::self_test] && !options.has(flag::replay)) {
      try_failure_alone(probes[i], probes[i].id == run.record().checks.front().id, recorder,
                        reopen);
    }
  };
  const Shrinker shrink = [&](const RunRecord& record, const CheckRow& check,
                              ShrinkDeadline deadline) {
    if (!backend) {
      connect();
    }
    return shrinker->shrink(*std::ranges::find(probes, check.id, &Probe::id), check.judgement,
                            record.seed, deadline);
  };
  return run.execute({.checks = judges_of(probes),
                      .connect = connect,
                      .observe = observe,
                      .left_undone = find_idle_flag},
                     options[flag::self_test] ? Shrinker() : shrink);
}

}  // namespace quantgate

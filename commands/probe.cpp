#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/common/run.hpp"
#include "core/errors.hpp"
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
#include "runners/kernels/emulated/backend.hpp"
#include "runners/kernels/paired_backend.hpp"

namespace quantgate {
namespace {

template <class Named>
const Named& named(const std::vector<Named>& all, const std::string& name) {
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Named& one) { return one.name == name; });
  if (found == all.end()) {
    throw UsageError("this quantgate has no '" + name + "'; `quantgate list` shows what it has");
  }
  return *found;
}

std::string backend_name(const Options& options) {
  const bool emulated = options.has("self-test") || options.has("emulation");
  return options.text("backend").value_or(emulated ? "emulated" : backend_kinds().front().name);
}

// A flag that did nothing would let a person believe that their own kernels were tested.
void refuse_other_backends_flags(const Options& given) {
  std::map<std::string, std::vector<std::string>> owners;
  for (const BackendKind& kind : backend_kinds()) {
    for (const std::string& option : kind.options) {
      owners[option].push_back(kind.name);
    }
  }
  for (const auto& entry : given.values) {
    const std::string& flag = entry.first;
    const bool of_a_backend = owners.contains(flag) || flag == "plant" || flag == "writer" ||
                              flag == "replay" || flag == "save-cases";
    if (of_a_backend && given.has("self-test")) {
      throw UsageError("--self-test plants its own faults in emulated kernels; drop --" + flag +
                       ", or drop --self-test");
    }
  }
  const BackendKind& main = backend_kind("--backend", backend_name(given));
  if (given.has("self-test") && main.name != "emulated") {
    throw UsageError(
        "--self-test runs on emulated kernels; drop --backend, or use --plant FAULT to put a fault "
        "in real ones");
  }
  const BackendKind& writer =
      given.has("writer") ? backend_kind("--writer", *given.text("writer")) : main;
  for (const auto& [flag, names] : owners) {
    if (given.has(flag) &&
        std::ranges::count(names, main.name) + std::ranges::count(names, writer.name) == 0) {
      throw UsageError(fmt::format("--{} is for --backend {}; give that, or drop the flag", flag,
                                   join(names, ", ")));
    }
  }
  if (given.has("replay") && given.has("full")) {
    throw UsageError("--replay runs one saved call; drop --full");
  }
}

// With --writer, that backend gets the choices of kv-write kernels, and the other the rest.
std::unique_ptr<KernelBackend> open_part(Options options, const std::string& name, bool is_writer) {
  const BackendKind& kind = backend_kind("--backend", name);
  options.values["backend"] = {name};
  std::vector<std::string>& kernels = options.values["kernel"];
  std::erase_if(kernels, [&](const std::string& choice) {
    return options.has("writer") && choice.starts_with("kv-write=") != is_writer;
  });
  if (!kernels.empty() && std::ranges::count(kind.options, "kernel") == 0) {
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
  if (const auto name = options.text("writer")) {
    std::unique_ptr<KernelBackend> writer = open_part(options, *name, true);
    transcribers.writer = dynamic_cast<Transcriber*>(writer.get());
    backend = paired(std::move(writer), std::move(backend));
  }
  if (const auto fault = options.text("plant")) {
    backend = plant(named(planted_faults(), *fault), std::move(backend));
    transcribers = {};
  }
  return std::make_unique<KernelShrinker>(std::move(backend), transcribers);
}

std::vector<Probe> probes_for(const Options& options) {
  if (const auto path = options.text("replay")) {
    return {replay_probe(load_case(*path))};
  }
  const Depth depth = options.has("full") ? Depth::full : Depth::standard;
  return options.has("self-test") ? self_test(depth) : all_probes(depth);
}

int probe(const Invocation& invocation) {
  std::error_code unreadable;
  if (const auto path = invocation.given.text("ggml-lib");
      path && !std::filesystem::exists(*path, unreadable)) {
    throw UsageError("--ggml-lib " + *path +
                     " does not exist; give libggml.so, or llama.cpp's build or install folder");
  }
  // A resumed run's backend is in its record.
  if (!invocation.given.has("resume") || invocation.given.has("backend")) {
    refuse_other_backends_flags(invocation.given);
  }
  Run run("probe", invocation);
  const std::vector<Probe> probes = probes_for(run.options());
  const Options options = run.options_with_secrets();
  std::unique_ptr<KernelBackend> backend;
  KernelShrinker* shrinker = nullptr;
  const auto connect = [&] {
    std::unique_ptr<KernelShrinker> opened = open_backend(options);
    shrinker = opened.get();
    const std::optional<std::string> folder = options.text("save-cases");
    backend = saving_cases(std::move(opened), folder.value_or(run.path() + ".cases"),
                           folder ? Keep::every_call : Keep::broken_calls);
    return options.has("self-test") ? Settings{{"backend", {"emulated", "--self-test"}}}
                                    : backend->describe();
  };
  const Reopen reopen = [&]() -> KernelBackend& {
    backend.reset();  // first, since two adapters may not fit on one GPU
    connect();
    return *shrinker;
  };
  const auto observe = [&](size_t i, Recorder& recorder) {
    probes[i].observe(*backend, recorder);
    if (!options.has("self-test") && !options.has("replay")) {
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
                     options.has("self-test") ? Shrinker() : shrink);
}

}  // namespace

Command probe_command() {
  return {
      "probe",
      "Test kernels against the reference",
      {"quantgate probe --ggml-lib ~/llama.cpp/build",
       "quantgate probe --backend vllm --python 'docker exec -i vllm python3'",
       "quantgate probe --backend vllm --writer flashinfer --only 'kv-pair/*'",
       "quantgate probe --backend 'exec:python3 my_adapter.py'",
       "quantgate probe --only 'kv-write/nvfp4/*' --plant scale-swizzle",
       "quantgate probe --full --expect-failures known-faults.txt", "quantgate probe --self-test"},
      probe,
      {{"--emulation", names_of(emulations())}, {"--plant", names_of(planted_faults())}}};
}

}  // namespace quantgate

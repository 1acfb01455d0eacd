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
#include "probes/layers/served_layers.hpp"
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
  if (kind.open == nullptr) {
    throw RunError(fmt::format("{} has no lone kernels; give --model, and run layer/*", name));
  }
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

std::vector<Probe> probes_for(const Options& options, const std::optional<ModelConfigs>& model) {
  if (const auto path = options[flag::replay]) {
    return {replay_probe(load_case(*path))};
  }
  const Depth depth = options[flag::full] ? Depth::full : Depth::standard;
  if (options[flag::self_test]) {
    return self_test(depth);
  }
  return all_probes(depth, model ? std::make_shared<ModelShapes>(
                                       model->config, options[flag::engine_args].value_or(""))
                                 : nullptr);
}

// The probes of lone kernels, and the backend that they call.
class KernelProbes {
 public:
  KernelProbes(const Run& run, Options options, std::vector<Probe> probes)
      : run_(run), options_(std::move(options)), probes_(std::move(probes)) {}

  const std::vector<Probe>& probes() const { return probes_; }

  Settings connect() {
    backend_.reset();  // first, since two adapters may not fit on one GPU
    std::unique_ptr<KernelShrinker> opened = open_backend(options_);
    shrinker_ = opened.get();
    const std::optional<std::string> folder = options_[flag::save_cases];
    backend_ = saving_cases(std::move(opened), folder.value_or(run_.path() + ".cases"),
                            folder ? Keep::every_call : Keep::broken_calls);
    return options_[flag::self_test] ? Settings{{"backend", {"emulated", "--self-test"}}}
                                     : backend_->describe();
  }

  void observe(const Probe& probe, Recorder& recorder) {
    probe.observe(*backend_, recorder);
    if (!options_[flag::self_test] && !options_.has(flag::replay)) {
      try_failure_alone(probe, probe.id == run_.record().checks.front().id, recorder,
                        [&]() -> KernelBackend& {
                          connect();
                          return *shrinker_;
                        });
    }
  }

  std::optional<Reproduction> shrink(const CheckRow& check, ShrinkDeadline deadline) {
    const auto probe = std::ranges::find(probes_, check.id, &Probe::id);
    if (probe == probes_.end() || options_[flag::self_test]) {
      return std::nullopt;
    }
    if (!backend_) {
      connect();
    }
    return shrinker_->shrink(*probe, check.judgement, run_.record().seed, deadline);
  }

 private:
  const Run& run_;
  Options options_;
  std::vector<Probe> probes_;
  std::unique_ptr<KernelBackend> backend_;
  KernelShrinker* shrinker_ = nullptr;
};

}  // namespace

RunRecord commands::probe(const Invocation& typed) {
  Invocation invocation = typed;
  invocation.given = with_the_installed_backend(typed.given);
  check_probe_options(invocation.given);
  Run run("probe", invocation);
  const Options options = run.options_with_secrets();
  std::optional<ModelConfigs> model;
  if (const auto path = options[flag::probed_model]) {
    model.emplace(*path, options[flag::ggml_lib]);
  }
  KernelProbes kernels(run, options, probes_for(options, model));
  const bool is_usual = !options[flag::self_test] && !options.has(flag::replay);
  const std::vector<LayerCheck> layers = is_usual ? layer_checks() : std::vector<LayerCheck>();
  std::vector<Check> checks = judges_of(layers);
  checks.insert(checks.end(), kernels.probes().begin(), kernels.probes().end());

  const bool has_an_engine = probes_an_engine(options);
  const auto plans = [&](bool of_layers) {
    return std::ranges::any_of(run.record().checks, [&](const CheckRow& row) {
      return row.id.starts_with("layer/") == of_layers;
    });
  };
  std::optional<ServedLayers> engine;
  const auto connect = [&] {
    Settings settings = plans(false) ? kernels.connect() : Settings();
    if (plans(true) && has_an_engine) {
      settings.merge(engine.emplace(options, model.value(), run.record().seed).describe());
    }
    return settings;
  };
  const auto observe = [&](size_t i, Recorder& recorder) {
    i < layers.size() ? layers[i].observe(engine, recorder)
                      : kernels.observe(kernels.probes()[i - layers.size()], recorder);
  };
  std::vector<std::string> usual;
  for (const Check& check : checks) {
    if (check.id.starts_with("layer/") == has_an_engine) {
      usual.push_back(check.id);
    }
  }
  return run.execute({.checks = checks,
                      .connect = connect,
                      .observe = observe,
                      .usual = usual,
                      .left_undone = find_idle_flag},
                     [&](const RunRecord&, const CheckRow& check, ShrinkDeadline deadline) {
                       return kernels.shrink(check, deadline);
                     });
}

}  // namespace quantgate

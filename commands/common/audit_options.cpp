#include "commands/common/audit_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "commands/common/local_server.hpp"
#include "commands/common/pack_options.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/hub_cache.hpp"
#include "core/text.hpp"
#include "runners/secrets/credentials.hpp"

namespace quantgate {
namespace {

Json object_in(std::string_view text, const std::string& what, std::string_view example) {
  std::string problem = "it is not an object";
  try {
    if (Json json = Json::parse(text); json.is_object()) {
      return json;
    }
  } catch (const DataError& error) {
    problem = error.what();
  }
  throw UsageError(fmt::format("cannot read {}: {}; give JSON such as {}", what, problem, example));
}

Json::Object extra_body(const Options& options) {
  const std::optional<std::string> given = options[flag::extra_body];
  Json::Object fields = given ? extra_body_in(*given).members() : Json::Object();
  for (const char* ours : {"messages", "prompt", "stream", "model", "seed", "n"}) {
    if (fields.contains(ours)) {
      throw UsageError(
          fmt::format("--extra-body sets \"{}\", which the checks set; leave it out", ours));
    }
  }
  return fields;
}

Json::Object sampler(const Options& options) {
  Json::Object fields;
  for (const auto& [name, text] : options[flag::sampler]) {
    const std::optional<double> value = parse_number(text);
    if (!value) {
      throw UsageError(
          fmt::format("--sampler {} is '{}'; give a number, as in top_k=20", name, text));
    }
    const bool whole = *value == std::floor(*value) && std::abs(*value) < 1e15;
    fields[name] = whole ? Json(static_cast<int64_t>(*value)) : Json(*value);
  }
  return fields;
}

ReferenceOptions reference_options(const Options& options) {
  ReferenceOptions chosen{.model = options[flag::reference],
                          .original = options[flag::original],
                          .ggml_library = options[flag::reference_ggml_lib],
                          .scores_later = options[flag::score_later]};
  chosen.python = options[flag::reference_python].value_or(default_python());
  chosen.device = options[flag::reference_device].value_or(chosen.device);
  chosen.long_prompt = options[flag::reference_tokens].value_or(chosen.long_prompt);
  for (const Flag& flag : std::initializer_list<Flag>{
           flag::original, flag::reference_tokens, flag::reference_python, flag::reference_device,
           flag::reference_ggml_lib, flag::score_later}) {
    if (options.has(flag) && !chosen.model) {
      throw UsageError(
          fmt::format("{} goes with --reference; give --reference MODEL too", flag.name));
    }
  }
  for (const auto& model : {chosen.model, chosen.original}) {
    if (std::error_code missing;
        model && !std::filesystem::exists(resolve_model(*model), missing)) {
      throw UsageError(fmt::format(
          "there is no model at {}; give a folder, a GGUF file, or a name in the Hub's cache",
          *model));
    }
  }
  return chosen;
}

}  // namespace

Json extra_body_in(const std::string& text) {
  return object_in(text, "--extra-body", R"({"top_k":20})");
}

EndpointOptions endpoint_options(const Options& options, const Json& captured) {
  EndpointOptions chosen{.model = options[flag::model],
                         .engine = options.one_of(flag::engine, names_of(all_dialects())),
                         .server_log = options[flag::server_log],
                         .sampler = sampler(options),
                         .extra_body = extra_body(options)};
  ConnectionOptions& connection = chosen.connection;
  connection.body_credentials = credentials_in(Json::Array{chosen.extra_body, captured});
  if (const auto variable = options[flag::api_key_env]) {
    // Not quoted: a user who misread the flag has typed the key itself.
    if (environment_variable(*variable).empty()) {
      throw UsageError(
          "the variable that --api-key-env names is not set; export the key in it, "
          "and give the variable's name");
    }
    connection.key_variable = *variable;
  }
  connection.headers = options[flag::header];
  connection.network.proxy = options[flag::proxy].value_or("");
  if (const auto path = options[flag::ca_cert]) {
    if (read_file(*path).find("-----BEGIN ") == std::string::npos) {
      throw UsageError(fmt::format("{} holds no certificate; give --ca-cert a PEM file", *path));
    }
    connection.network.ca_file = *path;
  }
  if (const auto seconds = options[flag::timeout]) {
    connection.stall_timeout = std::chrono::seconds(*seconds);
  }
  if (const auto thinking = options[flag::thinking]) {
    chosen.thinking = Thinking::parse(*thinking);
  }
  return chosen;
}

AuditOptions audit_options(const Options& options) {
  AuditOptions chosen{.max_tokens = options[flag::max_tokens],
                      .needle_tokens = options[flag::needle_tokens],
                      .client_max_tokens = options[flag::client_max_tokens],
                      .min_free_mib = options[flag::min_free_mib],
                      .concurrency = options[flag::concurrency],
                      .soak = options[flag::soak],
                      .max_loop_rate = options[flag::max_loop_rate],
                      .drift_tokens = options[flag::drift_tokens],
                      .fills_cache = options[flag::fill_cache],
                      .packs = pack_options(options),
                      .reference = reference_options(options)};
  chosen.drift_rounds = options[flag::drift_rounds].value_or(chosen.drift_rounds);
  if (chosen.concurrency == 1 && !only_packs_run(options)) {
    throw UsageError(
        "--concurrency is 1, which is no load; give a number from 2 to 256, or run only packs");
  }
  chosen.has_a_profile = options.has(flag::profile);
  if (const std::string profile =
          options.one_of(flag::profile, {"quick", "standard", "full"}).value_or("quick");
      profile != "quick") {
    chosen.profile = profile == "standard" ? Profile::standard : Profile::full;
  }
  if (chosen.max_loop_rate && (*chosen.max_loop_rate < 0 || *chosen.max_loop_rate >= 1)) {
    throw UsageError(
        fmt::format("--max-loop-rate is {}; give a share from 0 to under 1, as in 0.05",
                    *chosen.max_loop_rate));
  }
  if (const auto path = options[flag::request]) {
    chosen.captured = read_captured_requests(*path);
    chosen.repeat = options[flag::repeat].value_or(chosen.captured.size() == 1 ? chosen.repeat : 1);
  } else if (options.has(flag::repeat) && !chosen.packs.wanted && !only_packs_run(options)) {
    throw UsageError("--repeat has nothing to repeat; give --request FILE or a pack with it");
  }
  return chosen;
}

std::unique_ptr<GpuWatch> gpu_watch(const Options& options, const ServerUrl& url) {
  std::set<unsigned> indices;
  for (const std::string& text : options[flag::gpu]) {
    if (text.empty() || text.size() > 3 ||
        text.find_first_not_of("0123456789") != std::string::npos) {
      throw UsageError(fmt::format("--gpu is '{}'; give an index that nvidia-smi shows", text));
    }
    indices.insert(static_cast<unsigned>(std::stoul(text)));
  }
  std::unique_ptr<Nvml> nvml = url.is_loopback() || !indices.empty() ? Nvml::open() : nullptr;
  if (!nvml && !indices.empty()) {
    throw UsageError(
        "--gpu needs NVML, and libnvidia-ml.so.1 or its driver is missing; leave the flag out");
  }
  if (nvml && indices.empty() && is_a_tunnel(url)) {
    return nullptr;
  }
  return nvml ? std::make_unique<GpuWatch>(std::move(nvml), indices) : nullptr;
}

}  // namespace quantgate

#include "cli/audit_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/pack_options.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/credentials.hpp"

namespace quantgate {
namespace {

constexpr size_t max_request_bytes = size_t{16} << 20;

std::string header_name(const std::string& header) {
  const size_t colon = header.find(':');
  std::string name = header.substr(0, colon);
  // Not quoted: it may be a key.
  if (colon == 0 || colon == std::string::npos || name.find(' ') != std::string::npos ||
      printable(header) != header) {
    throw UsageError(
        "a --header is not a name, a colon and a value on one line; write 'X-Team: blue'");
  }
  return name;
}

std::string without_password(const std::string& proxy) {
  const size_t at = proxy.rfind('@');
  const size_t scheme = proxy.find("://");
  return at == std::string::npos
             ? proxy
             : fmt::format("{}{}{}", proxy.substr(0, scheme < at ? scheme + 3 : 0), hidden_mark,
                           proxy.substr(at));
}

// A resumed run has only the hidden form of what was not typed again.
std::vector<std::string> with_secrets(const std::string& name, const Options& options,
                                      const Options& typed) {
  std::vector<std::string> values = (typed.has(name) ? typed : options).all(name);
  for (const std::string& value : values) {
    if (value.find(hidden_mark) != std::string::npos) {
      throw UsageError(
          fmt::format("the value of --{} was not stored; give the flag again, in full", name));
    }
  }
  return values;
}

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

Json extra_body_in(const std::string& text) {
  return object_in(text, "--extra-body", R"({"top_k":20})");
}

Json::Object extra_body(const Options& options, const Options& typed) {
  const std::vector<std::string> given = with_secrets("extra-body", options, typed);
  Json::Object fields = given.empty() ? Json::Object() : extra_body_in(given.back()).members();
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
  for (const auto& [name, text] : options.pairs("sampler", "temperature=0.6")) {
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

Json captured_request(const std::string& path) {
  const Json saved =
      object_in(read_text_file(path, max_request_bytes), path, R"({"messages":[...]})");
  // Proxies and batch files wrap the body, and so does our own record.
  for (const Json& body : {saved, saved["body"], saved["request"]}) {
    if (!body["messages"].items_or_none().empty()) {
      return body;
    }
  }
  throw UsageError(fmt::format("{} has no \"messages\"; give the body of a chat request", path));
}

}  // namespace

std::vector<Flag> audit_flags() {
  constexpr auto value = Flag::Takes::value;
  constexpr auto repeated = Flag::Takes::repeated_value;
  std::vector<Flag> flags = {
      {"url", "URL", "host:port, with or without http:// and /v1"},
      {"--profile",
       "NAME",
       "quick (default), standard or full",
       value,
       {},
       {"quick", "standard", "full"}},
      {"--model", "NAME", "The model (default: the only one listed)"},
      {"--expect", "KEY=VALUE", "Exit 4 unless this setting is observed; repeatable", repeated},
      {"--server-log", "FILE", "The server's log, which tells what its routes do not"},
      {"--engine",
       "NAME",
       "The dialect to speak (default: detected)",
       value,
       {},
       names_of(all_dialects())},
      {"--thinking", "on|off|N", "Set reasoning, or its budget, and check that it took effect"},
      {"--sampler", "KEY=VALUE", "Your clients' sampling, as in temperature=0.6; repeatable",
       repeated},
      {"--max-tokens",
       "N",
       "Budget of an answer, reasoning included (default 2048)",
       value,
       {{1, 1'000'000}}},
      {"--needle-tokens",
       "N",
       "The longest prompt (default: by profile and context)",
       value,
       {{256, 2'000'000}}},
      {"--drift-tokens",
       "N",
       "The longest context of drift (default 2048, 8192 or all)",
       value,
       {{1, 2'000'000}}},
      {"--drift-rounds", "N", "Rounds of drift's prompts (default 4)", value, {{1, 50}}},
      {"--client-max-tokens",
       "N",
       "Fail long answers that need more than this",
       value,
       {{1, 999'999}}},
      {"--max-loop-rate", "RATE", "Fail a loop rate shown to be above this (default 0.1)"},
      {"--concurrency",
       "N",
       "Requests in flight under load (default 4, 8 or 16)",
       value,
       {{1, 256}}},
      {"--request", "FILE", "Replay this chat request, in place of the other checks"},
      {"--repeat",
       "N",
       "Seeds for --request (default 20), or for each scenario (1)",
       value,
       {{1, 10'000}}},
      {"--soak", "N", "Also send N requests of sustained multi-turn load", value, {{1, 20'000}}},
      {"--min-free-mib", "N", "Fail if less GPU memory stays free", value, {{0, 10'000'000}}},
      {"--gpu", "INDEX", "A GPU that serves it (default: those in use); repeatable", repeated},
      {"--api-key-env", "VARIABLE", "Where the API key is (default OPENAI_API_KEY)"},
      {"--header", "'NAME: VALUE'", "Send this header; repeatable; its value is not stored",
       repeated},
      {"--extra-body", "JSON", "Fields to add to every request"},
      {"--proxy", "URL", "An HTTP or SOCKS proxy"},
      {"--ca-cert", "FILE", "Certificates to trust, in PEM"},
      {"--timeout",
       "SECONDS",
       "Longest wait for a token (default: 300, and more for prefill)",
       value,
       {{1, 86'400}}},
  };
  std::ranges::copy(pack_flags(), std::back_inserter(flags));
  return flags;
}

void hide_secrets(Invocation& invocation) {
  const auto hide = [&](const std::string& name, const auto& safe_form) {
    if (!invocation.given.has(name)) {
      return;
    }
    for (std::string& value : invocation.given.values[name]) {
      const std::string safe = safe_form(value);
      for (std::string& argument : invocation.arguments) {
        if (argument == value || argument == fmt::format("--{}={}", name, value)) {
          argument.replace(argument.size() - value.size(), value.size(), safe);
        }
      }
      value = safe;
    }
  };
  hide("url", [](const std::string& url) { return ServerUrl(url).shown(); });
  hide("header", [](const std::string& header) {
    return fmt::format("{}: {}", header_name(header), hidden_mark);
  });
  hide("proxy", without_password);
  hide("extra-body", [](const std::string& text) {
    const Json fields = extra_body_in(text);
    return credentials_in(fields).empty() ? text : without_credentials(fields).dump();
  });
}

EndpointOptions endpoint_options(const Options& options, const Options& typed,
                                 const Json& captured) {
  EndpointOptions chosen{.model = options.text("model"),
                         .engine = options.text("engine"),
                         .server_log = options.text("server-log"),
                         .sampler = sampler(options),
                         .extra_body = extra_body(options, typed)};
  ConnectionOptions& connection = chosen.connection;
  connection.body_credentials = credentials_in(Json::Array{chosen.extra_body, captured});
  if (const auto variable = options.text("api-key-env")) {
    // Not quoted: a user who misread the flag has typed the key itself.
    if (environment_variable(*variable).empty()) {
      throw UsageError(
          "the variable that --api-key-env names is not set; export the key in it, "
          "and give the variable's name");
    }
    connection.key_variable = *variable;
  }
  connection.headers = with_secrets("header", options, typed);
  for (const std::string& proxy : with_secrets("proxy", options, typed)) {
    connection.network.proxy = proxy;
  }
  if (const auto path = options.text("ca-cert")) {
    if (read_file(*path).find("-----BEGIN ") == std::string::npos) {
      throw UsageError(fmt::format("{} holds no certificate; give --ca-cert a PEM file", *path));
    }
    connection.network.ca_file = *path;
  }
  if (const auto seconds = options.integer("timeout")) {
    connection.stall_timeout = std::chrono::seconds(*seconds);
  }
  if (const auto thinking = options.text("thinking")) {
    chosen.thinking = Thinking::parse(*thinking);
  }
  return chosen;
}

AuditOptions audit_options(const Options& options) {
  AuditOptions chosen{.max_tokens = options.integer("max-tokens"),
                      .needle_tokens = options.integer("needle-tokens"),
                      .client_max_tokens = options.integer("client-max-tokens"),
                      .min_free_mib = options.integer("min-free-mib"),
                      .concurrency = options.integer("concurrency"),
                      .soak = options.integer("soak"),
                      .max_loop_rate = options.number("max-loop-rate"),
                      .drift_tokens = options.integer("drift-tokens"),
                      .packs = pack_options(options)};
  chosen.drift_rounds = options.integer("drift-rounds").value_or(chosen.drift_rounds);
  if (chosen.concurrency == 1 && !only_packs_run(options)) {
    throw UsageError(
        "--concurrency is 1, which is no load; give a number from 2 to 256, or run only packs");
  }
  if (const std::string profile = options.text("profile").value_or("quick"); profile != "quick") {
    chosen.profile = profile == "standard" ? Profile::standard : Profile::full;
  }
  if (chosen.max_loop_rate && (*chosen.max_loop_rate < 0 || *chosen.max_loop_rate >= 1)) {
    throw UsageError(
        fmt::format("--max-loop-rate is {}; give a share from 0 to under 1, as in 0.05",
                    *chosen.max_loop_rate));
  }
  if (const auto path = options.text("request")) {
    chosen.captured = captured_request(*path);
    chosen.repeat = options.integer("repeat").value_or(chosen.repeat);
  } else if (options.has("repeat") && !chosen.packs.wanted && !only_packs_run(options)) {
    throw UsageError("--repeat has nothing to repeat; give --request FILE or a pack with it");
  }
  return chosen;
}

std::unique_ptr<GpuWatch> gpu_watch(const Options& options, const ServerUrl& url) {
  std::set<unsigned> indices;
  for (const std::string& text : options.all("gpu")) {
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
  return nvml ? std::make_unique<GpuWatch>(std::move(nvml), indices) : nullptr;
}

}  // namespace quantgate

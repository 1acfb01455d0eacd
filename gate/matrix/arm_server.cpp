#include "gate/matrix/arm_server.hpp"

#include <fmt/core.h>

#include <chrono>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "runners/endpoint/server_log.hpp"
#include "runners/endpoint/server_url.hpp"
#include "runners/secrets/redaction.hpp"
#include "runners/secrets/secrets.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;

HttpResponse ask(const std::string& address, const NetworkOptions& network) {
  return HttpClient(network).send({.url = address, .stall_timeout = 5s});
}

// One that wants a key is up.
bool is_ready(const HttpResponse& response) {
  return response.succeeded() || response.status == 401 || response.status == 403;
}

}  // namespace

std::vector<std::string> secrets_of(const Arm& arm) {
  std::vector<std::string> secrets =
      secrets_named_in(join({arm.command(), arm.teardown, join(arm.flags, " ")}, " "));
  for (const auto& [name, value] : arm.env) {
    const bool is_ours = value.starts_with("${") && value.ends_with('}');
    if (names_a_secret(name)) {
      secrets.push_back(is_ours ? environment_variable(value.substr(2, value.size() - 3)) : value);
    }
  }
  return secrets;
}

std::string with_variables(const std::string& text) {
  std::string filled;
  size_t done = 0;
  for (size_t start = 0; (start = text.find("${", done)) != std::string::npos;) {
    const size_t end = std::min(text.find('}', start), text.size());
    const std::string name = text.substr(start + 2, end - start - 2);
    const std::string value = environment_variable(name);
    if (value.empty()) {
      throw UsageError(fmt::format("the gate file uses ${{{}}}, which is not set; export it",
                                   excerpt(name, 60)));
    }
    filled += text.substr(done, start - done) + value;
    done = std::min(end + 1, text.size());
  }
  return filled + text.substr(done);
}

void ArmServer::serve(const Arm& arm, const std::string& log, const NetworkOptions& network) {
  if (process_ && serving_ == arm.server() && !process_->ending()) {
    return;
  }
  stop();
  serving_ = arm.server();
  network_ = network;
  url_ = with_variables(arm.url);
  log_ = arm.log;
  output_ = "";
  if (arm.launch.empty()) {
    return;
  }
  try {
    launch(arm, log);
  } catch (const CheckError&) {
    stop();
    throw;
  }
}

void ArmServer::launch(const Arm& arm, const std::string& log) {
  const std::string port = std::to_string(free_port());
  const auto with_port = [&](const std::string& text) { return replace_all(text, "{port}", port); };
  url_ = with_port(url_);
  const ServerUrl url(url_);
  std::string address = url.with_credentials("/models");
  if (!arm.ready.empty()) {
    address = arm.ready.starts_with('/') ? url.at_root(arm.ready) : with_port(arm.ready);
  }
  // Its answers would be taken for the new server's.
  // A proxy answers for a server that is not there.
  for (const std::string& route : {address, url.with_credentials("/models")}) {
    const HttpResponse before = ask(route, network_);
    const bool is_direct = network_.proxy.empty() && is_loopback_url(route);
    if (before.status != 0 && (is_direct || before.status < 500)) {
      throw CheckError(fmt::format(
          "a server that the gate did not start answers at {}; stop it, or use {{port}}",
          url.shown()));
    }
  }
  Launch wanted{
      .command = with_port(arm.command()), .teardown = with_port(arm.teardown), .log = log};
  for (const auto& [name, value] : arm.env) {
    wanted.environment[name] = with_port(with_variables(value));
  }
  secrets_ = secrets_of(arm);
  process_ = std::make_unique<ServerProcess>(wanted);
  output_ = log;
  log_ = arm.log.empty() ? log : arm.log;
  wait_until_ready(arm, address);
}

void ArmServer::wait_until_ready(const Arm& arm, const std::string& address) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(arm.boot_seconds);
  while (!is_ready(ask(address, network_))) {
    if (const std::optional<std::string> ending = process_->ending()) {
      throw CheckError(fmt::format("its launch command {} before the server was ready; read {}",
                                   *ending, output_));
    }
    if (std::chrono::steady_clock::now() > end) {
      throw CheckError(
          fmt::format("its server was not ready in {} s; read {}, or raise boot_seconds",
                      arm.boot_seconds, output_));
    }
    sleep_unless_interrupted(100ms);
  }
}

void ArmServer::confirm_it_was_ours() {
  if (const std::optional<std::string> ending = process_ ? process_->ending() : std::nullopt) {
    throw CheckError(fmt::format(
        "its launch command {} during the run, so another server may have answered; read {}",
        *ending, output_));
  }
}

std::vector<std::string> ArmServer::last_output() const {
  std::vector<std::string> lines =
      output_.empty() ? std::vector<std::string>() : ServerLog(output_).tail();
  const Secrets secrets(secrets_);
  for (std::string& line : lines) {
    line = excerpt(secrets.redact(line), 500);
  }
  return lines;
}

}  // namespace quantgate

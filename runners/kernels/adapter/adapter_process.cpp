#include "runners/kernels/adapter/adapter_process.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;
using Kind = KernelFailure::Kind;
using Reason = ChildProcess::Stopped::Reason;

std::string last_line(std::string_view text) {
  text = trim(text);
  return excerpt(trim(text.substr(text.rfind('\n') + 1)), 400);
}

std::optional<std::string> text_at(const Message& reply, const char* key) {
  const Json value = Json(reply.fields)[key];
  return value.is_null()
             ? std::nullopt
             : std::optional(excerpt(without_secrets(value.text_or(value.dump())), 600));
}

Json parse_reply(std::string_view line, int64_t id) {
  line = without_bom(line);
  if (!trim(line).starts_with('{')) {
    throw DataError(fmt::format("\"{}\" is no JSON object, and logs belong on stderr",
                                excerpt(trim(line), 60)));
  }
  Json reply = Json::parse(line);
  if (reply.at("id") != Json(id)) {
    throw DataError(fmt::format("its id is {}, not {}", excerpt(reply["id"].dump(), 20), id));
  }
  return reply;
}

}  // namespace

AdapterProcess::AdapterProcess(AdapterLaunch launch) : launch_(std::move(launch)) {
  start();
}

void AdapterProcess::start() {
  child_ = std::make_unique<ChildProcess>(launch_.command);
  child_->send(launch_.preamble);
  const Message request{{{"operation", "hello"},
                         {"protocol", adapter_protocol},
                         {"timeout", launch_.timeout.count()}}};
  Message hello;
  try {
    // Importing an engine can take far longer than a call.
    hello = ask(request, std::max(launch_.timeout, 60s));
  } catch (const KernelFailure& failure) {
    const std::string said = last_line(failure.output);
    throw RunError(fmt::format("at its start, {}{}; {}", failure.what(),
                               said.empty() ? "" : ", saying: " + said, launch_.fix));
  }
  for (const char* key : {"cannot_run", "error"}) {
    if (const std::optional<std::string> trouble = text_at(hello, key)) {
      throw RunError(*trouble);
    }
  }
  hello.fields.erase("id");
  // Not its settings, which may hold a process id.
  if (!hello_.is_null() && hello_["kernels"] != Json(hello.fields)["kernels"]) {
    throw RunError("the adapter declares other kernels after a restart; check the GPU's state");
  }
  hello_ = hello.fields;
  try {
    declaration_ = declaration_from_json(hello_);
  } catch (const DataError& error) {
    throw RunError(fmt::format(
        "the adapter's declaration is wrong: {}; see docs/adapter-protocol.md", error.what()));
  }
}

void AdapterProcess::exchange(Message request,
                              const std::function<void(const Message&)>& read_result) {
  if (!child_) {
    start();
  }
  child_->take_stderr();
  const Message reply = ask(std::move(request), launch_.timeout);
  if (const std::optional<std::string> reason = text_at(reply, "unsupported")) {
    throw Unsupported(*reason);
  }
  if (const std::optional<std::string> trouble = text_at(reply, "cannot_run")) {
    throw CheckError(*trouble);
  }
  if (const std::optional<std::string> error = text_at(reply, "error")) {
    const std::string output = without_secrets(child_->take_stderr());
    if (Json(reply.fields)["restart"] == Json(true)) {
      child_.reset();
    }
    throw KernelFailure(Kind::error, "the kernel raised an error: " + *error, output);
  }
  try {
    read_result(reply);
  } catch (const DataError& error) {
    throw give_up(Kind::malformed_reply, fmt::format("sent a malformed reply: {}", error.what()));
  }
}

Message AdapterProcess::ask(Message request, std::chrono::seconds timeout) {
  request.fields["id"] = ++last_id_;
  child_->send(request.on_the_wire());
  try {
    ChildProcess::Deadline deadline;
    Json fields;
    // An adapter that is compiling its kernel says so, and gets the time again.
    do {
      deadline = std::chrono::steady_clock::now() + timeout;
      std::string line;
      while (trim(line).empty()) {
        line = child_->read_line(max_line_bytes, deadline);
      }
      fields = parse_reply(line, last_id_);
    } while (fields["working"] == Json(true));
    const size_t count = tensor_bytes_after(fields);
    return {fields.members(),
            count == 0 ? Tensors() : from_safetensors(child_->read(count, deadline))};
  } catch (const DataError& error) {
    throw give_up(Kind::malformed_reply, fmt::format("sent a malformed reply: {}", error.what()));
  } catch (const ChildProcess::Stopped& stopped) {
    if (stopped.reason == Reason::ended) {
      throw give_up(Kind::crash, child_->stop(2s));
    }
    if (stopped.reason == Reason::too_long) {
      throw give_up(Kind::malformed_reply,
                    fmt::format("sent a line of over {} MiB", max_line_bytes >> 20));
    }
    throw give_up(Kind::hang,
                  fmt::format("gave no whole reply in {} s (--timeout)", timeout.count()));
  }
}

KernelFailure AdapterProcess::give_up(Kind kind, const std::string& what) {
  child_->stop(0s);
  KernelFailure failure(kind, "the adapter " + without_secrets(what),
                        without_secrets(child_->take_stderr()));
  child_.reset();
  return failure;
}

}  // namespace quantgate

#include "commands/common/secret_flags.hpp"

#include <fmt/core.h>

#include "commands/common/audit_options.hpp"
#include "commands/common/compare_options.hpp"
#include "core/errors.hpp"
#include "core/flags.hpp"
#include "core/text.hpp"
#include "runners/secrets/credentials.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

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

std::string safe_form(const std::string& flag, const std::string& value) {
  if (flag == "url" || flag == "files") {
    return flag == "files" && names_a_run(value) ? value : ServerUrl(value).shown();
  }
  if (flag == "--header") {
    return fmt::format("{}: {}", header_name(value), hidden_mark);
  }
  if (flag == "--extra-body") {
    const Json fields = extra_body_in(value);
    return credentials_in(fields).empty() ? value : without_credentials(fields).dump();
  }
  return flag == "--proxy" ? without_password(value) : without_secrets(value);
}

}  // namespace

Invocation with_secrets_hidden(const std::string& command, Invocation invocation) {
  for (const Flag& flag : flags_of(command)) {
    if (!flag.is(Flag::secret | Flag::free_text) || !invocation.given.has(flag)) {
      continue;
    }
    for (std::string& value : invocation.given.values[flag.key()]) {
      const std::string safe = safe_form(flag.name, value);
      for (std::string& argument : invocation.arguments) {
        if (argument == value || argument == flag.name + "=" + value) {
          argument.replace(argument.size() - value.size(), value.size(), safe);
        }
      }
      value = safe;
    }
  }
  return invocation;
}

Options with_secrets_typed(const std::string& command, Options stored, const Options& typed) {
  for (const Flag& flag : flags_of(command)) {
    if (!flag.is(Flag::secret) || !stored.has(flag)) {
      continue;
    }
    if (typed.has(flag)) {
      stored.set_all(flag, typed.all(flag));
    }
    for (const std::string& value : stored.all(flag)) {
      if (value.find(hidden_mark) != std::string::npos ||
          value.find(redacted_mark) != std::string::npos) {
        throw UsageError(
            fmt::format("the value of {} was not stored; give the flag again, in full", flag.name));
      }
    }
  }
  return stored;
}

}  // namespace quantgate

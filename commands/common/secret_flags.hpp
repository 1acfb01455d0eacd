#pragma once

#include <string>

#include "commands/commands.hpp"

// The flags that core/flag_table.hpp marks as secret or as free text. These throw UsageError.
namespace quantgate {

// What is safe to store: no key, password, query or header value.
Invocation with_secrets_hidden(const std::string& command, Invocation invocation);

// A run's `stored` options, with the secrets of the command line that was `typed`.
Options with_secrets_typed(const std::string& command, Options stored, const Options& typed);

}  // namespace quantgate

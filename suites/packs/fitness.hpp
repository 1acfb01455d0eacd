#pragma once

#include <optional>
#include <string>

#include "suites/common/audit_client.hpp"

// What packs find out about a server before they ask it anything.
namespace quantgate {

// Why tools do not reach the model, and the fix. Templates with no place for them drop them
// without a word.
std::optional<std::string> tools_problem(AuditClient& client);

// A warning, if the calls in a conversation do not reach the model.
std::optional<std::string> doubt_about_history(AuditClient& client);

// It reasons before it answers, whether or not it was told to.
bool is_thinking(AuditClient& client);

// How many scenarios to ask at once, each of about this size.
size_t pack_concurrency(const Audit& audit, int64_t tokens_each);

}  // namespace quantgate

#pragma once

#include <string>
#include <vector>

#include "core/statistics.hpp"
#include "suites/common/audit_client.hpp"

// Tiny requests that show whether a route does what the checks take it to do. Each is sent once in
// a run. An obstacle is why the route cannot be used, and is empty if it can.
namespace quantgate {

// Sends those that the run's checks need, ahead of the first check.
void try_the_routes(AuditClient& client);

// A plain completion is not put into the chat template.
std::string raw_prompt_obstacle(AuditClient& client);

// A last assistant message is continued, and not closed.
std::string continuation_obstacle(AuditClient& client);

// At temperature 0 it writes its best token.
void try_greedy(AuditClient& client);

// Its logprobs name " the" as "the", as engines do that decode each SentencePiece id alone.
bool drops_leading_spaces(AuditClient& client);

// Of tokens that have logprobs, those that another was clearly ahead of.
Tally not_the_best(const std::vector<GeneratedToken>& tokens);

// What to say of so many. Empty if they are too few to mean anything.
std::string why_not_greedy(Tally not_best);

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "suites/scan/transcripts.hpp"

// Whole replies, in the shapes that APIs give them and that people log them in.
namespace quantgate::capture {

// One for each choice or turn, and none for a turn that is not the model's. A row that only reports
// an error gives one without a reply. Throws DataError if the row has no such shape.
std::vector<Transcript> transcripts_in(const Json& row, const std::optional<std::string>& field);

// What an error body says, in any engine's shape.
std::optional<std::string> error_in(const Json& body);

// In the words of OpenAI's chat API. Empty if `holder` gives none.
std::string finish_reason_in(const Json& holder);

// Whether the text holds a field that only an API's response has, as JSON or as Python prints it.
bool has_api_fields(std::string_view text);

}  // namespace quantgate::capture

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"
#include "suites/scan/transcripts.hpp"

// The chunks of each API's streams, in one shape.
namespace quantgate::capture {

struct Delta {
  std::string id;  // of its stream, where chunks name that
  int64_t choice = 0;
  std::string chunk;                // for add_chunk()
  bool has_role = false;            // as a stream's first has, and with some engines each
  bool is_first = false;            // beyond doubt
  bool may_be_whole = false;        // a reply that was not streamed has the same shape
  std::optional<Transcript> whole;  // the last event of the Responses API repeats all of it
};

// `text` is the event as it was written. Empty for one that adds nothing, and none if it is no
// chunk of a known API. Throws DataError.
std::optional<std::vector<Delta>> deltas_in(const Json& event, std::string_view text);

}  // namespace quantgate::capture

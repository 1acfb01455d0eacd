#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate {

struct Candidate {
  std::string token;
  double logprob;
  std::optional<int64_t> id;  // where the engine names it; not stored
};

struct GeneratedToken {
  std::string token;
  std::vector<Candidate> top;  // empty for a drafted token, on some engines
  std::optional<int64_t> id;   // where the engine names it; not stored
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, if the model wrote it well
};

// How a reply arrived. Times are in seconds.
struct Arrival {
  double sent_at = 0;     // after its batch began
  double first_text = 0;  // after it was sent
  double last_text = 0;
  int64_t chunks = 0;  // that held text
  int64_t turns = 0;   // times that it went on after another stream's text

  // One stream's end and the next one's start may cross on the network, but not this often.
  bool overlapped() const { return turns >= 3; }
};

// NOLINTNEXTLINE(misc-no-recursion): another choice has none of its own
struct Reply {
  // Our own finish reasons: we hung up, or the engine did when one token kept coming.
  static constexpr std::string_view cancelled = "cancelled";
  static constexpr std::string_view flooded = "flooded";

  std::string content;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::string finish_reason;
  std::string cancelled_because;
  std::vector<GeneratedToken> tokens;  // when logprobs were asked for and given
  std::vector<int64_t> token_ids;      // where the engine lists them apart; not stored
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> completion_tokens;
  std::optional<int64_t> cached_tokens;
  std::optional<int64_t> reasoning_tokens;
  std::optional<int64_t> drafted_tokens;
  std::optional<int64_t> accepted_tokens;
  std::vector<std::string> retries;  // why each earlier attempt was refused
  double seconds = 0;
  Arrival arrival;

  // Where the server strayed from the usual shape, in ways that benchlocal reads otherwise than we
  // do: "content" if that came as a list, "reasoning" beside a `reasoning_content`, and a call's
  // "name/N" and "arguments/N" beside its `function`.
  std::map<std::string, std::string> strays;

  // Where the request asked for several. They have no counts or times of their own.
  std::vector<Reply> other_choices;

  // This one, and then those.
  std::vector<const Reply*> choices() const;

  // All that the model wrote, but for tool calls.
  std::string text() const { return reasoning + content; }

  // That of every choice, with its tool calls. Their ids are left out, since the server draws them.
  std::string all_written() const;

  // Tool calls and other choices included.
  size_t text_bytes() const;

  // The content, less any reasoning in think tags.
  std::string answer() const;

  // The reasoning, from its own field or from think tags.
  std::string thoughts() const;

  // The model ended it, not a limit.
  bool stopped_by_itself() const;

  // The server's counts, or else estimates.
  int64_t tokens_written() const;
  int64_t tokens_thought() const;
};

// As a later request repeats it: without the reasoning, and with an id for each call.
Json assistant_message(const Reply& reply, size_t turn);

Json to_json(const Reply& reply);
Reply reply_from_json(const Json& json);  // throws DataError

}  // namespace quantgate

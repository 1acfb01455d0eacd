#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runners/endpoint/reply.hpp"

// Saved output of a model, in the forms that people keep it.
namespace quantgate {

struct Transcript {
  std::string number;  // its line or place in the file, from 1; empty for a file that holds one
  std::string part;    // "choice-1" or "turn-3", of a row that has several
  std::string label;   // its own "id", if it has one
  Reply reply;
  std::optional<std::string> problem;  // why it is not a whole reply
  bool has_reply = true;               // or else it is a row that is bad, or reports an error
};

using TakeTranscript = std::function<void(Transcript)>;

struct TranscriptOptions {
  std::optional<std::string> field;   // a name, or a path such as "messages.-1.content"
  std::optional<std::string> format;  // text, jsonl, json or sse; none: by the content
};

// Gives each as it ends, and at least one. Throws UsageError for a file that cannot be read as
// text.
void read_transcripts(const std::string& path, const TranscriptOptions& options,
                      const TakeTranscript& take);

}  // namespace quantgate

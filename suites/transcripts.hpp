#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runners/endpoint/reply.hpp"

// Saved output of a model, in the forms that people keep it.
namespace quantgate {

struct Transcript {
  size_t number = 0;  // its line or place in the file, from 1; 0 for a file that holds one
  size_t choice = 0;  // of a response that has several
  std::string label;  // its own "id", if it has one
  Reply reply;
  std::optional<std::string> problem;  // why a stream is not a whole reply
};

struct TranscriptOptions {
  std::string field = "text";         // a name, or a path such as "messages.-1.content"
  std::optional<std::string> format;  // text, jsonl, json or sse; none: by the content
};

// Gives each in order. Throws UsageError.
void read_transcripts(const std::string& path, const TranscriptOptions& options,
                      const std::function<void(const Transcript&)>& take);

}  // namespace quantgate

#pragma once

#include <optional>

#include "runners/endpoint/reply.hpp"
#include "suites/detector/symptom.hpp"

// Tells a reply that went wrong from one that did not, by its text alone and in linear time.
namespace quantgate {

// A loop or garbage.
std::optional<Symptom> find_degeneration(std::string_view text, TextEnd end);

// The worst that can be said of a reply. `request` is the body that asked for it, or null. An empty
// finish_reason is taken as not known.
Symptom classify(const Reply& reply, const Json& request = {});

// Watches a growing reply, looking ever less often, for a fault beyond doubt.
class LiveWatch {
 public:
  std::optional<Symptom> look(const Reply& reply);

 private:
  size_t next_look_ = 1024;
};

}  // namespace quantgate

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "suites/common/audit_client.hpp"
#include "suites/drift/passage.hpp"

namespace quantgate::drift {

// Takes a server through passages, a set at a time. What it returns is in the order of the set.
class TeacherForcer {
 public:
  // Finds out how many logprobs the server lists on this route.
  TeacherForcer(AuditClient& client, Route route);

  // Fills in the server's own greedy answers.
  void answer(std::vector<Passage>& set) const;

  // Leads it along the stored answers through its decode path, and back to them after each fork.
  // Throws CheckError if it counts a prompt's tokens otherwise than the reference did.
  std::vector<ReplayedAnswer> replay(const std::vector<Passage>& set) const {
    return force(set, false);
  }

  // The same for the end of each answer, once its start has been read as part of the prompt.
  std::vector<ReplayedAnswer> reread(const std::vector<Passage>& set) const {
    return force(set, true);
  }

  // Optional. Told how much of a replay is done, since one that keeps forking takes minutes.
  std::function<void(double share)> on_progress;

 private:
  std::vector<ReplayedAnswer> force(const std::vector<Passage>& set, bool rereading) const;
  ChatRequest request_at(const Passage& passage, size_t position) const;
  bool goes_without_logprobs(const Passage& passage) const;
  size_t concurrency_for(const std::vector<Passage>& set) const;

  AuditClient& client_;
  Route route_;
  int logprobs_;
  bool drops_spaces_;
};

// The steps that a reply with no logprobs took from `position` on, up to its first fork.
std::vector<Step> steps_in_text(const Passage& passage, size_t position, std::string_view text);

}  // namespace quantgate::drift

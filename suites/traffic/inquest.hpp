#pragma once

#include "suites/audit_check.hpp"
#include "suites/traffic/player.hpp"

// What the traffic checks share: they play their crowds, and follow up each flaw until it is shown
// to be the server's, or the model's, or chance.
namespace quantgate::traffic {

struct TrafficSurvey {
  std::vector<std::vector<Attempt>> crowds;  // those of the plan
  bool is_capable = false;

  std::vector<const Attempt*> attempts() const;
};

struct TrafficCheck {
  std::string id;
  std::string description;
  std::function<std::vector<Crowd>(AuditClient&, const Player&)> plan;

  // Adds what was covered to the judgement, and may turn a pass into a skip.
  std::function<void(Judgement&, const TrafficSurvey&, const CheckResults&)> describe;
  std::function<Cost(const Audit&)> cost;
};

AuditCheck audit_check_of(const TrafficCheck& check);

// A failure, of which `witness` is an example.
Judgement failure_of(const Attempt& witness, const std::string& summary);

}  // namespace quantgate::traffic

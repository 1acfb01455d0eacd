#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/causes.hpp"
#include "core/record.hpp"

namespace quantgate {

// For a failure of which a probe sees only the symptom.
inline constexpr std::string_view no_cause;

struct Finding {
  Finding(std::string_view name, std::string words) : cause(name), text(std::move(words)) {}

  std::string cause;
  std::string text;
};

// For an observation that had to name its own cause. Null if there is none.
inline Json to_json(const std::optional<Finding>& finding) {
  return finding ? Json::Object{{"cause", finding->cause}, {"text", finding->text}} : Json();
}

// Makes a judgement a failure, with the finding as its summary.
inline Judgement failed(const Finding& finding, Judgement judgement = {}) {
  judgement.verdict = Verdict::fail;
  judgement.summary = finding.text;
  if (!finding.cause.empty()) {
    judgement.evidence.cause = finding.cause;
  }
  return judgement;
}

}  // namespace quantgate

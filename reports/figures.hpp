#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// Evidence as HTML. Each is empty when there is nothing of its kind to draw.
namespace quantgate {

// Whose scale each group should hold, beside whose it does.
std::string scale_map_figure(const Judgement& judgement);

// The keys that each query should see, beside those that it does.
std::string mask_figure(const Judgement& judgement);

// Codes found, by depth and prompt length.
std::string needle_figure(const Judgement& judgement);

// KL from the baseline by prompt length, beside what the change should cost.
std::string drift_figure(const Judgement& judgement);

// What each fault's fingerprint explains, and the tokens that moved most.
std::string fingerprints_figure(const Judgement& judgement);
std::string moved_tokens_figure(const Judgement& judgement);

// Each pack's score, with its interval.
std::string packs_figure(const std::vector<CheckRow>& checks);

// The replies that show a fault, with any loop marked.
std::string transcripts_figure(const RunRecord& record, const Judgement& judgement);

}  // namespace quantgate

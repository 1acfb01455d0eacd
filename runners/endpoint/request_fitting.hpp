#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runners/endpoint/request.hpp"

namespace quantgate {

// Sends one request in the phrasing that is being fitted. Throws CheckError if it fails.
using PhrasingTrial = std::function<void(const ChatRequest&)>;

// Changes `phrasing` to what the server is seen to take on one route: its own API where that is
// better, and none of our optional fields that it refuses. Returns a line for each loss.
std::vector<std::string> fit_phrasing(Phrasing& phrasing, bool raw, const PhrasingTrial& trial);

}  // namespace quantgate

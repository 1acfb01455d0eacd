#pragma once

#include <functional>
#include <string>

namespace quantgate {

// The factor from 1/32 to 32 at which `error` is least, to a thousandth.
double best_factor(const std::function<double(double)>& error);

// "the logits are 0.707 times what they should be", for a subject of "the logits are".
std::string off_by(const std::string& subject, double factor);

}  // namespace quantgate

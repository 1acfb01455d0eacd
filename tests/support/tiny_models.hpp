#pragma once

#include <string>

#include "runners/reference_model/scorer.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {

// Those of tiny_models.py with these names, or else all.
void write_tiny_models(const std::string& folder, const Arguments& names = {});

// On one thread of the CPU.
Scorer::Launch launch_of(const std::string& model);

// Runs each pass over sequences of ids, of which those from the ninth on are scored and decoded.
// The first pass chooses the tokens.
Json score(Scorer& scorer, const Json::Array& all_ids, const Json::Array& passes);

// `fields` are a pass's twin or fault.
Json pass(const std::string& name, Json::Object fields = {});

// The root mean square of the two passes' differences in a logit, on the first sequence.
double apart(const Json& scores, const std::string& one, const std::string& other);

}  // namespace quantgate::test

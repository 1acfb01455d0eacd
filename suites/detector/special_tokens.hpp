#pragma once

#include <optional>
#include <string_view>

#include "suites/detector/symptom.hpp"

namespace quantgate {

// Any tokenizer's control token, told by its form, outside quotes and code.
std::optional<Symptom> find_special_token(std::string_view text);

}  // namespace quantgate

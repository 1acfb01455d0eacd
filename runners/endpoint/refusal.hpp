#pragma once

#include "core/errors.hpp"

namespace quantgate {

// The server refused a request, and said that it is too long. No other failure excuses a prompt.
bool is_refusal_of_length(const CheckError& why);

}  // namespace quantgate

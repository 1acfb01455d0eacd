#pragma once

#include <functional>

#include "runners/kernels/adapter/message.hpp"

namespace quantgate {

// The adapter's side of the protocol, on stdin and stdout, until stdin ends. `answer` also gets
// the hello. It throws Unsupported to decline a request, and CheckError for a trouble that is not
// the kernel's. After any other exception the process asks to be restarted.
void serve_requests(const std::function<Message(const Message& request)>& answer);

}  // namespace quantgate

#pragma once

#include <cstddef>
#include <functional>

namespace quantgate {

// The processors that this process may run on.
size_t available_threads();

// Calls task(0) to task(count - 1), handed out in that order, on up to `threads` threads, the
// caller's among them. If tasks throw, one of the exceptions is thrown here.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& task);

}  // namespace quantgate

#pragma once

#include <string>

// The Hugging Face Hub's local cache, which is only ever read.
namespace quantgate {

// The snapshot that "org/model", "org/model@revision" or a "models--org--model" folder stands for.
// Any other path comes back as it is. Throws UsageError if the cache has no such snapshot.
std::string resolve_model(const std::string& path_or_name);

}  // namespace quantgate

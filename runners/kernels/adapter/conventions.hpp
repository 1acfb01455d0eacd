#pragma once

#include <string_view>

#include "runners/kernels/backend.hpp"

// Layouts and number formats as the protocol spells them. A reader takes what differs from NVIDIA's
// usual form of the named format, and throws DataError on a key that it does not know: a misspelt
// convention would otherwise be blamed on the kernel.
namespace quantgate {

Json to_json(const CacheFormat& format);
Json to_json(const WeightFormat& format);
Json to_json(const ActivationFormat& format);

CacheFormat cache_format_from_json(std::string_view name, const Json& json);
WeightFormat weight_format_from_json(std::string_view name, const Json& json);
ActivationFormat activation_format_from_json(const Json& json);

// `usual`, with the members of `given` in place of its own. `given` may be null.
Json overlay(Json::Object usual, const Json& given);

}  // namespace quantgate

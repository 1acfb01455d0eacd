#pragma once

#include <optional>
#include <string>

#include "core/settings.hpp"

namespace quantgate::drift {

// What an FP8 E4M3 cache may cost beyond the noise, in nats a token, where no control says.
// Published figures for healthy 8-bit caches run from 0.001 to 0.04, and most are under 0.01.
inline constexpr double eight_bit_budget = 0.02;

// A server's KV cache, as its `kv_dtype` names it.
struct KvFormat {
  explicit KvFormat(const Settings& settings);

  std::optional<std::string> name;

  // The rel-L2 of a round trip of normal values. None for a format that the reference lacks, and
  // where K and V differ, since K's error costs far more than V's. With no name: 16 bits are
  // assumed.
  std::optional<double> error;

  bool has_eight_bits = false;  // or more

  bool is(const KvFormat& other) const;
  std::string shown() const { return name.value_or("a cache of unknown format"); }

  // `eight_bit_budget`, or more for a coarser 8-bit format.
  double budget() const;
};

}  // namespace quantgate::drift

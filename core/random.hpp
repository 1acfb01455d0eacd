#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace quantgate {

// SplitMix64 with our own distributions: those of the standard library differ between platforms.
class Random {
 public:
  // Each purpose has its own stream, so a check draws the same numbers whatever ran before it.
  Random(uint64_t seed, std::string_view purpose);

  uint64_t next();
  size_t below(size_t limit);
  double uniform();  // in [0, 1)
  double normal();
  std::vector<size_t> permutation(size_t size);

  template <class Range>
  const auto& pick(const Range& choices) {
    return choices[below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace quantgate

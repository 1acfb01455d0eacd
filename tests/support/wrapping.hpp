#pragma once

#include <gmock/gmock.h>

#include "core/text.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {

inline std::string wrapped(const std::string& arguments) {
  return "exec:" + shell_quote(WRAPPED_ADAPTER) + " " + arguments;
}

inline void expect_same_observations(Arguments in_process, const std::string& adapter,
                                     const std::string& glob, const Environment& environment = {}) {
  in_process.insert(in_process.end(), {"--only", glob});
  const Outcome direct = run_recorded(in_process);
  const Outcome piped =
      run_recorded({"probe", "--backend", wrapped(adapter), "--only", glob}, environment);
  EXPECT_EQ(piped.exit_code, 0) << piped.out;
  for (const auto& [key, seen] : direct.record.observations.by_key) {
    EXPECT_EQ(piped.record.observations.at(key), seen) << key;
  }
}

}  // namespace quantgate::test

#include <gtest/gtest.h>

#include <filesystem>

#include "core/files.hpp"
#include "fuzz/targets.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

TEST(Fuzzing, ItsSeedsAndPastFindingsAreReadOrRefused) {
  for (const auto& [name, target] : fuzz::targets()) {
    size_t inputs = 0;
    for (const auto& file :
         std::filesystem::directory_iterator(source_path("fuzz/inputs/" + name))) {
      EXPECT_NO_THROW(target(read_file(file.path()))) << file.path();
      ++inputs;
    }
    EXPECT_GT(inputs, 0U) << name;
  }
}

}  // namespace
}  // namespace quantgate::test

#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <string>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/product.hpp"

// A gate file that launches toy servers.
namespace quantgate::test {

inline const Environment environment = {{"PATH", "/usr/bin:/bin"}, {"TOY", TOY_SERVER}};

inline constexpr const char* header = R"(
checks = ["drift/*"]
drift_tokens = 1
drift_rounds = 3
[server]
launch = "echo boot >> boots; exec $TOY {port}"
)";

// A key of an arm, without which drift cannot pass an FP8 cache.
inline const std::string with_a_budget = "\nflags = ['--max-kl', '0.03']\n";

inline constexpr const char* three_arms = R"(
[baseline]
[[control]]
name = "fp8"
args = "fp8"
[[candidate]]
name = "nvfp4"
args = "nvfp4"
expect = { kv_dtype = "nvfp4" }
)";

class Gate : public testing::Test {
 protected:
  std::string write(const std::string& arms) const {
    write_file_atomically(path, header + arms);
    return path;
  }

  size_t boots() const { return lines_of(read_file(folder / "boots")).size(); }

  // Whose id is in that file.
  bool is_alive(const std::string& name) const {
    return kill(std::stoi(read_file(folder / name)), 0) == 0;
  }

  void expect_refusal(const std::string& text, const std::string& says) const {
    write_file_atomically(path, text);
    const Finished run = run_quantgate({"gate", path}, environment);
    EXPECT_EQ(run.exit_code, 2) << text;
    EXPECT_THAT(run.err, testing::HasSubstr(says));
  }

  TempFolder folder;
  std::string path = folder / "gate.toml";
};

}  // namespace quantgate::test

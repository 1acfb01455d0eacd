// What core/flag_table.hpp says of each flag holds in each command that has it.

#include "core/flags.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/comparing.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::vector<std::string> commands = {"probe", "audit",      "compare", "gate",  "init",
                                           "scan",  "checkpoint", "import",  "report"};

bool has_flag(const std::string& command, const std::string& name) {
  return std::ranges::count(flags_of(command), name, &Flag::name) > 0;
}

class Flags : public testing::Test {
 protected:
  Flags() {
    const FakeServer stopped;
    nowhere = stopped.url();
    std::filesystem::create_directories(folder / "model");
    for (const auto& [name, text] : std::map<std::string, std::string>{
             {"request.json", R"({"messages": [{"role": "user", "content": "Hello"}]})"},
             {"pack.jsonl", phrase_scenario("one", "yes")},
             {"results.json", read_file(source_path("fuzz/inputs/results/one-pack"))},
             {"text", "# Nothing.\n-----BEGIN \n"},
             {"known", "# Nothing.\n"},
             {"model/config.json", "{}"},
             {"model/model.safetensors",
              read_file(source_path("fuzz/inputs/safetensors/two-tensors"))},
             {"gate.toml", gate_file("")}}) {
      write_file_atomically(folder / name, text);
    }
    run_quantgate({"audit", server.url(), "--only", "termination/short-answers", "--out", base});
  }

  std::string gate_file(const std::string& top) const {
    return top + "\nchecks = ['termination/short-answers']\n[server]\nurl = '" + nowhere +
           "'\n[baseline]\n[[candidate]]\n";
  }

  // One that ends at once, with a record of what it would have run.
  Arguments line_of(const std::string& command) const {
    const std::map<std::string, Arguments> lines = {
        {"probe", {"--backend", "emulated", "--only", "gemm/bf16/codes"}},
        {"audit", {nowhere, "--only", "termination/short-answers"}},
        {"compare", {base, nowhere}},
        {"gate", {folder / "gate.toml"}},
        {"init", {nowhere}},
        {"scan", {folder / "text"}},
        {"checkpoint", {folder / "model", "--only", "checkpoint/shards"}},
        {"import", {folder / "results.json"}},
        {"report", {base, "--format", "html"}}};
    return with({command}, lines.at(command));
  }

  // A value that the flag takes. Those of secrets have "SECRET-" in them.
  std::string value_of(const Flag& flag) const {
    const std::map<std::string, std::string> values = {
        {"--request", folder / "request.json"},
        {"--pack", folder / "pack.jsonl"},
        {"--expect-failures", folder / "known"},
        {"--against", folder / "model"},
        {"--reference", folder / "model"},
        {"--profile", "full"},
        {"--engine", "vllm"},
        {"--emulation", "plain"},
        {"--plant", "scale-swap"},
        {"--kv-dtype", "fp8"},
        {"--thinking", "off"},
        {"--arm", "candidate"},
        {"--sampler", "top_k=5"},
        {"--expect", "model=m"},
        {"--concurrency", "3"},
        {"--max-ratio", "1.5"},
        {"--api-key-env", "HOME"},
        {"--header", "X-Key: SECRET-1"},
        {"--proxy", "http://me:SECRET-2@" + nowhere.substr(7)},
        {"--extra-body", R"({"api_key": "SECRET-3"})"},
        {"--declare", "HUB_TOKEN=SECRET-4"},
        {"--declare-baseline", "admin_key=SECRET-5"},
        {"--backend", "exec:env MY_TOKEN=SECRET-6 false"},
        {"--writer", "exec:false --license-key SECRET-7"},
        {"--engine-args", "--port 1 --api-key SECRET-9"},
        {"--python", "env DB_PASSWORD=SECRET-8 false"}};
    if (values.contains(flag.name)) {
      return values.at(flag.name);
    }
    if (flag.range) {
      return std::to_string(flag.range->first);
    }
    return flag.is(Flag::input) ? folder / "text" : "0.2";
  }

  Arguments words_of(const Flag& flag) const {
    return flag.value_name.empty() ? Arguments{flag.name} : Arguments{flag.name, value_of(flag)};
  }

  static bool needs_a_reference(const Flag& flag) {
    return flag.acts_on("reference/split") && flag.name != "--reference";
  }

  Arguments with_its_needs(const Flag& flag) const {
    return with(words_of(flag),
                needs_a_reference(flag) ? Arguments{"--reference", folder / "model"} : Arguments());
  }

  Finished run(const Arguments& arguments) const {
    std::filesystem::remove(out);
    std::filesystem::remove(out + ".journal");
    return run_quantgate(with(arguments, {"--out", out}));
  }

  static bool has_its_check(const std::string& path, const Flag& flag) {
    return std::ranges::any_of(load_record(path).checks,
                               [&](const CheckRow& row) { return flag.acts_on(row.id); });
  }

  FakeServer server;
  TempFolder folder;
  std::string nowhere;
  std::string base = folder / "base.json";
  std::string out = folder / "out.json";
};

TEST_F(Flags, AreInTheHelpAndTheManual) {
  std::string manual;
  for (const auto& page : std::filesystem::directory_iterator(source_path("docs"))) {
    manual += page.path().extension() == ".md" ? read_file(page.path()) : "";
  }
  for (const std::string& command : commands) {
    const std::string help = run_quantgate({command, "--help"}).out;
    ASSERT_FALSE(flags_of(command).empty());
    for (const Flag& flag : flags_of(command)) {
      EXPECT_THAT(help, HasSubstr(flag.name));
      EXPECT_TRUE(manual.find(flag.name) != std::string::npos) << flag.name;
    }
  }
}

TEST_F(Flags, ThatAskForACheckAddItOrAreRefused) {
  for (const std::string& command : commands) {
    for (const Flag& flag : flags_of(command)) {
      if (flag.checks.empty() || command == "init") {
        continue;
      }
      const Finished asked = run(with(line_of(command), with_its_needs(flag)));
      EXPECT_TRUE(asked.exit_code == 2 || has_its_check(out, flag)) << command << ' ' << flag.name;
      // These need no baseline, so nothing speaks against them.
      if (flag.is(Flag::demands) && (command != "compare" || flag.name == "--soak")) {
        EXPECT_NE(asked.exit_code, 2) << asked.err;
      }
    }
  }
}

TEST_F(Flags, ThatAskForACheckDoSoInAGateFileToo) {
  for (const Flag& flag : flags_of("compare")) {
    if (!flag.is(Flag::demands)) {
      continue;
    }
    const bool is_a_key = !has_flag("audit", flag.name);
    write_file_atomically(
        folder / "gate.toml",
        gate_file(is_a_key ? replace_all(flag.key(), "-", "_") + " = " + value_of(flag)
                           : "flags = " + Json(with_its_needs(flag)).dump()));
    const Finished asked = run(line_of("gate"));
    if (is_a_key) {
      EXPECT_EQ(asked.exit_code, 2);
      EXPECT_THAT(asked.err, HasSubstr(flag.name + " needs"));
    } else {
      EXPECT_TRUE(has_its_check(folder / "gate-runs/baseline.json", flag)) << flag.name;
    }
  }
}

TEST_F(Flags, OfTheAuditAreFixedInheritedOrFreedByAComparison) {
  run_quantgate({"audit", server.url(), "--scenarios", "1", "--drift-rounds", "1", "--drift-tokens",
                 "1", "--out", base});
  RunRecord plain = load_record(base);
  plain.options = {};
  for (const Flag& flag : flags_of("audit")) {
    SCOPED_TRACE(flag.name);
    ASSERT_EQ(flag.is(Flag::fixed) + flag.is(Flag::inherited) + flag.is(Flag::freed) +
                  flag.is(Flag::transient),
              1);
    if (flag.is(Flag::transient) || flag.name == "--only" || flag.name == "--seed") {
      continue;
    }
    RunRecord baseline = plain;
    baseline.options.values = {{"scenarios", {"1"}}};
    if (flag.name == "--pack") {
      baseline.options = {};
    }
    baseline.options.set(flag, value_of(flag));
    if (needs_a_reference(flag)) {
      baseline.options.values["reference"] = {folder / "model"};
      baseline.checks.push_back({.id = "reference/server", .observed_in_full = true});
    }
    write_file_atomically(base, to_json(baseline).dump());
    const Finished compared = run(line_of("compare"));
    if (flag.name == "--sandbox-url") {
      EXPECT_THAT(compared.err, HasSubstr("--sandbox-url does not belong"));
    } else {
      EXPECT_EQ(load_record(out).options.has(flag), !flag.is(Flag::freed)) << compared.err;
    }
    if (flag.is(Flag::fixed)) {
      write_file_atomically(base, to_json(plain).dump());
      EXPECT_THAT(run(with(line_of("compare"), words_of(flag))).err, HasSubstr("other prompts"));
    }
  }
}

TEST_F(Flags, ChangeOnResumeOnlyIfTheTableSaysSo) {
  for (const std::string& command : commands) {
    if (!has_flag(command, "--resume")) {
      continue;
    }
    run(line_of(command));
    const std::string first = read_file(out);
    for (const Flag& flag : flags_of(command)) {
      if (flag.is_positional() || flag.is(Flag::transient) || flag.name == "--dry-run" ||
          flag.name == "--arm") {
        continue;
      }
      write_file_atomically(out, first);
      const Finished resumed = run_quantgate(with({command, "--resume", out}, words_of(flag)));
      EXPECT_EQ(resumed.err.find("cannot resume with another " + flag.name) == std::string::npos,
                flag.is(Flag::changes_on_resume))
          << command << ' ' << flag.name << ": " << resumed.err;
    }
  }
}

void expect_no_output_over(const std::string& path, const std::string& by_a_link,
                           const Arguments& line) {
  const std::string before = read_file(path);
  for (const Arguments& output : {Arguments{"--out", by_a_link}, {"--report", "html=" + path}}) {
    if (has_flag(line[0], output[0])) {
      const Finished refused = run_quantgate(with(line, output));
      EXPECT_EQ(refused.exit_code, 2) << join(line, " ");
      EXPECT_THAT(refused.err, HasSubstr(line[0] == "init" ? "exists already" : "is in use"));
      ASSERT_EQ(read_file(path), before);
    }
  }
}

TEST_F(Flags, ThatNameAnInputKeepItFromEveryOutput) {
  std::filesystem::create_directory_symlink(folder / "", folder / "link");
  for (const std::string& command : commands) {
    for (const Flag& flag : flags_of(command)) {
      if (!flag.is(Flag::input) || (command == "compare" && flag.name == "--pack")) {
        continue;
      }
      Arguments line = line_of(command);
      std::string path = flag.is_positional() ? line[1] : value_of(flag);
      path += std::filesystem::is_directory(path) ? "/config.json" : "";
      line = flag.name == "--ggml-lib" ? Arguments{"probe"} : line;
      line = with(line, flag.is_positional() ? Arguments() : words_of(flag));
      expect_no_output_over(path, replace_all(path, folder / "", folder / "link/"), line);
    }
  }
}

TEST_F(Flags, ThatNameAnInputStopAResumedRunWhenItChanges) {
  for (const std::string command : {"audit", "compare", "checkpoint"}) {
    for (const Flag& flag : flags_of(command)) {
      if (!flag.is(Flag::input) || flag.is(Flag::grows | Flag::changes_on_resume) ||
          flag.name == "--control" || (command == "compare" && flag.name == "--pack")) {
        continue;
      }
      const Arguments line = line_of(command);
      run(with(line, flag.is_positional() ? Arguments() : words_of(flag)));
      std::string path = flag.is_positional() ? line[1] : value_of(flag);
      path += std::filesystem::is_directory(path) ? "/config.json" : "";
      const std::string before = read_file(path);
      write_file_atomically(path, replace_all(before, "\n", "\r\n") + "\r\n");
      EXPECT_NE(run_quantgate({command, "--resume", out}).exit_code, 2) << flag.name;
      write_file_atomically(path, before + "#");
      EXPECT_THAT(run_quantgate({command, "--resume", out}).err, HasSubstr("has changed since"));
      write_file_atomically(path, before);
    }
  }
}

TEST_F(Flags, ThatHoldASecretLeaveItNowhere) {
  for (const std::string& command : commands) {
    for (const Flag& flag : flags_of(command)) {
      if (!flag.is(Flag::secret | Flag::free_text)) {
        continue;
      }
      Arguments line = command == "probe" ? Arguments{command} : line_of(command);
      if (flag.is_positional()) {
        std::ranges::replace(line, nowhere, "http://me:SECRET-0@" + nowhere.substr(7));
      } else {
        line = with(with(line, with_its_needs(flag)), command == "probe" && flag.name == "--python"
                                                          ? Arguments{"--backend", "torchao"}
                                                          : Arguments());
      }
      if (flag.name == "--engine-args") {
        line = with(line, {"--backend", "vllm", "--python", "false", "--model",
                           fixture_path("layers/dense.json")});
      }
      ASSERT_THAT(join(line, " "), HasSubstr("SECRET-"));
      const Finished ran = run(line);
      EXPECT_THAT(ran.out + ran.err + (command == "init" ? "" : read_file(out)),
                  Not(HasSubstr("SECRET-")))
          << command << ' ' << flag.name;
    }
  }
}

}  // namespace
}  // namespace quantgate::test

#include <exception>

#include "cli/completion.hpp"
#include "cli/parser.hpp"
#include "commands/common/output.hpp"
#include "commands/common/report_files.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "core/verdict.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

int print(const std::string& text) {
  print_result(text);
  return 0;
}

auto reporting(RunRecord (*command)(const Invocation&)) {
  return [command](const Invocation& typed) { return commands::run_and_report(command, typed); };
}

int gate(const Invocation& typed) {
  return typed.given[flag::dry_run] ? print(commands::dry_run(typed.given, parse_flags))
                                    : reporting([](const Invocation& same) {
                                        return commands::gate(same, parse_flags);
                                      })(typed);
}

std::vector<Command> all_commands() {
  return {
      {"probe",
       "Test kernels against the reference",
       {"quantgate probe --ggml-lib ~/llama.cpp/build",
        "quantgate probe --backend vllm --model MODEL --engine-args '--kv-cache-dtype fp8'",
        "quantgate probe --backend vllm --python 'docker exec -i vllm python3'",
        "quantgate probe --backend vllm --writer flashinfer --only 'kv-pair/*'",
        "quantgate probe --backend 'exec:python3 my_adapter.py'",
        "quantgate probe --only 'kv-write/nvfp4/*' --plant scale-swizzle",
        "quantgate probe --full --expect-failures known-faults.txt", "quantgate probe --self-test"},
       reporting(commands::probe)},
      {"audit",
       "Test one running OpenAI-compatible server",
       {"quantgate audit localhost:8000", "quantgate audit localhost:8000 --reference ./model",
        "quantgate audit localhost:8000 --profile standard --expect kv_dtype=nvfp4",
        "quantgate audit localhost:8000 --request captured.json --repeat 50",
        "quantgate audit localhost:8000 --scenarios 1500 --context 8000",
        "quantgate audit localhost:8000 --pack mine.jsonl", "quantgate audit --resume run.json"},
       reporting(commands::audit)},
      {"compare",
       "Judge a candidate against a baseline",
       {"quantgate audit localhost:8000 --only 'drift/*' --declare kv_dtype=bf16 --out bf16.json",
        "quantgate compare bf16.json localhost:8000 --declare kv_dtype=fp8 --out fp8.json",
        "quantgate compare bf16.json localhost:8000 --declare kv_dtype=nvfp4 --control fp8.json",
        "quantgate compare localhost:8000 localhost:8001", "quantgate compare old.json new.json"},
       reporting(commands::compare)},
      {"gate",
       "Launch each configuration in turn, and judge it: the entry for CI",
       {"quantgate gate gate.toml --dry-run", "quantgate gate gate.toml --out gate.json",
        "quantgate gate gate.toml --arm nvfp4", "quantgate gate gate.toml --judge"},
       gate},
      {"init",
       "Write a gate file to start from, for a running server",
       {"quantgate init localhost:8000"},
       [](const Invocation& typed) { return print(commands::init(typed.given)); }},
      {"scan",
       "Find loops and garbage in saved transcripts",
       {"quantgate scan reply.txt stream.sse", "quantgate scan replies.jsonl --field output"},
       reporting(commands::scan)},
      {"checkpoint",
       "Check a quantized checkpoint against its config, before it is served",
       {"quantgate checkpoint ./Qwen3-8B-NVFP4 --kv-dtype fp8",
        "quantgate checkpoint ./Qwen3-8B-NVFP4 --against ./Qwen3-8B"},
       reporting(commands::checkpoint)},
      {"import",
       "Turn benchlocal's results into a run record",
       {"quantgate import results.json --out baseline.json"},
       reporting(commands::import_results)},
      {"report",
       "Show a saved run in any format, and exit as it did",
       {"quantgate report run.json", "quantgate report run.json --out run.html",
        "quantgate report run.json --format markdown >> \"$GITHUB_STEP_SUMMARY\"",
        "quantgate report run.json --format bug-report --out bug",
        "quantgate report run.json --regrade --json"},
       [](const Invocation& typed) { return exit_code(commands::report(typed.given).verdict()); }},
      {"list",
       "Show the checks, packs, backends, planted faults and causes",
       {"quantgate list"},
       [](const Invocation&) { return print(commands::list()); }},
      {"completion",
       "Print a script that completes commands and flags in your shell",
       {"source <(quantgate completion bash)", "quantgate completion fish | source"},
       [](const Invocation& typed) {
         return print(completion_script(all_commands(), typed.given));
       }},
  };
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) {
  using namespace quantgate;
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    remember_secrets(secrets_named_in(join(arguments, " ")));
    discard_old_reports(arguments);
    return dispatch(all_commands(), arguments);
  } catch (const UsageError& error) {
    print_error(error.what());
    return usage_exit_code;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_code(Verdict::error);
  }
}

#include "core/flags.hpp"

#include <algorithm>
#include <map>

#include "core/check.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

using enum Flag::Trait;

constexpr const char* of_a_server = "audit compare";
constexpr const char* of_a_connection = "audit compare init";
constexpr const char* of_a_record = "probe audit compare gate scan checkpoint import";
constexpr unsigned of_the_way = freed | changes_on_resume;
constexpr unsigned of_the_output = transient | changes_on_resume;

// clang-format off
const std::vector<Flag>& all_flags() {
  static const std::vector<Flag> flags = {
    {"probe", "--backend", "NAME", "The kernels to test (default ggml); `quantgate list` names them",
     secret},
    {"probe", "--writer", "NAME", "Take the KV-cache writer from this backend instead", secret},
    {"probe", "--kernel", "[OPERATION=]NAME",
     "One of an adapter's kernels, in place of its default; repeatable", repeatable},
    {"probe", "--python", "PATH", "The interpreter of a Python backend, or a command that runs it",
     secret},
    {"probe", "--timeout", "SECONDS", "Longest wait for an adapter's reply (default 300)",
     changes_on_resume, {}, {{1, 86'400}}},
    {"probe", "--ggml-lib", "PATH", "libggml.so, or its build or install folder", input},
    {"probe", "--ggml-device", "NAME", "The ggml device, such as CUDA0 (default CPU)"},
    {"probe", "--emulation", "NAME", "The emulated backend's conventions (default plain)"},
    {"probe", "--full", "", "Run the long sweeps too"},
    {"probe", "--save-cases", "FOLDER", "Keep every kernel call as a file, for --replay", output},
    {"probe", "--replay", "FILE", "Run one saved call, and nothing else", input},
    {"probe", "--self-test", "", "Test the probes themselves, on planted faults"},
    {"probe", "--plant", "FAULT", "Add a fault to the backend, to see it caught"},

    {"compare", "files", "BASELINE CANDIDATE", "Each a saved run or a URL",
     repeatable | input | secret},
    {"compare", "--control", "FILE",
     "A comparison with the same baseline, of a finer or a trusted cache; repeatable",
     repeatable | input, {"drift/*"}},
    {"compare", "--max-ratio", "RATIO", "The most drift, over what a control predicts (default 1.3)",
     demands, {"drift/*"}},
    {"compare", "--max-kl", "NATS", "The most drift outright, in place of any prediction",
     demands, {"drift/*"}},
    {"compare", "--margin", "SHARE", "Prove that the packs lose less than this, as in 0.02",
     demands, {"pack/*"}},
    {"compare", "--speed-margin", "SHARE", "The most speed that may be lost (default 0.25)",
     demands, {"speed/single"}},
    {"compare", "--false-alarms", "RATE", "Shared by all the comparison's tests (default 0.01)"},
    {"compare", "--declare-baseline", "KEY=VALUE", "As --declare, of the baseline; repeatable",
     repeatable | free_text},
    {"compare", "--trust-baseline", "", "Allow a pass though the baseline shows signs of a fault"},
    {"compare", "--must-differ", "", "Exit 4 if the two show the same configuration"},

    {"audit init", "url", "URL", "host:port, with or without http:// and /v1", freed | secret},
    {of_a_server, "--profile", "NAME", "quick (default), standard or full", fixed},
    {of_a_connection, "--model", "NAME", "The model (default: the only one listed)", freed},
    {of_a_server, "--expect", "KEY=VALUE", "Exit 4 unless this setting is observed; repeatable",
     freed | judging | repeatable},
    {of_a_connection, "--server-log", "FILE", "The server's log, which tells what its routes do not",
     freed | input | grows},
    {of_a_connection, "--engine", "NAME", "The dialect to speak (default: detected)", freed},
    {of_a_server, "--thinking", "on|off|N",
     "Set reasoning, or its budget, and check that it took effect", inherited},
    {of_a_server, "--sampler", "KEY=VALUE",
     "Your clients' sampling, as in temperature=0.6; repeatable", inherited | repeatable},
    {of_a_server, "--max-tokens", "N", "Budget of an answer, reasoning included (default 2048)",
     inherited, {}, {{1, 1'000'000}}},
    {of_a_server, "--needle-tokens", "N", "The longest prompt (default: by profile and context)",
     fixed, {"needle/recall", "needle/*", "boundaries/edges", "speed/*", "drift/*", "soak/*",
             "gpu/memory"}, {{256, 2'000'000}}},
    {of_a_server, "--drift-tokens", "N", "The longest context of drift (default 2048, 8192 or all)",
     fixed, {"drift/*"}, {{1, 2'000'000}}},
    {of_a_server, "--drift-rounds", "N", "Rounds of drift's prompts (default 4)",
     fixed, {"drift/*"}, {{1, 50}}},
    {of_a_server, "--client-max-tokens", "N", "Fail long answers that need more than this",
     inherited | demands, {"termination/long-answers"}, {{1, 999'999}}},
    {of_a_server, "--max-loop-rate", "RATE", "Fail a loop rate shown to be above this (default 0.1)",
     inherited | demands | pervades,
     {"loops/provoked", "termination/*", "replay/request", "soak/*", "pack/*"}},
    {of_a_server, "--concurrency", "N", "Requests in flight under load (default 4, 8 or 16)",
     inherited, {}, {{1, 256}}},
    {of_a_server, "--request", "FILE", "Replay this chat request, in place of the other checks",
     inherited | demands | input, {"replay/request"}},
    {of_a_server, "--soak", "N", "Also send N requests of sustained multi-turn load",
     inherited | demands, {"soak/conversations"}, {{1, 20'000}}},
    {of_a_server, "--min-free-mib", "N", "Fail if less GPU memory stays free",
     inherited | demands, {"gpu/memory"}, {{0, 10'000'000}}},
    {of_a_server, "--gpu", "INDEX", "A GPU that serves it (default: those in use); repeatable",
     freed | repeatable},
    {of_a_server, "--scenarios", "N", "Run the quality packs, with N scenarios in all (usually 150)",
     inherited | demands, {"pack/*"}, {{1, 100'000}}},
    {of_a_server, "--context", "N", "Run the packs, with each task buried in N tokens",
     fixed | demands, {"pack/*"}, {{256, 2'000'000}}},
    {of_a_server, "--pack", "FILE",
     "Run this pack, in benchlocal's format, in place of ours; repeatable",
     inherited | demands | input | repeatable, {"pack/*"}},
    {of_a_server, "--sandbox-url", "[PACK=]URL",
     "benchlocal's sandbox, for a Docker pack; repeatable", inherited | repeatable, {"pack/*"}},
    {of_a_server, "--repeat", "N", "Seeds for --request (default 20), or for each scenario (1)",
     inherited, {"pack/*", "replay/request"}, {{1, 10'000}}},
    {of_a_connection, "--api-key-env", "VARIABLE", "Send the API key that this variable holds",
     of_the_way},
    {of_a_connection, "--header", "'NAME: VALUE'",
     "Send this header; repeatable; its value is not stored", of_the_way | secret | repeatable},
    {of_a_server, "--extra-body", "JSON", "Fields to add to every request", inherited | secret},
    {of_a_connection, "--proxy", "URL", "An HTTP or SOCKS proxy", of_the_way | secret},
    {of_a_connection, "--ca-cert", "FILE", "Certificates to trust, in PEM", of_the_way | input},
    {of_a_server, "--timeout", "SECONDS",
     "Longest wait for a token (default: 300, and more for prefill)",
     of_the_way, {}, {{1, 86'400}}},

    // An arm that has not run may be mended, so each arm is held to its own part of the file.
    {"gate", "files", "FILE.toml", "The gate file", input | grows},
    {"gate", "--arm", "NAME", "Run only this arm; repeatable", repeatable},
    {"gate", "--judge", "", "Start no server: judge the runs that --arm saved"},
    {"gate", "--runs", "FOLDER", "For each arm's record and log (default: FILE-runs)", output},
    {"gate", "--dry-run", "", "List the arms and their cost in tokens"},
    {"compare gate", "--keep-going", "", "Run everything, even after a failure"},

    {"init", "--out", "FILE", "The file to write (default gate.toml)", output},

    {"scan", "files", "FILE...", "Text, JSONL, chat responses or raw SSE", repeatable | input},
    {"scan", "--field", "NAME", "Where a JSON row has its text (default text); may be a.0.b"},
    {"scan", "--format", "FORMAT", "text, jsonl, json or sse (default: by the content)"},

    {"checkpoint", "folder", "DIR", "A Hugging Face folder, with its .safetensors files", input},
    {"checkpoint", "--kv-dtype", "TYPE", "The KV cache that you plan to serve it with",
     0, {"checkpoint/kv-scales"}},
    {"checkpoint", "--against", "DIR", "The unquantized model, to compare each matrix with",
     input | demands, {"checkpoint/rel-l2"}},

    {"import", "files", "FILE", "benchlocal's results JSON", input},

    {"report", "run", "FILE", "A run record", input},
    {"report", "--format", "FORMAT",
     "terminal, junit, markdown, html or bug-report (default: by --out's ending)"},
    {"report", "--out", "FILE", "Write it there, not to stdout; for a bug report, a new folder",
     output},
    {"report", "--only", "GLOB", "The failure that a bug report is about"},
    {"report", "--regrade", "", "Judge the stored observations again"},
    {"report", "--verbose", "", "List every check, in place of tables"},
    {"report", "--json", "", "Print the run record instead"},

    {"probe audit compare", "--shrink", "SECONDS",
     "Time to spend making failures small, for a bug report (default 60; 0 for none)",
     of_the_output, {}, {{0, 86'400}}},
    // A gate has these two in its file.
    {"probe audit compare checkpoint", "--seed", "N", "Seed of every input (default 1)",
     fixed, {}, {{0, UINT32_MAX}}},
    {"probe audit compare checkpoint", "--declare", "KEY=VALUE",
     "Record a setting that cannot be observed; repeatable", freed | judging | repeatable | free_text},
    {"probe audit compare gate checkpoint", "--resume", "[FILE]",
     "Finish the run in FILE, or in --out", of_the_output | output},
    {of_a_record, "--only", "GLOB", "Run only the checks whose ids match; repeatable",
     freed | judging | repeatable},
    {of_a_record, "--out", "FILE", "The run record (default: in ~/.local/state/quantgate)",
     of_the_output | output},
    {of_a_record, "--expect-failures", "FILE",
     "Faults to live with, as lines of CHECK [CAUSE]: REASON", freed | judging | input},
    {of_a_record, "--report", "[FORMAT=]FILE",
     "Also write a .xml, .md, .html or .txt report, or bug-report=FOLDER; repeatable",
     of_the_output | output | repeatable},
    {of_a_record, "--verbose", "", "List every check, in place of tables", of_the_output},
    {of_a_record, "--json", "", "Print the run record, and nothing else, on stdout", of_the_output},
  };
  return flags;
}
// clang-format on

}  // namespace

bool Flag::acts_on(const std::string& check_id) const {
  return std::ranges::any_of(checks,
                             [&](const std::string& glob) { return matches(glob, check_id); });
}

const std::vector<Flag>& flags_of(const std::string& command) {
  static const std::map<std::string, std::vector<Flag>> by_command = [] {
    std::map<std::string, std::vector<Flag>> all;
    for (const Flag& flag : all_flags()) {
      for (const std::string& owner : split(flag.commands, ' ')) {
        all[owner].push_back(flag);
      }
    }
    return all;
  }();
  static const std::vector<Flag> none;
  return by_command.contains(command) ? by_command.at(command) : none;
}

}  // namespace quantgate

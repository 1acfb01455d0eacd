#pragma once

#include "core/flags.hpp"

// Every flag of every command, in the order of their help. `options[flag::max_tokens]` reads one.
namespace quantgate::flag {

using enum Flag::Trait;
using Range = Flag::Range;

inline constexpr const char* of_a_server = "audit compare";
inline constexpr const char* of_a_connection = "audit compare init";
inline constexpr const char* of_a_record = "probe audit compare gate scan checkpoint import";
inline constexpr const char* shows_a_record =
    "probe audit compare gate scan checkpoint import report";
inline constexpr const char* log_to_be_found = "auto";  // as the value of --server-log
inline constexpr unsigned of_the_way = freed | changes_on_resume;
inline constexpr unsigned of_the_output = transient | changes_on_resume;

// clang-format off
inline const Text backend("probe", "--backend", "NAME",
    "The kernels to test (default ggml, or the engine that pip installed quantgate beside)", secret);
inline const Text writer("probe", "--writer", "NAME",
    "Take the KV-cache writer from this backend instead", secret);
inline const Texts kernel("probe", "--kernel", "[OPERATION=]NAME",
    "One of an adapter's kernels, in place of its default; repeatable", repeatable);
inline const Text python("probe", "--python", "PATH",
    "The interpreter of a Python backend, or a command that runs it", secret);
inline const Text probed_model("probe", "--model", "MODEL",
    "Probe at this model's shapes; with vllm or sglang, in the engine's own layers",
    input | hub_name);
inline const Text engine_args("probe", "--engine-args", "'FLAGS'",
    "The flags that you serve --model with", secret);
inline const Integer adapter_timeout("probe", "--timeout", "SECONDS",
    "Longest wait for an adapter's reply (default 300)", changes_on_resume, {}, Range{1, 86'400});
inline const Text ggml_lib("probe checkpoint", "--ggml-lib", "PATH",
    "libggml.so, or its build or install folder", input);
inline const Text ggml_device("probe", "--ggml-device", "NAME",
    "The ggml device, such as CUDA0 (default CPU)");
inline const Text emulation("probe", "--emulation", "NAME",
    "The emulated backend's conventions (default plain)");
inline const Switch full("probe", "--full", "", "Run the long sweeps too");
inline const Text save_cases("probe", "--save-cases", "FOLDER",
    "Keep every kernel call as a file, for --replay", output);
inline const Text replay("probe", "--replay", "FILE", "Run one saved call, and nothing else",
    input);
inline const Switch self_test("probe", "--self-test", "",
    "Test the probes themselves, on planted faults");
inline const Text plant("probe", "--plant", "FAULT",
    "Add a fault to the backend, to see it caught");

inline const Texts sides("compare", "files", "BASELINE CANDIDATE", "Each a saved run or a URL",
    repeatable | input | secret);
inline const Texts control("compare", "--control", "FILE",
    "A comparison with the same baseline, of a cache that you trust or one with more bits; repeatable",
    repeatable | input, {"drift/*"});
inline const Number max_ratio("compare", "--max-ratio", "RATIO",
    "The most drift, over what a control predicts (default 1.3)", demands, {"drift/*"});
inline const Number max_kl("compare", "--max-kl", "NATS",
    "The most drift outright, in place of any prediction", demands, {"drift/*"});
inline const Number margin("compare", "--margin", "SHARE",
    "Prove that the packs lose less than this, as in 0.02", demands, {"pack/*"});
inline const Number speed_margin("compare", "--speed-margin", "SHARE",
    "The most speed that may be lost (default 0.25)", demands, {"speed/single"});
inline const Number false_alarms("compare", "--false-alarms", "RATE",
    "Shared by all the comparison's tests (default 0.01)");
inline const Pairs declare_baseline("compare", "--declare-baseline", "KEY=VALUE",
    "As --declare, of the baseline; repeatable", repeatable | free_text);
inline const Switch trust_baseline("compare", "--trust-baseline", "",
    "Allow a pass though the baseline copies badly, or shows another sign of a fault");
inline const Switch must_differ("compare", "--must-differ", "",
    "Exit 4 if the two show the same configuration");

inline const Text url("audit init", "url", "URL", "host:port, with or without http:// and /v1",
    freed | secret);
inline const Text profile(of_a_server, "--profile", "NAME", "quick (default), standard or full",
    fixed);
inline const Text model(of_a_connection, "--model", "NAME",
    "The model (default: the only one listed)", freed);
inline const Pairs expect(of_a_server, "--expect", "KEY=VALUE",
    "Exit 4 unless this setting is observed; repeatable", freed | judging | repeatable);
inline const Text server_log(of_a_connection, "--server-log", "FILE",
    "The server's log, which tells what its routes do not; `auto` looks for it on this machine", freed | input | grows);
inline const Text engine(of_a_connection, "--engine", "NAME",
    "The dialect to speak (default: detected)", freed);
inline const Text thinking(of_a_server, "--thinking", "on|off|N",
    "Set reasoning, or its budget, and check that it took effect", inherited);
inline const Pairs sampler(of_a_server, "--sampler", "KEY=VALUE",
    "Your clients' sampling, as in temperature=0.6; repeatable", inherited | repeatable);
inline const Integer max_tokens(of_a_server, "--max-tokens", "N",
    "Budget of an answer, reasoning included (default 2048)", inherited, {}, Range{1, 1'000'000});
inline const Integer needle_tokens(of_a_server, "--needle-tokens", "N",
    "The longest prompt (default: by profile and context)", fixed,
    {"needle/recall", "needle/*", "boundaries/edges", "speed/*", "drift/*",
    "soak/*", "gpu/memory"}, Range{256, 2'000'000});
inline const Integer drift_tokens(of_a_server, "--drift-tokens", "N",
    "The longest context of drift (default 2048, 8192 or all)", fixed, {"drift/*"},
    Range{1, 2'000'000});
inline const Integer drift_rounds(of_a_server, "--drift-rounds", "N",
    "Rounds of drift's prompts (default 4)", fixed, {"drift/*"}, Range{1, 50});
inline const Integer client_max_tokens(of_a_server, "--client-max-tokens", "N",
    "Fail long answers that need more than this", inherited | demands,
    {"termination/long-answers"}, Range{1, 999'999});
inline const Number max_loop_rate(of_a_server, "--max-loop-rate", "RATE",
    "Fail a loop rate shown to be above this (default 0.1)", inherited | demands | pervades,
    {"loops/provoked", "termination/*", "replay/request", "soak/*", "pack/*"});
inline const Integer concurrency(of_a_server, "--concurrency", "N",
    "Requests in flight under load (default 4, 8 or 16)", inherited, {}, Range{1, 256});
inline const Text request(of_a_server, "--request", "FILE",
    "Replay these chat requests, in place of the other checks", inherited | demands | input,
    {"replay/request"});
inline const Integer soak(of_a_server, "--soak", "N",
    "Also send N requests of sustained multi-turn load", inherited | demands,
    {"soak/conversations"}, Range{1, 20'000});
inline const Switch fill_cache(of_a_server, "--fill-cache", "",
    "Also fill the KV cache, which stalls the server's other clients", freed | demands,
    {"traffic/full-cache"});
inline const Integer min_free_mib(of_a_server, "--min-free-mib", "N",
    "Fail if less GPU memory stays free", inherited | demands, {"gpu/memory"},
    Range{0, 10'000'000});
inline const Texts gpu(of_a_server, "--gpu", "INDEX",
    "A GPU that serves it (default: those in use); repeatable", freed | repeatable);
inline const Integer scenarios(of_a_server, "--scenarios", "N",
    "Run the quality packs, with N scenarios in all (usually 150)", inherited | demands,
    {"pack/*"}, Range{1, 100'000});
inline const Integer context(of_a_server, "--context", "N",
    "Run the packs, with each task buried in N tokens", fixed | demands, {"pack/*"},
    Range{256, 2'000'000});
inline const Texts pack(of_a_server, "--pack", "FILE",
    "Run this pack, in benchlocal's format, in place of ours; repeatable",
    inherited | demands | input | repeatable, {"pack/*"});
inline const Texts sandbox_url(of_a_server, "--sandbox-url", "[PACK=]URL",
    "benchlocal's sandbox, for a Docker pack; repeatable", inherited | repeatable, {"pack/*"});
inline const Integer repeat(of_a_server, "--repeat", "N",
    "Runs of --request (default 20 of one, 1 of many), or of each scenario (1)", inherited,
    {"pack/*", "replay/request"}, Range{1, 10'000});
inline const Text reference(of_a_connection, "--reference", "MODEL",
    "Hold the server to these weights: a folder, a name in the Hub's cache, or a GGUF file",
    inherited | demands | input | hub_name | changes_on_resume, {"reference/*"});
inline const Text original(of_a_server, "--against", "MODEL",
    "The unquantized model, to split the cost of --reference by its source",
    inherited | demands | input | hub_name | changes_on_resume, {"reference/split"});
inline const Integer reference_tokens(of_a_server, "--reference-tokens", "N",
    "The long prompt of --reference (default 3000; 0 for none)", inherited, {"reference/*"},
    Range{0, 32'768});
inline const Text reference_python(of_a_connection, "--python", "PATH",
    "A Python with transformers, or a command that runs one, for --reference", of_the_way | secret,
    {"reference/*"});
inline const Text reference_device(of_a_server, "--reference-device", "NAME",
    "Where that Python computes, such as cuda (default cpu)", of_the_way, {"reference/*"});
inline const Text reference_ggml_lib(of_a_server, "--ggml-lib", "PATH",
    "libggml.so, or its build or install folder, for a GGUF --reference", of_the_way | input,
    {"reference/*"});
inline const Switch score_later("audit", "--score-later", "",
    "Record the answers for --reference, and leave the scoring to --resume", of_the_output);
inline const Text api_key_env(of_a_connection, "--api-key-env", "VARIABLE",
    "Send the API key that this variable holds", of_the_way);
inline const Texts header(of_a_connection, "--header", "'NAME: VALUE'",
    "Send this header; repeatable; its value is not stored", of_the_way | secret | repeatable);
inline const Text extra_body(of_a_server, "--extra-body", "JSON", "Fields to add to every request",
    inherited | secret);
inline const Text proxy(of_a_connection, "--proxy", "URL", "An HTTP or SOCKS proxy",
    of_the_way | secret);
inline const Text ca_cert(of_a_connection, "--ca-cert", "FILE", "Certificates to trust, in PEM",
    of_the_way | input);
inline const Integer timeout(of_a_server, "--timeout", "SECONDS",
    "Longest wait for a token (default: 300, and more for prefill)", of_the_way, {},
    Range{1, 86'400});

// An arm that has not run may be mended, so each arm is held to its own part of the file.
inline const Text gate_file("gate", "files", "FILE.toml", "The gate file", input | grows);
inline const Texts arm("gate", "--arm", "NAME", "Run only this arm; repeatable", repeatable);
inline const Switch judge("gate", "--judge", "",
    "Start no server: judge the runs that --arm saved");
inline const Text runs("gate", "--runs", "FOLDER",
    "For each arm's record and log (default: FILE-runs)", output);
inline const Switch dry_run("gate", "--dry-run", "", "List the arms and their cost in tokens");
inline const Switch keep_going("compare gate", "--keep-going", "",
    "Run everything, even after a failure");

inline const Text gate_file_out("init", "--out", "FILE", "The file to write (default gate.toml)",
    output);

inline const Texts transcripts("scan", "files", "FILE...",
    "Text, JSONL, chat responses or raw SSE", repeatable | input);
inline const Text field("scan", "--field", "NAME",
    "Where a JSON row has its text (default text); may be a.0.b");
inline const Text transcript_format("scan", "--format", "FORMAT",
    "text, jsonl, json or sse (default: by the content)");

inline const Text folder("checkpoint", "folder", "MODEL",
    "A Hugging Face folder, a name in the Hub's cache, or a GGUF file", input | hub_name);
inline const Text kv_dtype("checkpoint", "--kv-dtype", "TYPE",
    "The KV cache that you plan to serve it with", 0, {"checkpoint/kv-scales"});
inline const Text against("checkpoint", "--against", "MODEL",
    "The model that it was made from, to compare each weight with", input | hub_name | demands,
    {"checkpoint/rel-l2"});

inline const Text results("import", "files", "FILE", "benchlocal's results JSON", input);

inline const Text record("report", "run", "FILE", "A run record", input);
inline const Text report_format("report", "--format", "FORMAT",
    "terminal, junit, markdown, html or bug-report (default: by --out's ending)");
inline const Text report_out("report", "--out", "FILE",
    "Write it there, not to stdout; for a bug report, a new folder", output);
inline const Text report_only("report", "--only", "GLOB", "The failure that a bug report is about");
inline const Switch regrade("report", "--regrade", "", "Judge the stored observations again");

inline const Text shell("completion", "shell", "SHELL", "bash, zsh or fish");

inline const Integer shrink("probe audit compare", "--shrink", "SECONDS",
    "Time to find what failures need, and make them small (default 60; 0 for none)",
    of_the_output, {}, Range{0, 86'400});
// A gate has these two in its file.
inline const Integer seed("probe audit compare checkpoint", "--seed", "N",
    "Seed of every input (default 1)", fixed, {}, Range{0, UINT32_MAX});
inline const Pairs declare("probe audit compare checkpoint", "--declare", "KEY=VALUE",
    "Record a setting that cannot be observed; repeatable",
    freed | judging | repeatable | free_text);
inline const Text resume("probe audit compare gate checkpoint", "--resume", "[FILE]",
    "Finish the run in FILE, or in --out", of_the_output | output);
inline const Texts only(of_a_record, "--only", "GLOB",
    "Run only the checks whose ids match; repeatable", freed | judging | repeatable);
inline const Text out(of_a_record, "--out", "FILE",
    "The run record (default: in ~/.local/state/quantgate)", of_the_output | output);
inline const Text expect_failures(of_a_record, "--expect-failures", "FILE",
    "Faults to live with, as lines of CHECK [CAUSE]: REASON", freed | judging | input);
inline const Texts report(of_a_record, "--report", "[FORMAT=]FILE",
    "Also write a .xml, .md, .html or .txt report, or bug-report=FOLDER; repeatable",
    of_the_output | output | repeatable);
inline const Switch share_captured("audit compare gate report", "--share-captured", "",
    "Let a bug report hold the text of --request, and the replies to it", of_the_output);
inline const Switch verbose(shows_a_record, "--verbose", "",
    "List every check, in place of tables", of_the_output);
inline const Switch json(shows_a_record, "--json", "",
    "Print the run record, and nothing else, on stdout", of_the_output);
// clang-format on

}  // namespace quantgate::flag

// What we send to vLLM and SGLang, and what we read from them, held to the source of each version
// that scripts/engine-versions.txt lists.

#include <gmock/gmock.h>

#include <mutex>

#include "core/dtypes.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/request.hpp"
#include "tests/support/product.hpp"
#include "tests/support/toy_model.hpp"

namespace quantgate::test {
namespace {

using Object = Json::Object;
using Names = std::vector<std::string>;

Finished run_python(const std::string& script, Arguments arguments) {
  arguments.insert(arguments.begin(), {cache_folder() + "/engine-sources/venv/bin/python", "-B",
                                       source_path("tests/real/engine_sources/" + script)});
  if (!environment_variable("ALL_ENGINE_VERSIONS").empty() && arguments.size() > 3) {
    arguments.emplace_back("--all");
  }
  return Process(arguments, {{"QUANTGATE_CACHE", cache_folder()}}).wait();
}

// Requests of one shape differ only in what no validator reads.
std::string shape_of(const std::string& route, const Json& body) {
  Object shape = body.members();
  std::string turns = body["prompt"].is_array() ? "ids" : "";
  for (const Json& message : body["messages"].items_or_none()) {
    turns += message["role"].dump() + (message["tool_calls"].is_null() ? "" : "+calls");
  }
  for (const char* field : {"messages", "prompt", "seed", "max_tokens", "cache_salt", "tools"}) {
    shape[field] = !body[field].is_null();
  }
  return route + turns + Json(shape).dump();
}

// All that a run can send: every check and pack, both routes of drift, and each thinking switch.
Json::Array requests_to(const std::string& engine) {
  std::mutex mutex;
  std::map<std::string, Json> by_shape;
  ToyModel model{.engine = engine, .tells = {{"version", "1.0.1"}}};
  model.watch = [&](const RawRequest& request) {
    if (!request.body.empty()) {
      const Json body = Json::parse(request.body);
      const std::scoped_lock lock(mutex);
      by_shape.try_emplace(shape_of(request.path, body),
                           Object{{"route", request.path}, {"body", body}});
    }
  };
  const auto audit = [&](Arguments flags) {
    const auto server = model.serve();
    flags.insert(flags.begin(), {"audit", server->url()});
    return run_quantgate(flags);
  };
  EXPECT_NE(audit({"--profile", "standard", "--soak", "8", "--drift-rounds", "1", "--sampler",
                   "top_k=20"})
                .exit_code,
            4);
  audit({"--scenarios", "24", "--only", "pack/toolcall", "--only", "pack/agent", "--only",
         "pack/structoutput"});
  model.drops_spaces = true;
  EXPECT_EQ(audit({"--only", "drift/*", "--drift-rounds", "1"}).exit_code, 0);

  Json::Array requests;
  for (const auto& [shape, request] : by_shape) {
    requests.push_back(request);
  }
  const Dialect& dialect = *find_dialect(engine);
  for (const auto& ways : {dialect.thinking_on, dialect.thinking_off}) {
    for (Object fields : ways) {
      if (!dialect.thinking_budget_field.empty()) {
        fields[dialect.thinking_budget_field] = 8;
      }
      const Phrasing phrasing{.model = "tiny", .dialect = &dialect, .thinking = fields};
      requests.emplace_back(
          Object{{"route", "/v1/chat/completions"},
                 {"body", phrasing.phrase({.prompt = "Hi.", .max_tokens = 8}).body}});
    }
  }
  EXPECT_GT(requests.size(), 25U);
  return requests;
}

// Each is held to the source on its own.
Names alternatives_in(const std::string& pattern) {
  Names alternatives = {""};
  int depth = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '|' && depth == 0) {
      alternatives.emplace_back();
      continue;
    }
    depth += pattern[i] == '(' || pattern[i] == '[' ? 1 : 0;
    depth -= pattern[i] == ')' || pattern[i] == ']' ? 1 : 0;
    const size_t length = pattern[i] == '\\' ? 2 : 1;
    alternatives.back() += pattern.substr(i, length);
    i += length - 1;
  }
  return alternatives;
}

// `own` has what no table of the product does, and `quoted` are the names in it.
void expect_to_hold(const std::string& engine, Object own, const Names& quoted) {
  const Dialect& dialect = *find_dialect(engine);
  const std::string source = read_file(source_path("runners/endpoint/engines/" + engine + ".cpp"));
  for (const std::string& name : quoted) {
    EXPECT_THAT(source, testing::HasSubstr('"' + split(name, '.').back() + '"'));
  }
  Json::Array rules = {Object{{"setting", "first_line"}, {"pattern", dialect.log.first_line}}};
  // vLLM's is uvicorn's.
  if (engine != "vllm") {
    rules.emplace_back(Object{{"setting", "ready_line"}, {"pattern", dialect.log.ready_line}});
  }
  for (const LogRule& rule : dialect.log.rules) {
    for (const std::string& pattern : alternatives_in(rule.pattern)) {
      rules.emplace_back(Object{{"setting", rule.setting}, {"pattern", pattern}});
    }
  }
  Names metrics = {dialect.accepted_by_position};
  std::erase(metrics, "");
  for (const auto& [ours, theirs] : dialect.counters) {
    metrics.push_back(theirs);
  }
  Names dtypes = dtype_spellings();
  dtypes.emplace_back("auto");
  own.insert({{"requests", requests_to(engine)},
              {"log_rules", rules},
              {"metrics", metrics},
              {"kv_dtypes", dtypes}});
  const TempFolder folder;
  write_file_atomically(folder / "claims.json", Json(own).dump());
  const Finished run = run_python("hold_to_source.py", {engine, folder / "claims.json"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
}

TEST(EngineSources, VllmTakesOurRequestsAndHasOurNames) {
  Json::Array refused;
  for (const Object& fields :
       std::vector<Object>{{{"cache_salt", "a/b"}},
                           {{"cache_salt", ""}},
                           {{"cache_salt", std::string(129, 'a')}},
                           {{"stream_options", Object{{"include_usage", true}}}}}) {
    Object body = {{"model", "tiny"}, {"prompt", "Hi"}};
    overlay(body, fields);
    EXPECT_NE(refusal_of({.name = "vllm"}, {.body = body}), std::nullopt);
    refused.emplace_back(Object{{"route", "/v1/completions"}, {"body", body}});
  }
  const Names labels = {"block_size",
                        "cache_dtype",
                        "enable_prefix_caching",
                        "kv_cache_size_tokens",
                        "kv_cache_dtype_skip_layers",
                        "mamba_block_size",
                        "mamba_cache_dtype",
                        "mamba_ssm_cache_dtype",
                        "num_gpu_blocks",
                        "sliding_window_cache_dtype"};
  expect_to_hold("vllm",
                 {{"refused", refused},
                  {"may_lack", Names{"nvfp4_kernel"}},  // from 0.35 on it is a debug line
                  {"labels", Object{{"vllm:cache_config_info", labels}}}},
                 labels);
}

TEST(EngineSources, SglangTakesOurRequestsAndHasOurNames) {
  const Names fields = split(
      "attention_backend chunked_prefill_size cuda_graph_config.decode.backend disable_cuda_graph "
      "disable_radix_cache dtype enable_mixed_chunk kv_cache_dtype mamba_ssm_dtype "
      "max_req_input_len "
      "max_running_requests max_total_num_tokens model_path moe_runner_backend page_size "
      "quantization revision speculative_algorithm speculative_draft_model_path "
      "speculative_draft_model_revision speculative_num_draft_tokens speculative_num_steps tp_size",
      ' ');
  // A trial finds out whether it names ids.
  expect_to_hold("sglang", {{"fields", fields}, {"may_ignore", Names{"return_token_ids"}}}, fields);
}

TEST(EngineSources, TheAdaptersAndTheTapsFitEachVersion) {
  for (const char* engine : {"vllm", "sglang"}) {
    const Finished run = run_python("entry_points.py", {engine});
    EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  }
}

TEST(EngineSources, EachKindOfClaimCanBeRefuted) {
  const Finished run = run_python("self_test.py", {});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
}

}  // namespace
}  // namespace quantgate::test

// What needs no engine: whose row is whose, the judges, and the shapes of --model.

#include "probes/layers/served_layers.hpp"

#include <gmock/gmock.h>

#include "core/files.hpp"
#include "probes/common/comparison.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using Object = Json::Object;

TEST(ServedRows, RowsGoToTheirRequestsAndRejectedDraftsAndOtherBranchesToNone) {
  const EngineBatch batch = {{{256, 300}, 3}, {{512, 513, 514, 515, 516}, 1}};
  // The second request's last chunk goes on from the position at which the first one's drafts end.
  const EngineTrace trace{{{301, 302, 303}, {517}},
                          {{{256, 300, 512, 513}, {0, 1, 0, 1}, false, {{"tap", {1}}}},
                           {{301, 302, 400, 302}, {2, 3, 4, 3}, true, {{"tap", {0, 1, 2, 3}}}},
                           {{303, 514, 515, 516}, {4, 2, 3, 4}, false, {{"tap", {3}}}}},
                          {{"tap", {1, 2, 3, 4, 5, 6}}}};
  ServedRows rows;
  rows.add(batch, trace);
  std::vector<std::tuple<float, size_t, std::string>> found;
  for (const ServedRow& row : rows.by_tap.at("tap")) {
    found.emplace_back(row.output.at(0), row.position, row.path);
  }
  EXPECT_EQ(found, (decltype(found){{1, 1, "prefill"},
                                    {2, 2, "drafts in a graph"},
                                    {3, 3, "drafts in a graph"},
                                    {6, 4, "chunked prefill"}}));
  EXPECT_EQ(rows.accepted_drafts, 1U);
  EXPECT_EQ(rows.rejected_drafts, 1U);
  EXPECT_THROW(rows.add({{{256}, 1}}, {{{257}}, {{{1}, {0}, false}}}), RunError);
}

TEST(ServedRows, EveryRequestFitsTheContextAndOneIsChunked) {
  for (const size_t context : {128, 4096, 262'144}) {
    size_t longest = 0;
    for (const EngineBatch& batch : batches_for({context, 512, 1, 3}, 0, false, 1)) {
      for (const EngineRequest& request : batch) {
        EXPECT_LT(request.prompt.size() + request.new_tokens + 3, context);
        longest = std::max(longest, request.prompt.size());
      }
    }
    EXPECT_EQ(longest, context == 128 ? 101 : 2069);
  }
}

// By path, its rel-L2.
Judgement judged(const std::map<std::string, double>& errors, Object flags, Object layer = {}) {
  Json::Array cases;
  for (const auto& [path, error] : errors) {
    const Deviation::Part part{error, 0.002};
    Object one = comparison_fields({}, {1, 64, 64, "head"}, {part, part, part});
    one.insert({{"case", path}, {"path", path}, {"gain", 1}, {"most_gain", 0}});
    cases.emplace_back(one);
  }
  layer.insert({{"name", "attn"}, {"kernel", "Xqa"}, {"cases", cases}, {"doubt", ""}});
  flags.insert({{"layers", Json::Array(1, layer)},
                {"formats_left_out", Json::Array()},
                {"has_drafts", false},
                {"has_graphs", false},
                {"longest", 9},
                {"largest_batch", 2},
                {"accepted_drafts", 0},
                {"rejected_drafts", 0}});
  const std::vector<Check> checks = judges_of(layer_checks());
  return find_check(checks, "layer/attention")->judge({{{"layer/attention", flags}}});
}

TEST(LayerJudging, APassNeedsEveryPathThatTheFlagsTurnOn) {
  const std::map<std::string, double> eager = {{"prefill", 0.002}, {"decode", 0.002}};
  EXPECT_EQ(judged(eager, {}).verdict, Verdict::pass);
  for (const char* flag : {"has_drafts", "has_graphs"}) {
    EXPECT_EQ(judged(eager, {{flag, true}}).verdict, Verdict::inconclusive) << flag;
  }
  EXPECT_EQ(judged({{"prefill", 0.002}}, {}).verdict, Verdict::inconclusive);
  const Judgement untapped = judged({}, {}, {{"not_probed", "it is fused"}});
  EXPECT_EQ(untapped.verdict, Verdict::inconclusive);
  EXPECT_EQ(untapped.summary, "attn was not probed: it is fused");
}

TEST(LayerJudging, AGraphIsBlamedOnlyWhereTheSamePathIsRightWithoutOne) {
  std::map<std::string, double> errors = {{"prefill", 0.002}, {"decode in a graph", 0.3}};
  EXPECT_EQ(judged(errors, {}).verdict, Verdict::fail);
  EXPECT_EQ(judged(errors, {}).evidence.cause, std::nullopt);
  errors["decode"] = 0.002;
  EXPECT_EQ(judged(errors, {}).evidence.cause, "graph-replay");
  EXPECT_THAT(judged(errors, {}).summary, HasSubstr("served by Xqa"));
  EXPECT_EQ(judged(errors, {}, {{"doubt", "it rounds otherwise"}}).verdict, Verdict::inconclusive);
}

TEST(ModelShapes, ComeFromTheConfigAndTheEnginesFlags) {
  const ModelConfig config(fixture("layers/hybrid.json"));
  for (const char* flags :
       {R"(--block-size=64 --speculative-config '{"method": "mtp", "num_speculative_tokens": 2}')",
        "--page-size 64 --speculative-num-draft-tokens 3"}) {
    const ModelShapes shapes(config, flags);
    EXPECT_EQ(shapes.page_size, 64U);
    EXPECT_EQ(shapes.step_tokens, 3U);
    EXPECT_EQ(shapes.head_size, 256U);
    EXPECT_EQ(shapes.delta.value().value_heads, 3U);
  }
}

TEST(ModelShapes, ReachEveryBackendsKernels) {
  const Outcome run =
      run_recorded({"probe", "--backend", "emulated", "--model", fixture_path("layers/hybrid.json"),
                    "--engine-args", "--block-size 64", "--only", "*/bf16/accuracy", "--only",
                    "*/bf16/graph", "--only", "delta/*"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  for (const auto& [id, name] : std::map<std::string, std::string>{
           {"attention/bf16/accuracy", "6/1 heads of 256, pages of 64"},
           {"attention/bf16/graph", "6/1 heads of 256, pages of 64"},
           {"gemm/bf16/accuracy", "5 x 128 x 1536"},
           {"moe/bf16/accuracy", "4 of 16 experts"},
           {"grouped-gemm/bf16/accuracy", "number of experts"},
           {"delta/bf16/state", "the model's heads"}}) {
    EXPECT_THAT(run.record.observations.at(id).at("cases").dump(), HasSubstr(name)) << id;
  }
}

TEST(ModelShapes, WhatCannotBeProbedIsRefusedWithItsFix) {
  const TempFolder folder;
  write_file_atomically(folder / "huge.json",
                        R"({"hidden_size": 64, "num_attention_heads": 9999})");
  for (const auto& [flags, says] : std::map<Arguments, std::string>{
           {{"--backend", "sglang"}, "give --model"},
           {{"--engine-args", "--dtype half"}, "give that too"},
           {{"--model", folder / ""}, "config.json; give the model's folder"},
           {{"--model", folder / "huge.json"}, "the probes take 1 to 512"}}) {
    Arguments line = {"probe"};
    line.insert(line.end(), flags.begin(), flags.end());
    const Finished run = run_quantgate(line);
    EXPECT_EQ(run.exit_code, 2) << says;
    EXPECT_THAT(run.err, HasSubstr(says));
  }
  EXPECT_EQ(run_recorded({"probe", "--backend", "emulated", "--only", "layer/*"}).exit_code, 4);
}

}  // namespace
}  // namespace quantgate::test

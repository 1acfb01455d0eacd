#include <gmock/gmock.h>

#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

const std::string projections = R"(layers.*proj)";

std::string modelopt(const std::string& members) {
  return R"({"quant_method": "modelopt", )" + members + "}";
}

std::string int4_groups(const std::string& targets, const std::string& ignore,
                        const std::string& size = "32") {
  return R"({"quant_method": "compressed-tensors", "format": "pack-quantized", "ignore": )" +
         ignore + R"(, "config_groups": {"a": {"targets": )" + targets +
         R"(, "weights": {"num_bits": 4, "type": "int", "symmetric": false, "group_size": )" +
         size + "}}}}";
}

TEST(CheckpointSchemes, EveryWeightIsAccountedFor) {
  EXPECT_EQ(TinyCheckpoint::nvfp4().check().check("checkpoint/schemes").summary,
            "the weights are 61 NVFP4, 31 unquantized, as declared");
}

TEST(CheckpointSchemes, ModelOptsListsAreHeldToTheTensors) {
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  model.declare(modelopt(R"("quant_algo": "NVFP4", "ignore": ["lm_head"])"));
  expect_only_fault(
      model.check(), "schemes", "not-quantized",
      "shared_expert.down_proj is BF16, and config.json says NVFP4 and does not exclude it");
  model.declare(modelopt(
      R"("quant_algo": "NVFP4", "ignore": ["*shared_expert*", "language_model.model.layers.3*"])"));
  expect_only_fault(model.check(), "schemes", "undeclared-quantization",
                    "layers.3.mlp.experts.0.down_proj is NVFP4, and config.json excludes it");
  model.declare(modelopt(R"("quant_algo": "FP8", "ignore": ["*shared_expert*"])"));
  expect_only_fault(model.check(), "schemes", "wrong-scheme", "is NVFP4, and config.json says FP8");
  model.declare("null");
  expect_only_fault(model.check(), "schemes", "undeclared-quantization",
                    "no config declares a quantization");

  // Engines differ in which of its two files they read.
  model = TinyCheckpoint::nvfp4();
  model.other_files["hf_quant_config.json"] = R"({"quantization": {"quant_algo": "NVFP4"}})";
  expect_only_fault(model.check(), "schemes", "not-quantized", "hf_quant_config.json says NVFP4");
}

TEST(CheckpointSchemes, MixedPrecisionGoesByEachLayersAlgorithm) {
  TinyCheckpoint model;
  model.quantize(R"(1\.mlp\.experts\.)", modelopt_nvfp4);
  model.erase("input_scale");
  const auto declare = [&](const std::string& layer, const std::string& algorithm) {
    model.declare(modelopt(R"("quant_algo": "MIXED_PRECISION", "quantized_layers": {")" +
                           TinyCheckpoint::layers + layer + R"(.mlp.experts": {"quant_algo": ")" +
                           algorithm + "\"}}"));
    return model.check();
  };
  expect_pass(declare("1", "W4A16_NVFP4"));
  expect_only_fault(declare("1", "NVFP4"), "shapes", "missing-tensor",
                    "has quantized weights and no input scale");
  expect_only_fault(declare("0", "W4A16_NVFP4"), "schemes", "not-quantized",
                    "layers.0.mlp.experts.0");
  const Outcome unknown = declare("1", "IQ2_XS");
  EXPECT_EQ(unknown.exit_code, 3);
  EXPECT_THAT(unknown.out, HasSubstr("12 quantized tensors were not understood"));
}

TEST(CheckpointSchemes, AnExpertThatCalibrationMissedHasNoInputScale) {
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  model.erase(R"(2\.mlp\.experts\.3\..*input_scale)");
  expect_only_fault(model.check(), "shapes", "missing-tensor",
                    "layers.2.mlp.experts.3.down_proj has quantized weights and no input scale");
}

TEST(CheckpointSchemes, CompressedTensorsTargetsAreNamesClassesOrPythonsExpressions) {
  TinyCheckpoint model;
  model.quantize(R"(\.experts\.)", packed_int4);
  const auto declare = [&](const std::string& config) {
    model.declare(config);
    return model.check();
  };
  expect_pass(declare(int4_groups(R"(["re:.*mlp\\.experts.*"])", "[]")));
  expect_pass(
      declare(int4_groups(R"(["Linear"])", R"j(["re:(?!.*\\.experts\\.)", "re:.*visual.*"])j")));
  expect_only_fault(declare(int4_groups(R"(["Linear"])", R"(["re:.*attn.*", "re:.*visual.*"])")),
                    "schemes", "not-quantized", "shared_expert");
  expect_only_fault(
      declare(int4_groups(R"(["Linear"])", R"(["re:.*(linear|self)_attn", "re:.*shared"])")),
      "schemes", "not-quantized", "visual.blocks.0.attn.qkv");
  expect_only_fault(declare(int4_groups(R"(["re:.*experts"])", "[]", "16")), "shapes",
                    "wrong-shape", "the config gives [128, 2]");

  const TempFolder folder;
  model.declare(int4_groups(R"(["re:(.*"])", "[]"));
  const Finished refused = run_quantgate({"checkpoint", model.write(folder / "model")});
  EXPECT_EQ(refused.exit_code, 2);
  EXPECT_THAT(refused.err, testing::AllOf(HasSubstr("config.json"), HasSubstr("is not valid")));
}

TEST(CheckpointSchemes, WhatEnginesFuseHasOneFormat) {
  for (const std::string left_out : {"v_proj", "experts.2"}) {
    TinyCheckpoint model;
    model.quantize("^(?!.*" + left_out + ").*layers.*proj", modelopt_nvfp4);
    model.declare(modelopt(R"("quant_algo": "NVFP4", "ignore": ["*)" + left_out + "*\"]"));
    expect_only_fault(model.check(), "schemes", "fused-formats-differ",
                      "is unquantized, and engines fuse it with");
  }
}

TEST(CheckpointSchemes, AnotherLibrarysNamesAreNotLoaded) {
  TinyCheckpoint model;
  model.quantize(projections, modelopt_nvfp4);
  model.declare(
      R"({"quant_method": "compressed-tensors", "ignore": ["re:.*visual"], "config_groups": {"a": {
      "weights": {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16}}}})");
  expect_only_fault(model.check(), "schemes", "wrong-scheme", "is another library's name");
}

TEST(CheckpointSchemes, AwqAndGptqAreHeldToTheirConfigs) {
  TinyCheckpoint model;
  model.quantize(R"(mlp.*proj)", gptq_in_any_order(4));
  const std::string gptq = R"({"quant_method": "gptq", "group_size": 32, "desc_act": true, )";
  model.declare(gptq + R"("bits": 4, "dynamic": {"-:.*attn.*": {}}})");
  expect_pass(model.check());
  model.erase(R"(1\.mlp\.shared_expert\.up_proj\.g_idx)");
  expect_only_fault(model.check(), "shapes", "missing-tensor", "no g_idx");
  model.declare(gptq + R"("bits": 8})");
  expect_only_fault(model.check(), "schemes", "wrong-scheme", "is INT4, and config.json says");
  model.declare(R"({"quant_method": "awq", "bits": 4, "group_size": 32})");
  expect_only_fault(model.check(), "schemes", "wrong-scheme", "says AWQ");

  model = {};
  model.quantize(R"(mlp.*proj)", awq_int4);
  const std::string awq =
      R"({"quant_method": "awq", "bits": 4, "group_size": 32, "modules_to_not_convert": )";
  model.declare(awq + R"(["linear_attn", "self_attn"]})");
  expect_pass(model.check());
  model.declare(awq + R"(["self_attn"]})");
  expect_only_fault(model.check(), "schemes", "not-quantized", "linear_attn.in_proj_qkv");
}

TEST(CheckpointSchemes, AFormatThatIsNotKnownIsNoPass) {
  TinyCheckpoint model;
  model.quantize(projections, block_fp8);
  model.declare(R"({"quant_method": "quark"})");
  EXPECT_EQ(model.check().exit_code, 3);
  model.declare(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");
  expect_pass(model.check());
  model.tensors[TinyCheckpoint::layers + "0.trellis"] = {"I16", {2, 2}, std::vector<uint8_t>(8)};
  const Outcome run = model.check();
  EXPECT_EQ(run.exit_code, 3);
  EXPECT_THAT(run.check("checkpoint/schemes").summary, HasSubstr("0.trellis (I16)"));
}

TEST(CheckpointSchemes, ADeclaredCacheNeedsScalesUnlessModelOptCastsIt) {
  TinyCheckpoint model;
  const std::string cache = R"("kv_cache_scheme": {"num_bits": 8, "type": "float"})";
  model.declare(modelopt(cache));
  const Outcome cast = model.check({"--kv-dtype", "fp8"});
  expect_pass(cast);
  EXPECT_EQ(cast.check("checkpoint/kv-scales").verdict, Verdict::measured);
  model.declare(R"({"quant_method": "compressed-tensors", )" + cache + "}");
  expect_only_fault(model.check(), "kv-scales", "no-kv-scales", "which the config declares");
  expect_pass(model.check({"--kv-dtype", "bf16"}));
}

}  // namespace
}  // namespace quantgate::test

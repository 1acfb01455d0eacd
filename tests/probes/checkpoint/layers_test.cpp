#include <gmock/gmock.h>

#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

TEST(CheckpointLayers, AWholeModelPassesStackedOrNot) {
  const Outcome run = TinyCheckpoint::nvfp4().check();
  expect_pass(run);
  EXPECT_EQ(run.check("checkpoint/layers").summary, "4 layers are whole, with all 4 experts");
  TinyCheckpoint stacked;
  stacked.stack_experts();
  expect_pass(stacked.check());
}

TEST(CheckpointLayers, WhateverTheConfigImpliesIsMissed) {
  for (const auto& [gone, says] : std::map<std::string, std::string>{
           {R"(layers\.2\.)", "has no layer 2, and num_hidden_layers is 4"},
           {R"(1\.mlp\.experts\.3\.)", "layer 1 has no mlp.experts.3.down_proj"},
           {R"(experts\.0\.up_proj)", "layer 0 has no mlp.experts.0.up_proj"},
           {R"(experts\.\d\.gate_proj)", "has no mlp.experts.gate_proj"},
           {R"(2\.mlp\.experts)", "layer 2 has no experts, though it has a router"},
           {R"(mlp\.gate\.)", "has no mlp.gate"},
           {"shared_expert", "has no shared expert, which the config declares"},
           {R"(3\.self_attn)", "layer 3 has no attention weights"},
           {R"(0\.mlp)", "layer 0 has no feed-forward weights"},
           {"[qkv]_proj", "layer 3 has no self_attn.q_proj"},
           {"v_proj", "layer 3 has no self_attn.v_proj"},
           {R"(1\.linear_attn\.conv1d)", "layer 1 has no linear_attn.conv1d"},
           {R"(0\.input_layernorm)", "layer 0 has no input_layernorm"},
           {"lm_head", "has no lm_head, and tie_word_embeddings is false"},
           {"embed_tokens", "has no embeddings"},
           {R"(model\.norm)", "has no norm after its last layer"}}) {
    TinyCheckpoint model = TinyCheckpoint::nvfp4();
    model.erase(gone);
    expect_only_fault(model.check(), "layers", "missing-tensor", says);
  }
}

TEST(CheckpointLayers, AnotherModelsConfigIsTold) {
  TinyCheckpoint model;
  model.text_config["num_hidden_layers"] = 3;
  expect_only_fault(model.check(), "layers", "wrong-shape", "layer 3 is past the config's");

  model = {};
  model.text_config["layer_types"] = std::vector<std::string>(4, "linear_attention");
  expect_only_fault(model.check(), "layers", "wrong-shape",
                    "layer 3 has another kind of attention");

  model = {};
  model.stack_experts();
  model.change(R"(1\.mlp\.experts\.down_proj)", [](Tensor& stack) {
    stack.shape[0] = 2;
    stack.bytes.resize(stack.bytes.size() / 2);
  });
  expect_only_fault(model.check(), "layers", "missing-tensor", "layer 1 has 2 experts in");

  model = {};
  model.text_config["linear_key_head_dim"] = 64;
  expect_only_fault(model.check(), "shapes", "wrong-shape", "in_proj_qkv has 192 rows");
}

TEST(CheckpointLayers, ATensorOfAnUnknownNameIsMissedByItsPeers) {
  TinyCheckpoint model;
  for (const char* layer : {"0", "1", "3"}) {
    model.tensors[TinyCheckpoint::layers + layer + ".mlp.novelty"] = scalar(1);
  }
  expect_only_fault(model.check(), "layers", "missing-tensor", "layer 2 has no mlp.novelty");
}

TEST(CheckpointLayers, MiMosSlidingLayersAreKnownByItsOwnPattern) {
  TinyCheckpoint model;
  model.text_config.erase("layer_types");
  model.text_config["hybrid_layer_pattern"] = std::vector{1, 1, 1, 0};
  TinyCheckpoint original = model;
  original.text_config["swa_rope_theta"] = 10000;
  expect_only_fault(model.check_against(original), "sliding-rope", "sliding-rope",
                    "the original's do");
}

TEST(CheckpointLayers, ADroppedMtpHeadIsSaid) {
  TinyCheckpoint model;
  model.text_config["mtp_num_hidden_layers"] = 1;
  const Outcome dropped = model.check();
  expect_pass(dropped);
  EXPECT_THAT(dropped.out, HasSubstr("MEASURED  checkpoint/mtp: mtp_num_hidden_layers is 1"));
  model.tensors["mtp.norm.weight"] = model.tensors.at("model.language_model.norm.weight");
  EXPECT_EQ(model.check().check("checkpoint/mtp").verdict, Verdict::pass);
}

}  // namespace
}  // namespace quantgate::test

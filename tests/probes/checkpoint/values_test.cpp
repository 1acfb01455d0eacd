#include <gmock/gmock.h>

#include "core/random.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

void zero(Tensor& tensor) {
  std::ranges::fill(tensor.bytes, 0);
}

void zero_a_third(Tensor& tensor) {
  std::fill_n(&tensor.bytes[tensor.bytes.size() / 3], tensor.bytes.size() / 3, 0);
}

TEST(CheckpointValues, DamageShowsWithNoOriginal) {
  struct Damage {
    const char* tensors;
    void (*plant)(Tensor&);
    const char* cause;
    const char* says;
  };
  for (const Damage& damage : std::vector<Damage>{
           {R"(1\.input_layernorm)", [](Tensor& norm) { norm.bytes[8] = norm.bytes[9] = 0xFF; },
            "nan-weight", "1.input_layernorm is NaN or infinite in 1 of 128 places"},
           {R"(2\.post_attention)", zero, "zeroed-weights", "is all zeros, unlike most norms"},
           {R"(o_proj\.weight_scale_2)", [](Tensor& global) { global = scalar(1); },
            "absurd-weights", "o_proj has a root mean square of"},
           {"lm_head", zero, "zeroed-weights", "lm_head is all zeros"},
           {R"(2\.mlp\.gate\.)", zero, "zeroed-weights", "2.mlp.gate is all zeros"},
           {R"(1\.mlp\.experts\.2\.up_proj\.weight$)", zero, "zeroed-weights",
            "experts.2.up_proj is all zeros"},
           {R"(0\.linear_attn\.in_proj_qkv\.weight(_scale)?$)", zero_a_third, "zeroed-weights",
            "in_proj_qkv is zero in 64 of its 192 rows"},
           {R"(0\.linear_attn\.in_proj_qkv\.weight$)",
            [](Tensor& packed) {
              for (size_t row = 0; row < packed.shape[0]; ++row) {
                std::fill_n(&packed.bytes[row * packed.shape[1]], packed.shape[1] / 2, 0);
              }
            },
            "zeroed-weights", "is zero in 64 of its 128 columns"}}) {
    TinyCheckpoint model = TinyCheckpoint::nvfp4();
    model.change(damage.tensors, damage.plant);
    expect_only_fault(model.check(), "values", damage.cause, damage.says);
  }
}

TEST(CheckpointValues, EachFormatsOwnDamageShows) {
  TinyCheckpoint model;
  model.stack_experts();
  model.change(R"(3\.mlp\.experts\.down_proj)",
               [](Tensor& stack) { std::fill_n(stack.bytes.rbegin(), stack.bytes.size() / 4, 0); });
  expect_only_fault(model.check(), "values", "zeroed-weights",
                    "3.mlp.experts.down_proj[3] is all zeros");

  model = {};
  model.quantize("layers.*proj", block_fp8);
  model.declare(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");
  model.change(R"(o_proj\.weight$)", [](Tensor& fp8) { fp8.bytes.back() = 0xFF; });
  expect_only_fault(model.check(), "values", "nan-weight", "o_proj is NaN or infinite in 1 of");

  TinyCheckpoint awq;
  awq.quantize("layers.*proj", awq_int4);
  awq.declare(R"({"quant_method": "awq", "bits": 4, "group_size": 32})");
  model = awq;
  model.change(R"(o_proj\.qzeros)", zero);
  expect_only_fault(model.check(), "values", "wrong-zero-points", "o_proj has a mean of");
  model = awq;
  model.change(R"(o_proj\.qweight)", zero);  // which reads as -8 times the scale
  expect_only_fault(model.check(), "values", "zeroed-weights", "o_proj is all zeros");
}

TEST(CheckpointValues, AFewDeadRowsPassAndManyDoIfTheOriginalHasThem) {
  const std::string module = TinyCheckpoint::layers + "0.linear_attn.in_proj_qkv";
  for (const size_t dead : {24, 64}) {
    TinyCheckpoint original;
    std::fill_n(original.matrices.at(module).values.begin(), dead * TinyCheckpoint::hidden, 0);
    std::fill_n(original.tensors.at(module + ".weight").bytes.begin(),
                2 * dead * TinyCheckpoint::hidden, 0);
    TinyCheckpoint model = original;
    model.quantize("layers.*proj", modelopt_nvfp4);
    model.declare(R"({"quant_algo": "NVFP4"})");
    // Model Optimizer's MSE recipes give a block of zeros the largest scale.
    std::fill_n(model.tensors.at(module + ".weight_scale").bytes.begin(), dead * 8, 0x7E);
    EXPECT_EQ(model.check().exit_code, dead == 24 ? 0 : 1);
    expect_pass(model.check_against(original));
  }
}

TEST(CheckpointScales, AnInvertedInputScaleStandsForMoreThanANormCanGive) {
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  const auto with_scale = [&](float scale) {
    model.change(R"([qkv]_proj\.input_scale)", [&](Tensor& tensor) { tensor = scalar(scale); });
    return model.check();
  };
  expect_pass(with_scale(1));
  expect_only_fault(with_scale(2688.F / 200), "scales", "absurd-scale",
                    "stands for values of up to 3.61e+04");
  model = TinyCheckpoint::nvfp4();
  model.change(R"(o_proj\.input_scale)", [](Tensor& tensor) { tensor = scalar(2688.F / 200); });
  expect_pass(model.check());
}

TEST(CheckpointAgainst, ExpertsArePairedWithTheirStack) {
  TinyCheckpoint original;
  original.stack_experts();
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  const Outcome healthy = model.check_against(original);
  expect_pass(healthy);
  EXPECT_EQ(healthy.check("checkpoint/rel-l2").metrics.at("matrices"), 61);

  const std::string expert = TinyCheckpoint::layers + "2.mlp.experts.1.";
  for (const char* part : {"_proj.weight", "_proj.weight_scale"}) {
    std::swap(model.tensors.at(expert + "gate" + part), model.tensors.at(expert + "up" + part));
  }
  expect_pass(model.check());
  expect_only_fault(model.check_against(original), "rel-l2", "weights-differ",
                    "2 of 61 matrices are over");

  // And a stack with its experts.
  expect_pass(original.check_against({}));
  std::ranges::reverse(
      original.tensors.at(TinyCheckpoint::layers + "1.mlp.experts.gate_up_proj").bytes);
  EXPECT_THAT(original.check_against({}).check("checkpoint/rel-l2").summary,
              HasSubstr("1.mlp.experts.gate_up_proj["));
}

TEST(CheckpointAgainst, GptqsNoiseIsAllowedWhereItIsDeclaredAndNeverHidesAWrongScale) {
  TinyCheckpoint model;
  Random random(1, "noise");
  for (float& value : model.matrices.at(TinyCheckpoint::layers + "3.self_attn.o_proj").values) {
    value += static_cast<float>(0.005 * random.normal());
  }
  model.quantize("o_proj", packed_int4);
  const auto with_order = [&](const std::string& order) {
    model.declare(R"({"quant_method": "compressed-tensors", "config_groups": {"a": {
        "targets": ["re:.*o_proj"], "weights": {"num_bits": 4, "actorder": )" +
                  order + "}}}}");
    return model.check_against({});
  };
  expect_pass(with_order(R"("static")"));
  EXPECT_EQ(with_order("null").exit_code, 3);

  model = {};
  model.quantize("o_proj", packed_int4);
  model.change(R"(o_proj\.weight_scale)", [](Tensor& scales) {
    std::rotate(scales.bytes.begin(), scales.bytes.begin() + 2, scales.bytes.end());
  });
  expect_only_fault(with_order(R"("static")"), "rel-l2", "weights-differ", "o_proj has rel-L2 0.2");
}

TEST(CheckpointAgainst, AnFp8OriginalServes) {
  TinyCheckpoint original;
  original.quantize("layers.*proj", block_fp8);
  original.declare(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  const Outcome run = model.check_against(original);
  expect_pass(run);
  EXPECT_THAT(run.check("checkpoint/rel-l2").reach, HasSubstr("73 of the originals are quantized"));
  model.change(R"(v_proj\.weight_scale$)",
               [](Tensor& scales) { std::ranges::reverse(scales.bytes); });
  expect_only_fault(model.check_against(original), "rel-l2", "weights-differ", "v_proj");
}

TEST(CheckpointAgainst, UnquantizedTensorsAreComparedToo) {
  TinyCheckpoint original;
  TinyCheckpoint model = TinyCheckpoint::nvfp4();
  original.tensors[TinyCheckpoint::layers + "3.self_attn.sinks"] = scalar(1);
  expect_only_fault(model.check_against(original), "rel-l2", "missing-tensor",
                    "3.self_attn.sinks is in the original");

  const auto double_it = [](Tensor& norm) {
    for (size_t i = 1; i < norm.bytes.size(); i += 2) {
      ++norm.bytes[i];
    }
  };
  model.change(R"(2\.input_layernorm)", double_it);
  expect_only_fault(model.check_against({}), "rel-l2", "weights-differ", "2.input_layernorm");
  // In every layer, that is what smoothing does.
  model.change("post_attention_layernorm", double_it);
  EXPECT_EQ(model.check_against({}).exit_code, 3);

  model = TinyCheckpoint::nvfp4();
  model.erase("visual");
  expect_pass(model.check_against({}));
  original = {};
  original.erase(R"(1\.mlp\.experts)");
  EXPECT_EQ(model.check_against(original).exit_code, 3);
}

}  // namespace
}  // namespace quantgate::test

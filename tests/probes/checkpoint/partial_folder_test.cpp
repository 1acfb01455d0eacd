// A fault at a time, planted in a folder that holds one layer's tensors, and passes.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "probes/checkpoint/checks.hpp"
#include "probes/common/inputs.hpp"
#include "runners/kernels/adapter/message.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::string layer = "model.layers.0.";
const std::string up = layer + "mlp.up_proj.";

// One layer in NVFP4, with compressed-tensors' names, and the model that it came from.
struct Model {
  Model() {
    Random random(1, "weights");
    for (const auto& [name, shape] :
         std::map<std::string, TensorShape>{{"self_attn.q_proj", {128, 128}},
                                            {"self_attn.k_proj", {64, 128}},
                                            {"self_attn.v_proj", {64, 128}},
                                            {"mlp.gate_proj", {256, 128}},
                                            {"mlp.up_proj", {256, 128}},
                                            {"mlp.down_proj", {128, 256}}}) {
      const std::vector<float> values = draw(random, element_count(shape), 0.05F);
      Weights weights({{nvfp4}}, shape[0], shape[1]);
      weights.store(quantize(nvfp4, values, global));
      const std::span bytes(weights.bytes);
      original[layer + name + ".weight"] = float_tensor("BF16", shape, values);
      tensors[layer + name + ".weight_packed"] =
          Tensor::of("U8", {shape[0], shape[1] / 2}, bytes.first(weights.scales_offset()));
      tensors[layer + name + ".weight_scale"] =
          Tensor::of("F8_E4M3", {shape[0], shape[1] / 16}, bytes.subspan(weights.scales_offset()));
      tensors[layer + name + ".weight_global_scale"] = scalar(global);
    }
    tensors[layer + "self_attn.k_scale"] = tensors[layer + "self_attn.v_scale"] = scalar(0.04F);
    tensors[layer + "input_layernorm.weight"] = original[layer + "input_layernorm.weight"] =
        norm_of(1);
  }

  static Tensor norm_of(float value) { return float_tensor("F32", {128}, std::vector(128, value)); }

  void write() const {
    for (const auto& [name, held] :
         {std::pair{"model", &tensors}, std::pair{"original", &original}}) {
      fs::create_directories(folder / name);
      write_file_atomically(folder / name + "/model.safetensors", to_safetensors(*held));
    }
    write_file_atomically(file("config.json"), Json(config).dump());
  }

  Outcome check(Arguments flags = {}) const {
    write();
    return check_as_it_is(std::move(flags));
  }

  Outcome check_as_it_is(Arguments flags = {}) const {
    flags.insert(flags.begin(), {"checkpoint", folder / "model"});
    return run_recorded(flags);
  }

  Outcome compare() const { return check({"--against", folder / "original"}); }
  std::string file(const std::string& name) const { return folder / "model/" + name; }
  std::vector<uint8_t>& scales() { return tensors.at(up + "weight_scale").bytes; }

  static constexpr float global = 12000;
  TempFolder folder;
  Tensors tensors;
  Tensors original;
  Json::Object config = Json::parse(R"({"hidden_size": 128, "intermediate_size": 256,
      "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 1,
      "quantization_config": {"quant_method": "compressed-tensors",
        "config_groups": {"all": {"weights": {"strategy": "tensor_group", "group_size": 16}}}}})")
                            .members();
};

TEST(Checkpoint, AHealthyOnePasses) {
  const Model model;
  const Outcome run = model.check({"--kv-dtype", "nvfp4", "--against", model.folder / "original"});
  EXPECT_EQ(run.record.summary(), "12 checks: 8 pass, 4 skipped") << run.out;
  EXPECT_NEAR(run.check("checkpoint/rel-l2").metrics.at("rel_l2"), 0.095, 0.002);
  EXPECT_THAT(run.out,
              testing::ContainsRegex("0\\.09[0-9]+  0\\.09[0-9]+  model.layers.0.mlp.up_proj\n"));
  EXPECT_THAT(run.record.rerun_command(run.record.checks[0]),
              testing::StartsWith("quantgate checkpoint " + model.folder / "model"));
}

TEST(Checkpoint, ReadingScalesAndWeightsShowsItsProgress) {
  const Model model;
  model.write();
  const StoredModel stored(model.file(""));
  const StoredModel original(model.folder / "original");
  Inspected inspected{stored, &original};
  for (const CheckpointCheck& check : {checkpoint_scales(), checkpoint_rel_l2()}) {
    Observations observations;
    Recorder recorder(observations, 1);
    std::vector<double> shares;
    recorder.on_progress = [&](double share) { shares.push_back(share); };
    check.observe(inspected, recorder);
    ASSERT_GE(shares.size(), 6) << check.id;
    EXPECT_TRUE(std::ranges::is_sorted(shares));
    EXPECT_EQ(shares.back(), 1);
  }
}

TEST(Checkpoint, EachDamagedValueFails) {
  struct Damage {
    const char* cause;
    const char* says;
    void (*plant)(Model&);
  };
  for (const Damage& damage : std::vector<Damage>{
           {"nan-scale", "up_proj.weight_scale is NaN or infinite in 1 of 2048 places",
            [](Model& model) { model.scales().back() = 0x7F; }},
           {"negative-scale", "is negative in 1 of",
            [](Model& model) { model.scales()[5] |= 0x80; }},
           {"zero-scale", "is zero in 1 of", [](Model& model) { model.scales()[77] = 0; }},
           {"saturated-scale", "is saturated at 448 in",
            [](Model& model) { std::fill_n(model.scales().begin(), 200, 0x7E); }},
           {"nan-scale", "weight_global_scale is NaN",
            [](Model& model) { model.tensors[up + "weight_global_scale"] = scalar(NAN); }},
           {"zero-scale", "input_global_scale is zero",
            [](Model& model) { model.tensors[up + "input_global_scale"] = scalar(0); }},
           {"absurd-scale", "k_scale is 7e+34",
            [](Model& model) { model.tensors[layer + "self_attn.k_scale"] = scalar(7e34F); }},
           {"absurd-scale", "v_scale is 1e-30",
            [](Model& model) { model.tensors[layer + "self_attn.v_scale"] = scalar(1e-30F); }},
           {"absurd-scale", "stands for values of up to 3.23e+07", [](Model& model) {
              model.tensors[layer + "mlp.down_proj.weight_global_scale"] =
                  scalar(1 / Model::global);
            }}}) {
    Model model;
    damage.plant(model);
    expect_only_fault(model.check(), "scales", damage.cause, damage.says);
  }
}

TEST(Checkpoint, AZeroScaleOverZerosAndEvenlySpreadWeightsAreNoFaults) {
  Model model;
  Random random(1, "even");
  std::vector<float> values(size_t{256} * 128);
  std::ranges::generate(
      values, [&] { return static_cast<float>(2 * random.uniform() - 1) * 2688 / Model::global; });
  std::fill_n(&values[size_t{77} * 16], 16, 0);
  Weights weights({{nvfp4}}, 256, 128);
  weights.store(quantize(nvfp4, values, Model::global));
  std::copy_n(weights.bytes.begin(), weights.scales_offset(),
              model.tensors.at(up + "weight_packed").bytes.begin());
  std::copy_n(&weights.bytes[weights.scales_offset()], model.scales().size(),
              model.scales().begin());
  ASSERT_EQ(model.scales()[77], 0);
  ASSERT_GT(std::ranges::count(model.scales(), 0x7E), 700);
  EXPECT_EQ(model.check().exit_code, 0);
}

TEST(Checkpoint, FusedScalesThatDifferFail) {
  Model model;
  model.tensors[layer + "self_attn.v_proj.weight_global_scale"] = scalar(2 * Model::global);
  expect_only_fault(model.check(), "fused-scales", "fused-scales-differ",
                    "differs by 2x: k_proj 12000, q_proj 12000, v_proj 24000");
}

TEST(Checkpoint, AFolderOfSomeTensorsAloneIsJudgedOnThem) {
  Model model;
  std::erase_if(model.tensors, [](const auto& entry) { return entry.first.ends_with("_packed"); });
  EXPECT_EQ(model.check().record.summary(), "12 checks: 6 pass, 6 skipped");

  // ModelOpt's names, for an expert; and no config.
  const std::string expert = "model.layers.3.mlp.experts.7.";
  model.tensors = {{expert + "w1.weight_scale_2", scalar(1e-4F)},
                   {expert + "w3.weight_scale_2", scalar(1e-4F)}};
  model.config = {};
  EXPECT_EQ(model.check().record.summary(), "12 checks: 3 pass, 9 skipped");
  model.tensors[expert + "w3.weight_scale_2"] = scalar(1.25e-4F);
  model.write();
  fs::remove(model.file("config.json"));
  expect_only_fault(model.check_as_it_is(), "fused-scales", "fused-scales-differ",
                    "differs by 1.25x");

  model.tensors = {};
  EXPECT_EQ(model.check().exit_code, 4);
}

TEST(Checkpoint, KvScalesAreJudgedWhenAQuantizedCacheIsPlanned) {
  Model model;
  model.tensors.erase(layer + "self_attn.v_scale");
  expect_only_fault(model.check({"--kv-dtype", "fp8"}), "kv-scales", "no-kv-scales",
                    "layer 0 has no v_scale");
  model.tensors.erase(layer + "self_attn.k_scale");
  expect_only_fault(model.check({"--kv-dtype", "nvfp4"}), "kv-scales", "no-kv-scales",
                    "has no k_scale or v_scale");
  EXPECT_EQ(model.check().check("checkpoint/kv-scales").verdict, Verdict::skipped);

  // ModelOpt's names; and a draft head's layer and a vision tower's, which need none.
  model.tensors[layer + "self_attn.k_proj.k_scale"] =
      model.tensors[layer + "self_attn.v_proj.v_scale"] = scalar(1);
  model.tensors["model.layers.1.self_attn.k_proj.bias"] =
      model.tensors["vision_tower.layers.0.attn.k_proj.bias"] = scalar(0);
  const Judgement ones = model.check({"--kv-dtype", "fp8"}).check("checkpoint/kv-scales");
  EXPECT_EQ(ones.verdict, Verdict::measured);
  EXPECT_THAT(ones.summary, HasSubstr("all are 1"));
}

TEST(Checkpoint, ShapesThatDisagreeFail) {
  for (const auto& [key, says] : std::map<std::string, std::string>{
           {"hidden_size", "layernorm has 128 rows, and the config's hidden_size is 64"},
           {"intermediate_size", "has 256 columns, and the config's intermediate_size is 64"},
           {"head_dim",
            "k_proj has 64 rows, and the config's num_key_value_heads x head_dim is 128"}}) {
    Model model;
    model.config[key] = 64;
    expect_only_fault(model.check(), "shapes", "wrong-shape", says);
  }
  Model model;
  model.tensors.at(up + "weight_scale").shape = {8, 256};
  expect_only_fault(model.check(), "shapes", "wrong-shape",
                    "scales of [8, 256] for weights of [256, 128]; the config gives [256, 8]");
  model.tensors.erase(up + "weight_scale");
  expect_only_fault(model.check(), "shapes", "missing-tensor",
                    "up_proj has quantized weights and no scales");
}

TEST(Checkpoint, AKindOfScaleThatEveryLayerLacksIsMissing) {
  for (const auto& [ending, says] :
       std::map<std::string, std::string>{{"_scale", "has quantized weights and no scales"},
                                          {"weight_global_scale", "and no global scale"}}) {
    Model model;
    std::erase_if(model.tensors,
                  [&part = ending](const auto& entry) { return entry.first.ends_with(part); });
    expect_only_fault(model.check(), "shapes", "missing-tensor", says);
  }
  Model model;
  model.tensors = {
      {up + "weight", {"F8_E4M3", {256, 128}, std::vector<uint8_t>(size_t{256} * 128, 0x38)}}};
  model.config["quantization_config"] = Json::parse(R"({"quant_method": "fp8"})");
  expect_only_fault(model.check(), "shapes", "missing-tensor", "no scales");
}

TEST(Checkpoint, QuantizedWeightsThatWereNotLookedAtAreNoPass) {
  Model model;
  model.original.erase(up + "weight");
  const Outcome left_out = model.compare();
  EXPECT_EQ(left_out.exit_code, 3);
  EXPECT_THAT(left_out.check("checkpoint/rel-l2").summary, HasSubstr("1 more was not compared"));

  // Only its cache is quantized.
  model.tensors = Model().original;
  model.config["quantization_config"] =
      Json::parse(R"({"quant_method": "compressed-tensors", "kv_cache_scheme": {"num_bits": 8}})");
  EXPECT_EQ(model.check().exit_code, 0);
}

TEST(Checkpoint, KvDtypeTakesEverySpellingAndGetsItsCheck) {
  Model model;
  model.tensors.erase(layer + "self_attn.v_scale");
  for (const auto& [spelling, exit_code] : std::map<std::string, int>{
           {"torch.float8_e4m3fn", 1}, {"FP8-E4M3", 1}, {"q8_0", 0}, {"F16", 0}, {"auto", 0}}) {
    EXPECT_EQ(model.check({"--kv-dtype", spelling, "--only", "*/shards"}).exit_code, exit_code)
        << spelling;
  }
  EXPECT_EQ(run_quantgate({"checkpoint", model.file(""), "--kv-dtype", "fp9"}).exit_code, 2);

  std::ranges::reverse(model.scales());
  EXPECT_EQ(model.check({"--against", model.folder / "original", "--only", "*/shards"}).exit_code,
            1);
}

TEST(Checkpoint, Ue8m0ScalesMustBePowersOfTwo) {
  Model model;
  model.tensors = {
      {up + "weight", {"F8_E4M3", {256, 128}, std::vector<uint8_t>(size_t{256} * 128, 0x38)}},
      {up + "weight_scale_inv", float_tensor("F32", {2, 1}, std::vector{0x1p-9F, 0x1p-8F})}};
  model.config["quantization_config"] =
      Json::parse(R"({"weight_block_size": [128, 128], "scale_fmt": "ue8m0"})");
  EXPECT_EQ(model.check().check("checkpoint/ue8m0").verdict, Verdict::pass);
  model.tensors[up + "weight_scale_inv"] =
      float_tensor("F32", {2, 1}, std::vector{0x1p-9F, 0.003F});
  expect_only_fault(model.check(), "ue8m0", "not-power-of-two", "in 1 of 2 places, such as 0.003");
  model.config["quantization_config"] = Json::parse(R"({"weight_block_size": [128, 128]})");
  EXPECT_EQ(model.check().exit_code, 0);
}

TEST(Checkpoint, SlidingLayersFailOnlyWhereTheirRopeIsKnownToBeLost) {
  Model model;
  model.config["layer_types"] = Json::Array{"sliding_attention", "full_attention"};
  model.config["rope_parameters"] = Json::parse(R"({"full_attention": {"rope_type": "yarn"}})");
  expect_only_fault(model.check(), "sliding-rope", "sliding-rope",
                    "the full layers have their own");

  model.config["rope_parameters"] = Json::parse(R"({"rope_type": "yarn"})");
  const Outcome shared = model.check();
  EXPECT_EQ(shared.exit_code, 0);
  EXPECT_THAT(
      shared.out,
      HasSubstr("MEASURED  checkpoint/sliding-rope: the sliding-window layers have no rope"));

  write_file_atomically(model.folder / "original/config.json",
                        R"({"text_config": {"rope_local_base_freq": 10000}})");
  expect_only_fault(model.compare(), "sliding-rope", "sliding-rope", "the original's do");
  model.config["rope_local_base_freq"] = 10000;
  EXPECT_EQ(model.compare().check("checkpoint/sliding-rope").verdict, Verdict::pass);
}

TEST(Checkpoint, PlausibleScalesInTheWrongPlacesShowAgainstTheOriginal) {
  Model model;
  std::ranges::reverse(model.scales());
  EXPECT_EQ(model.check().exit_code, 0);
  expect_only_fault(model.compare(), "rel-l2", "weights-differ", "up_proj has rel-L2 0.3");

  model.tensors[layer + "input_layernorm.weight"] = Model::norm_of(3);
  EXPECT_EQ(model.compare().exit_code, 3);
  model.original = {{"other.weight", scalar(1)}};
  EXPECT_EQ(model.compare().exit_code, 4);
}

TEST(Checkpoint, MissingShardsAndTensorsFail) {
  Model model;
  model.config.erase("num_hidden_layers");  // with an index, it would claim to be whole
  model.write();
  fs::rename(model.file("model.safetensors"), model.file("model-00001-of-00002.safetensors"));
  expect_only_fault(model.check_as_it_is(), "shards", "missing-shard",
                    "model-00002-of-00002.safetensors is missing");

  const auto index = [&](const std::string& name, const std::string& shard) {
    const Json::Object map{{up + "weight_scale", "model-00001-of-00002.safetensors"},
                           {name, shard}};
    write_file_atomically(model.file("model.safetensors.index.json"),
                          Json(Json::Object{{"weight_map", map}}).dump_indented());
  };
  index("lm_head.weight", "head.safetensors");
  expect_only_fault(model.check_as_it_is(), "shards", "missing-shard",
                    "head.safetensors is missing");
  write_file_atomically(model.file("head.safetensors"),
                        to_safetensors({{"lm_head.bias", scalar(1)}}));
  expect_only_fault(model.check_as_it_is(), "shards", "missing-tensor",
                    "lm_head.weight is in the index, and in no shard");
  index("lm_head.bias", "head.safetensors");
  EXPECT_EQ(model.check_as_it_is().exit_code, 0);
  index("lm_head.bias", "../original/model.safetensors");
  EXPECT_THAT(run_quantgate({"checkpoint", model.file("")}).err,
              HasSubstr("is outside the folder"));
}

std::string with_header(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header +
         std::string(data_bytes, '\0');
}

TEST(Checkpoint, ATruncatedOrLyingHeaderIsExit2WithTheCause) {
  const Model model;
  model.write();
  const std::string whole = read_file(model.file("model.safetensors"));
  const auto entry = [](const char* name, const char* dtype, const char* shape,
                        const char* offsets) {
    return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, dtype,
                       shape, offsets);
  };
  const auto one = [&](const char* dtype, const char* shape, const char* offsets) {
    return with_header("{" + entry("a", dtype, shape, offsets) + "}", 8);
  };
  for (const auto& [content, says] : std::vector<std::pair<std::string, std::string>>{
           {"", "it has only 0 bytes"},
           {whole.substr(0, 100), "bytes of a file of 100, so it is truncated"},
           {whole.substr(0, whole.size() - 1), "so the file is truncated"},
           {whole + "more", "belong to no tensor"},
           {std::string(8, '\xFF') + whole, "the format's limit is 100000000"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {with_header("[1]", 0), "expected a JSON object"},
           {with_header("{\"a\": {", 0), "cut short"},
           {with_header("{\"a\" 1}", 0), "not valid JSON"},
           {with_header("{\"a\": " + repeated("[", 100000), 0), "nested more than 64 deep"},
           {one("F32", "[3]", "[0, 8]"), "F32 [3] is not the 8 bytes"},
           {one("F32", "[4611686018427387906]", "[0, 8]"), "is not the 8 bytes"},
           {one("F32", "[-2]", "[0, 8]"), "negative size"},
           {one("F32", "[2]", "[8, 0]"), "not a start and an end"},
           {one("Q4", "[2]", "[0, 8]"), "there is no dtype 'Q4'"},
           {with_header("{" + entry("a", "F32", "[2]", "[0, 8]") + "," +
                            entry("b", "F32", "[1]", "[4, 8]") + "}",
                        8),
            "two tensors overlap"}}) {
    write_file_atomically(model.file("model.safetensors"), content);
    const Finished run = run_quantgate({"checkpoint", model.file("")});
    EXPECT_EQ(run.exit_code, 2) << says;
    EXPECT_THAT(run.err, testing::AllOf(HasSubstr("model.safetensors"), HasSubstr(says)));
  }
}

TEST(Checkpoint, ConfigsAsPeopleAndPythonSaveThemWork) {
  const Model model;
  model.write();
  write_file_atomically(
      model.file("config.json"),
      "\xEF\xBB\xBF\r\n{\"hidden_size\": 128,\r\n\"time_step_limit\": [0.0, Infinity]}\r\n\r\n");
  EXPECT_THAT(model.check_as_it_is().out, HasSubstr("7 weights fit the config's sizes"));
  write_file_atomically(model.file("config.json"), "{\"hidden_size\": ");
  for (const std::string& folder : {model.file(""), model.folder / "", model.folder / "nowhere"}) {
    EXPECT_EQ(run_quantgate({"checkpoint", folder}).exit_code, 2) << folder;
  }
}

TEST(Checkpoint, TheRevisionComesFromTheHubsCacheOrFromGit) {
  const Model model;
  const std::string commit = repeated("0a", 20);
  EXPECT_EQ(model.check().record.target.at("revision").value, "unknown");
  fs::create_directories(model.file(".git"));
  write_file_atomically(model.file(".git/HEAD"), "ref: refs/heads/main\n");
  write_file_atomically(model.file(".git/packed-refs"),
                        "# pack-refs\n" + commit + " refs/heads/main\n");
  EXPECT_EQ(model.check().record.target.at("revision").value, commit);

  const std::string snapshot = model.folder / "snapshots/" + repeated("b1", 20);
  fs::create_directories(snapshot);
  fs::create_symlink(model.file("model.safetensors"), snapshot + "/model.safetensors");
  EXPECT_EQ(run_recorded({"checkpoint", snapshot}).record.target.at("revision").value,
            repeated("b1", 20));
}

}  // namespace
}  // namespace quantgate::test

// Checkpoints as llm-compressor, Model Optimizer, AutoRound and llama-quantize write them.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/tiny_checkpoint.hpp"
#include "tests/support/tiny_models.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

void run_tool(const Arguments& command, const std::string& home) {
  const Finished run = Process(command, {{"HOME", home},
                                         {"PATH", environment_variable("PATH")},
                                         {"CUDA_VISIBLE_DEVICES", ""},
                                         {"TORCHDYNAMO_DISABLE", "1"},
                                         {"OMP_NUM_THREADS", "1"}})
                           .wait();
  ASSERT_EQ(run.exit_code, 0) << run.err;
}

// They fold scales into the norms, so their weights are no longer the original's.
bool is_smoothed(const std::string& name) {
  return name == "llama-modelopt-awq" || name == "llama-ct-awq";
}

void expect_sound_and_near_its_original(const std::string& folder, const std::string& name) {
  SCOPED_TRACE(name);
  const Outcome alone = run_recorded({"checkpoint", folder + name});
  expect_pass(alone);
  for (const std::string check : {"layers", "schemes", "shapes", "scales", "values"}) {
    EXPECT_EQ(alone.check("checkpoint/" + check).verdict, Verdict::pass) << check;
  }
  const Outcome run =
      run_recorded({"checkpoint", folder + name, "--against", folder + split(name, '-')[0]});
  EXPECT_EQ(run.exit_code, is_smoothed(name) ? 3 : 0) << run.out << run.err;
  if (!is_smoothed(name) && !name.ends_with("gptq")) {
    const auto& metrics = run.check("checkpoint/rel-l2").metrics;
    EXPECT_NEAR(metrics.at("rel_l2") / metrics.at("format_floor"), 1, 0.15);
  }
}

void expect_quantized_moes_to_be_sound(const std::string& folder) {
  for (const std::string type : {"Q4_K_M", "MXFP4_MOE", "IQ4_XS"}) {
    const std::string path = folder + type + ".gguf";
    run_tool({engine_folder() + "/bin/llama-quantize", folder + "granite.gguf", path, type},
             folder);
    for (const char* original : {"granite", "granite.gguf"}) {
      const Outcome run = run_recorded(
          {"checkpoint", path, "--against", folder + original, "--ggml-lib", engine_folder()});
      expect_pass(run);
      EXPECT_EQ(run.check("checkpoint/rel-l2").metrics.at("matrices"), 3 * 32 + 5) << type;
    }
  }
}

// A mean would be that of the few tokens which rounding sends to another expert.
double median_shift(const Json& scores, const std::string& pass) {
  std::vector<double> shifts;
  for (const auto& [sequence, logits] : scores.at("logits").at(pass).members()) {
    std::ranges::transform(logits.numbers(), scores.at("logits").at("plain").at(sequence).numbers(),
                           std::back_inserter(shifts),
                           [](double one, double other) { return std::abs(one - other); });
  }
  return median(shifts);
}

// The same tokens' logits by the original, by the served weights, and by their twins.
void expect_to_be_a_reference(const std::string& folder, const std::string& name) {
  SCOPED_TRACE(name);
  const std::string original = split(name, '-')[0];
  Random random(1, "ids");
  Json::Array sequences;
  while (sequences.size() < 8) {
    std::vector<size_t> ids(72);
    std::ranges::generate(ids, [&] { return 3 + random.below(490); });
    sequences.emplace_back(ids);
  }
  const auto open = [&](const std::string& model) {
    fs::copy(original_model() + "/tokenizer.json", folder + model, fs::copy_options::skip_existing);
    return Scorer(launch_of(folder + model));
  };
  Scorer served = open(name);
  Json::Object formats;
  for (const std::string& format : served.weights().activation_formats()) {
    formats[format] = format;
  }
  const Json::Object twin = {{"activations", formats}};
  const Json scores = score(served, sequences,
                            {pass("plain"), pass("twin", {{"twin", twin}}),
                             pass("fitting", {{"twin", with_default(twin, "fits_scales", true)}})});
  EXPECT_NEAR(median_shift(scores, "twin") / median_shift(scores, "fitting"), 1, 0.4);

  Scorer unquantized = open(original);
  const Json::Array best =
      score(unquantized, sequences, {pass("plain")}).at("candidates").at("0").items();
  const Json::Array own = scores.at("candidates").at("0").items();
  size_t kept = 0;
  for (size_t first = 0; first < best.size(); first += 10) {
    kept += std::ranges::count(std::span(own).subspan(first, 10), best[first]);
  }
  EXPECT_GT(kept, 56) << "of 64 best tokens are among its ten best";
}

TEST(RealCheckpoints, OfEveryProducerAreSoundAndAtTheirFormatsFloors) {
  const TempFolder temporary;
  const std::string folder = temporary / "";
  ASSERT_NO_FATAL_FAILURE(
      run_tool({producers_python(), "-B", source_path("tests/support/make_checkpoints.py"),
                original_model(), original_moe(), folder},
               folder));
  size_t made = 0;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (const std::string name = path.filename();
        name.find('-') != std::string::npos && name != "qwen35-ct-gated-delta") {
      expect_sound_and_near_its_original(folder, name);
      ++made;
    }
  }
  EXPECT_EQ(made, 34);
  expect_quantized_moes_to_be_sound(folder);
  for (const char* name : {"smol-ct-nvfp4", "granite-modelopt-nvfp4", "qwen35-modelopt-mixed",
                           "deepseek-ct-block", "gptoss-ct-nvfp4"}) {
    expect_to_be_a_reference(folder, name);
  }

  // A defect of llm-compressor's: vLLM fuses these two, and it does not know that.
  expect_only_fault(run_recorded({"checkpoint", folder + "qwen35-ct-gated-delta"}), "fused-scales",
                    "fused-scales-differ", "in_proj_qkv");
  const auto kv_scales = [&](const std::string& name) {
    return run_recorded({"checkpoint", folder + name, "--kv-dtype", "fp8"})
        .check("checkpoint/kv-scales")
        .verdict;
  };
  EXPECT_EQ(kv_scales("smol-modelopt-fp8"), Verdict::pass);
  EXPECT_EQ(kv_scales("qwen35-modelopt-mixed"), Verdict::measured);
  EXPECT_EQ(kv_scales("smol-ct-nvfp4"), Verdict::fail);
}

TEST(RealCheckpoints, DownloadsAreSoundAndHaveTheirRevisions) {
  for (const std::string& folder : {original_model(), original_moe()}) {
    const Outcome run = run_recorded({"checkpoint", folder});
    expect_pass(run);
    EXPECT_THAT(run.record.target.at("revision").value, testing::MatchesRegex("[0-9a-f]{40}"));
    EXPECT_EQ(run.check("checkpoint/layers").verdict, Verdict::pass);
    EXPECT_EQ(run.check("checkpoint/scales").summary, "the folder holds no scales");
  }
}

TEST(RealCheckpoints, AGgufFileIsHeldToItsFolderAndItsDamageIsFound) {
  const TempFolder folder;
  const auto with_library = [](Arguments arguments) {
    arguments.insert(arguments.begin(), {"checkpoint", "--ggml-lib", engine_folder()});
    return arguments;
  };
  const Outcome sound = run_recorded(with_library({served_model(), "--against", original_model()}));
  expect_pass(sound);
  EXPECT_EQ(sound.check("checkpoint/rel-l2").metrics.at("matrices"), 211);

  const std::string whole = read_file(served_model());
  const std::string copy = folder / "sha256-blob";
  write_file_atomically(copy, std::string(whole).replace(whole.size() / 2, 68, 68, '\xFF'));
  expect_only_fault(run_recorded(with_library({copy})), "values", "nan-weight",
                    "is NaN or infinite in 64 of");
  for (const auto& [size, says] : std::map<size_t, std::string>{
           {100, "does not take it for GGUF"}, {whole.size() / 2, "it is truncated"}}) {
    write_file_atomically(copy, whole.substr(0, size));
    const Finished refused = run_quantgate(with_library({copy}));
    EXPECT_EQ(refused.exit_code, 2);
    EXPECT_THAT(refused.err, HasSubstr(says));
  }

  const std::string splits = folder / "splits";
  fs::create_directory(splits);
  run_tool({engine_folder() + "/bin/llama-gguf-split", "--split-max-tensors", "100", served_model(),
            splits + "/m"},
           splits);
  EXPECT_EQ(run_recorded(with_library({splits})).check("checkpoint/layers").summary,
            "30 layers are whole");
  fs::remove(splits + "/m-00002-of-00003.gguf");
  expect_only_fault(run_recorded(with_library({splits + "/m-00001-of-00003.gguf"})), "shards",
                    "missing-shard", "m-00002-of-00003.gguf is missing");
}

}  // namespace
}  // namespace quantgate::test

// The reference model's Python, against transformers' own forward and against reference/.

#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "core/causes.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/tiny_models.hpp"

// After the checkpoint's headers, which have enumerators of its constants' names.
#include "runners/reference_model/twin_formats.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

Json twin(const std::string& name, const Json::Object& rounding) {
  return pass(name, {{"twin", rounding}});
}

// Returns the mechanisms that it has.
std::vector<std::string> expect_to_be_transformers(const std::string& model) {
  SCOPED_TRACE(model);
  Scorer scorer(launch_of(model));
  const Json::Array cases = Json::parse(read_file(model + ".json")).items();
  Json::Array passes = {
      pass("plain"), twin("fp8", {{"k", "fp8"}, {"v", "fp8"}}),
      twin("nvfp4", {{"k", "nvfp4"}, {"v", "nvfp4"}}),
      // It ranks as the first pass does, or its last column would be summed in another order.
      with_default(
          twin("skipped", {{"k", "nvfp4"}, {"skipped_layers", Json::Array{"0", "1", "2"}}}),
          "ranks_all", true),
      twin("rotated", {{"rotates", true}, {"interleaves", true}, {"k", "q8_0"}, {"v", "q8_0"}}),
      twin("activations", {{"projections", "nvfp4"}})};
  std::vector<std::string> mechanisms;
  for (const Json& one : scorer.description().at("mechanisms").items()) {
    const Json::Object fault = {
        {"mechanism", one.at("name")}, {"size", one.at("size")}, {"cache", "nvfp4"}};
    mechanisms.push_back(one.at("name").text());
    passes.push_back(pass(mechanisms.back(), {{"fault", fault}}));
    passes.push_back(pass(
        mechanisms.back() + " at 0",
        {{"fault", with_default(Json::Object{{"mechanism", one.at("name")}, {"cache", "nvfp4"}},
                                "size", 0)}}));
    EXPECT_EQ(std::ranges::count(all_causes, one.at("cause").text(), &Cause::name), 1) << one;
  }
  const Json scores = score(scorer, {cases.at(0).at("ids"), cases.at(1).at("ids")}, passes);
  for (size_t i = 0; i < cases.size(); ++i) {
    const std::vector<double> wanted = cases[i].at("gaps").numbers();
    const std::vector<double> seen =
        scores.at("logits").at("plain").at(std::to_string(i)).numbers();
    double worst = 0;
    for (size_t at = 0; at < wanted.size(); ++at) {
      worst = std::max(worst, std::abs(seen.at(at + at / 10) - wanted[at]));
    }
    EXPECT_LT(worst, 1) << "thousandths of a logit";
    EXPECT_EQ(scores.at("candidates").at(std::to_string(i)).items().at(0),
              cases[i].at("tokens").items().at(0));
  }
  EXPECT_GT(apart(scores, "fp8", "plain"), 0.002);
  EXPECT_GT(apart(scores, "nvfp4", "plain"), 1.3 * apart(scores, "fp8", "plain"));
  EXPECT_LT(apart(scores, "rotated", "plain"), apart(scores, "nvfp4", "plain"));
  EXPECT_EQ(apart(scores, "skipped", "plain"), 0);
  EXPECT_GT(apart(scores, "activations", "plain"), 0.05);
  for (const std::string& name : mechanisms) {
    // These need a longer sequence.
    EXPECT_TRUE(name.ends_with("window") || name == "middle-dropped" ||
                apart(scores, name, "plain") > 0)
        << name;
    EXPECT_LT(apart(scores, name + " at 0", "plain"), 0.001) << name;
  }
  return mechanisms;
}

TEST(RealScorer, EachArchitectureGivesTransformersLogitsAndEachFaultMovesThem) {
  const TempFolder folder;
  write_tiny_models(folder / "");
  std::set<std::string> mechanisms;
  size_t models = 0;
  for (const fs::path& path : fs::directory_iterator(folder / "")) {
    if (fs::exists(path / "config.json")) {
      std::ranges::copy(expect_to_be_transformers(path),
                        std::inserter(mechanisms, mechanisms.end()));
      ++models;
    }
  }
  EXPECT_EQ(models, 14);
  EXPECT_EQ(mechanisms.size(), 34);
}

// Normal values of many sizes, exact ties, zeros, and values past any format's range.
std::vector<float> hard_values() {
  Random random(1, "rounding");
  std::vector<float> values;
  for (int group = 0; group < 128; ++group) {
    const float size = std::ldexp(1.0F, group % 40 - 22);
    for (int i = 0; i < 32; ++i) {
      const float tie = i % 16 == 0 ? 6 : static_cast<float>(random.below(49)) / 4 - 6;
      const float value = group % 3 == 0 ? tie : static_cast<float>(random.normal());
      values.push_back(group == 7 ? 0 : value * size);
    }
  }
  return values;
}

TEST(RealScorer, RoundsAsTheReferenceLibraryDoesBitForBit) {
  Scorer scorer(launch_of(served_model()));
  const std::vector<float> values = hard_values();
  for (auto [name, format] : twin_formats()) {
    format.group_size = format.group_size == 0 ? values.size() : format.group_size;
    for (const float global_scale : {1.0F, 0.37F, 52.5F}) {
      const std::vector<float> wanted = dequantize(quantize(format, values, global_scale));
      const Json seen =
          scorer.ask("round", {{"format", name},
                               {"global_scale", static_cast<double>(global_scale)},
                               {"values", std::vector<double>(values.begin(), values.end())}});
      EXPECT_TRUE(seen.at("values").numbers() == std::vector<double>(wanted.begin(), wanted.end()))
          << name << " at " << global_scale;
    }
  }
}

TEST(RealScorer, AGgufFileIsItsOriginalButForItsRounding) {
  Json::Array ids;
  Json::Object logits;
  Json tokens;
  for (const std::string& model : {original_model(), served_model()}) {
    Scorer scorer(launch_of(model));
    const Json::Object answer = {{"prompt",
                                  "The capital of France is Paris, and the capital of Italy is "
                                  "Rome. The capital of Spain is"},
                                 {"prompt_ids", Json::Array()},
                                 {"ids", Json::Array{1}},
                                 {"pieces", Json::Array()}};
    ids.push_back(scorer.ask("identify", {{"answers", Json::Array{answer}}})
                      .at("answers")
                      .items()
                      .at(0)
                      .at("prompt_ids"));
    const Json scores = score(scorer, {ids.back()}, {pass("plain")});
    logits[model] = scores.at("logits").at("plain");
    const Json::Array best = scores.at("candidates").at("0").items();
    EXPECT_EQ(scores.at("spellings")[best.at(best.size() - 10).dump()], Json(" Madrid"));
  }
  EXPECT_EQ(ids[0], ids[1]);
  EXPECT_LT(apart(Json::Object{{"logits", logits}}, original_model(), served_model()), 0.15);
}

std::string refusal_of(const Scorer::Launch& launch) try {
  const Scorer scorer(launch);
  return "";
} catch (const CheckError& error) {
  return error.what();
}

TEST(RealScorer, WhatCannotBeAReferenceIsRefusedByName) {
  const TempFolder folder;
  write_tiny_models(folder / "", {"qwen3"});
  const std::string model = folder / "qwen3";
  const std::string config = read_file(model + "/config.json");
  const auto refusal_with = [&](const std::string& from, const std::string& to) {
    write_file_atomically(model + "/config.json", replace_all(config, from, to));
    return refusal_of(launch_of(model));
  };
  write_file_atomically(model + "/own.py", "open('" + folder / "ran" + "', 'w')");
  EXPECT_THAT(refusal_with(R"("qwen3")", R"("own", "auto_map": {"AutoConfig": "own.Config"})"),
              HasSubstr("own code is never run"));
  EXPECT_FALSE(fs::exists(folder / "ran"));
  EXPECT_THAT(refusal_with(R"("qwen3")", R"("llama")"),
              HasSubstr("_norm, which the reference has no place for"));
  EXPECT_THAT(refusal_with(R"("attention_bias": false)", R"("attention_bias": true)"),
              HasSubstr("q_proj.bias, and"));
  write_file_atomically(model + "/config.json", config);
  EXPECT_THAT(refusal_of({model, "/usr/bin/python3 -S", "cpu"}),
              HasSubstr("has no module torch; give --python"));
  EXPECT_THAT(refusal_of({model, "false", "cpu"}), HasSubstr("exited with code 1"));
  EXPECT_THAT(refusal_of({model, kernels_python(), "abacus"}),
              HasSubstr("another --reference-device"));
}

}  // namespace
}  // namespace quantgate::test

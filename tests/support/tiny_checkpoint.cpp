#include "tests/support/tiny_checkpoint.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "core/files.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "reference/minifloat.hpp"
#include "runners/kernels/adapter/message.hpp"
#include "runners/python_regex.hpp"

namespace quantgate::test {
namespace {

constexpr size_t int_group = 32;

// Codes of `bits` each, end to end in words. at(line, i) gives a line's code i.
Tensor pack(size_t lines, size_t codes, size_t bits, bool lines_are_columns,
            const std::function<uint32_t(size_t, size_t)>& at) {
  const size_t words = (codes * bits + 31) / 32;
  std::vector<uint32_t> packed(lines * words);
  for (size_t line = 0; line < lines; ++line) {
    for (size_t bit = 0; bit < codes * bits; ++bit) {
      packed[lines_are_columns ? bit / 32 * lines + line : line * words + bit / 32] |=
          (at(line, bit / bits) >> bit % bits & 1U) << bit % 32;
    }
  }
  return Tensor::of(
      "I32", lines_are_columns ? TensorShape{words, lines} : TensorShape{lines, words}, packed);
}

struct Integers {
  // `group_of` gives a column's group.
  Integers(Matrix& matrix, size_t bits, const std::function<size_t(size_t)>& group_of)
      : columns(matrix.columns), groups(columns / int_group), scales(matrix.rows * groups) {
    const auto most = static_cast<float>((1U << bits) - 1);
    const auto tile_of = [&](size_t i) { return i / columns * groups + group_of(i % columns); };
    for (size_t i = 0; i < matrix.values.size(); ++i) {
      scales[tile_of(i)] =
          std::max(scales[tile_of(i)], fp16.round(2 * std::abs(matrix.values[i]) / most));
    }
    for (size_t tile = 0; tile < scales.size(); ++tile) {
      zeros.push_back((1U << (bits - 1)) - (tile % 3 == 0 ? 1 : 0));
    }
    for (size_t i = 0; i < matrix.values.size(); ++i) {
      const float scale = scales[tile_of(i)];
      const auto zero = static_cast<float>(zeros[tile_of(i)]);
      const float code = std::clamp(std::round(matrix.values[i] / scale) + zero, 0.F, most);
      codes.push_back(static_cast<uint32_t>(code));
      matrix.values[i] = (code - zero) * scale;
    }
  }

  Tensor scales_by_group() const {
    const size_t rows = scales.size() / groups;
    std::vector<float> turned(scales.size());
    for (size_t i = 0; i < scales.size(); ++i) {
      turned[i % groups * rows + i / groups] = scales[i];
    }
    return float_tensor("F16", {groups, rows}, turned);
  }

  size_t columns;
  size_t groups;
  std::vector<float> scales;
  std::vector<uint32_t> zeros;
  std::vector<uint32_t> codes;
};

size_t in_order(size_t column) {
  return column / int_group;
}

uint8_t fp8_of(float value) {
  return static_cast<uint8_t>(e4m3.encode(value));
}

float largest_of(std::span<const float> values) {
  return std::abs(std::ranges::max(values, {}, [](float x) { return std::abs(x); }));
}

std::map<std::string, TensorShape> shapes_of_layer(bool is_linear) {
  constexpr size_t hidden = TinyCheckpoint::hidden;
  std::map<std::string, TensorShape> shapes = {{"input_layernorm", {hidden}},
                                               {"post_attention_layernorm", {hidden}},
                                               {"mlp.gate", {TinyCheckpoint::experts, hidden}}};
  for (size_t i = 0; i <= TinyCheckpoint::experts; ++i) {
    const std::string expert =
        i == 0 ? "mlp.shared_expert." : fmt::format("mlp.experts.{}.", i - 1);
    shapes.insert({{expert + "gate_proj", {32, hidden}},
                   {expert + "up_proj", {32, hidden}},
                   {expert + "down_proj", {hidden, 32}}});
  }
  if (is_linear) {
    shapes.insert({{"linear_attn.in_proj_qkv", {192, hidden}},
                   {"linear_attn.in_proj_z", {64, hidden}},
                   {"linear_attn.out_proj", {hidden, 64}},
                   {"linear_attn.conv1d", {192, 1, 4}}});
  } else {
    shapes.insert({{"self_attn.q_proj", {128, hidden}},
                   {"self_attn.k_proj", {32, hidden}},
                   {"self_attn.v_proj", {32, hidden}},
                   {"self_attn.o_proj", {hidden, 64}}});
  }
  return shapes;
}

}  // namespace

Tensor scalar(float value) {
  return float_tensor("F32", {1}, std::vector{value});
}

Tensors modelopt_nvfp4(Matrix& matrix) {
  constexpr float global = 0.15F / 2688;
  std::vector<uint8_t> scales;
  std::vector<uint8_t> codes(matrix.values.size() / 2);
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    if (i % 16 == 0) {
      scales.push_back(fp8_of(largest_of(std::span(matrix.values).subspan(i, 16)) / 6 / global));
    }
    const double step = e4m3.decode(scales.back()) * global;
    const uint16_t code = e2m1.encode(matrix.values[i] / step);
    codes[i / 2] |= static_cast<uint8_t>(code << 4 * (i % 2));
    matrix.values[i] = static_cast<float>(e2m1.decode(code) * step);
  }
  return {{".weight", Tensor::of("U8", {matrix.rows, matrix.columns / 2}, codes)},
          {".weight_scale", Tensor::of("F8_E4M3", {matrix.rows, matrix.columns / 16}, scales)},
          {".weight_scale_2", scalar(global)},
          {".input_scale", scalar(9.5F / 2688)}};
}

Tensors block_fp8(Matrix& matrix) {
  const TensorShape grid = {(matrix.rows + 127) / 128, (matrix.columns + 127) / 128};
  std::vector<float> scales(element_count(grid));
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] = largest_of(matrix.values) / 448 * (1 + static_cast<float>(i));
  }
  std::vector<uint8_t> codes;
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    const float scale = scales[i / matrix.columns / 128 * grid[1] + i % matrix.columns / 128];
    codes.push_back(fp8_of(matrix.values[i] / scale));
    matrix.values[i] = static_cast<float>(e4m3.decode(codes.back())) * scale;
  }
  return {{".weight", Tensor::of("F8_E4M3", {matrix.rows, matrix.columns}, codes)},
          {".weight_scale_inv", float_tensor("F32", grid, scales)}};
}

Tensors packed_int4(Matrix& matrix) {
  const Integers all(matrix, 4, in_order);
  return {{".weight_packed",
           pack(matrix.rows, all.columns, 4, false,
                [&](size_t row, size_t i) { return all.codes[row * all.columns + i]; })},
          {".weight_zero_point",
           pack(all.groups, matrix.rows, 4, true,
                [&](size_t group, size_t row) { return all.zeros[row * all.groups + group]; })},
          {".weight_scale", float_tensor("F16", {matrix.rows, all.groups}, all.scales)},
          {".weight_shape", Tensor::of("I64", {2}, TensorShape{matrix.rows, all.columns})}};
}

Tensors awq_int4(Matrix& matrix) {
  const Integers all(matrix, 4, in_order);
  const auto row_at = [](size_t i) { return i / 8 * 8 + i % 4 * 2 + i % 8 / 4; };
  return {{".qweight", pack(all.columns, matrix.rows, 4, false,
                            [&](size_t column, size_t i) {
                              return all.codes[row_at(i) * all.columns + column];
                            })},
          {".qzeros",
           pack(all.groups, matrix.rows, 4, false,
                [&](size_t group, size_t i) { return all.zeros[row_at(i) * all.groups + group]; })},
          {".scales", all.scales_by_group()}};
}

Quantizer gptq_in_any_order(size_t bits) {
  return [bits](Matrix& matrix) -> Tensors {
    std::vector<int32_t> index(matrix.columns);
    for (size_t i = 0; i < index.size(); ++i) {
      index[i] = static_cast<int32_t>(i % (matrix.columns / int_group));
    }
    const Integers all(matrix, bits, [&](size_t column) { return index[column]; });
    return {
        {".qweight", pack(matrix.rows, all.columns, bits, true,
                          [&](size_t row, size_t i) { return all.codes[row * all.columns + i]; })},
        {".qzeros",
         pack(all.groups, matrix.rows, bits, false,
              [&](size_t group, size_t row) { return all.zeros[row * all.groups + group] - 1; })},
        {".scales", all.scales_by_group()},
        {".g_idx", Tensor::of("I32", {index.size()}, index)}};
  };
}

TinyCheckpoint::TinyCheckpoint()
    : text_config(Json::parse(R"({"model_type": "qwen3_5_moe_text", "hidden_size": 128,
        "num_hidden_layers": 4, "vocab_size": 64, "tie_word_embeddings": false,
        "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "attn_output_gate": true,
        "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"],
        "linear_num_key_heads": 2, "linear_key_head_dim": 32, "linear_num_value_heads": 2,
        "linear_value_head_dim": 32, "num_experts": 4, "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 32})")
                      .members()) {
  std::map<std::string, TensorShape> shapes = {{"model.language_model.embed_tokens", {64, hidden}},
                                               {"model.language_model.norm", {hidden}},
                                               {"model.visual.blocks.0.attn.qkv", {96, 32}},
                                               {"lm_head", {64, hidden}}};
  for (size_t layer = 0; layer < 4; ++layer) {
    for (const auto& [name, shape] : shapes_of_layer(layer < 3)) {
      shapes[fmt::format("{}{}.{}", layers, layer, name)] = shape;
    }
  }
  for (const auto& [name, shape] : shapes) {
    Random random(1, name);
    std::vector<float> values(element_count(shape));
    std::ranges::generate(values, [&, mean = shape.size() == 1 ? 1 : 0] {
      return round_to_bf16(static_cast<float>(mean + 0.02 * random.normal()));
    });
    tensors[name + ".weight"] = float_tensor("BF16", shape, values);
    if (shape.size() == 2) {
      matrices[name] = {shape[0], shape[1], values};
    }
  }
}

void TinyCheckpoint::quantize(const std::string& pattern, const Quantizer& quantizer) {
  const Pattern wanted(pattern);
  for (auto& [module, matrix] : matrices) {
    if (wanted.is_in(module)) {
      tensors.erase(module + ".weight");
      for (auto& [suffix, tensor] : quantizer(matrix)) {
        tensors[module + suffix] = std::move(tensor);
      }
    }
  }
}

void TinyCheckpoint::declare(const std::string& config) {
  quantization_config = Json::parse(config);
}

TinyCheckpoint TinyCheckpoint::nvfp4() {
  TinyCheckpoint model;
  model.quantize(R"(\.experts\.|attn\..*proj)", modelopt_nvfp4);
  model.declare(R"({"quant_method": "modelopt", "quant_algo": "NVFP4",
                    "ignore": ["lm_head", "model.visual*", "*shared_expert*"]})");
  return model;
}

void TinyCheckpoint::stack_experts() {
  for (size_t layer = 0; layer < 4; ++layer) {
    const std::string all = fmt::format("{}{}.mlp.experts.", layers, layer);
    Tensor& gate_up = tensors[all + "gate_up_proj"] = {"BF16", {experts, 64, hidden}};
    Tensor& down = tensors[all + "down_proj"] = {"BF16", {experts, hidden, 32}};
    for (size_t expert = 0; expert < experts; ++expert) {
      for (const std::string part : {"gate", "up", "down"}) {
        const auto one = tensors.extract(fmt::format("{}{}.{}_proj.weight", all, expert, part));
        std::ranges::copy(one.mapped().bytes,
                          std::back_inserter((part == "down" ? down : gate_up).bytes));
      }
    }
  }
}

void TinyCheckpoint::erase(const std::string& pattern) {
  const Pattern wanted(pattern);
  EXPECT_GT(std::erase_if(tensors, [&](auto& tensor) { return wanted.is_in(tensor.first); }), 0)
      << pattern;
}

void TinyCheckpoint::change(const std::string& pattern,
                            const std::function<void(Tensor&)>& change) {
  const Pattern wanted(pattern);
  size_t changed = 0;
  for (auto& [name, tensor] : tensors) {
    if (wanted.is_in(name)) {
      change(tensor);
      ++changed;
    }
  }
  EXPECT_GT(changed, 0) << pattern;
}

std::string TinyCheckpoint::write(const std::string& folder) const {
  std::filesystem::create_directories(folder);
  write_file_atomically(folder + "/model.safetensors", to_safetensors(tensors));
  write_file_atomically(
      folder + "/config.json",
      Json(Json::Object{{"text_config", text_config}, {"quantization_config", quantization_config}})
          .dump());
  for (const auto& [name, text] : other_files) {
    write_file_atomically(fmt::format("{}/{}", folder, name), text);
  }
  return folder;
}

Outcome TinyCheckpoint::check(Arguments flags) const {
  const TempFolder folder;
  flags.insert(flags.begin(), {"checkpoint", write(folder / "model")});
  return run_recorded(flags);
}

Outcome TinyCheckpoint::check_against(const TinyCheckpoint& original) const {
  const TempFolder folder;
  return check({"--against", original.write(folder / "original")});
}

void expect_pass(const Outcome& run) {
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
}

void expect_only_fault(const Outcome& run, const std::string& check, const std::string& cause,
                       const std::string& says) {
  for (const CheckRow& row : run.record.checks) {
    EXPECT_EQ(row.judgement.verdict == Verdict::fail, row.id == "checkpoint/" + check)
        << says << run.out;
  }
  const Judgement& judgement = run.check("checkpoint/" + check);
  EXPECT_EQ(to_json(judgement.evidence)["cause"], Json(cause)) << says;
  EXPECT_THAT(judgement.summary, testing::HasSubstr(says));
}

}  // namespace quantgate::test

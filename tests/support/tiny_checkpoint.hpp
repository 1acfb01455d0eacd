#pragma once

#include <functional>

#include "core/safetensors.hpp"
#include "tests/support/product.hpp"

// A whole hybrid MoE of four layers, laid out as Qwen3.5 is, and quantizers for it that share no
// code with the reader.
namespace quantgate::test {

struct Matrix {
  size_t rows = 0;
  size_t columns = 0;
  std::vector<float> values;
};

// Gives a module's tensors by their suffixes, and leaves in the matrix what they stand for.
using Quantizer = std::function<Tensors(Matrix&)>;

Tensors modelopt_nvfp4(Matrix& matrix);
Tensors block_fp8(Matrix& matrix);
Tensors packed_int4(Matrix& matrix);  // compressed-tensors', with zero points
Tensors awq_int4(Matrix& matrix);
Quantizer gptq_in_any_order(size_t bits);

Tensor scalar(float value);

struct TinyCheckpoint {
  static constexpr size_t hidden = 128;
  static constexpr size_t experts = 4;
  static inline const std::string layers = "model.language_model.layers.";

  TinyCheckpoint();  // in BF16

  // Of the matrices whose names match. Patterns here are regular expressions.
  void quantize(const std::string& pattern, const Quantizer& quantizer);
  void declare(const std::string& quantization_config);

  // As NVIDIA publishes it: routed experts and attention in NVFP4, with input scales.
  static TinyCheckpoint nvfp4();

  // As transformers holds them: experts.gate_up_proj and experts.down_proj.
  void stack_experts();

  void erase(const std::string& pattern);
  void change(const std::string& pattern, const std::function<void(Tensor&)>& change);

  std::string write(const std::string& folder) const;
  Outcome check(Arguments flags = {}) const;
  Outcome check_against(const TinyCheckpoint& original) const;

  Json::Object text_config;
  Json quantization_config;
  std::map<std::string, std::string> other_files;
  Tensors tensors;
  std::map<std::string, Matrix> matrices;  // by module: what its tensors stand for
};

void expect_pass(const Outcome& run);

// No other check fails.
void expect_only_fault(const Outcome& run, const std::string& check, const std::string& cause,
                       const std::string& says);

}  // namespace quantgate::test

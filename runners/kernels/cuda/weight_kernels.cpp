#include <array>
#include <cmath>

#include "reference/scale_layout.hpp"
#include "runners/kernels/cuda/kernels.hpp"
#include "runners/kernels/cuda/weight_bodies.hpp"

namespace quantgate::cuda {
namespace {

// One of cuBLAS's ways to scale a product, and the GPUs that its manual gives for it.
struct Recipe {
  const char* format;
  const char* name;
  Scaling scaling;
  cudaDataType type;
  cublasLtMatmulMatrixScale_t weight_mode;
  cublasLtMatmulMatrixScale_t x_mode;
  size_t group_values;  // 0 is the whole row
  size_t column_multiple;
  int least_sm;
  int most_sm;
  const char* layout;
  const char* activations;
};

constexpr auto by_scalar = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
constexpr auto by_row = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
constexpr auto by_16 = CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
constexpr auto by_32 = CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
constexpr auto by_128 = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
constexpr auto by_block = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
constexpr int any_sm = INT32_MAX;

constexpr std::array<Recipe, 6> recipes = {{
    {"bf16", "cublas", Scaling::none, CUDA_R_16BF, by_scalar, by_scalar, 0, 16, 80, any_sm, "{}",
     "null"},
    {"fp8", "scalar", Scaling::scalar, CUDA_R_8F_E4M3, by_scalar, by_scalar, 0, 16, 89, any_sm,
     "{}", R"({"format": "fp8"})"},
    {"fp8", "vector", Scaling::vector, CUDA_R_8F_E4M3, by_row, by_row, 0, 16, 90, 90,
     R"({"global_scope": "channel"})",
     R"({"format": "fp8", "scale_rule": "fp32", "group_size": 0})"},
    {"fp8-block", "block", Scaling::block_128, CUDA_R_8F_E4M3, by_block, by_128, 128, 128, 90, 90,
     "{}", R"({"format": "fp8", "scale_rule": "fp32", "group_size": 128})"},
    {"mxfp8", "block", Scaling::mxfp8, CUDA_R_8F_E4M3, by_32, by_32, 32, 32, 100, any_sm,
     R"({"tiling": "128x4"})", R"({"format": "mxfp8"})"},
    {"nvfp4", "block", Scaling::nvfp4, CUDA_R_4F_E2M1, by_16, by_16, 16, 32, 100, any_sm,
     R"({"tiling": "128x4"})", R"({"format": "nvfp4"})"},
}};

class Products {
 public:
  Products(Device& device, const Blas& blas, const Recipe& recipe)
      : device_(device), blas_(blas), recipe_(recipe) {}

  Tensors gemm(const Message& request) const {
    const size_t tokens = request.size("tokens");
    const size_t rows = request.size("rows");
    const size_t columns = request.size("columns");
    const bool given = request.has("out");
    const Buffer out =
        given ? device_.upload(request.tensor("out").bytes) : output_for(tokens, rows);
    blas_.multiply(activations(device_.upload(request.tensor("x").bytes), tokens, columns,
                               request.number("input_scale")),
                   weights(request, "weights", rows, columns, 0, 1), columns, out);
    Tensor result{"BF16", given ? request.tensor("out").shape : TensorShape{tokens, rows},
                  device_.read(out)};
    result.bytes.resize(element_count(result.shape) * sizeof(Bf16));
    return {{"out", result}};
  }

  Tensors moe(const Message& request) const {
    const size_t values = request.size("tokens") * request.size("hidden");
    const Buffer x = device_.upload(request.tensor("x").bytes);
    const Buffer sums = device_.zeros(values * sizeof(float));
    for (size_t expert = 0; expert < request.size("experts"); ++expert) {
      add_expert(request, expert, x, sums);
    }
    Tensor result = request.tensor("out");
    const Buffer out = device_.upload(result.bytes);
    device_.run(RoundToBf16{sums.as<float>(), out.as<Bf16>()}, values);
    result.bytes = device_.read(out);
    return {{"out", result}};
  }

 private:
  void add_expert(const Message& request, size_t expert, const Buffer& x,
                  const Buffer& sums) const {
    const auto ids = request.tensor("topk_ids").as<uint32_t>();
    const auto all_shares = request.tensor("topk_weights").as<float>();
    std::vector<int32_t> own_tokens;
    std::vector<float> own_shares;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == expert) {
        own_tokens.push_back(static_cast<int32_t>(i / request.size("top_k")));
        own_shares.push_back(all_shares[i]);
      }
    }
    const size_t count = own_tokens.size();
    if (count == 0) {
      return;
    }
    const size_t hidden = request.size("hidden");
    const size_t inner = request.size("inner");
    const auto project = [&](const Buffer& input, const char* scale, const char* name, size_t rows,
                             size_t columns) {
      Buffer out = output_for(count, rows);
      blas_.multiply(activations(input, count, columns, request.number(scale)),
                     weights(request, name, rows, columns, expert, request.size("experts")),
                     columns, out);
      return out;
    };
    const Buffer tokens = device_.upload(own_tokens);
    const Buffer shares = device_.upload(own_shares);
    const Buffer gathered = output_for(count, hidden);
    device_.run(GatherRows{x.as<Bf16>(), tokens.as<int32_t>(), gathered.as<Bf16>(), hidden},
                count * hidden);
    const Buffer gate_up = project(gathered, "input_scale", "gate_up", 2 * inner, hidden);
    const Buffer activated = output_for(count, inner);
    const Message swiglu{request.field("swiglu").members()};
    device_.run(ApplySwiGlu{gate_up.as<Bf16>(), activated.as<Bf16>(), inner, swiglu.number("alpha"),
                            swiglu.number("beta"),
                            swiglu.number("limit") == 0 ? INFINITY : swiglu.number("limit")},
                count * inner);
    const Buffer down = project(activated, "inner_scale", "down", hidden, inner);
    device_.run(AddExpert{down.as<Bf16>(), tokens.as<int32_t>(), shares.as<float>(),
                          sums.as<float>(), hidden},
                count * hidden);
  }

  // Block scales need the tokens in fours.
  size_t padded(size_t tokens) const {
    return recipe_.scaling == Scaling::block_128 ? round_up(tokens, 4) : tokens;
  }

  Buffer output_for(size_t tokens, size_t rows) const {
    return device_.zeros(padded(tokens) * rows * sizeof(Bf16));
  }

  Operand activations(const Buffer& x, size_t tokens, size_t columns, float global) const {
    if (recipe_.scaling == Scaling::none) {
      return {x, tokens};
    }
    const size_t group_values = recipe_.group_values == 0 ? columns : recipe_.group_values;
    const size_t groups = columns / group_values;
    // Room for padded tiles of bytes, or for floats.
    Operand operand{device_.zeros(padded(tokens) * columns),
                    padded(tokens),
                    recipe_.type,
                    device_.zeros(round_up(tokens, 128) * groups * sizeof(float)),
                    recipe_.x_mode,
                    recipe_.scaling == Scaling::nvfp4 ? global : 1};
    device_.run(QuantizeGroup{x.as<Bf16>(), operand.elements.as(), operand.scales.as(),
                              recipe_.scaling, group_values, groups, operand.rows, global},
                tokens * groups);
    return operand;
  }

  // The `index`th of `count` stacked matrices, in allocations of its own for cuBLAS's alignment.
  Operand weights(const Message& request, const std::string& name, size_t rows, size_t columns,
                  size_t index, size_t count) const {
    const auto own = [&](const char* part) {
      const std::span bytes(request.tensor(name + part).bytes);
      return bytes.subspan(index * (bytes.size() / count), bytes.size() / count);
    };
    Operand operand{device_.upload(own(".elements")), rows, recipe_.type, {}, recipe_.weight_mode};
    const std::vector<float> global = request.has(name + ".global")
                                          ? Tensor::of("F32", {}, own(".global")).as<float>()
                                          : std::vector<float>{1};
    if (request.has(name + ".scales")) {
      operand.scales = device_.upload(own(".scales"));
      operand.global = global[0];
    } else if (recipe_.scaling == Scaling::block_128) {
      const size_t width = columns / 128;
      std::vector<float> in_fours(global.size() / width * round_up(width, 4));
      for (size_t i = 0; i < global.size(); ++i) {
        in_fours[i / width * round_up(width, 4) + i % width] = global[i];
      }
      operand.scales = device_.upload(in_fours);
    } else {
      operand.scales = device_.upload(global);
    }
    return operand;
  }

  Device& device_;
  const Blas& blas_;
  const Recipe& recipe_;
};

}  // namespace

std::vector<Kernel> weight_kernels(Device& device, const Blas& blas) {
  std::vector<Kernel> kernels;
  for (const Recipe& recipe : recipes) {
    const auto declared = [&](const char* operation, Json::Object own) {
      own.merge(
          declare(device, operation, recipe.format, recipe.name, recipe.least_sm, recipe.most_sm));
      const char* entry = recipe.scaling == Scaling::none ? "cublasGemmEx" : "cublasLtMatmul";
      own.insert({{"entry", device.on_host() ? "a stand-in for cuBLAS" : entry},
                  {"layout", Json::parse(recipe.layout)},
                  {"activations", Json::parse(recipe.activations)}});
      return own;
    };
    const Products products(device, blas, recipe);
    const Json whole = Json::Object{{"multiple_of", recipe.column_multiple}};
    kernels.push_back(
        {declared("gemm", {{"shapes", Json::Object{{"rows", Json::Object{{"multiple_of", 8}}},
                                                   {"columns", whole}}},
                           {"takes_output", recipe.scaling != Scaling::block_128}}),
         [products](const Message& request) { return products.gemm(request); }});
    kernels.push_back(
        {declared("moe", {{"shapes", Json::Object{{"hidden", whole}, {"inner", whole}}},
                          {"features", std::vector<std::string>{"swiglu_options"}},
                          {"takes_output", true}}),
         [products](const Message& request) { return products.moe(request); }});
  }
  return kernels;
}

}  // namespace quantgate::cuda

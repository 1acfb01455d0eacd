// The other half of libcache_shim.so: 4-bit activations, and faults outside the cache.
//
//   KERNEL_SHIM_ACTIVATIONS   plain (default) or nvfp4
//   KERNEL_SHIM_FAULT         none (default), or one of `fault_names`

#include <dlfcn.h>

#include <barrier>
#include <bit>
#include <vector>

#include "bench/shim.hpp"

using namespace shim;

namespace {

enum class Fault {
  none,
  lost_block,     // the down projection leaves out its last 64 inputs
  gate_scale,     // the gate projection is 1.2 times too large, in layers 8 to 15
  down_scale,     // the down projection is 0.8 of itself, in odd layers
  softmax_scale,  // it is that of a head of half the size, from layer 15 on
  window,         // a query sees 200 keys

};
constexpr std::array<std::string_view, 6> fault_names = {
    "none", "lost-block", "gate-scale", "down-scale", "softmax-scale", "window"};
const auto fault = chosen<Fault>("KERNEL_SHIM_FAULT", fault_names);

constexpr std::array<std::string_view, 2> activation_names = {"plain", "nvfp4"};
const bool has_fp4_activations = chosen<int>("KERNEL_SHIM_ACTIVATIONS", activation_names) == 1;

using Kernel = void (*)(const ComputeParams*, GgmlTensor*);

Kernel original(const char* name) {
  return reinterpret_cast<Kernel>(dlsym(RTLD_NEXT, name));
}

// Thread 0 does it, and the others wait.
template <class Work>
void once(const ComputeParams& params, Work work) {
  static std::barrier<> all(params.threads);
  all.arrive_and_wait();
  if (params.thread == 0) {
    work();
  }
  all.arrive_and_wait();
}

std::span<float> floats_of(const GgmlTensor& tensor) {
  return {reinterpret_cast<float*>(tensor.data),
          tensor.strides[3] * tensor.sizes[3] / sizeof(float)};
}

// With a global scale of 1.
void round_to_nvfp4(std::span<float> values) {
  for (size_t start = 0; start < values.size(); start += 16) {
    const std::span<float> group = values.subspan(start, 16);
    const float extreme = std::ranges::max(group, {}, [](float x) { return std::abs(x); });
    const float scale = e4m3.round(std::abs(extreme) / e2m1.largest);
    for (float& x : group) {
      x = scale > 0 ? e2m1.round(x / scale) * scale : 0;
    }
  }
}

void multiply(Kernel kernel, const ComputeParams* params, GgmlTensor* product) {
  const std::string_view weight = product->sources[0]->name.data();
  const bool is_a_projection =
      weight.starts_with("blk.") && weight.find("gate_inp") == std::string_view::npos;
  if (!is_a_projection || (fault == Fault::none && !has_fp4_activations)) {
    return kernel(params, product);
  }
  const long layer = std::strtol(&weight[4], nullptr, 10);
  const bool is_down = weight.find("ffn_down") != std::string_view::npos;
  const GgmlTensor& input = *product->sources[1];
  static std::vector<float> kept;  // the router and other projections read the input too
  once(*params, [&] {
    kept.assign(floats_of(input).begin(), floats_of(input).end());
    if (has_fp4_activations) {
      round_to_nvfp4(floats_of(input));
    }
    for (size_t end = input.sizes[0]; fault == Fault::lost_block && is_down && end <= kept.size();
         end += input.sizes[0]) {
      std::ranges::fill(floats_of(input).subspan(end - 64, 64), 0);
    }
  });
  kernel(params, product);
  float gain = fault == Fault::down_scale && is_down && layer % 2 == 1 ? 0.8F : 1;
  if (fault == Fault::gate_scale && weight.find("ffn_gate") != std::string_view::npos &&
      layer / 8 == 1) {
    gain = 1.2F;
  }
  once(*params, [&] {
    std::ranges::copy(kept, floats_of(input).begin());
    std::ranges::for_each(floats_of(*product), [&](float& y) { y *= gain; });
  });
}

// Every layer shares the mask, so the first changes it. It is F16.
void narrow_the_mask(const GgmlTensor& mask, int64_t queries) {
  constexpr uint16_t minus_infinity = 0xFC00;
  for (int64_t row = 0; row < queries * mask.sizes[3]; ++row) {
    const std::span keys(reinterpret_cast<uint16_t*>(mask.data + row / queries * mask.strides[3] +
                                                     row % queries * mask.strides[1]),
                         mask.sizes[0]);
    int64_t seen = 0;
    for (size_t key = keys.size(); key-- > 0;) {
      seen += keys[key] == minus_infinity ? 0 : 1;
      if (seen > 200) {
        keys[key] = minus_infinity;
      }
    }
  }
}

}  // namespace

extern "C" void ggml_compute_forward_mul_mat(const ComputeParams* params, GgmlTensor* product) {
  static const Kernel kernel = original("ggml_compute_forward_mul_mat");
  multiply(kernel, params, product);
}

extern "C" void ggml_compute_forward_flash_attn_ext(const ComputeParams* params,
                                                    GgmlTensor* output) {
  static const Kernel kernel = original("ggml_compute_forward_flash_attn_ext");
  const std::string_view name = output->name.data();
  const long layer = std::strtol(&name[name.rfind('-') + 1], nullptr, 10);
  if (fault == Fault::window && layer == 0) {
    once(*params, [&] { narrow_the_mask(*output->sources[3], output->sources[0]->sizes[1]); });
  }
  GgmlTensor changed = *output;
  if (fault == Fault::softmax_scale && layer >= 15) {
    int32_t& scale = changed.operation_params[0];
    scale = std::bit_cast<int32_t>(std::bit_cast<float>(scale) * std::sqrt(2.0F));
  }
  kernel(params, &changed);
}

#include "core/dtypes.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr bool scaled = true;
constexpr bool by_layer = true;

constexpr auto dtypes = std::to_array<Dtype>({
    {"f32", "fp32 float32 float", 32, "f32"},
    {"f16", "fp16 float16 half", 16, "f16"},
    {"bf16", "bfloat16", 16, "bf16"},

    // ROCm's FNUZ types have another bias and the same mantissa.
    {"fp8", "fp8_e4m3 fp8_e4m3fn float8_e4m3fn e4m3 fp8_e4m3fnuz float8_e4m3fnuz", 8, "fp8",
     scaled},
    {"fp8_e5m2", "float8_e5m2 e5m2 float8_e5m2fnuz", 8, "fp8-e5m2"},
    {"fp8_inc", "", 8, "fp8"},
    {"fp8_ds_mla", "", 8, "fp8"},
    {"fp8_per_token_head", "", 8, "fp8"},
    {"mxfp8", "", 8, "mxfp8"},
    {"int8", "", 8},
    {"int8_per_token_head", "", 8},

    {"nvfp4", "", 4, "nvfp4", scaled},
    {"nvfp4_4over6", "", 4, "nvfp4-4over6", scaled},
    {"nvfp4_swa_fp8", "", 4, "nvfp4", scaled, by_layer},
    {"nvfp4_4over6_swa_fp8", "", 4, "nvfp4-4over6", scaled, by_layer},
    {"nvfp4_ds_mla", "", 4, "nvfp4"},
    {"fp4_e4m3_block16", "", 4, "nvfp4"},
    {"fp4_mx_block16", "fp4_e2m1", 4, "mxfp4-block16"},
    {"mxfp4", "", 4, "mxfp4"},
    {"mxfp4_mla", "", 4, "mxfp4"},
    {"float4_e2m1fn_x2", "", 4},  // a pool's type, which does not tell how it is scaled
    {"int4_per_token_head", "", 4},
    {"turboquant_k8v4", "", 4},
    {"turboquant_4bit_nc", "", 4},
    {"turboquant_k3v4_nc", "", 3},
    {"turboquant_3bit_nc", "", 3},
    {"octave_k3v4", "", 3},
    {"octave_k3v3", "", 3},
    {"octave_k3v3_compact", "", 3},
    {"ultraquant_4bit", "", 4},

    {"q8_0", "", 8, "q8_0"},
    {"q5_1", "", 5},
    {"q5_0", "", 5},
    {"q4_1", "", 4},
    {"q4_0", "", 4, "q4_0"},
    {"iq4_nl", "", 4},
});

std::vector<std::string> spellings_of(const Dtype& dtype) {
  std::vector<std::string> names = split(dtype.spellings, ' ');
  std::erase(names, "");
  names.emplace(names.begin(), dtype.name);
  return names;
}

}  // namespace

std::span<const Dtype> all_dtypes() {
  return dtypes;
}

const Dtype* find_dtype(std::string_view spelling) {
  const std::string plain =
      replace_all(replace_all(lower_case(trim(spelling)), "torch.", ""), "-", "_");
  const auto* found = std::ranges::find_if(dtypes, [&](const Dtype& dtype) {
    return std::ranges::count(spellings_of(dtype), plain) > 0;
  });
  return found == dtypes.end() ? nullptr : found;
}

std::vector<std::string> dtype_spellings() {
  std::vector<std::string> all;
  for (const Dtype& dtype : dtypes) {
    std::ranges::move(spellings_of(dtype), std::back_inserter(all));
  }
  return all;
}

}  // namespace quantgate

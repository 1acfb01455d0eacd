#include "runners/kernels/emulated/backend.hpp"
#include "core/flag_table.hpp"

#include <algorithm>

namespace quantgate {
namespace {

class EmulatedBackend : public KernelBackend {
 public:
  explicit EmulatedBackend(Emulation emulation) : emulation_(std::move(emulation)) {}

  Settings describe() const override {
    return {{"backend", {"emulated", "--backend"}},
            {"emulation", {emulation_.name, "--emulation"}}};
  }

  CacheFormat writer(std::string_view format) override {
    const Encoding encoding = encoding_of(format, GlobalScope::tensor, GlobalScope::head);
    return {encoding, emulation_.order, emulation_.v_scales_swizzled && format == nvfp4.name};
  }

  bool writes_far_pages(std::string_view /*format*/) override { return true; }

  ReaderConventions reader(std::string_view format) override {
    ReaderConventions conventions{{.ignores_nan_padding = true}, writer(format)};
    conventions.takes_far_pages = true;
    return conventions;
  }

  GemmConventions gemm(std::string_view format) override {
    const Encoding encoding = encoding_of(format, GlobalScope::projection, GlobalScope::channel);
    ActivationFormat activations;
    if (!emulation_.weight_only && encoding.block.has_scales()) {
      activations.block = encoding.block;
    } else if (!emulation_.weight_only && encoding.block.element == Element::fp8_e4m3) {
      activations.block = {plain_fp8.name, format == fp8_block.name ? 128U : 0U, Element::fp8_e4m3,
                           ScaleRule::exact_fp32};
    }
    return {{activations, true}, {encoding, emulation_.tiling}};
  }

  QuantizerConventions quantizer(std::string_view format) override {
    return {{encoding_of(format, GlobalScope::tensor, GlobalScope::channel), emulation_.tiling},
            emulation_.fine_fp8_scales};
  }

  MoeConventions moe(std::string_view format) override {
    return {gemm(format), emulation_.up_first};
  }

  GemmConventions grouped_gemm(std::string_view format) override { return gemm(format); }
  ReaderConventions latent_reader(std::string_view format) override { return reader(format); }
  Conventions delta(std::string_view /*format*/) override { return {}; }

  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    return emulate(call, emulation_.arithmetic);
  }
  void attend(const PagedAttention& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    attend(call.replayed, output);
  }
  Weights quantize_matrix(const Quantization& call) override {
    Weights weights = call.weights;
    if (emulation_.fine_fp8_scales && !weights.global.values.empty()) {
      fit(weights.global, weights.format.encoding.block, call.x, weights.columns);
    }
    std::ranges::fill(weights.bytes, 0);
    weights.store(quantize_rows(weights.format.encoding.block, call.x, weights.columns,
                                weights.global, emulation_.arithmetic));
    return weights;
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }
  void mix(const Moe& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }
  void attend_latent(const LatentAttention& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }
  void recur(const DeltaRule& call, std::span<float> output) override {
    emulate(call, emulation_.arithmetic, output);
  }

 private:
  Encoding encoding_of(std::string_view name, GlobalScope coarse, GlobalScope fine) const {
    for (BlockFormat block :
         {nvfp4, mxfp4, mxfp8, plain_fp8, plain_fp8_e5m2, fp8_block, plain_bf16}) {
      if (block.name != name) {
        continue;
      }
      block.element_ties = block.scale_ties = emulation_.ties;
      block.scale_rule = is_e8m0(block.scale_rule) && block.element == Element::fp4
                             ? emulation_.mx_rule
                             : block.scale_rule;
      block.four_over_six = emulation_.four_over_six && name == nvfp4.name;
      Encoding encoding{.block = block, .global_sense = emulation_.sense};
      if (name == nvfp4.name) {
        encoding.global_scope = coarse;
      } else if (name == fp8_block.name) {
        encoding.global_scope = GlobalScope::block_128x128;
      } else if (name == plain_fp8.name || name == plain_fp8_e5m2.name) {
        encoding.global_scope = emulation_.fine_fp8_scales ? fine : coarse;
      }
      return encoding;
    }
    throw Unsupported("the emulated kernels have only the formats of NVIDIA's GPUs, and BF16");
  }

  Emulation emulation_;
};

}  // namespace

const std::vector<Emulation>& emulations() {
  static const std::vector<Emulation> all = {
      {.name = "plain",
       .description = "Divides and sums in order; NHD pages; quantized activations"},
      {.name = "reciprocal",
       .description = "Reciprocals and split sums; HND pages, swizzled V scales",
       .arithmetic = {.order = SumOrder::split, .reciprocal = true},
       .order = RowOrder::hnd,
       .v_scales_swizzled = true,
       .tiling = ScaleTiling::tiles_8x4,
       .sense = GlobalSense::divides,
       .mx_rule = ScaleRule::eased_e8m0,
       .fine_fp8_scales = true,
       .up_first = true},
      {.name = "backward",
       .description = "Sums backward in BF16 operands; 4-over-6 scales; weight-only",
       .arithmetic = {.order = SumOrder::backward, .bf16_operands = true},
       .tiling = ScaleTiling::row_major,
       .ties = Ties::away_from_zero,
       .mx_rule = ScaleRule::floor_e8m0,
       .four_over_six = true,
       .weight_only = true},
  };
  return all;
}

std::unique_ptr<KernelBackend> emulated_backend(const Emulation& emulation) {
  return std::make_unique<EmulatedBackend>(emulation);
}

std::unique_ptr<KernelBackend> open_emulated_backend(const Options& options) {
  const std::string name = options[flag::emulation].value_or(emulations().front().name);
  for (const Emulation& emulation : emulations()) {
    if (emulation.name == name) {
      return emulated_backend(emulation);
    }
  }
  throw UsageError("this quantgate has no emulation '" + name +
                   "'; `quantgate list` shows what it has");
}

}  // namespace quantgate

#include "probes/shrink/lone_failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/comparison.hpp"
#include "probes/replay.hpp"

namespace quantgate {
namespace {

using Found = std::optional<LoneFailure>;

template <class Call>
Found out_of_bounds(const Comparison<Call>& comparison) {
  const Deviation& deviation = comparison.deviation;
  if (deviation.within_bounds()) {
    return std::nullopt;
  }
  struct Region {
    Deviation::Part part;
    std::string name;
    std::vector<size_t> rows;
    std::vector<size_t> columns;
  };
  const OutputShape shape = output_shape(comparison.call);
  const auto columns_of = [&](size_t head) {
    return std::vector{head * shape.head_size,
                       head + 1 == shape.heads() ? shape.columns : (head + 1) * shape.head_size};
  };
  const size_t row = deviation.worst_row.at / shape.heads();
  const size_t head = deviation.worst_row.at % shape.heads();
  const std::array<Region, 3> regions = {
      {{deviation.whole, "the output", {0, shape.rows}, {0, shape.columns}},
       {deviation.worst_head,
        fmt::format("{} {}", shape.head_noun, deviation.worst_head.at),
        {0, shape.rows},
        columns_of(deviation.worst_head.at)},
       {deviation.worst_row,
        fmt::format("{} {} of row {}", shape.head_noun, head, row),
        {row, row + 1},
        columns_of(head)}}};
  const Region& worst = *std::ranges::max_element(
      regions, {}, [](const Region& one) { return one.part.error / one.part.bound(); });
  const std::vector<double>& truth = comparison.expected.truth;
  return LoneFailure{
      .kind = std::isfinite(worst.part.error) ? "wrong values" : "not finite",
      .excess = deviation.excess(),
      .expected = fmt::format("{} is within a relative L2 error of {:.3g} of an FP64 reference on "
                              "the same bytes. A reference that rounds as the kernel may is off by "
                              "{:.3g}.",
                              worst.name, worst.part.bound(), worst.part.yardstick),
      .actual = fmt::format("it is off by {:.3g}.", worst.part.error),
      .test = {{"rel_l2", Json::Object{{"of", worst.name},
                                       {"width", shape.columns},
                                       {"rows", worst.rows},
                                       {"columns", worst.columns},
                                       {"bound", worst.part.bound()}}}},
      .right = {{"out", Tensor::of("F64", {truth.size()}, truth)}}};
}

template <class Call>
Found examine(KernelBackend& backend, const Call& call) {
  return out_of_bounds(Comparison(backend, call));
}

Found examine(KernelBackend& backend, const GraphReplay& call) {
  return out_of_bounds(Comparison(backend, call.replayed, run_kernel(backend, call)));
}

// A right encoder may break a few ties the other way, so half of the wrong bytes are let pass.
Found wrong_bytes(const Judgement& judgement, const Tensors& got, Tensors right) {
  size_t wrong = 0;
  std::string first;
  for (const auto& [name, tensor] : right) {
    const std::vector<uint8_t>& bytes = got.at(name).bytes;
    for (size_t i = 0; i < tensor.bytes.size(); ++i) {
      if (tensor.bytes[i] != bytes.at(i) && wrong++ == 0) {
        first = fmt::format("{:#04x} in place of {:#04x}", bytes[i], tensor.bytes[i]);
      }
    }
  }
  if (wrong == 0) {
    return std::nullopt;
  }
  return LoneFailure{.kind = cause_of(judgement),
                     .expected = "the bytes that the reference encoder stores.",
                     .actual = fmt::format("{} wrong; the first is {}.",
                                           count_of(wrong, "byte is", "bytes are"), first),
                     .test = {{"wrong_bytes_allowed", wrong / 2}},
                     .right = std::move(right)};
}

// ggml writes K and V in a call each, and the script joins the results.
Tensors bytes_of(const PagedCache& cache) {
  std::vector<uint8_t> sides = flat_side(cache, Side::k);
  std::ranges::copy(flat_side(cache, Side::v), std::back_inserter(sides));
  return {{"cache", Tensor::of("U8", {cache.bytes.size()}, cache.bytes)},
          {"sides", Tensor::of("U8", {sides.size()}, sides)}};
}

Found examine(KernelBackend& backend, const PagedWrite& call) {
  const Judgement judgement = judge_alone(backend, call);
  if (judgement.verdict != Verdict::fail) {
    return std::nullopt;
  }
  Tensors right = bytes_of(write_tokens(call));
  const Tensor sides = right.extract("sides").mapped();
  Found found = wrong_bytes(judgement, bytes_of(run_writer(backend, call)), std::move(right));
  if (found) {
    found->right["sides"] = sides;
  }
  return found;
}

Found examine(KernelBackend& backend, const Quantization& call) {
  const Judgement judgement = judge_alone(backend, call);
  if (judgement.verdict != Verdict::fail) {
    return std::nullopt;
  }
  const auto planes_of = [](const Weights& weights) {
    Message message;
    put_weights(message, "weights", weights);
    message.tensors.erase("weights.global");
    return message.tensors;
  };
  const Weights got = backend.quantize_matrix(call);
  Weights right = got;
  right.store(quantize(got.format.encoding.block, call.x, got.columns, got.global));
  return wrong_bytes(judgement, planes_of(got), planes_of(right));
}

}  // namespace

std::optional<LoneFailure> fails_alone(KernelBackend& backend, const KernelCall& call) {
  try {
    return std::visit([&](const auto& one) { return examine(backend, one); }, call);
  } catch (const Unsupported&) {
    return std::nullopt;
  } catch (const KernelFailure& failure) {
    return LoneFailure{.kind = failure.what(),
                       .expected = "a result.",
                       .actual = std::string(failure.what()) + "."};
  }
}

}  // namespace quantgate

#include "probes/common/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "probes/common/fitting.hpp"
#include "probes/common/inputs.hpp"

namespace quantgate {
namespace {

// Inside a template, Clang 14 leaves the literal for the linker.
constexpr std::string_view gain_cause = "gain"_cause;

// False if it quantizes none.
bool leave_activations_exact(PagedAttention& call) {
  return std::exchange(call.query_format, {}).block.has_value();
}

bool leave_activations_exact(LatentAttention& call) {
  return leave_activations_exact(call.paged);
}

bool leave_activations_exact(DeltaRule& /*call*/) {
  return false;
}

template <class Call>
bool leave_activations_exact(Call& call) {
  return std::exchange(call.activations, {}).block.has_value();
}

std::vector<double> through_fp8_pipeline(const PagedAttention& call) {
  PagedAttention in_fp8 = call;
  in_fp8.cache = {{{plain_fp8}}, call.cache.shape};
  in_fp8.cache.global_scales = call.cache.global_scales;
  for (const Side side : both_sides) {
    in_fp8.cache.store(side, quantize(plain_fp8, dequantize(call.cache.load(side))));
  }
  std::vector<double> output = reference_output(in_fp8, Precision::float64);
  std::ranges::for_each(output, [](double& x) { x = e4m3.round(x); });
  return output;
}

// Both of attention's products run on the same tensor cores, so a kernel that takes FP8 queries
// rounds its softmax weights to FP8 too. Which way each goes depends on its tiles.
void allow_for_fp8_products(KernelBackend& backend, const PagedAttention& call,
                            Expected& expected) {
  expected.allow_for(e4m3_rounding);
  if (backend.reader(call.cache.format.encoding.block.name).fp8_pipeline) {
    expected.rounded.push_back(through_fp8_pipeline(call));
  }
}

template <class Call>
Expected expected_of(KernelBackend& backend, const Call& call) {
  Expected expected{reference_output(call, Precision::float64),
                    {reference_output(call, Precision::bfloat16)}};
  // A few coarse roundings of the intermediate make most of a W4A4 MoE's error, and which of
  // them one reference meets is luck. These two meet all within two BF16 roundings of the truth.
  if constexpr (std::is_same_v<Call, Moe>) {
    for (const float lean : {-0x1p-7F, 0x1p-7F}) {
      if (is_coarse(call.activations)) {
        expected.rounded.push_back(reference_output(call, Precision::float64, lean));
      }
    }
  } else if constexpr (std::is_same_v<Call, PagedAttention>) {
    if (is_coarse(call.query_format)) {
      allow_for_fp8_products(backend, call, expected);
    }
  } else if constexpr (std::is_same_v<Call, LatentAttention>) {
    if (is_coarse(call.paged.query_format)) {
      expected.allow_for(e4m3_rounding);
    }
  }
  return expected;
}

template <class Call>
Deviation follow(const Comparison<Call>& comparison, const Lead<Call>& lead) {
  const auto after = [&](const typename Lead<Call>::Change& change) {
    Call changed = comparison.call;
    change(changed);
    if (lead.test == Lead<Call>::Test::input) {
      return deviation_of(run_kernel(comparison.backend, changed).values, comparison.expected,
                          output_shape(changed));
    }
    const bool reuse = lead.test == Lead<Call>::Test::reference;
    return Comparison(comparison.backend, changed,
                      reuse ? std::optional(comparison.output) : std::nullopt)
        .deviation;
  };
  const Deviation first = after(lead.change);
  return first.within_bounds() && lead.second_change ? after(lead.second_change) : first;
}

template <class Call>
Lead<Call> fitted(const Comparison<Call>& comparison, Lead<Call> lead) {
  if (lead.multiply) {
    const double factor = best_factor([&](double tried) {
      Call changed = comparison.call;
      lead.multiply(changed, tried);
      return distance(comparison.output.values, reference_output(changed, Precision::float64));
    });
    lead.text = off_by(lead.text, factor);
    lead.change = [multiply = lead.multiply, factor](Call& call) { multiply(call, factor); };
  }
  return lead;
}

std::string describe_error(const Json& comparison, const Deviation& deviation) {
  const Deviation::Part& whole = deviation.whole;
  const Deviation::Part& row = deviation.worst_row;
  const size_t heads = std::max<size_t>(size_at(comparison, "heads"), 1);
  const std::string noun = comparison.at("head_noun").text();
  if (size_at(comparison, "not_finite") > 0) {
    return fmt::format("{} not finite, from row {}",
                       count_of(size_at(comparison, "not_finite"), "value is", "values are"),
                       row.at / heads);
  }
  if (!std::isfinite(whole.yardstick)) {
    return "the bytes that the kernel was given hold NaN or infinity, so nothing can be compared";
  }
  if (whole.error > whole.bound()) {
    return fmt::format("rel-L2 {:.3g} against a bound of {:.2g}", whole.error, whole.bound());
  }
  if (row.error > row.bound()) {
    return fmt::format("row {}, {} {} has rel-L2 {:.3g} against a bound of {:.2g}", row.at / heads,
                       noun, row.at % heads, row.error, row.bound());
  }
  const Deviation::Part& head = deviation.worst_head;
  return fmt::format("{} {} has rel-L2 {:.3g} against a bound of {:.2g}", noun, head.at, head.error,
                     head.bound());
}

}  // namespace

// An error that was only just over its bound may dip under it for any change at all.
bool explains(const Deviation& after, const Deviation& before) {
  return after.within_bounds() && 3 * after.excess() < before.excess();
}

Json::Object comparison_fields(const KernelOutput& output, const OutputShape& shape,
                               const Deviation& deviation) {
  return {{"rows", shape.rows},
          {"columns", shape.columns},
          {"heads", shape.heads()},
          {"head_noun", shape.head_noun},
          {"deviation", to_json(deviation)},
          {"not_finite", count_not_finite(output.values)},
          {"unwritten", output.unwritten},
          {"first_unwritten", output.first_unwritten},
          {"overrun", output.overrun}};
}

Json followed_lead(std::string_view cause, const std::string& text, const Deviation& after) {
  return Json::Object{{"cause", cause}, {"text", text}, {"deviation", to_json(after)}};
}

template <class Call>
Comparison<Call>::Comparison(KernelBackend& kernels, const Call& compared,
                             std::optional<KernelOutput> given)
    : backend(kernels),
      call(compared),
      output(given ? std::move(*given) : run_kernel(backend, call)),
      expected(expected_of(backend, call)),
      deviation(deviation_of(output.values, expected, output_shape(call))) {
  if (deviation.within_bounds()) {
    return;
  }
  // A kernel may quantize its activations on some paths only. To be more exact is no fault.
  if (Call exact = call; leave_activations_exact(exact)) {
    Expected other = expected_of(backend, exact);
    if (const Deviation closer = deviation_of(output.values, other, output_shape(call));
        closer.within_bounds()) {
      expected = std::move(other);
      deviation = closer;
    }
  }
}

template <class Call>
Json::Object Comparison<Call>::measure(const Leads<Call>& leads, const Call* unquantized) const {
  const OutputShape shape = output_shape(call);
  Json::Object measured = comparison_fields(output, shape, deviation);
  if (!std::is_same_v<Call, Moe> && expected.rounded.size() > 1) {
    measured["fp8_products"] = true;
  }
  if (unquantized != nullptr) {
    const std::vector<double> ideal = reference_output(*unquantized, Precision::float64);
    measured["rel_l2_to_unquantized"] = distance(output.values, ideal);
    measured["format_floor"] = distance(expected.rounded[0], ideal);
  }
  if (deviation.within_bounds()) {
    return measured;
  }
  Json::Array followed;
  const auto note = [&](std::string_view cause, const std::string& text, const Deviation& after) {
    followed.push_back(followed_lead(cause, text, after));
    return explains(after, deviation);
  };
  if (std::ranges::none_of(leads, [&](const Lead<Call>& given) {
        const Lead<Call> lead = fitted(*this, given);
        const std::optional<Deviation> after = if_supported([&] { return follow(*this, lead); });
        return after && note(lead.cause, lead.text, *after);
      })) {
    const double gain = gain_of(output.values, expected.truth);
    std::vector<float> corrected = output.values;
    std::ranges::for_each(corrected, [&](float& x) { x = static_cast<float>(x / gain); });
    note(gain_cause, fmt::format("the output is {:.4g} times what it should be", gain),
         deviation_of(corrected, expected, shape));
  }
  measured["leads"] = followed;
  return measured;
}

template struct Comparison<PagedAttention>;
template struct Comparison<Gemm>;
template struct Comparison<Moe>;
template struct Comparison<GroupedGemm>;
template struct Comparison<LatentAttention>;
template struct Comparison<DeltaRule>;

std::optional<Finding> find_stray_writes(const Json& comparison) {
  const std::string name = comparison.at("case").text();
  if (const size_t overrun = size_at(comparison, "overrun"); overrun > 0) {
    return Finding{"overrun"_cause, fmt::format("{} written past the end of the output ({})",
                                                count_of(overrun, "value is", "values are"), name)};
  }
  if (const size_t unwritten = size_at(comparison, "unwritten"); unwritten > 0) {
    const size_t first = size_at(comparison, "first_unwritten");
    const size_t columns = std::max<size_t>(size_at(comparison, "columns"), 1);
    return Finding{
        "unwritten"_cause,
        fmt::format("{} never written, from row {} of {}, column {} ({})",
                    count_of(unwritten, "output value is", "output values are"), first / columns,
                    size_at(comparison, "rows"), first % columns, name)};
  }
  return std::nullopt;
}

std::optional<Finding> find_fault(const Json& comparison) {
  const std::string name = comparison.at("case").text();
  if (std::optional<Finding> stray = find_stray_writes(comparison)) {
    return stray;
  }
  const Deviation deviation = deviation_from_json(comparison.at("deviation"));
  if (deviation.within_bounds()) {
    return std::nullopt;
  }
  const std::string error = fmt::format("{} ({})", describe_error(comparison, deviation), name);
  for (const Json& lead : comparison["leads"].items_or_none()) {
    if (explains(deviation_from_json(lead.at("deviation")), deviation)) {
      return Finding{lead.at("cause").text(), lead.at("text").text() + ": " + error};
    }
  }
  return Finding{no_cause, error};
}

Judgement with_metrics(const Json& comparison) {
  const Deviation deviation = deviation_from_json(comparison.at("deviation"));
  Judgement judgement{.verdict = Verdict::pass,
                      .evidence = {.case_name = comparison.at("case").text()}};
  for (const auto& [metric, part] :
       {std::pair{"rel_l2", deviation.whole}, std::pair{"worst_row_rel_l2", deviation.worst_row},
        std::pair{"worst_head_rel_l2", deviation.worst_head}}) {
    judgement.metrics[metric] = part.error;
    judgement.bounds[metric] = {
        part.bound(), comparison["bound_source"].text_or(comparison["fp8_products"].is_null()
                                                             ? multiple_source
                                                             : fp8_multiple_source)};
  }
  judgement.metrics["share_of_bound"] = deviation.excess();
  return judgement;
}

Judgement judge_comparisons(const Cases& cases) {
  const auto excess = [](const Json& one) {
    return deviation_from_json(one.at("deviation")).excess();
  };
  const Json* shown = &*std::ranges::max_element(cases, {}, excess);
  std::optional<Finding> finding;
  size_t wrong = 0;
  for (const Json& one : cases) {
    const std::optional<Finding> fault = find_fault(one);
    wrong += fault ? 1 : 0;
    if (fault && (!finding || (finding->cause.empty() && !fault->cause.empty()))) {
      finding = fault;
      shown = &one;
    }
  }
  Judgement judgement = with_metrics(*shown);
  judgement.summary = fmt::format("rel-L2 {:.2g} at worst, bound {:.2g}",
                                  judgement.metrics["rel_l2"], judgement.bounds["rel_l2"].limit);
  if (const Json& first = cases.front(); !first["format_floor"].is_null()) {
    const double loss = judgement.metrics["rel_l2_to_unquantized"] =
        first.at("rel_l2_to_unquantized").number();
    const double floor = judgement.metrics["format_floor"] = first.at("format_floor").number();
    judgement.summary += fmt::format("; {:.3g} from unquantized, floor {:.3g}", loss, floor);
  }
  if (finding && cases.size() > 1) {
    finding->text += fmt::format("; wrong in {} of {} cases", wrong, cases.size());
  }
  judgement = finding ? failed(*finding, judgement) : judgement;
  for (const Json& one : cases) {
    if (const std::optional<Finding> fault = find_fault(one); fault && !fault->cause.empty()) {
      add_cause(judgement, fault->cause);
    }
  }
  return judgement;
}

}  // namespace quantgate

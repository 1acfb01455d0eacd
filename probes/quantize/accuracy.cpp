#include <fmt/core.h>

#include <cmath>

#include "probes/common/inputs.hpp"
#include "probes/probe_list.hpp"
#include "probes/quantize/quantization.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const WeightFormat format = trials.backend.quantizer(trials.format).weights;
  const auto add = [&](const std::string& name, size_t rows, size_t columns, Input input,
                       const std::function<float(size_t row)>& factor) {
    trials.run(fmt::format("{} x {}, {}", rows, columns, name), [&](Random& random) {
      std::vector<float> x = draw(random, rows * columns, 0.05F, input, columns);
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] *= factor(i / columns);
      }
      return measure_quantization(trials.backend, quantization_of(format, x, columns));
    });
  };
  const auto one = [](size_t) { return 1.0F; };
  for (const Input input : {Input::gaussian, Input::outlier_channels, Input::mixed_magnitudes}) {
    add(std::string(name_of(input)), 128, 256, input, one);
  }
  add("one row", 1, 384, Input::gaussian, one);
  add("no whole tile", 131, 96, Input::gaussian, one);
  add("rows of zeros", 16, 128, Input::gaussian,
      [](size_t row) { return row % 2 == 0 ? 1.F : 0.F; });
  add("each row half the last", 24, 256, Input::gaussian,
      [](size_t row) { return std::ldexp(64.0F, -static_cast<int>(row)); });
  if (trials.full) {
    add("gaussian", 1600, 2880, Input::gaussian, one);
  }
}

// The report's table of losses shows the first case's.
Judgement judge_accuracy(const Cases& cases) {
  Judgement judgement = judge_quantizations(cases);
  judgement.metrics["rel_l2_to_unquantized"] = cases.front().at("rel_l2").number();
  judgement.metrics["format_floor"] = cases.front().at("format_floor").number();
  return judgement;
}

}  // namespace

ProbeKind quantize_accuracy() {
  return {"quantize/accuracy", "The quantizer loses no more than the format must",
          "Quantizer error: 1 to 131 rows, with outliers, zeros and sizes over 24 octaves.",
          observe, judge_accuracy};
}

}  // namespace quantgate

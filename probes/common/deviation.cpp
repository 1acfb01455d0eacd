#include "probes/common/deviation.hpp"

#include "probes/common/trials.hpp"

namespace quantgate {
namespace {

struct Squares {
  double error = 0;
  double yardstick = 0;
  double norm = 0;

  void add(const Squares& other) {
    error += other.error;
    yardstick += other.yardstick;
    norm += other.norm;
  }
};

double or_infinity(double x) {
  return std::isnan(x) ? INFINITY : x;
}

// Each is the worst of its own kind: the kernel's and the reference's may lie in different parts.
Deviation::Part worst_of(const std::vector<Squares>& parts) {
  const auto relative = [](double error, double norm) {
    return error == 0 ? 0 : or_infinity(std::sqrt(error / norm));
  };
  Deviation::Part worst{0, 0};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (const double error = relative(parts[i].error, parts[i].norm); error > worst.error) {
      worst.error = error;
      worst.at = i;
    }
    worst.yardstick = std::max(worst.yardstick, relative(parts[i].yardstick, parts[i].norm));
  }
  return worst;
}

Json part_to_json(const Deviation::Part& part) {
  return Json::Object{{"rel_l2", part.error}, {"bf16_reference", part.yardstick}, {"at", part.at}};
}

Deviation::Part part_from_json(const Json& json) {
  return {or_infinity(json.at("rel_l2").number()), json.at("bf16_reference").number(),
          size_at(json, "at")};
}

Deviation deviation_beside(std::span<const float> output, const std::vector<double>& truths,
                           const std::vector<double>& rounded, const OutputShape& shape) {
  std::vector<Squares> rows(shape.rows * shape.heads());
  std::vector<Squares> heads(shape.heads());
  Squares whole;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t head = i % heads.size();
    const size_t row_start = i / heads.size() * shape.columns;
    const size_t end = head + 1 == heads.size() ? shape.columns : (head + 1) * shape.head_size;
    for (size_t at = row_start + head * shape.head_size; at < row_start + end; ++at) {
      const double truth = truths[at];
      const double error = output[at] - truth;
      const double yardstick = rounded[at] - truth;
      rows[i].add({error * error, yardstick * yardstick, truth * truth});
    }
    heads[head].add(rows[i]);
    whole.add(rows[i]);
  }
  return {worst_of({whole}), worst_of(rows), worst_of(heads)};
}

}  // namespace

double Deviation::excess() const {
  double largest = 0;
  for (const Part& part : {whole, worst_row, worst_head}) {
    // A reference that is not finite gives no bound, and must not give an endless one.
    largest =
        std::max(largest, std::isfinite(part.yardstick) ? part.error / part.bound() : INFINITY);
  }
  return largest;
}

Deviation deviation_of(std::span<const float> output, const Expected& expected,
                       const OutputShape& shape) {
  Deviation worst = deviation_beside(output, expected.truth, expected.rounded.at(0), shape);
  for (const std::vector<double>& rounded : std::span(expected.rounded).subspan(1)) {
    const Deviation other = deviation_beside(output, expected.truth, rounded, shape);
    for (const auto part : {&Deviation::whole, &Deviation::worst_row, &Deviation::worst_head}) {
      (worst.*part).yardstick = std::max((worst.*part).yardstick, (other.*part).yardstick);
    }
  }
  return worst;
}

Json to_json(const Deviation& deviation) {
  return Json::Object{{"whole", part_to_json(deviation.whole)},
                      {"worst_row", part_to_json(deviation.worst_row)},
                      {"worst_head", part_to_json(deviation.worst_head)}};
}

Deviation deviation_from_json(const Json& json) {
  return {part_from_json(json.at("whole")), part_from_json(json.at("worst_row")),
          part_from_json(json.at("worst_head"))};
}

}  // namespace quantgate

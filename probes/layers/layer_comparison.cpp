#include "probes/layers/layer_comparison.hpp"

#include <fmt/core.h>

#include "core/interrupt.hpp"
#include "probes/common/comparison.hpp"
#include "probes/common/fitting.hpp"

namespace quantgate {
namespace {

constexpr size_t rows_for_a_lead = 6;

std::vector<float> outputs_of(const RowList& rows) {
  std::vector<float> values;
  for (const ServedRow* row : rows) {
    values.insert(values.end(), row->output.begin(), row->output.end());
  }
  return values;
}

class PathComparison {
 public:
  PathComparison(const LayerReference& reference, RowList rows, Expected expected)
      : reference_(reference),
        rows_(std::move(rows)),
        expected_(std::move(expected)),
        output_{outputs_of(rows_)},
        deviation_(deviation_of(output_.values, expected_, shape_of(rows_))),
        gain_(gain_of(output_.values, expected_.truth)) {}

  Json::Object measure() const {
    Json::Object measured = comparison_fields(output_, shape_of(rows_), deviation_);
    measured["bound_source"] = reference_.bound_source;
    measured["gain"] = gain_;
    measured["most_gain"] = reference_.most_gain;
    if (!deviation_.within_bounds()) {
      const RowList wrong = wrong_rows();
      measured["wrong_rows"] = wrong.size();
      measured["first_wrong_position"] = wrong.empty() ? Json() : Json(wrong.front()->position);
      measured["leads"] = follow_leads(wrong.empty() ? rows_ : wrong);
    }
    return measured;
  }

 private:
  OutputShape shape_of(const RowList& rows) const {
    OutputShape shape = reference_.row_shape();
    shape.rows = rows.size();
    return shape;
  }

  // Under the whole path's bounds. A few rows may all be as bad as its worst.
  Deviation beside(const RowList& rows, const std::vector<double>& truth) const {
    Deviation found = deviation_of(outputs_of(rows), {truth, {truth}}, shape_of(rows));
    found.whole.yardstick = deviation_.worst_head.yardstick;
    found.worst_row.yardstick = found.worst_head.yardstick = deviation_.worst_row.yardstick;
    return found;
  }

  // By position.
  RowList wrong_rows() const {
    const size_t width = reference_.row_shape().columns;
    RowList wrong;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const double* truth = &expected_.truth[i * width];
      if (!beside({rows_[i]}, {truth, truth + width}).within_bounds()) {
        wrong.push_back(rows_[i]);
      }
    }
    std::ranges::stable_sort(wrong, {}, &ServedRow::position);
    return wrong;
  }

  // Spread over the wrong rows, short of the last, whose long contexts take the most time.
  static RowList sample_for(const LayerLead& lead, RowList wrong) {
    std::erase_if(wrong, [&](const ServedRow* row) {
      return lead.can_tell != nullptr && !lead.can_tell(*row);
    });
    RowList sample;
    const size_t count = std::min(wrong.size(), rows_for_a_lead);
    sample.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      sample.push_back(wrong[i * wrong.size() / count]);
    }
    return sample;
  }

  Json::Array follow_leads(const RowList& wrong) const {
    Json::Array followed;
    for (const LayerLead& lead : reference_.leads()) {
      throw_if_interrupted();
      const RowList sample = sample_for(lead, wrong);
      if (sample.empty()) {
        continue;
      }
      const std::vector<float> seen = outputs_of(sample);
      const auto error = [&](double tried) { return distance(seen, lead.output(sample, tried)); };
      const double factor = lead.takes_a_factor ? best_factor(error) : 1;
      const Deviation after = beside(sample, lead.output(sample, factor));
      followed.push_back(followed_lead(
          lead.cause, lead.takes_a_factor ? off_by(lead.text, factor) : lead.text, after));
      if (explains(after, deviation_)) {
        return followed;
      }
    }
    std::vector<double> scaled = expected_.truth;
    std::ranges::for_each(scaled, [&](double& x) { x *= gain_; });
    if (gain_ != 0) {
      followed.push_back(
          followed_lead("gain"_cause, off_by("its values are", gain_), beside(rows_, scaled)));
    }
    return followed;
  }

  const LayerReference& reference_;
  RowList rows_;
  Expected expected_;
  KernelOutput output_;
  Deviation deviation_;
  double gain_;
};

}  // namespace

Json::Array compare_paths(const std::string& layer, const LayerReference& reference,
                          const std::vector<ServedRow>& served) {
  const size_t width = reference.row_shape().columns;
  RowList rows;
  for (const ServedRow& row : served) {
    if (row.output.size() != width) {
      throw Unsupported(
          fmt::format("it gives {} values a token, and not {}", row.output.size(), width));
    }
    if (reference.can_judge(row)) {
      rows.push_back(&row);
    }
  }
  std::ranges::stable_sort(rows, std::greater(), &ServedRow::path);
  const Expected all = reference.expected(rows);
  Json::Array cases;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    const std::string& path = rows[first]->path;
    while (end < rows.size() && rows[end]->path == path) {
      ++end;
    }
    const auto part = [&](const std::vector<double>& values) {
      return std::vector(values.data() + first * width, values.data() + end * width);
    };
    Expected own{part(all.truth)};
    std::ranges::transform(all.rounded, std::back_inserter(own.rounded), part);
    Json::Object measured =
        PathComparison(reference, {rows.data() + first, rows.data() + end}, std::move(own))
            .measure();
    measured.insert({{"case", fmt::format("{}, {}", layer, path)}, {"path", path}});
    cases.emplace_back(measured);
  }
  return cases;
}

}  // namespace quantgate

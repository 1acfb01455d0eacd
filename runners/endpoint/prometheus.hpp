#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// A page of metrics in Prometheus's text format. Lines that are not samples are passed over.
class Metrics {
 public:
  explicit Metrics(std::string_view page);

  bool has_prefix(std::string_view prefix) const;

  // Over all labels.
  std::optional<double> sum(std::string_view name) const;

  // Sums by the value of one label.
  std::map<std::string, double> by_label(std::string_view name, const std::string& label) const;

  // For the metrics that carry settings as labels. Empty when it is missing.
  std::string label(std::string_view name, const std::string& label) const;

 private:
  struct Sample {
    std::string name;
    std::map<std::string, std::string> labels;
    double value;
  };
  std::vector<Sample> samples_;
};

}  // namespace quantgate

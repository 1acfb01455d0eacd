#include "runners/endpoint/prometheus.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {

Metrics::Metrics(std::string_view page) {
  static const RE2 sample_pattern(R"(([a-zA-Z_:][\w:]*)(?:\{(.*)\})?\s+(\S+).*)");
  static const RE2 label_pattern(R"re((\w+)="((?:[^"\\]|\\.)*)")re");
  for (const std::string_view line : lines_of(page)) {
    Sample sample{};
    std::string labels;
    std::string value;
    // Histograms are most of a page, and none is read.
    if (line.find("_bucket{") != std::string_view::npos ||
        !RE2::FullMatch(line, sample_pattern, &sample.name, &labels, &value) ||
        !parse_number(value)) {
      continue;
    }
    sample.value = *parse_number(value);
    re2::StringPiece rest(labels);
    for (std::string name; RE2::FindAndConsume(&rest, label_pattern, &name, &value);) {
      sample.labels[name] = value;
    }
    samples_.push_back(std::move(sample));
  }
}

bool Metrics::has_prefix(std::string_view prefix) const {
  return std::any_of(samples_.begin(), samples_.end(),
                     [&](const Sample& sample) { return sample.name.starts_with(prefix); });
}

std::optional<double> Metrics::sum(std::string_view name) const {
  const std::map<std::string, double> all = by_label(name, "");
  return all.empty() ? std::nullopt : std::optional(all.begin()->second);
}

std::map<std::string, double> Metrics::by_label(std::string_view name,
                                                const std::string& label) const {
  std::map<std::string, double> sums;
  for (const Sample& sample : samples_) {
    if (sample.name == name) {
      sums[sample.labels.contains(label) ? sample.labels.at(label) : ""] += sample.value;
    }
  }
  return sums;
}

std::string Metrics::label(std::string_view name, const std::string& label) const {
  const std::map<std::string, double> all = by_label(name, label);
  return all.empty() ? "" : all.begin()->first;
}

}  // namespace quantgate

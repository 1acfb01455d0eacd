// The figures that have an axis.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "reports/escape.hpp"
#include "reports/figures.hpp"
#include "reports/tables.hpp"

namespace quantgate {
namespace {

// Rows of marks over one horizontal axis, from 0 to `largest`.
class Chart {
 public:
  explicit Chart(double largest) : largest_(largest) {}

  void bar(const std::string& label, double value, const std::string& note) {
    marks_ += fmt::format("<rect class='bar' x='{}' y='{}' width='{:.1f}' height='14'/>", left,
                          middle() - 7, x_of(value) - left);
    end_row(label, note);
  }

  void interval(const std::string& label, double low, double value, double high,
                const std::string& note) {
    marks_ += fmt::format(
        "<line class='range' x1='{0:.1f}' x2='{2:.1f}' y1='{3}' y2='{3}'/>"
        "<circle class='bar' cx='{1:.1f}' cy='{3}' r='5'/>",
        x_of(low), x_of(value), x_of(high), middle());
    end_row(label, note);
  }

  // Across all the rows so far.
  void threshold(double value, const std::string& label) {
    marks_ += fmt::format(
        "<line class='threshold' x1='{0:.1f}' x2='{0:.1f}' y1='16' y2='{1}'/>"
        "<text x='{0:.1f}' y='11' text-anchor='middle'>{2}</text>\n",
        x_of(value), bottom(), markup_text(label));
  }

  // `unit` follows each tick, whose value is multiplied by `factor`.
  std::string render(const std::string& kind, const std::string& caption, double factor,
                     const std::string& unit) const {
    constexpr int ticks = 4;
    std::string axis;
    for (int i = 0; i <= ticks; ++i) {
      const double value = largest_ * i / ticks;
      axis += fmt::format(
          "<line class='tick' x1='{0:.1f}' x2='{0:.1f}' y1='16' y2='{1}'/>"
          "<text x='{0:.1f}' y='{2}' text-anchor='middle'>{3:.3g}{4}</text>\n",
          x_of(value), bottom(), bottom() + 15, value * factor, unit);
    }
    return rows_ == 0 ? ""
                      : fmt::format(
                            "<figure class='{0}'><figcaption>{1}</figcaption>"
                            "<svg role='img' aria-label='{1}' viewBox='0 0 760 {2}'>\n{3}{4}</svg>"
                            "</figure>\n",
                            kind, markup_text(caption), bottom() + 20, axis, marks_);
  }

 private:
  static constexpr int left = 150;
  static constexpr int right = 570;
  static constexpr int row_height = 24;

  int bottom() const { return 18 + rows_ * row_height; }
  int middle() const { return bottom() + row_height / 2; }
  double x_of(double value) const {
    const double share = value / largest_;
    return left + (right - left) * (std::isnan(share) ? 0 : std::clamp(share, 0.0, 1.0));
  }

  void end_row(const std::string& label, const std::string& note) {
    marks_ += fmt::format(
        "<text x='{0}' y='{2}' text-anchor='end'>{3}</text><text x='{1}' y='{2}'>{4}</text>\n",
        left - 10, right + 14, middle() + 4, markup_text(excerpt(label, 22)), markup_text(note));
    ++rows_;
  }

  double largest_;
  int rows_ = 0;
  std::string marks_;
};

// The least of 1, 2, 4, 6 or 8 times a power of ten that reaches the value.
double round_end(double value) {
  const double power = std::pow(10.0, std::floor(std::log10(std::max(value, 1e-6))));
  for (const double step : {1, 2, 4, 6, 8}) {
    if (step * power >= value) {
      return step * power;
    }
  }
  return 10 * power;
}

}  // namespace

std::string drift_figure(const Judgement& judgement) {
  std::vector<std::pair<std::string, Figures>> rows;
  for (const auto& [tokens, figures] : or_none(judgement.evidence.by_length)) {
    rows.emplace_back(fmt::format("{} tokens", tokens), figures);
  }
  rows.emplace_back("short, under load", or_none(judgement.evidence.under_load));
  std::erase_if(rows, [](const auto& row) { return !Json(row.second)["kl"].if_number(); });
  const std::optional<double> expected = Json(judgement.metrics)["expected_kl"].if_number();
  double largest = expected.value_or(0);
  for (const auto& [label, row] : rows) {
    largest = std::max(largest, row.at("kl"));
  }
  Chart chart(round_end(largest));
  for (const auto& [label, row] : rows) {
    chart.bar(label, row.at("kl"),
              fmt::format("{:.4f}, top-1 {:.1f}%", row.at("kl"),
                          100 * (row.contains("top1") ? row.at("top1") : NAN)));
  }
  if (expected) {
    chart.threshold(*expected, fmt::format("expected {:.4f}", *expected));
  }
  return chart.render("drift", "KL from the baseline in nats a token, by the length of the prompt.",
                      1, "");
}

std::string fingerprints_figure(const Judgement& judgement) {
  std::vector<FingerprintRow> rows = or_none(judgement.evidence.fingerprints);
  std::ranges::stable_sort(rows, std::greater(), &FingerprintRow::explained);
  // On the twin's scale, so that a healthy server's bars look as small as they are.
  const double twin = Json(judgement.metrics)["expected_kl"].if_number().value_or(0);
  Chart chart(round_end(std::max(twin, rows.empty() ? 0 : rows.front().explained)));
  for (const FingerprintRow& row : rows) {
    chart.bar(row.mechanism, row.explained,
              fmt::format("{:.4f}, t = {:.1f}{}", row.explained,
                          row.error > 0 ? std::abs(row.share) / row.error : 0,
                          row.is_named ? ", named" : ""));
  }
  chart.threshold(twin, fmt::format("the twin costs {:.4f}", twin));
  return chart.render("fingerprints", "What each fault explains of the server, in nats a token.", 1,
                      "");
}

std::string moved_tokens_figure(const Judgement& judgement) {
  std::string rows;
  for (const MovedToken& one : or_none(judgement.evidence.moved_tokens)) {
    rows += fmt::format(
        "<tr><td><code>{}<mark>{}</mark></code></td><td>{:.3f}</td><td>{:.3f}</td><td>{:.3f}</td></"
        "tr>\n",
        markup_text(one.after), markup_text(one.token), one.reference, one.twin, one.server);
  }
  return rows.empty()
             ? ""
             : "<figure class='moved'><figcaption>The tokens whose probability moved "
               "most.</figcaption>"
               "<table><tr><th>Token</th><th>Reference</th><th>Twin</th><th>Server</th></tr>\n" +
                   rows + "</table></figure>\n";
}

std::string packs_figure(const std::vector<CheckRow>& checks) {
  Chart chart(1);
  for (const CheckRow& check : checks) {
    Figures figures = check.judgement.metrics;
    if (has_scenarios(check) && figures.contains("score")) {
      chart.interval(check.id.substr(check.id.find('/') + 1), figures["score_low"],
                     figures["score"], figures["score_high"],
                     fmt::format("{:.0f} of {:.0f}", figures["passed"], figures["planned"]));
    }
  }
  return chart.render("packs", "Scores, with their 95% intervals.", 100, "%");
}

}  // namespace quantgate

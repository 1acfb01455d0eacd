#include "gate/drift/description.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/drift/baseline.hpp"

namespace quantgate::drift {
namespace {

constexpr double tail_nats = 1;

// Means over tokens.
Figures figures_of(const Readings& readings) {
  Figures figures;
  std::vector<double> costs;
  for (const Reading& reading : readings) {
    for (const Point& point : reading.points) {
      costs.push_back(point.cost);
      figures["kl"] += point.cost;
      figures["margin"] += point.margin;
      figures["top1"] += point.agrees ? 1 : 0;
      figures["tail"] += point.cost > tail_nats ? 1 : 0;
      figures["decoded"] += point.decoded ? 1 : 0;
      figures["listed"] += point.listed ? 1 : 0;
    }
  }
  for (auto& [name, sum] : figures) {
    sum /= static_cast<double>(costs.size());
  }
  std::ranges::sort(costs);
  figures["kl_p99"] = costs.at(costs.size() * 99 / 100);
  figures["tokens"] = static_cast<double>(costs.size());
  figures["prompts"] = static_cast<double>(readings.size());
  return figures;
}

void tabulate(Judgement& judgement, const Readings& all) {
  std::vector<std::string> table = {"prompts of up to   tokens      KL   top-1    p99  over 1 nat"};
  std::vector<DriftAtLength> rows;
  const auto add = [&](const std::string& label, const Readings& readings) {
    if (tokens_in(readings) == 0) {
      return Figures();
    }
    Figures figures = figures_of(readings);
    table.push_back(fmt::format("{:<18}{:>7.0f}{:>8.4f}{:>7.1f}%{:>7.2f}{:>11.1f}%", label,
                                figures["tokens"], figures["kl"], 100 * figures["top1"],
                                figures["kl_p99"], 100 * figures["tail"]));
    return figures;
  };
  for (const Readings& rung : by_rung(without_copies(all))) {
    const auto tokens_of = [](const Reading& one) { return one.passage->length(); };
    rows.push_back(
        {tokens_of(*std::ranges::max_element(rung, {}, tokens_of)), add(length_of(rung), rung)});
  }
  judgement.evidence.under_load =
      add("short, under load",
          only(without_copies(all), [](const Reading& one) { return one.was_loaded; }));
  judgement.evidence.details["copies"] =
      add("copies, any length", only(all, [](const Reading& one) { return one.is_copy(); }));
  judgement.evidence.by_length = rows;
  judgement.evidence.table = table;
}

std::string reach_of(const DriftEvidence& evidence, const Readings& judged) {
  const Readings all = compared(evidence.candidate.readings);
  const auto has = [&](bool Reading::*mark) { return std::ranges::count(all, true, mark) > 0; };
  std::vector<std::string> kinds;
  for (const auto& [kind, shown] :
       {std::pair{"prose", "prose"}, {"code", "code"}, {"json", "JSON"}, {"copy", "copies"}}) {
    for (const Reading& reading : all) {
      if (reading.passage->kind == kind) {
        kinds.emplace_back(shown);
        break;
      }
    }
  }
  size_t longest_answer = 0;
  for (const Reading& reading : all) {
    longest_answer = std::max(longest_answer, reading.points.back().position + 1);
  }
  std::string reach =
      fmt::format("Drift: {} tokens ({}), in answers of up to {} tokens to prompts of up to {}",
                  tokens_in(all), join(kinds, ", "), longest_answer, length_of(all));
  if (by_rung(judged).size() < by_rung(without_copies(all)).size()) {
    reach += fmt::format(" (beyond {}, by the signs alone)", length_of(judged));
  }
  return reach +
         fmt::format("; {}; {}. Longer prompts and answers were not compared.",
                     has(&Reading::was_loaded) ? "alone and under load" : "one request at a time",
                     has(&Reading::was_cached) ? "cold and cached" : "no cache hit was seen");
}

Readings too_long_for_the_candidate(const DriftEvidence& evidence) {
  return only(evidence.reference.readings, [&](const Reading& one) {
    return one.passage->round <= evidence.rounds_done &&
           std::ranges::count(evidence.candidate.readings, one.passage, &Reading::passage) == 0;
  });
}

}  // namespace

void tabulate_by_slot(Judgement& judgement, const Readings& readings, int64_t page) {
  std::vector<Reading> slots(page);
  for (const Reading& reading : readings) {
    for (const Point& point : reading.points) {
      slots.at((point.slot % page + page) % page).points.push_back(point);
    }
  }
  const double mean = std::max(figures_of(readings).at("kl"), 1e-9);
  std::vector<std::string> table = {"slot    ", "KL/mean ", "top-1 % ", "tail %  "};
  Json::Array rows;
  for (const Reading& slot : slots) {
    Figures figures;
    if (!slot.points.empty()) {
      figures = figures_of({slot});
      figures.erase("prompts");
    }
    table[0] += fmt::format("{:>4}", rows.size());
    rows.emplace_back(figures);
    const double share = figures["kl"] / mean;
    table[1] += fmt::format("{:>4.{}f}", share, share < 9.95 ? 1 : 0);
    table[2] += fmt::format("{:>4.0f}", 100 * figures["top1"]);
    table[3] += fmt::format("{:>4.0f}", 100 * figures["tail"]);
  }
  judgement.evidence.details["by_slot"] = rows;
  judgement.evidence.table = table;
}

std::vector<std::string> forks_in(const Readings& readings) {
  constexpr size_t most_shown = 3;
  constexpr size_t tokens_before = 8;
  std::vector<std::pair<double, std::string>> forks;
  for (const Reading& reading : readings) {
    const auto worst = std::ranges::max_element(reading.points, {}, &Point::margin);
    if (worst == reading.points.end() || worst->margin <= 0) {
      continue;
    }
    const Passage& passage = *reading.passage;
    const size_t from = worst->position - std::min(worst->position, tokens_before);
    forks.emplace_back(
        worst->margin,
        fmt::format(R"(after "{}" it writes "{}", where "{}" led by {:.1f} nats)",
                    passage.start(worst->position).substr(passage.start(from).size()), worst->token,
                    passage.answer.steps.at(worst->position).token, worst->margin));
  }
  std::ranges::sort(forks, std::greater());
  std::vector<std::string> lines;
  for (size_t i = 0; i < std::min(forks.size(), most_shown); ++i) {
    lines.push_back(printable(excerpt(forks[i].second, 400)));
  }
  return lines;
}

Judgement describe(const DriftEvidence& evidence, const Readings& judged) {
  const Readings& all = evidence.candidate.readings;
  Judgement judgement{.metrics = figures_of(judged), .reach = reach_of(evidence, judged)};
  for (const Reading& reading : all) {
    judgement.metrics["generated_tokens"] += static_cast<double>(reading.generated);
  }
  for (const Reading& reading : judged) {
    judgement.metrics["left_to_prefill"] += static_cast<double>(reading.from_prefill);
  }
  judgement.metrics["rounds"] = static_cast<double>(evidence.rounds_done);
  if (const std::optional<double> noise = noise_of(evidence.reference.readings)) {
    judgement.metrics["noise"] = *noise;
  }
  tabulate(judgement, all);
  std::vector<std::string> warnings;
  if (const double listed = judgement.metrics["listed"]; listed < 0.9) {
    warnings.push_back(fmt::format(
        "{:.0f}% of the tokens came with no logprobs, and cost their greedy margin in place of KL",
        100 * (1 - listed)));
  }
  if (const Readings left_out = too_long_for_the_candidate(evidence); !left_out.empty()) {
    warnings.push_back(fmt::format(
        "{} of the baseline's prompts, of up to {}, did not fit the candidate's context",
        left_out.size(), length_of(left_out)));
  }
  judgement.evidence.warnings = warnings;
  return judgement;
}

}  // namespace quantgate::drift

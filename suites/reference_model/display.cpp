#include "suites/reference_model/display.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace quantgate::reference_model {
namespace {

constexpr size_t tokens_shown = 8;
constexpr size_t tokens_before = 8;
constexpr size_t steps_of_a_gap = 96;

MovedToken moved_at(const Sample& sample, const ScoredToken& position, const std::string& twin) {
  const Row reference = probabilities(position, position.reference);
  const Row server = probabilities(position, position.server);
  Row moves{};
  std::ranges::transform(reference, server, moves.begin(),
                         [](double a, double b) { return std::abs(a - b); });
  const size_t i = std::ranges::max_element(moves) - moves.begin();
  const std::vector<std::string>& pieces = position.answer->pieces;
  const auto end = pieces.begin() + static_cast<ptrdiff_t>(position.step);
  const std::string spelling = sample.spelling(position.tokens.at(i));
  return {join({end - static_cast<ptrdiff_t>(std::min(position.step, tokens_before)), end}, ""),
          spelling.empty() ? fmt::format("token {}", position.tokens.at(i)) : spelling,
          reference.at(i), probabilities(position, sample.logits(twin, position)).at(i),
          server.at(i)};
}

Json::Object gap_in(const Sample& sample, const ScoredTokens& positions, const FirstLook& look) {
  Json::Array lists;
  for (const ScoredToken* position : positions) {
    Json::Object list;
    for (size_t i = 0; i < candidates; ++i) {
      if (position->weights.at(i) > 0) {
        list[std::to_string(position->tokens.at(i))] = position->server.at(i);
      }
    }
    lists.emplace_back(Json::Object{{"step", position->step}, {"logprobs", list}});
  }
  const Distances distances(sample, positions, look.draws);
  const ServedAnswer& answer = *positions.front()->answer;
  return {{"prompt_ids", answer.prompt_ids},
          {"ids", answer.ids},
          {"lists", lists},
          {"twin", look.twin.name},
          {"kl", distances.server_kl},
          {"twin_kl", distances.twin_kl}};
}

}  // namespace

void show_distances(Judgement& judgement, const Sample& sample, const FirstLook& look) {
  const Distances& whole = look.whole;
  judgement.metrics = {{"kl", whole.server_kl},
                       {"expected_kl", whole.twin_kl},
                       {"ratio", whole.ratio},
                       {"ratio_low", whole.low(wrong_pass_tail)},
                       {"ratio_high", std::min(whole.high(wrong_pass_tail), 1e6)},
                       {"tokens", static_cast<double>(whole.tokens)},
                       {"generated_tokens", static_cast<double>(sample.answers.generated)}};
  judgement.bounds["ratio"] = {ratio_bound, "the distance of a twin with " + look.twin.name};
  Lines table = {fmt::format("{:27}{:>7}{:>9}{:>9}{:>7}", "nats a token", "tokens", "server",
                             "twin", "ratio")};
  const auto add = [&](const std::string& where, const Distances& one) {
    table.push_back(fmt::format("{:27}{:7}{:9.4f}{:9.4f}{:7.2f}", where, one.tokens, one.server_kl,
                                one.twin_kl, one.ratio));
  };
  add("in all", whole);
  for (const SamplePart& part : look.parts) {
    add(part.where, part.distances);
  }
  judgement.evidence.table = table;
  judgement.evidence.details["twin"] = look.twin.name;
}

void show_fingerprints(Judgement& judgement, std::vector<FingerprintRow> rows,
                       const FirstLook& look) {
  for (FingerprintRow& row : rows) {
    row.explained *= look.whole.server > 0 ? look.whole.server_kl / look.whole.server : 1;
  }
  judgement.evidence.fingerprints = rows;
}

void show_gap(Judgement& judgement, const Sample& sample, const FirstLook& look) {
  const auto excess = [&](const ScoredToken* one) {
    return kl_of(*one, one->reference, one->server) -
           kl_of(*one, one->reference, sample.logits(look.draws.front(), *one));
  };
  ScoredTokens listed = sample.where(&ScoredToken::is_listed);
  std::map<std::string, ScoredTokens> by_answer;
  std::map<std::string, double> excesses;
  for (const ScoredToken* position : listed) {
    if (position->step < steps_of_a_gap) {
      by_answer[position->answer->name].push_back(position);
      excesses[position->answer->name] += excess(position);
    }
  }
  if (excesses.empty()) {
    return;
  }
  const auto worst =
      std::ranges::max_element(excesses, {}, [](const auto& one) { return one.second; });
  judgement.evidence.gap = gap_in(sample, by_answer.at(worst->first), look);
  const auto shown = listed.begin() + static_cast<ptrdiff_t>(std::min(tokens_shown, listed.size()));
  std::ranges::partial_sort(listed, shown, std::greater(), excess);
  auto& moved = judgement.evidence.moved_tokens.emplace();
  std::transform(listed.begin(), shown, std::back_inserter(moved), [&](const ScoredToken* one) {
    return moved_at(sample, *one, look.draws.front());
  });
}

std::string reach_of(const Sample& sample, const FirstLook& look) {
  size_t longest_prompt = 0;
  size_t longest_answer = 0;
  bool was_loaded = false;
  bool hit_the_cache = false;
  for (const ServedAnswer& answer : sample.answers.sure) {
    longest_prompt = std::max(longest_prompt, answer.prompt_ids.size());
    longest_answer = std::max(longest_answer, answer.ids.size());
    was_loaded = was_loaded || answer.is_loaded;
    hit_the_cache =
        hit_the_cache || (answer.resumed_at > 0 && 4 * answer.cached_tokens > answer.prompt_tokens);
  }
  std::vector<std::string> sizes;
  for (const Trace& trace : look.traces) {
    const double size = std::abs(trace.mechanism.size) * trace.most();
    // Rounding can hide half of what a fault does.
    const double claimed = look.twin.is_coarse ? 2 * size : size;
    if (trace.mechanism.is_a_factor()) {
      sizes.push_back(
          fmt::format("{} by {:.2g}%", trace.mechanism.cause, 100 * std::expm1(claimed)));
    } else if (claimed < 1) {
      sizes.push_back(fmt::format("{} at {:.2g}%", trace.mechanism.cause, 100 * claimed));
    }
  }
  return fmt::format(
      "The reference scored prompts of up to {} tokens and answers of up to {}, {} load and {} a "
      "cache hit. In every layer at once, it rules out: {}.",
      longest_prompt, longest_answer, was_loaded ? "with" : "without",
      hit_the_cache ? "with" : "without", sizes.empty() ? "no named fault" : join(sizes, ", "));
}

}  // namespace quantgate::reference_model

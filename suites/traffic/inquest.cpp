#include "suites/traffic/inquest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/causes.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/recall.hpp"

namespace quantgate::traffic {
namespace {

constexpr std::array<size_t, 3> looks = {6, 12, 24};  // at so many fresh trials
constexpr size_t most_twins = 6;
constexpr size_t most_suspects = 4;
constexpr double level = audit_share::traffic.level(1 + most_suspects * looks.size());

// What it takes to blame the server for a flaw.
enum class Proof {
  none,        // the model's limits explain it
  contrast,    // it comes more often than in its twin
  rate,        // it comes more often than a capable model errs
  recurrence,  // it comes twice
};

const Flaw& flaw_in(const Attempt& attempt) {
  static const Flaw none{Gravity::shortfall};
  return attempt.flaw ? *attempt.flaw : none;
}

// A capable model may still know little of a language.
bool is_a_foreign_copy(const Shape& shape) {
  return shape.has(Level::copy) && shape.at(Axis::script) > Level::code;
}

Proof proof_for(const Attempt& attempt, bool is_capable) {
  const Shape& shape = attempt.shape;
  const Gravity gravity = flaw_in(attempt).gravity;
  if (gravity == Gravity::breach ||
      (gravity == Gravity::garbled && (is_capable || !shape.takes_skill()))) {
    return Proof::recurrence;
  }
  if (gravity == Gravity::wrong && is_capable && !is_a_foreign_copy(shape)) {
    return Proof::rate;
  }
  // A long twin costs too much, and a weak model's samples err too often to tell anything.
  const bool is_comparable = !shape.is_long() && (is_capable || shape.has(Level::greedy));
  return attempt.flaw && is_comparable ? Proof::contrast : Proof::none;
}

// As in every other check, one of these in a plain task is enough.
bool fails_by_itself(const Attempt& attempt) {
  constexpr std::array causes = {"token-flood"_cause, "garbage"_cause, "leaked-special-token"_cause,
                                 "undecoded-tokens"_cause, "nan-logprobs"_cause};
  return flaw_in(attempt).gravity >= Gravity::garbled && attempt.flaw &&
         std::ranges::count(causes, attempt.flaw->cause) > 0 &&
         (attempt.flaw->gravity == Gravity::breach || !attempt.shape.takes_skill());
}

std::string example(const Attempt& attempt) {
  const std::vector<std::string> words = attempt.shape.words();
  return fmt::format("one{} shows {}", words.empty() ? "" : " with " + in_prose(words),
                     flaw_in(attempt).detail);
}

std::string score(Tally tally) {
  return fmt::format("{} of {}", tally.hits, tally.trials);
}

class Inquest {
 public:
  Inquest(Play play, const TrafficSurvey& survey) : play_(std::move(play)), survey_(survey) {
    for (size_t crowd = 0; crowd < survey.crowds.size(); ++crowd) {
      for (size_t place = 0; place < survey.crowds[crowd].size(); ++place) {
        const Attempt& attempt = survey.crowds[crowd][place];
        answered_ += attempt.is_answered ? 1 : 0;
        if (attempt.flaw) {
          suspects_.push_back({&attempt, crowd, place, proof_for(attempt, survey.is_capable)});
        }
      }
    }
    std::ranges::stable_sort(suspects_, std::greater(), [](const Suspect& one) {
      return std::tuple(one.proof, !one.attempt->shape.takes_skill(),
                        flaw_in(*one.attempt).gravity);
    });
  }

  Judgement run() {
    std::optional<Judgement> fault = plain_fault();
    for (size_t i = 0; i < suspects_.size() && !fault; ++i) {
      fault = follow_up(suspects_[i]);
    }
    Judgement judgement = fault ? *fault : acquittal();
    judgement.metrics["replies"] = static_cast<double>(answered_);
    judgement.metrics["flawed"] = static_cast<double>(suspects_.size());
    return judgement;
  }

 private:
  struct Suspect {
    const Attempt* attempt;
    size_t crowd;
    size_t place;
    Proof proof;
  };

  size_t count(Proof proof) const { return std::ranges::count(suspects_, proof, &Suspect::proof); }

  // One that needs no further trial.
  std::optional<Judgement> plain_fault() const {
    const size_t grave = count(Proof::recurrence);
    const Tally wrong{grave + count(Proof::rate), answered_};
    const bool is_enough = std::ranges::any_of(
        suspects_, [](const Suspect& one) { return fails_by_itself(*one.attempt); });
    if (grave < 2 && !is_enough &&
        verdict_on_rate(wrong, {tolerated_rate, level}) != Verdict::fail) {
      return std::nullopt;
    }
    const Attempt& first = *suspects_.front().attempt;
    Judgement judgement =
        failure_of(first, fmt::format("{} replies went wrong: {}", score(wrong), example(first)));
    for (const Suspect& other : suspects_) {
      if (other.proof == Proof::recurrence) {
        add_cause(judgement, flaw_in(*other.attempt).cause);
      }
    }
    return judgement;
  }

  static bool is_alike(const Attempt& attempt, const Attempt& suspect, size_t choice) {
    const std::optional<Flaw> flaw = attempt.flaw_of(choice);
    return flaw && flaw->gravity >= flaw_in(suspect).gravity;
  }

  // Fresh texts, by turns in a crowd of its own kind and in the crowd that it had.
  void play_again(const Suspect& suspect, size_t round, Tally& own, Tally& twins) const {
    const Attempt& first = *suspect.attempt;
    Crowd crowd;
    for (const Attempt& mate : survey_.crowds[suspect.crowd]) {
      crowd.push_back(round % 2 == 1 && !first.shape.is_long() ? mate.shape : first.shape);
    }
    const std::string name = fmt::format("again/{}-{}-{}", suspect.crowd, suspect.place, round);
    const std::vector<Part> parts = parts_of(crowd, name);
    const std::vector<Attempt> attempts = play_(name, parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (crowd[i] != first.shape) {
        continue;
      }
      ++own.trials;
      own.hits += is_alike(attempts[i], first, flaw_in(first).choice) ? 1 : 0;
      if (suspect.proof == Proof::contrast) {
        ++twins.trials;
        twins.hits += is_alike(twin_of(parts[i]), first, 0) ? 1 : 0;
      }
    }
  }

  Attempt twin_of(const Part& part) const {
    return play_("twin/" + part.draw, {{part.shape.twin(), part.draw}}).front();
  }

  // Whether the same question is answered rightly when it is sent plainly and alone.
  bool differs_from_its_twin(const Suspect& suspect) {
    const Attempt& first = *suspect.attempt;
    if ((first.shape == first.shape.twin() && survey_.crowds[suspect.crowd].size() == 1) ||
        twins_++ >= most_twins) {
      return false;
    }
    const std::string draw = fmt::format("crowd/{}/{}", suspect.crowd, suspect.place);
    return !is_alike(twin_of({first.shape, draw}), first, 0);
  }

  std::optional<Judgement> follow_up(const Suspect& suspect) {
    const Attempt& first = *suspect.attempt;
    if (suspect.proof == Proof::none || followed_ >= most_suspects ||
        (suspect.proof == Proof::contrast && !differs_from_its_twin(suspect))) {
      return std::nullopt;
    }
    ++followed_;
    Tally own;
    Tally twins;
    size_t round = 0;
    bool is_open = true;
    for (size_t look = 0; look < looks.size() && is_open; ++look) {
      while (own.trials < looks.at(look)) {
        play_again(suspect, round++, own, twins);
      }
      if (is_proved(suspect.proof, own, twins)) {
        return failure_of(
            first,
            fmt::format(
                "{}, and so do {} more like it{}", example(first), score(own),
                twins.trials > 0 ? ", against " + score(twins) + " sent plainly and alone" : ""));
      }
      is_open =
          verdict_on_rate(own, {tolerated_rate, 0}) != Verdict::pass && own.hits > 2 * twins.hits;
    }
    const bool is_doubtful = suspect.proof == Proof::contrast
                                 ? fisher_less(twins, own) < worth_confirming
                                 : is_open || suspect.proof == Proof::recurrence;
    if (is_doubtful && !doubt_) {
      doubt_ = {&first, fmt::format("{}, and so do {} more like it: too many to pass and too few "
                                    "to fail; try another --seed",
                                    example(first), score(own))};
    }
    return std::nullopt;
  }

  static bool is_proved(Proof proof, Tally own, Tally twins) {
    if (proof == Proof::contrast) {
      return fisher_less(twins, own) < level;
    }
    return proof == Proof::rate ? verdict_on_rate(own, {tolerated_rate, level}) == Verdict::fail
                                : own.hits > 0;
  }

  Judgement acquittal() const {
    if (doubt_) {
      return {.verdict = Verdict::inconclusive,
              .summary = doubt_->second,
              .evidence = {.observation = doubt_->first->exchange.key}};
    }
    Judgement judgement{
        Verdict::pass,
        fmt::format("{} replies are right", score({answered_ - suspects_.size(), answered_}))};
    if (!suspects_.empty()) {
      judgement.summary += survey_.is_capable ? ", and the rest are the model's own slips"
                                              : "; the model is weak, so the rest are held only to "
                                                "the API's promises and to their twins";
    }
    const Tally wrong{count(Proof::rate), answered_};
    if (answered_ >= looks.back() &&
        verdict_on_rate(wrong, {tolerated_rate, level}) != Verdict::pass) {
      withhold_pass(judgement, "but they are too many for a capable model; try another --seed");
    }
    if (2 * answered_ <= survey_.attempts().size()) {
      withhold_pass(judgement,
                    "most requests got no answer; raise --max-tokens, or read the server's log");
    }
    return judgement;
  }

  Play play_;
  const TrafficSurvey& survey_;
  std::vector<Suspect> suspects_;  // the gravest first
  size_t answered_ = 0;
  size_t twins_ = 0;
  size_t followed_ = 0;
  std::optional<std::pair<const Attempt*, std::string>> doubt_;
};

TrafficSurvey survey_of(const CheckResults& results, const Play& play) {
  TrafficSurvey survey{.is_capable = is_capable(results)};
  for (const Json& stored : results.at("plan").items()) {
    Crowd crowd;
    std::ranges::transform(stored.items(), std::back_inserter(crowd), shape_from_json);
    const std::string name = fmt::format("crowd/{}", survey.crowds.size());
    survey.crowds.push_back(play(name, parts_of(crowd, name)));
  }
  return survey;
}

void observe(const TrafficCheck& check, AuditClient& client) {
  const Player player(client);
  examine(client);
  if (!client.has("plan")) {
    Json::Array plan;
    for (const Crowd& crowd : check.plan(client, player)) {
      Json::Array shapes;
      std::ranges::transform(crowd, std::back_inserter(shapes),
                             [](const Shape& one) { return to_json(one); });
      plan.emplace_back(shapes);
    }
    client.remember("plan", plan);
  }
  const TrafficSurvey survey = survey_of(client, player);
  Inquest(player, survey).run();
}

Judgement judge(const TrafficCheck& check, const CheckResults& results) {
  const TrafficSurvey survey = survey_of(results, stored_plays(results));
  Judgement judgement = survey.crowds.empty() ? Judgement{Verdict::pass}
                                              : Inquest(stored_plays(results), survey).run();
  if (auto weak = judge_easy_task(easy_task_replies(results, shared_easy_task));
      weak && judgement.verdict != Verdict::fail) {
    return *weak;
  }
  check.describe(judgement, survey, results);
  return judgement;
}

}  // namespace

std::vector<const Attempt*> TrafficSurvey::attempts() const {
  std::vector<const Attempt*> all;
  for (const std::vector<Attempt>& crowd : crowds) {
    for (const Attempt& attempt : crowd) {
      all.push_back(&attempt);
    }
  }
  return all;
}

Judgement failure_of(const Attempt& witness, const std::string& summary) {
  return {.verdict = Verdict::fail,
          .summary = summary,
          .evidence = {.symptom = flaw_in(witness).cause, .observation = witness.exchange.key}};
}

AuditCheck audit_check_of(const TrafficCheck& check) {
  return {.id = check.id,
          .description = check.description,
          .observe = [check](AuditClient& client) { observe(check, client); },
          .judge = [check](const CheckResults& results) { return judge(check, results); },
          .cost = check.cost,
          .counts_loops_itself = true};
}

}  // namespace quantgate::traffic

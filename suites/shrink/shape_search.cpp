#include "suites/shrink/shape_search.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/shrink/sequence.hpp"
#include "suites/shrink/trigger.hpp"
#include "suites/traffic/player.hpp"
#include "suites/traffic/texts.hpp"

namespace quantgate {
namespace {

using namespace traffic;
using enum Level;

constexpr const char* search_id = "trigger";
constexpr size_t first_trials = 8;
constexpr size_t last_trials = 10;

// A request, alone or among others.
struct Scene {
  Shape own;
  size_t size = 1;
  std::optional<Shape> mate;  // none: they are all of its own shape

  Scene with(const Shape& other) const { return {other, size, mate}; }
  Scene sized(size_t other) const { return {own, other, mate}; }
  std::string key() const {
    return fmt::format("{} {} {}", to_json(own).dump(), size, mate ? to_json(*mate).dump() : "");
  }
};

Shape with_lengths(Shape shape, int64_t note_words, int64_t text_words) {
  shape.note_words = note_words;
  shape.text_words = text_words;
  return shape;
}

class ShapeSearch {
 public:
  ShapeSearch(AuditClient& client, const ShapedFailure& failure, ShrinkDeadline deadline)
      : client_(client),
        player_(client),
        failure_(failure),
        retrial_(deadline),
        scene_{failure.shape, failure.mates.size() + 1} {}

  std::optional<Reproduction> run() {
    const Scene original = scene_;
    if (!find_a_start()) {
      return std::nullopt;
    }
    const size_t size = narrow_the_batch();
    simplify(false);
    narrow_the_lengths();
    simplify(true);
    try_other_defaults();
    if (size == 1) {
      keep_if_it_fails(scene_.sized(1));
    }
    trigger_.with = scene_.own.words();
    trigger_.is_whole = !retrial_.was_hurried();
    trigger_.seen = measure(scene_, last_trials);
    trigger_.without = control_ && !retrial_.is_late() ? measure(*control_, last_trials)
                                                       : tallies_[control_.value_or(scene_).key()];
    name_the_scripts();
    return reproduction(original);
  }

 private:
  struct Hit {
    Attempt attempt;
    Sequence sequence;
  };

  bool is_alike(const Attempt& attempt) const {
    return attempt.flaw &&
           (failure_.must_have_its_cause
                ? attempt.flaw->cause == failure_.flaw.cause
                : attempt.flaw->gravity >= std::min(failure_.flaw.gravity, Gravity::garbled));
  }

  Tally play(const Scene& scene) {
    Crowd crowd(scene.size, scene.mate.value_or(scene.own));
    crowd.front() = scene.own;
    const std::vector<SentBatch>& sent = client_.audit().sent[search_id];
    const size_t first = sent.size();
    const std::string name = std::to_string(first);
    Tally tally;
    for (const Attempt& attempt : player_(name, parts_of(crowd, name))) {
      tally.trials += attempt.shape == scene.own ? 1 : 0;
      if (attempt.shape == scene.own && is_alike(attempt)) {
        ++tally.hits;
        hits_[scene.key()].push_back({attempt, sequence_of(std::span(sent).subspan(first))});
      }
    }
    Tally& all = tallies_[scene.key()];
    all = {all.hits + tally.hits, all.trials + tally.trials};
    return tally;
  }

  Tally measure(const Scene& scene, size_t trials) {
    return retrial_.measure([&] { return play(scene); }, trials, tallies_[scene.key()]);
  }

  void calibrate() {
    retrial_.calibrate(measure(scene_, scene_.own.is_long() ? 2 : first_trials),
                       failure_.flaw.gravity >= Gravity::garbled);
  }

  bool fails(const Scene& scene) {
    return retrial_.fails([&] { return play(scene); });
  }

  bool keep_if_it_fails(const Scene& scene) {
    const bool does = scene.key() == scene_.key() || fails(scene);
    scene_ = does ? scene : scene_;
    return does;
  }

  // The first that is tried in vain is what the fault's rate is set against.
  bool is_needless(const Scene& without) {
    const bool does = keep_if_it_fails(without);
    control_ = does || control_ ? control_ : without;
    return does;
  }

  // A long reply is slow, so a short one is tried first, at its start and where it went wrong.
  std::vector<Scene> starts() const {
    const Shape& own = scene_.own;
    std::vector<Scene> all;
    if (own.is_long() && own.has(english)) {
      all.push_back(scene_.with(with_lengths(own, 0, short_text)));
      all.push_back(
          scene_.with(with_lengths(own, player_.words_for(failure_.position), short_text)));
    }
    all.push_back(scene_);
    for (const Shape& mate : failure_.mates) {
      all.push_back({own, scene_.size, mate});
    }
    return all;
  }

  bool find_a_start() {
    const std::vector<Scene> scenes = starts();
    const auto failing = std::ranges::find_if(scenes, [&](const Scene& start) {
      return (tallies_.empty() || !retrial_.is_late()) &&
             measure(start, start.own.is_long() ? 2 : first_trials).hits > 0;
    });
    if (failing == scenes.end()) {
      return false;
    }
    scene_ = *failing;
    calibrate();
    return true;
  }

  // Returns the least size that fails. Where that is 1, a larger one gives trials faster.
  size_t narrow_the_batch() {
    size_t size = 1;
    while (size < scene_.size && !keep_if_it_fails(scene_.sized(size))) {
      ++size;
    }
    calibrate();
    const size_t load = client_.audit().fitting_together(
        client_.audit().load(), 2 * (scene_.own.note_words + 2 * scene_.own.text_words + 200));
    if (size == 1) {
      scene_.mate.reset();
      if (!keep_if_it_fails(scene_.sized(load)) && !retrial_.was_hurried()) {
        trigger_.others.emplace_back("alone");
      }
      return size;
    }
    control_ = scene_.sized(size - 1);
    // A larger batch passes through this size as it fills and drains, so it fails now and then.
    const auto mostly_fails = [&](size_t larger) {
      const Tally here = tallies_[scene_.key()];
      const Tally there = measure(scene_.sized(larger), first_trials);
      return 3 * there.hits * here.trials >= 2 * here.hits * there.trials;
    };
    const bool or_more = !retrial_.is_late() && mostly_fails(size + 1) && mostly_fails(size + 2);
    trigger_.others.push_back(fmt::format("in batches of {}{}", size, or_more ? " or more" : ""));
    return size;
  }

  // Makes each level as plain as it can be, of the request itself or of its mates.
  void simplify(bool of_the_mates) {
    if (of_the_mates && !scene_.mate) {
      return;
    }
    // From the last, since two choices would keep the sampler from being greedy.
    std::vector<Axis> axes = all_axes();
    std::ranges::reverse(axes);
    for (const Axis axis : axes) {
      const Shape shape = of_the_mates ? scene_.mate.value_or(scene_.own) : scene_.own;
      std::vector<Level> plainer;
      for (Level level = shape.at(axis); info(level).simpler != level; level = plainer.back()) {
        plainer.push_back(info(level).simpler);
      }
      simplify(shape, plainer, of_the_mates);
    }
    if (of_the_mates) {
      const std::vector<std::string> words = scene_.mate.value_or(scene_.own).words();
      trigger_.others.push_back(words.empty() ? "beside a request of another kind"
                                              : "beside a request with " + in_prose(words));
    }
  }

  // The plainest is tried first, and the nearest last.
  void simplify(const Shape& shape, const std::vector<Level>& plainer, bool of_the_mates) {
    std::optional<Scene> nearest;
    for (const Level level : std::vector(plainer.rbegin(), plainer.rend())) {
      if (!go_together(level, shape.at(Axis::choices))) {
        continue;
      }
      const Shape changed = shape.with(level);
      const Scene other =
          of_the_mates ? Scene{scene_.own, scene_.size, changed} : scene_.with(changed);
      if (keep_if_it_fails(other)) {
        break;
      }
      nearest = other;
    }
    control_ = control_ ? control_ : nearest;
  }

  // The earliest token at which a reply of this scene went wrong, counted from 1.
  std::string onset(bool with_the_prompt) {
    const Scene listed = scene_.with(scene_.own.with(logprobs));
    const bool is_listed = !retrial_.is_late() && measure(listed, 4).hits > 0;
    int64_t least = INT64_MAX;
    bool is_exact = true;
    for (const Hit& hit : hits_[(is_listed ? listed : scene_).key()]) {
      const Reply& reply = hit.attempt.exchange.reply;
      const int64_t prompt = reply.prompt_tokens.value_or(scene_.own.note_words * 5 / 4);
      least = std::min(least,
                       (with_the_prompt ? prompt : 0) + hit.attempt.tokens_before_the_flaw() + 1);
      is_exact = is_exact && !reply.tokens.empty() && reply.prompt_tokens;
    }
    return fmt::format("from {}{} {}", is_exact ? "" : "about ",
                       with_the_prompt ? "position" : "token", with_commas(least));
  }

  void narrow_the_lengths() {
    // Only whole pages are cached, so a fault of the cache needs some notes, and no position.
    const int64_t least = scene_.own.has(cold) ? 0 : player_.words_to_cache();
    const auto noted = [&](int64_t words) {
      return scene_.with(with_lengths(scene_.own, words, scene_.own.text_words));
    };
    if (scene_.own.note_words > least && !is_needless(noted(least))) {
      const int64_t words = bisect(
          least, scene_.own.note_words,
          [&](int64_t middle) { return keep_if_it_fails(noted(middle)); }, retrial_);
      if (words == 1) {
        trigger_.others.emplace_back("after an earlier turn");
      } else if (!scene_.own.has(cold) && words < least + 32) {
        trigger_.others.push_back(fmt::format(
            "at some lengths of prompt, such as {} tokens",
            hits_[scene_.key()].back().attempt.exchange.reply.prompt_tokens.value_or(0)));
      } else {
        // At the very edge, only the reply's last tokens are wrong.
        keep_if_it_fails(noted(words + 4));
        trigger_.others.push_back(onset(true));
      }
    }
    const Scene brief = scene_.with(with_lengths(scene_.own, scene_.own.note_words, short_text));
    if (scene_.own.is_long() && scene_.own.has(english) && scene_.own.has(copy) &&
        !is_needless(brief)) {
      trigger_.others.push_back(onset(false) + " of a reply");
    }
  }

  // A plain level may be needed too.
  void try_other_defaults() {
    const std::map<Level, const char*> absent = {{streamed, "without streaming"},
                                                 {temperature, "at temperature 0"},
                                                 {unseeded, "with a seed"},
                                                 {thinking, "with thinking off"}};
    for (const auto& [level, words] : absent) {
      const Level own = scene_.own.at(info(level).axis);
      const Scene other = scene_.with(scene_.own.with(level));
      if (info(own).simpler == own && (level != thinking || player_.has_a_thinking_switch()) &&
          !scene_.own.is_long() && !fails(other) && !retrial_.was_hurried()) {
        trigger_.others.emplace_back(words);
        control_ = control_ ? control_ : other;
      }
    }
  }

  // Where one script shows it, its like may.
  void name_the_scripts() {
    const Level own = scene_.own.at(Axis::script);
    std::vector<std::string> alike;
    for (const Level script : levels_of(Axis::script)) {
      if (own > code && script > code && script != own &&
          fails(scene_.with(scene_.own.with(script)))) {
        alike.push_back(replace_all(info(script).words, " text", ""));
      }
    }
    if (!alike.empty()) {
      *std::ranges::find(trigger_.with, info(own).words) +=
          fmt::format(" (or {})", join(alike, ", or "));
    }
  }

  static std::string describe(const Scene& scene) {
    const std::vector<std::string> words = scene.own.words();
    return fmt::format("a request{}{}{}", words.empty() ? "" : " with " + in_prose(words),
                       scene.own.note_words > 0
                           ? fmt::format(" after {} words of notes", scene.own.note_words)
                           : "",
                       scene.size > 1 ? fmt::format(", one of {} at once", scene.size) : "");
  }

  Reproduction reproduction(const Scene& original) {
    Hit hit = hits_.at(scene_.key()).back();
    const Exchange& exchange = hit.attempt.exchange;
    const ReplySign sign = sign_of(exchange);
    for (SequencedRequest& one : hit.sequence) {
      if (one.sent.key == exchange.key ||
          (one.step == hit.sequence.back().step && !scene_.mate && !sign.is_of_one_prompt())) {
        one.sign = sign;
      }
    }
    const Tally seen = trigger_.seen;
    const std::string cause = hit.attempt.flaw.value_or(failure_.flaw).cause;
    return {
        .original = describe(original),
        .smallest = describe(scene_),
        .trigger = trigger_.title(replace_all(cause, "-", " ")),
        .failures = static_cast<int64_t>(seen.hits),
        .trials = static_cast<int64_t>(seen.trials),
        .expected = sign.describe() + ".",
        .actual = hit.attempt.flaw.value_or(failure_.flaw).detail,
        .script = "endpoint",
        .limitation = sign.kind == "none" ? "the script prints the reply, and cannot judge it" : "",
        .instructions = instructions_for(hit.sequence, seen.hits == seen.trials ? 3 : 20),
        .has_only_our_text = true};
  }

  AuditClient& client_;
  Player player_;
  const ShapedFailure& failure_;
  Retrial retrial_;
  Scene scene_;
  std::optional<Scene> control_;
  Trigger trigger_;
  std::map<std::string, Tally> tallies_;  // by scene
  std::map<std::string, std::vector<Hit>> hits_;
};

Level task_of(const Json& request, const Reply& reply) {
  const Json::Array messages = request["messages"].items_or_none();
  const Json format = request["response_format"]["type"];
  if (format == Json("json_schema") || format == Json("json_object")) {
    return format == Json("json_schema") ? json_schema : json_object;
  }
  if (request["tools"].items_or_none().empty()) {
    return copy;
  }
  if (request["tool_choice"].is_object() || request["tool_choice"] == Json("required")) {
    return request["tool_choice"].is_object() ? named_tool : required_tool;
  }
  if (!messages.empty() && messages.back()["role"] == Json("tool") && reply.tool_calls.empty()) {
    return tool_result;
  }
  return reply.tool_calls.size() > 1 ? two_calls : tool;
}

Level sampler_of(const Json& request) {
  for (const auto& [field, level] : std::initializer_list<std::pair<const char*, Level>>{
           {"logit_bias", logit_bias},
           {"presence_penalty", penalties},
           {"frequency_penalty", penalties},
           {"repetition_penalty", repetition_penalty},
           {"min_p", min_p},
           {"top_k", top_k},
           {"top_p", top_p}}) {
    if (const Json value = sampling_field(request, field);
        !value.is_null() && value.if_number() != 0 && value.if_number() != 1) {
      return level;
    }
  }
  return sampling_field(request, "temperature").if_number() == 0 ? greedy : temperature;
}

}  // namespace

Shape shape_like(const Exchange& exchange) {
  const Json& request = exchange.request;
  const Reply& reply = exchange.reply;
  const Json::Array messages = request["messages"].items_or_none();
  const auto has_role = [&](const char* role) {
    return std::ranges::any_of(messages,
                               [&](const Json& one) { return one["role"] == Json(role); });
  };
  Shape shape(
      {task_of(request, reply), sampler_of(request), script_of(reply.text() + request.dump())});
  for (const auto& [holds, level] : std::initializer_list<std::pair<bool, Level>>{
           {has_role("system"), system_prompt},
           {has_role("assistant"), own_replies},
           {!sampling_field(request, "stop").is_null(), stop},
           {!reply.thoughts().empty(), thinking},
           {request["stream"] == Json(true), streamed},
           {!reply.tokens.empty(), logprobs},
           {!reply.other_choices.empty(), two_choices},
           {sampling_field(request, "seed").is_null(), unseeded},
           {exchange.hit_the_cache(), repeated}}) {
    shape = holds ? shape.with(level) : shape;
  }
  shape.note_words = reply.prompt_tokens > 200 ? reply.prompt_tokens.value_or(0) * 3 / 4 : 0;
  shape.text_words = shape.has(english) ? short_text : 5 * short_text;
  return shape;
}

std::optional<Reproduction> search_shapes(Audit& audit, uint64_t seed, const ShapedFailure& failure,
                                          ShrinkDeadline deadline) {
  // What it sees is no part of the record, and its cache groups must be new each time.
  Observations seen;
  Recorder recorder(seen, seed + audit.sent[search_id].size());
  AuditClient client(audit, recorder, search_id);
  return ShapeSearch(client, failure, deadline).run();
}

}  // namespace quantgate

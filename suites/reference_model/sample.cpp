#include "suites/reference_model/sample.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/errors.hpp"
#include "suites/reference_model/plan.hpp"

namespace quantgate::reference_model {
namespace {

constexpr size_t block_tokens = 16;
constexpr size_t stored_row = candidates + 1;  // thousandths under the best; the last is the floor

// Unlikely tokens show a shift as well as likely ones do, so they weigh more than their
// probability.
constexpr double weighing_temperature = 2;

std::vector<int64_t> numbers_in(const std::string& text) {
  std::vector<int64_t> numbers;
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at < end; ++at) {
    const auto read = std::from_chars(at, end, numbers.emplace_back());
    if (read.ec != std::errc()) {
      throw DataError("a row of scores has something other than whole numbers");
    }
    at = read.ptr;
  }
  return numbers;
}

double weight_of(double logit) {
  return std::exp(logit / weighing_temperature);
}

size_t read_choice(ScoredToken& position) {
  position.server.back() = 0.5;  // a choice that is no candidate counts as the last
  for (size_t i = 0; i < candidates; ++i) {
    position.weights.at(i) = weight_of(position.reference.at(i));
    if (position.tokens.at(i) == position.answer->ids[position.step]) {
      position.server.at(i) = 1;
    }
  }
  return candidates;
}

}  // namespace

std::string as_text(const Json& numbers) {
  std::string text;
  for (const Json& number : numbers.items()) {
    text += (text.empty() ? "" : " ") + std::to_string(number.integer());
  }
  return text;
}

Sample::Sample(const CheckResults& results) : answers(results) {
  for (const auto& [key, scores] : results.observations().under(results.key(scores_name))) {
    read(scores);
  }
  const int64_t listed = results.at(route_name).at("listed").integer();
  for (const ServedAnswer& answer : answers.sure) {
    if (has_run(reference_pass, answer)) {
      add_positions(answer, listed);
    }
  }
}

void Sample::read(const Json& scores) {
  for (const auto& [answer, text] : scores.at("candidates").texts_by_key()) {
    candidates_[answer] = numbers_in(text);
  }
  spellings_.merge(scores.at("spellings").texts_by_key());
  for (const auto& [pass, by_answer] : scores.at("logits").members()) {
    for (const auto& [answer, text] : by_answer.texts_by_key()) {
      logits_[pass][answer] = numbers_in(text);
      if (text.empty()) {
        broken_.insert(pass);
      }
    }
  }
}

size_t Sample::read_list(ScoredToken& position, size_t listed) const {
  const ServedAnswer& answer = *position.answer;
  const auto& list = answer.lists[position.step];
  // vLLM lists a sampled token however far down it is.
  const std::string chosen =
      answer.lists_by_id ? std::to_string(answer.ids[position.step]) : answer.pieces[position.step];
  double floor = 0;
  for (const auto& [token, logprob] : list) {
    floor = token == chosen ? floor : std::min(floor, logprob);
  }
  size_t readable = 0;
  for (size_t i = 0; i < candidates; ++i) {
    const int64_t token = position.tokens.at(i);
    const std::string name = answer.lists_by_id ? std::to_string(token) : spelling(token);
    position.server.at(i) = list.contains(name) ? list.at(name) : floor;
    if (!name.empty() && i <= listed / 2) {
      position.weights.at(i) = weight_of(position.reference.at(i));
      ++readable;
    }
  }
  return readable;
}

void Sample::add_positions(const ServedAnswer& answer, size_t listed) {
  const std::vector<int64_t> tokens = candidates_of(answer);
  if (tokens.size() != answer.ids.size() * candidates) {
    throw DataError("the reference's tokens do not fit the answer " + answer.name);
  }
  for (size_t step = 0; step < answer.ids.size(); ++step) {
    ScoredToken position{&answer, step, blocks_ + step / block_tokens};
    position.is_listed = answer.lists[step].size() > 1;
    position.reference = logits(reference_pass, position);
    std::copy_n(&tokens[step * candidates], candidates, position.tokens.begin());
    const size_t readable =
        position.is_listed ? read_list(position, listed) : read_choice(position);
    const double sum = std::reduce(position.weights.begin(), position.weights.end());
    if (readable > 1 && sum > 0 && (position.is_listed || !answer.is_sampled)) {
      std::ranges::for_each(position.weights, [&](double& weight) { weight /= sum; });
      positions_.push_back(position);
    }
  }
  blocks_ += 1 + answer.ids.size() / block_tokens;
}

void Sample::resample(Random& random) {
  std::vector<std::vector<ScoredToken>> blocks;
  for (const ScoredToken& position : std::exchange(positions_, {})) {
    if (blocks.empty() || blocks.back().back().block != position.block) {
      blocks.emplace_back();
    }
    blocks.back().push_back(position);
  }
  for (size_t block = 0; block < blocks.size(); ++block) {
    for (const ScoredToken& position : random.pick(blocks)) {
      positions_.emplace_back(position).block = block;
    }
  }
}

ScoredTokens Sample::where(const std::function<bool(const ScoredToken&)>& is_wanted) const {
  ScoredTokens found;
  for (const ScoredToken& position : positions_) {
    if (!is_wanted || is_wanted(position)) {
      found.push_back(&position);
    }
  }
  return found;
}

bool Sample::has_run(const std::string& pass, const ServedAnswer& answer) const {
  return logits_.contains(pass) && logits_.at(pass).contains(answer.name);
}

bool Sample::has_run(const std::string& pass, const ScoredTokens& positions) const {
  const ServedAnswer* last = nullptr;
  return std::ranges::all_of(positions, [&](const ScoredToken* one) {
    return std::exchange(last, one->answer) == one->answer || has_run(pass, *one->answer);
  });
}

Row Sample::logits(const std::string& pass, const ScoredToken& position) const {
  if (!has_run(pass, *position.answer)) {
    throw DataError("the scores lack the pass " + pass);
  }
  const std::vector<int64_t>& stored = logits_.at(pass).at(position.answer->name);
  Row row{};
  if (stored.empty()) {
    return row;
  }
  const size_t first = position.step * stored_row;
  if (first + stored_row > stored.size()) {
    throw DataError("the scores of the pass " + pass + " are cut short");
  }
  const int64_t floor =
      position.is_listed && pass != reference_pass ? stored[first + candidates] : INT64_MAX;
  for (size_t i = 0; i < candidates; ++i) {
    row.at(i) = -static_cast<double>(std::min(stored[first + i], floor)) / 1000;
  }
  return row;
}

std::vector<int64_t> Sample::candidates_of(const ServedAnswer& answer) const {
  return candidates_.contains(answer.name) ? candidates_.at(answer.name) : std::vector<int64_t>();
}

std::string Sample::spelling(int64_t token) const {
  const auto found = spellings_.find(std::to_string(token));
  return found == spellings_.end() ? "" : found->second;
}

}  // namespace quantgate::reference_model

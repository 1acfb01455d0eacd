#include "suites/packs/grade.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/detector/detector.hpp"
#include "suites/packs/benchlocal/grading.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/graders.hpp"

namespace quantgate {
namespace {

struct Grader {
  enum class Reads { text, calls, by_benchlocal_rules };

  std::string_view name;
  int64_t revision;  // raise it when a reply may get another grade
  Grade (*grade)(const Exchange&);
  Reads reads = Reads::text;
};

const Grader& find_grader(const std::string& name) {
  using Reads = Grader::Reads;
  static constexpr std::array<Grader, 9> graders = {{
      {"number", 1, grade_number},
      {"rules", 1, grade_rules},
      {"data", 1, grade_data},
      {"functions", 1, grade_functions},
      {"shell", 1, grade_shell},
      {"calls", 2, grade_calls, Reads::calls},
      {"state", 1, grade_state, Reads::calls},
      {"benchlocal", 1, benchlocal::grade_reply, Reads::by_benchlocal_rules},
      {"benchlocal-verdict", 1, benchlocal::grade_verdict, Reads::by_benchlocal_rules},
  }};
  const auto* found = std::ranges::find(graders, name, &Grader::name);
  if (found == graders.end()) {
    throw DataError("there is no grader called \"" + excerpt(name, 40) + "\"");
  }
  return *found;
}

bool echoes_the_prompt(const Exchange& exchange) {
  constexpr size_t telling_bytes = 80;
  const std::string prompt = exchange.request["messages"].items().at(0)["content"].text();
  const std::string end = prompt.substr(prompt.size() - std::min(prompt.size(), telling_bytes));
  return answer_of(exchange.reply).find(end) != std::string::npos;
}

Grade grade_strictly(const Exchange& exchange, const Grader& grader) {
  const Reply& reply = exchange.reply;
  if (!reply.stopped_by_itself()) {
    return {Miss::out_of_budget, "it had not finished when the budget ran out"};
  }
  if (grader.reads == Grader::Reads::text) {
    if (!reply.tool_calls.empty()) {
      return {Miss::wrong_answer, "it called " + reply.tool_calls[0].name + " for no reason"};
    }
    if (answer_of(reply).empty()) {
      return {Miss::malformed, "it gave no answer"};
    }
    if (echoes_the_prompt(exchange)) {
      return {Miss::malformed, "it sent the prompt back"};
    }
  }
  return grader.grade(exchange);
}

}  // namespace

std::string name_of(Miss miss) {
  constexpr std::array names = {"none",          "wrong_answer", "malformed",
                                "out_of_budget", "loop",         "infrastructure"};
  return names.at(static_cast<size_t>(miss));
}

int64_t grader_revision(const std::string& grader) {
  return find_grader(grader).revision;
}

Grade grade(const Exchange& exchange) {
  const Grader& grader = find_grader(exchange.expected.at("grader").text());
  const bool is_ours = grader.reads != Grader::Reads::by_benchlocal_rules;
  Grade result = is_ours ? grade_strictly(exchange, grader) : grader.grade(exchange);
  const Symptom symptom = classify(exchange.reply, exchange.request);
  // A model may go in circles while it reasons, and still give a clean answer.
  const bool spoils = is_ours && symptom.part == "answer" && symptom.kind >= Ending::verbatim_cycle;
  if ((is_cycle(symptom.kind) || symptom.kind == Ending::flood) &&
      result.miss != Miss::infrastructure && (!result.passed() || spoils)) {
    result.miss = Miss::loop;
    result.detail = symptom.describe();
  }
  result.detail = excerpt(result.detail, 300);
  return result;
}

}  // namespace quantgate

// Every family of every pack, at every tier: what must pass, and what must not.

#include <gmock/gmock.h>

#include <set>

#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/material.hpp"
#include "tests/support/product.hpp"
#include "tests/support/solver.hpp"

namespace quantgate::test {
namespace {

using Calls = std::vector<ToolCall>;

Reply saying(std::string text) {
  return {.content = std::move(text), .finish_reason = "stop"};
}

Reply calling(Calls calls) {
  return {.tool_calls = std::move(calls), .finish_reason = "tool_calls"};
}

Grade grade_of(const Task& task, const Reply& reply) {
  return play(task, [&](const Json::Array&) { return reply; });
}

Grade grade_of_agent(Task task, const Calls& calls) {
  task.solution_calls = calls;
  return play(task, [&](const Json::Array& messages) { return solving(task, messages); });
}

std::string grader_of(const Task& task) {
  return task.expected.at("grader").text();
}

std::string with_a_digit_added(std::string text) {
  const size_t last =
      text.ends_with('>') ? text.find("</") - 1 : text.find_last_not_of("\"'}]| \n");
  return text.insert(last + 1, "7");
}

std::string without_a_member(const Json& value) {
  if (value.is_array()) {
    const Json::Array items = value.items();
    return Json(Json::Array(items.begin() + 1, items.end())).dump();
  }
  Json::Object members = value.members();
  members.erase(members.begin());
  return Json(members).dump();
}

Words other_wordings(const Task& task) {
  const std::string& known = task.solution;
  const std::string grader = grader_of(task);
  Words all = {"\n" + replace_all(known, "\n", "\r\n") + " \n",
               "<think>First I thought of ANSWER: 0 and {}.</think>\n" + known};
  const auto add = [&](const Json& part, std::initializer_list<const char*> forms) {
    for (const char* form : forms) {
      all.push_back(fill(form, {part}));
    }
  };
  if (grader == "number") {
    add(task.expected["value"],
        {"Step 1 gives 3, and step 2 gives 4.\n\n**Answer:** %1", "So the answer is %1.",
         R"(Thus \[ \boxed{%1} \])", "It comes to %1 in all.", "Final answer: 3 + 4 = $%1"});
  } else if (grader == "data") {
    add(known, {"```\n%1\n```", "Here it is:\n\n```text\n%1\n```\nThat is all of it."});
    if (task.expected["format"] == Json("json")) {
      all.push_back(task.expected["value"].dump_indented());
    }
  } else if (grader == "rules") {
    add(known, {"```\n%1\n```", "\"%1\""});
    all.push_back(replace_all(replace_all(replace_all(known, " took ", " brought "), " has a fine ",
                                          " is known for its "),
                              " dark ", " murky "));
  } else {
    const std::string code = code_blocks(known).at(0).text;
    add(code, {"%1", "Use this:\n```\n# the fix\n%1```\nIt gives:\n```text\nall is well\n```"});
  }
  return all;
}

// A word that the rules ask for, misspelled.
std::string with_a_word_spoiled(const Task& task) {
  const std::string rules = task.expected["rules"].dump();
  for (std::string word : split(replace_all(task.solution, "\n", " "), ' ')) {
    std::erase_if(word, [](char c) { return c == ',' || c == '.'; });
    if (word.size() >= 3 && task.facts.find(word) != std::string::npos &&
        rules.find(word) != std::string::npos) {
      return replace_all(task.solution, word, word + "7");
    }
  }
  return task.solution + "7";
}

Words near_misses(const Task& task) {
  const std::string& known = task.solution;
  const std::string grader = grader_of(task);
  if (grader == "number") {
    const double value = task.expected["value"].number();
    return {known + "7", fill("ANSWER: %1", {value + 0.01}), fill("%1 or %2", {known, value + 1}),
            fill("%1\nNo, wait.\nANSWER: %2", {known, value + 1})};
  }
  if (grader == "data") {
    return {with_a_digit_added(known), known + "\n" + known,
            task.expected["format"] == Json("json") ? without_a_member(task.expected["value"])
                                                    : known.substr(0, known.size() * 2 / 3)};
  }
  if (grader == "rules") {
    return {with_a_word_spoiled(task)};
  }
  const std::string code = code_blocks(known).at(0).text;
  if (grader == "functions") {
    return {code_blocks(task.facts).at(0).text, code.substr(0, code.rfind("    return"))};
  }
  return {"true", code + (task.expected["stdout"].is_text() ? "echo 7" : "touch stray")};
}

std::vector<Calls> near_miss_calls(const Calls& known) {
  std::vector<Calls> all(4, known);
  all[0].pop_back();
  all[1].back().arguments = with_a_digit_added(known.back().arguments);
  all[2].back().arguments = without_a_member(Json::parse(known.back().arguments));
  all[3].back().name += "s";
  return all;
}

class Families : public testing::TestWithParam<size_t> {
 protected:
  static const BuiltInPack& pack() { return built_in_packs().at(GetParam()); }

  // `rounds` of each family. Three give it at each tier.
  static void for_each_task(size_t rounds, const std::function<void(const Task&)>& test) {
    for (const Scenario& scenario : first_scenarios(pack(), rounds * pack().families.size())) {
      SCOPED_TRACE(scenario.id + "\n" + scenario.task.facts + "\n" + scenario.task.question);
      test(scenario.task);
    }
  }

  static size_t rounds(size_t in_a_sandbox) {
    return pack().needs == BuiltInPack::Needs::sandbox ? in_a_sandbox : 60;
  }
};

TEST_P(Families, AreAtLeastTwelveAndEachComesAtEveryTier) {
  std::set<std::pair<std::string, Tier>> seen;
  for (const Scenario& scenario : first_scenarios(pack(), 3 * pack().families.size())) {
    seen.emplace(scenario.family, scenario.tier);
  }
  EXPECT_GE(pack().families.size(), 12U);
  EXPECT_EQ(seen.size(), 3 * pack().families.size());
}

TEST_P(Families, TheKnownAnswerPasses) {
  for_each_task(rounds(6), [](const Task& task) {
    const Grade result = grade_of_agent(task, task.solution_calls);
    EXPECT_TRUE(result.passed()) << result.detail << "\n" << task.solution;
  });
}

TEST_P(Families, OtherWordingsPass) {
  for_each_task(rounds(1), [](const Task& task) {
    Calls calls = task.solution_calls;
    for (ToolCall& call : calls) {
      call.arguments = Json::parse(call.arguments).dump_indented();
    }
    if (task.world) {
      calls.insert(calls.begin(), {call_of("no_such_tool", {}), calls[0]});
      EXPECT_TRUE(grade_of_agent(task, calls).passed());
    } else if (!calls.empty()) {
      Reply reply = calling({calls.rbegin(), calls.rend()});
      reply.content = "I will do that now.";
      EXPECT_TRUE(grade_of(task, reply).passed());
    } else {
      for (const std::string& text : other_wordings(task)) {
        const Grade result = grade_of(task, saying(text));
        EXPECT_TRUE(result.passed()) << result.detail << "\n" << text;
      }
    }
  });
}

TEST_P(Families, NothingJunkALoopAndAnEchoFail) {
  for_each_task(rounds(1), [](const Task& task) {
    for (const std::string& text :
         {std::string(), std::string("Qzx vbnk wjp, so sorry."),
          task.facts + "\n\n" + task.question, "<think>" + task.solution}) {
      EXPECT_FALSE(grade_of(task, saying(text)).passed()) << text;
    }
    EXPECT_FALSE(grade_of(task, {.reasoning = task.solution, .finish_reason = "stop"}).passed());
    const std::string loop = repeated(" Wait, let me check that again.", 40);
    EXPECT_EQ(grade_of(task, saying(task.solution + "\n" + loop)).miss, Miss::loop);
    Reply cut = solving(task, {});
    cut.finish_reason = "length";
    EXPECT_EQ(grade_of(task, cut).miss, Miss::out_of_budget);
  });
}

TEST_P(Families, NearMissesFail) {
  for_each_task(rounds(3), [](const Task& task) {
    if (task.solution_calls.empty()) {
      for (const std::string& text : near_misses(task)) {
        EXPECT_FALSE(grade_of(task, saying(text)).passed()) << text;
      }
      return;
    }
    // An agent's last call may be a look-up, so the miss is in its last call that counts.
    Calls known = task.solution_calls;
    while (task.world && grade_of_agent(task, {known.begin(), known.end() - 1}).passed()) {
      known.pop_back();
      ASSERT_FALSE(known.empty());
    }
    for (const Calls& calls : near_miss_calls(known)) {
      EXPECT_FALSE(grade_of_agent(task, calls).passed()) << known.back().arguments;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Packs, Families, testing::Range(size_t{0}, built_in_packs().size()),
                         [](const auto& one) { return built_in_packs().at(one.param).name; });

TEST(Scenarios, EveryPlantedBugShowsOnTheHiddenInputs) {
  const BuiltInPack& pack = *std::ranges::find(built_in_packs(), "bugfind", &BuiltInPack::name);
  for (const Scenario& scenario : first_scenarios(pack, 36 * pack.families.size(), 2)) {
    if (scenario.tier == Tier::medium) {
      EXPECT_EQ(grade_of(scenario.task, saying("pass")).miss, Miss::wrong_answer)
          << scenario.task.facts;
    }
  }
}

TEST(Scenarios, AreTheUsual150AndAnyOtherNumberAddsUp) {
  std::vector<size_t> usual;
  for (const BuiltInPack& pack : built_in_packs()) {
    usual.push_back(pack.share_of(150));
  }
  EXPECT_THAT(usual, testing::ElementsAre(15, 15, 15, 15, 15, 15, 20, 40));
  for (const size_t total : {1, 10, 151, 1499, 100'000}) {
    size_t sum = 0;
    for (const BuiltInPack& pack : built_in_packs()) {
      sum += pack.share_of(total);
    }
    EXPECT_EQ(sum, total);
  }
}

TEST(Scenarios, AreDistinctAndDifferBySeed) {
  std::set<std::string> prompts;
  size_t shared = 0;
  for (const BuiltInPack& pack : built_in_packs()) {
    for (const Scenario& scenario : first_scenarios(pack, pack.share_of(100'000))) {
      prompts.insert(scenario.task.facts + scenario.task.question);
    }
    const std::vector<Scenario> one = first_scenarios(pack, pack.usual_count, 1);
    const std::vector<Scenario> two = first_scenarios(pack, pack.usual_count, 2);
    for (size_t i = 0; i < one.size(); ++i) {
      const Task& task = one[i].task;
      shared += task.facts == two[i].task.facts && task.question == two[i].task.question ? 1 : 0;
    }
  }
  EXPECT_EQ(prompts.size(), 100'000U);
  EXPECT_EQ(shared, 0U);
}

// A change here is a new revision of the pack: runs from before it no longer pair up.
TEST(Scenarios, AreTheSameOnEveryPlatform) {
  Words digests;
  for (const BuiltInPack& pack : built_in_packs()) {
    uint64_t digest = 0;
    for (const Scenario& scenario : first_scenarios(pack, pack.share_of(1500))) {
      const Task& task = scenario.task;
      const Json all = Json::Array{prompt_for(task, pack, 900, Random(1, scenario.id)),
                                   task.expected, task.tools, task.later_messages};
      digest = Random(digest, all.dump()).next();
    }
    digests.push_back(fill("%1 %2 %3", {pack.name, pack.revision, digest % 1'000'000'000}));
  }
  EXPECT_EQ(
      join(digests, ", "),
      "toolcall 2 721354129, instructfollow 1 399369139, structoutput 1 775968920, dataextract 1 "
      "658929041, reasonmath 1 459469924, bugfind 1 712616309, agent 2 165891066, cli 2 270681005");
}

}  // namespace
}  // namespace quantgate::test

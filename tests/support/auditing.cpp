#include "tests/support/auditing.hpp"

#include <gmock/gmock.h>

namespace quantgate::test {

Engine paced(Engine engine) {
  engine.step = std::chrono::milliseconds(15);
  return engine;
}

Outcome expect_verdict(const std::string& id, Verdict verdict, const std::string& says,
                       const Change& change, const Scene& scene) {
  const FakeServer server({.answer = change}, scene.engine);
  Arguments arguments = {"audit", server.url(), "--only", id};
  arguments.insert(arguments.end(), scene.flags.begin(), scene.flags.end());
  Outcome run = run_recorded(arguments);
  EXPECT_EQ(run.check(id).verdict, verdict) << run.out << run.err;
  EXPECT_THAT(run.check(id).summary, testing::HasSubstr(says));
  return run;
}

Change replying(const Answer& planted) {
  return [planted](const Question&, Answer& answer) { answer = planted; };
}

Change missing_when(const std::function<bool(const Question&)>& condition) {
  return [condition](const Question& question, Answer& answer) {
    if (condition(question)) {
      answer.content = "I have read the text, and the code is " + question.needle() + "7.";
    }
  };
}

Outcome audit_briefly(const FakeServer& server, Arguments flags, const Environment& environment) {
  flags.insert(flags.begin(), {"audit", server.url(), "--only", "termination/short-answers"});
  return run_recorded(flags, environment);
}

void expect_settings(const Outcome& run, const std::map<std::string, std::string>& settings) {
  for (const auto& [name, value] : settings) {
    EXPECT_EQ(run.record.target.at(name).value, value) << name << "\n" << run.err;
  }
}

Arguments with_few_checks(Arguments arguments) {
  for (const char* id :
       {"termination/short-answers", "determinism/greedy", "determinism/seed", "needle/recall"}) {
    arguments.insert(arguments.end(), {"--only", id});
  }
  return arguments;
}

}  // namespace quantgate::test

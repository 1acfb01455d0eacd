#pragma once

#include <functional>
#include <string>

#include "tests/support/fake_server.hpp"
#include "tests/support/product.hpp"

// One check of the audit against the fake server.
namespace quantgate::test {

using Change = std::function<void(const Question&, Answer&)>;

struct Scene {
  Engine engine;
  Arguments flags;
};

// Slow enough for requests to overlap.
Engine paced(Engine engine = {});

Outcome expect_verdict(const std::string& id, Verdict verdict, const std::string& says,
                       const Change& change = {}, const Scene& scene = {});

Change replying(const Answer& planted);

// Gets the code wrong.
Change missing_when(const std::function<bool(const Question&)>& condition);

// With termination/short-answers alone.
Outcome audit_briefly(const FakeServer& server, Arguments flags = {},
                      const Environment& environment = {});

void expect_settings(const Outcome& run, const std::map<std::string, std::string>& settings);

// For a test that needs an audit, and not all of one.
Arguments with_few_checks(Arguments arguments);

}  // namespace quantgate::test

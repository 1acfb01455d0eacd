#pragma once

#include <gmock/gmock.h>

#include <string>

#include "core/files.hpp"
#include "core/text.hpp"
#include "gate/drift/cost.hpp"
#include "tests/support/product.hpp"
#include "tests/support/toy_model.hpp"

// Drift through the binary, against a toy model whose noise follows the scaling rule by
// construction.
namespace quantgate::test {

inline double swizzle(const Position& /*anywhere*/) {
  return 0.8;
}

inline Arguments with(Arguments arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

// Runs the printed line of each row that failed, which must fail again. Returns their ids.
inline std::vector<std::string> rerun_failures(const Outcome& run) {
  std::vector<std::string> ids;
  for (const CheckRow& row : run.record.checks) {
    if (row.judgement.verdict == Verdict::fail) {
      const Arguments words = split(run.record.rerun_command(row), ' ');
      EXPECT_EQ(run_recorded({words.begin() + 1, words.end()}).check(row.id).verdict, Verdict::fail)
          << run.record.rerun_command(row);
      ids.push_back(row.id);
    }
  }
  return ids;
}

class Drift : public testing::Test {
 protected:
  std::string keep(const std::string& name, const Outcome& run) {
    write_file_atomically(folder / name, to_json(run.record).dump());
    return folder / name;
  }

  Outcome record(const ToyModel& model, const Arguments& flags = {}) {
    Outcome run = run_recorded(with({"audit", model.serve()->url(), "--only", "drift/*"}, flags));
    EXPECT_EQ(run.record.verdict(), Verdict::measured) << run.out << run.err;
    base = keep("base.json", run);
    return run;
  }

  Outcome compare(const ToyModel& model, const Arguments& flags = {}) const {
    return run_recorded(with({"compare", base, model.serve()->url()}, flags));
  }

  Arguments control(const ToyModel& model, const Arguments& flags = {}) {
    return {"--control", keep("control.json", compare(model, flags))};
  }

  static void expect(const Outcome& run, Verdict verdict, const std::string& says) {
    EXPECT_EQ(run.record.verdict(), verdict) << run.out << run.err;
    EXPECT_THAT(run.check("drift/cost").summary, testing::HasSubstr(says));
  }

  // All is well, under a bound that has room for a mild fault.
  static void expect_under(const Outcome& run, const std::string& says) {
    expect(run, Verdict::inconclusive, says);
    const Judgement& cost = run.check("drift/cost");
    EXPECT_TRUE(cost.evidence.details.contains(drift::too_coarse)) << run.out;
    EXPECT_THAT(cost.summary, testing::HasSubstr("for a pass, give --reference MODEL"));
  }

  static void expect_cause(const Outcome& run, const std::string& sign, const char* cause) {
    EXPECT_EQ(run.check(sign).verdict, Verdict::fail) << run.out;
    EXPECT_EQ(to_json(run.check("drift/cost").evidence)["cause"], Json(cause)) << run.out;
  }

  TempFolder folder;
  std::string base;
};

}  // namespace quantgate::test

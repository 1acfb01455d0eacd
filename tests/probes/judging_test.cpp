// Nothing passes by default: not a dead kernel, a refused case, or a damaged record.

#include <gmock/gmock.h>

#include <cmath>

#include "probes/common/deviation.hpp"
#include "probes/faults/faults.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

PlantedFault gives_only(std::optional<float> value) {
  const auto kernel = [value](KernelBackend&, const auto& call, std::span<float> output) {
    const OutputShape shape = output_shape(call);
    std::fill_n(output.begin(), value ? shape.rows * shape.columns : 0, value.value_or(0));
  };
  return {.attend = kernel, .multiply = kernel, .mix = kernel, .multiply_groups = kernel};
}

TEST(DeadKernel, PassesNothing) {
  for (const std::optional<float> value :
       {std::optional(0.0F), std::optional(NAN), std::optional(1.0F), std::optional<float>()}) {
    for (const auto& [id, judgement] :
         probe(*plant(gives_only(value), emulated()), "[agm]*/nvfp4/*").by_id) {
      EXPECT_EQ(judgement.verdict, Verdict::fail) << id << " on " << value.value_or(-1);
    }
  }
}

TEST(RefusedCase, IsSkippedAndSaidButHidesNoFault) {
  const PlantedFault no_options{.attend = misreads<PagedAttention>([](const PagedAttention& call) {
                                  if (!call.sinks.empty() || call.window > 0) {
                                    throw Unsupported("no such option");
                                  }
                                })};
  const Probed probed = probe(*plant(no_options, emulated()), "attention/bf16/s*");
  EXPECT_EQ(probed.by_id.at("attention/bf16/sinks").verdict, Verdict::skipped);
  EXPECT_EQ(probed.by_id.at("attention/bf16/soft-cap").verdict, Verdict::pass);
  EXPECT_THAT(probed.by_id.at("attention/bf16/soft-cap").reach,
              HasSubstr("Not run: window of 40 (no such option)"));

  // The search for a cause tries the call without its sinks, which this kernel refuses.
  const PlantedFault needs_sinks{.attend = misreads<PagedAttention>([](PagedAttention& call) {
                                   if (call.sinks.empty()) {
                                     throw Unsupported("give sinks");
                                   }
                                   call.sinks[0] -= 1;
                                 })};
  EXPECT_THAT(probe(*plant(needs_sinks, emulated()), "attention/bf16/sinks").failed,
              testing::SizeIs(1));
}

// Its sums are atomic: one call in two is off by a rounding, and in one call by `slip` too.
class AtomicGemm : public KernelBackend {
 public:
  AtomicGemm(bool declared, float slip) : declared_(declared), slip_(slip) {}

  Settings describe() const override { return {}; }
  GemmConventions gemm(std::string_view /*format*/) override {
    return {{.repeatable = !declared_}, {{plain_bf16}}};
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    real_->multiply(call, output);
    output[0] *= ++calls_ % 2 == 0 ? 1 + 0x1p-8F : 1;
    output[1] += calls_ == 3 ? slip_ : 0;
  }

 private:
  std::unique_ptr<KernelBackend> real_ = emulated();
  bool declared_;
  float slip_;
  size_t calls_ = 0;
};

TEST(AtomicSums, PassWhenDeclaredAndWithinTheBound) {
  const auto cause_of = [](bool declared, float slip) {
    AtomicGemm backend(declared, slip);
    const Probed probed = probe(backend, "*/bf16/repeat");
    EXPECT_EQ(probed.by_id.at("kv-write/bf16/repeat").summary,
              "this backend has no KV-cache writer");
    return probed.failed.empty() ? "none" : probed.first_cause;
  };
  EXPECT_EQ(cause_of(true, 0), "none");
  EXPECT_EQ(cause_of(false, 0), "run-to-run"_cause);
  EXPECT_EQ(cause_of(true, 1), "run-to-run"_cause);
}

TEST(Deviation, SeesOneWrongRowOrHeadThatTheWholeHides) {
  const OutputShape shape{400, 128, 64, "head"};
  const std::vector<double> truth(shape.rows * shape.columns, 1);
  std::vector<float> output(truth.size(), 1);
  std::fill_n(&output[7 * 128 + 64], 64, 1.05F);
  const Deviation deviation = deviation_of(output, {truth, {truth}}, shape);
  EXPECT_LT(deviation.whole.error, deviation.whole.bound());
  EXPECT_NEAR(deviation.worst_row.error, 0.05, 1e-6);
  EXPECT_EQ(deviation.worst_row.at, 7U * 2 + 1);
  EXPECT_EQ(deviation.worst_head.at, 1U);
  EXPECT_FALSE(deviation.within_bounds());

  std::ranges::fill(output, 1);
  EXPECT_TRUE(deviation_of(output, {truth, {truth}}, shape).within_bounds());
  EXPECT_FALSE(deviation_of(output, {truth, {std::vector<double>(truth.size(), NAN)}}, shape)
                   .within_bounds());
  output.back() = NAN;
  EXPECT_FALSE(
      deviation_from_json(to_json(deviation_of(output, {truth, {truth}}, shape))).within_bounds());
}

// Gives the `index`th value, depth first, as `damage`. Only the first items of a list are counted.
Json damaged(const Json& json, int& index, const Json& damage) {  // NOLINT(misc-no-recursion)
  if (index-- == 0) {
    return damage;
  }
  if (json.is_object()) {
    Json::Object members = json.members();
    for (auto& member : members) {
      member.second = damaged(member.second, index, damage);
    }
    return members;
  }
  if (json.is_array() && !json.items().empty()) {
    Json::Array items = json.items();
    items[0] = damaged(items[0], index, damage);
    return items;
  }
  return json;
}

TEST(DamagedRecord, IsJudgedOrIsAnErrorAndNeverCrashes) {
  const std::vector<Probe> probes = all_probes();
  size_t errors = 0;
  for (const auto& [fault, glob] :
       std::map<std::string, std::string>{{"scale-swap", "kv-write/nvfp4/scale-map"},
                                          {"padding-token-written", "kv-write/nvfp4/[scg][lo]*"},
                                          {"window-plus-one", "attention/bf16/[mhc]*"},
                                          {"bf16-accumulator", "attention/bf16/accumulation"},
                                          {"stale-workspace", "gemm/nvfp4/[rg]*"},
                                          {"groups-ignored", "moe/bf16/routing"}}) {
    const RunRecord record =
        run_recorded({"probe", "--backend", "emulated", "--plant", fault, "--only", glob}).record;
    for (const CheckRow& row : record.checks) {
      const Check& check = *std::ranges::find(probes, row.id, &Probe::id);
      for (const Json& damage :
           {Json(), Json(0), Json(-1), Json(1 << 22), Json("00000000"), Json(Json::Array{})}) {
        for (int at = 0, left = -1; left < 0; ++at) {
          left = at;
          const Observations observations{
              {{row.id, damaged(record.observations.at(row.id), left, damage)}}};
          try {
            check.judge(observations);
          } catch (const DataError&) {
            ++errors;
          }
        }
      }
    }
  }
  EXPECT_GT(errors, 200U);
}

}  // namespace
}  // namespace quantgate::test

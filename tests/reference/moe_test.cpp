#include "reference/moe.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "reference/gemm.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

auto is_choice(size_t expert, double weight) {
  return FieldsAre(expert, DoubleNear(weight, 1e-12));
}

Weights weights_of(const std::vector<float>& values, size_t columns) {
  Weights weights({{plain_f16}}, values.size() / columns, columns);
  weights.write(values);
  EXPECT_EQ(weights.read(), values);
  return weights;
}

Moe golden_moe(const Json& golden) {
  const auto part = [&](const char* name, ptrdiff_t expert) {
    const std::vector<float> all = floats_of(golden.at(name));
    return std::vector(all.begin() + 256 * expert, all.begin() + 256 * (expert + 1));
  };
  Moe call{.routing = Routing::of(RoutingMethod::softmax_top_k, 2), .x = floats_of(golden.at("x"))};
  for (ptrdiff_t expert = 0; expert < 4; ++expert) {
    std::vector<float> gate_up = part("gate", expert);
    std::ranges::copy(part("up", expert), std::back_inserter(gate_up));
    call.experts.push_back({weights_of(gate_up, 16), weights_of(part("down", expert), 16)});
  }
  const std::vector<double> logits = reference_output(
      Gemm{weights_of(floats_of(golden.at("router")), 16), call.x}, Precision::float64);
  call.logits.assign(logits.begin(), logits.end());
  return call;
}

TEST(Moe, EqualsPyTorch) {
  const Json golden = fixture("golden/moe.json");
  Moe call = golden_moe(golden);
  const std::vector<double> ids = golden.at("topk_ids").numbers();
  const std::vector<double> weights = golden.at("topk_probs").numbers();
  for (size_t i = 0; i < ids.size(); ++i) {
    EXPECT_THAT(route(call.routing, call.logits_of(i / 2)).choices.at(i % 2),
                is_choice(static_cast<size_t>(ids[i]), weights[i]));
  }
  EXPECT_LT(
      largest_difference(reference_output(call, Precision::float64), golden.at("out").numbers()),
      1e-13);
  for (const auto method :
       {RoutingMethod::top_k_softmax, RoutingMethod::softmax_top_k_renormalized}) {
    call.routing = Routing::of(method, 2);
    const std::vector<double> truth = golden.at("out_renormalized").numbers();
    EXPECT_LT(largest_difference(reference_output(call, Precision::float64), truth), 1e-13);
    EXPECT_NEAR(relative_difference(reference_output(call, Precision::bfloat16), truth), 0.004,
                0.002);
  }
}

TEST(Moe, TheOptionsFollowTheirFormulas) {
  // One channel is live: gate = 2 x, up = -3 x, down = 0.5.
  std::vector<float> gate_up(512);
  std::vector<float> down(256);
  gate_up[0] = 2;
  gate_up[256] = -3;
  down[0] = 0.5;
  const Expert expert{weights_of(gate_up, 16), weights_of(down, 16)};
  Moe plain{
      {expert}, Routing::of(RoutingMethod::top_k_logits, 1), std::vector<float>(16, 1), {0.25}};
  const auto first = [](const Moe& call) {
    return reference_output(call, Precision::float64).at(0);
  };
  const double unit = 0.5 * 2 * sigmoid(2) * -3;
  EXPECT_NEAR(first(plain), 0.25 * unit, 1e-14);

  Moe call = plain;
  call.up_first = true;
  EXPECT_NEAR(first(call), 0.25 * 0.5 * -3 * sigmoid(-3) * 2, 1e-14);
  call = plain;
  call.swiglu = {1.702, 1, 1.5};
  EXPECT_NEAR(first(call), 0.25 * 0.5 * 1.5 * sigmoid(1.702 * 1.5) * (-1.5 + 1), 1e-14);
  call = plain;
  call.weigh_input = true;
  EXPECT_NEAR(first(call), 0.5 * 0.5 * sigmoid(0.5) * -0.75, 1e-14);
  call = plain;
  call.shared = expert;
  call.routing.factor = 2;
  EXPECT_NEAR(first(call), 1.5 * unit, 1e-14);
  call.shared_gate.assign(16, -0.125);
  EXPECT_NEAR(first(call), (0.5 + sigmoid(-2)) * unit, 1e-14);

  // W4A4: x = 1 becomes 6 * 11/64, and the intermediate, -5.66, becomes -6 * 15/16.
  call = plain;
  call.activations = {nvfp4};
  EXPECT_EQ(first(call), 0.25 * 0.5 * -5.625);
}

TEST(Routing, EachMethodWeighsAsItsNameSays) {
  const std::vector<float> logits = {1, -1, 2, 0};
  const double total = std::exp(1) + std::exp(-1) + std::exp(2) + 1;
  const double both = sigmoid(2) + sigmoid(1);
  const std::array<std::vector<double>, routing_methods> weights = {{
      {std::exp(2) / total, std::exp(1) / total},
      {sigmoid(1), sigmoid(-1)},
      {sigmoid(2) / both, sigmoid(1) / both},
      {sigmoid(2)},
      {sigmoid(1), sigmoid(-1)},
      {2, 1},
      {sigmoid(2) / both, sigmoid(1) / both},
      {sigmoid(2) / both, sigmoid(1) / both},
      {sigmoid(2), sigmoid(1)},
      {sigmoid(2), sigmoid(1)},
  }};
  for (size_t id = 0; id < routing_methods; ++id) {
    const Routed routed = route(Routing::of(static_cast<RoutingMethod>(id), 2), logits);
    ASSERT_EQ(routed.choices.size(), weights[id].size());
    for (size_t i = 0; i < weights[id].size(); ++i) {
      EXPECT_THAT(routed.choices[i], is_choice(2 - 2 * i, weights[id][i])) << id;
    }
  }
}

TEST(Routing, GroupsAndBiasChooseButDoNotWeigh) {
  const std::vector<float> logits = {3, -3, 1, 0.5};
  Routing routing = Routing::of(RoutingMethod::grouped, 2);
  routing.groups = 2;
  routing.renormalize = false;
  routing.factor = 2.5;
  EXPECT_THAT(route(routing, logits).choices,
              ElementsAre(is_choice(0, 2.5 * sigmoid(3)), is_choice(1, 2.5 * sigmoid(-3))));

  // With a bias, a group scores its two best. Every key is negative, so a losing group must go to
  // minus infinity and not to zero.
  routing.bias = {-5, -5, -5, -4.5};
  const Routed routed = route(routing, logits);
  EXPECT_THAT(routed.choices,
              ElementsAre(is_choice(3, 2.5 * sigmoid(0.5)), is_choice(2, 2.5 * sigmoid(1))));
  EXPECT_NEAR(routed.margin, sigmoid(1) + sigmoid(0.5) + 0.5 - 1, 1e-12);

  routing.top_k = 3;
  EXPECT_THROW(route(routing, logits), std::invalid_argument);
}

TEST(Gemm, QuantizesItsActivationsAsDeclared) {
  Gemm call{Weights({{nvfp4}, ScaleTiling::tiles_128x4}, 96, 256), gaussian(size_t{64} * 256)};
  call.weights.write(gaussian(size_t{96} * 256, 2));
  const std::vector<double> weight_only = reference_output(call, Precision::float64);
  EXPECT_NEAR(relative_difference(reference_output(call, Precision::bfloat16), weight_only), 0.0023,
              0.0002);
  for (const auto& [format, loss] :
       {std::pair{nvfp4, 0.095}, std::pair{ggml_q8_0, 0.0054},
        std::pair{BlockFormat{"fp8", 0, Element::fp8_e4m3, ScaleRule::exact_fp32}, 0.026}}) {
    call.activations = {format};
    EXPECT_NEAR(relative_difference(reference_output(call, Precision::float64), weight_only), loss,
                loss / 20);
  }
}

}  // namespace
}  // namespace quantgate::test

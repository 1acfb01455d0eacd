#include "suites/reference_model/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/errors.hpp"

namespace quantgate::reference_model {
namespace {

PassSpec pass_of(const std::string& name, const Twin& twin, Json::Object changes) {
  changes.insert(twin.rounding.begin(), twin.rounding.end());
  return {name, {{"twin", changes}, {"is_exact", !twin.is_coarse}, {"ranks_all", true}}};
}

}  // namespace

std::string FaultReplay::name() const {
  return fmt::format("{} {:.3f} [{}]{}", mechanism.name, size, fmt::join(layers, ","),
                     in_decode_only ? " decode" : "");
}

Plan::Plan(const Json& stored)
    : twins{.unknown = stored.at("unknown").text()},
      layers(stored.at("layers").integer()),
      page(stored.at("page").integer()),
      may_speculate(stored.at("may_speculate").boolean()),
      doubt(stored.at("doubt").text()) {
  std::ranges::transform(stored.at("twins").items(), std::back_inserter(twins.candidates),
                         twin_from_json);
  if (twins.candidates.empty() || layers < 1 || layers > 10'000) {
    throw DataError("the plan of the reference model has no twin, or no layers");
  }
  for (const Json& one : stored.at("mechanisms").items()) {
    mechanisms.push_back({one.at("name").text(), one.at("step").text(), one.at("cause").text(),
                          one.at("what").text(), one.at("size").number(),
                          one.at("is_gross").boolean(), one.at("is_indivisible").boolean(),
                          one.at("same_as").texts(), one.at("needs").texts()});
  }
}

std::vector<KnownFault> Plan::mechanisms_for(const Twin& twin) const {
  const auto is_met = [&](const std::string& need) {
    if (need == "speculation") {
      return may_speculate;
    }
    return need == "scaled-cache" ? twin.cache.find("fp4") != std::string::npos
                                  : !twin.cache.empty() && twin.cache != "q8_0";
  };
  std::vector<KnownFault> possible;
  std::ranges::copy_if(mechanisms, std::back_inserter(possible), [&](const KnownFault& one) {
    return std::ranges::all_of(one.needs, is_met);
  });
  return possible;
}

PassSpec Plan::plain(const std::string& name) const {
  return {name,
          {{"is_exact", !std::ranges::all_of(twins.candidates, &Twin::is_coarse)},
           {"ranks_all", name == reference_pass}}};
}

PassSpec Plan::replay(const FaultReplay& replay, const Twin& twin) const {
  const Json::Object fault{{"mechanism", replay.mechanism.name},
                           {"size", replay.size},
                           {"layers", replay.layers.empty() ? Json() : Json(replay.layers)},
                           {"in_decode_only", replay.in_decode_only},
                           {"cache", twin.cache},
                           {"page", page}};
  // A fault of rounding depends on which values share a scale.
  const Json::Object order{{"interleaves", Json(twin.rounding)["interleaves"] == Json(true)}};
  return {replay.name(),
          {{"fault", fault}, {"twin", order}, {"is_exact", false}, {"ranks_all", false}}};
}

PassSpec Plan::faulty_twin(const FaultReplay& fault, const Twin& twin) const {
  PassSpec pass = pass_of(fault.name() + " rounded", twin, {{"draw", 2}});
  pass.fields["fault"] = replay(fault, twin).fields.at("fault");
  return pass;
}

std::vector<PassSpec> Plan::draws(const Twin& twin) const {
  std::vector<PassSpec> all = {pass_of(twin.name, twin, {})};
  if (twins.candidates.size() == 1) {
    all.push_back(pass_of(twin.name + ", again", twin, {{"draw", 1}}));
  }
  return all;
}

PassSpec with_fitting_scales(const Twin& twin) {
  PassSpec pass = pass_of("fitting scales", twin, {{"fits_scales", true}});
  pass.fields["is_exact"] = false;
  pass.fields["ranks_all"] = false;
  return pass;
}

PassSpec with_no_cache(const Twin& twin) {
  return pass_of("activations alone", twin, {{"k", ""}, {"v", ""}, {"sliding", ""}});
}

}  // namespace quantgate::reference_model

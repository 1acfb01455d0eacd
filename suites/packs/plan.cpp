#include "suites/packs/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"

namespace quantgate {

Json to_json(const PackPlan& plan) {
  return Json::Object{
      {"source", plan.source},           {"revision", plan.revision}, {"ids", plan.ids},
      {"whole_count", plan.whole_count}, {"repeats", plan.repeats},   {"context", plan.context},
      {"thinking", plan.thinking},       {"warnings", plan.warnings}, {"among", plan.among}};
}

PackPlan plan_from_json(const Json& json) {
  const Json thinking = json.at("thinking");
  const int64_t repeats = json.at("repeats").integer();
  if (repeats < 1 || repeats > 10'000) {
    throw DataError(fmt::format("a pack cannot have {} repeats", repeats));
  }
  return {
      .source = json.at("source").text(),
      .revision = json.at("revision").text(),
      .ids = json.at("ids").texts(),
      .whole_count = static_cast<size_t>(json.at("whole_count").integer()),
      .repeats = static_cast<size_t>(repeats),
      .context = json.at("context").integer(),
      .thinking = thinking.is_null() ? std::nullopt : std::optional(thinking.boolean()),
      .warnings = json.at("warnings").texts(),
      .among = static_cast<size_t>(std::max<int64_t>(json["among"].if_integer().value_or(0), 0))};
}

std::string result_name(const std::string& id, size_t repeat) {
  return fmt::format("scenario/{}/{}", id, repeat);
}

std::string mishap_name(const std::string& id, size_t repeat) {
  return fmt::format("mishap/{}/{}", id, repeat);
}

std::string too_long_name(const std::string& id, size_t repeat) {
  return fmt::format("too-long/{}/{}", id, repeat);
}

}  // namespace quantgate

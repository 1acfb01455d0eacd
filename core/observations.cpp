#include "core/observations.hpp"

#include "core/errors.hpp"
#include "core/interrupt.hpp"

namespace quantgate {

const Json& Observations::at(const std::string& key) const {
  const auto found = by_key.find(key);
  if (found == by_key.end()) {
    throw DataError("the observation \"" + key + "\" is missing");
  }
  return found->second;
}

Json::Object Observations::under(const std::string& prefix) const {
  return {by_key.lower_bound(prefix + '/'), by_key.lower_bound(prefix + char{'/' + 1})};
}

Json Recorder::observe(const std::string& key, const std::function<Json()>& run) {
  if (!observations_.contains(key)) {
    throw_if_interrupted();
    const Json data = run();
    observations_.by_key.emplace(key, data);
    if (on_new_) {
      on_new_(key, data);
    }
  }
  return observations_.at(key);
}

}  // namespace quantgate

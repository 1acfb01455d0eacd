#pragma once

#include <map>
#include <set>

#include "runners/checkpoint/projections.hpp"

namespace quantgate {

// A checkpoint's weights under transformers' names, dequantized as an engine would serve them.
// What cannot be read is a CheckError.
class ServedWeights {
 public:
  explicit ServedWeights(const StoredModel& model);

  bool has(const std::string& name) const { return by_name_.contains(canonical_name(name)); }

  // A weight that only one side has would make the reference another model.
  void expect_exactly(const std::vector<std::string>& names) const;

  // `request` has a "weight", and either its "rows" or the "first" of as many as are handy. The
  // reply is a line of JSON, and then the values.
  std::string serve(const Json& request) const;

  // The formats that its quantized layers round their inputs to.
  const std::set<std::string>& activation_formats() const { return activation_formats_; }

  // K's and V's, by layer.
  Json kv_scales() const;

  // Of its config's sizes, its tensors' names and a few of their values, wherever the files lie.
  std::string digest() const;

 private:
  const Projection& find(const std::string& name) const;

  const StoredModel& model_;
  std::map<std::string, Projection> by_name_;
  std::set<size_t> needed_;  // the weights of the language model
  std::set<std::string> activation_formats_;
};

}  // namespace quantgate

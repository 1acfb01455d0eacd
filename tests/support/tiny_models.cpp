#include "tests/support/tiny_models.hpp"

#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {

void write_tiny_models(const std::string& folder, const Arguments& names) {
  Arguments command = {kernels_python(), "-B", source_path("tests/support/tiny_models.py"), "write",
                       folder};
  command.insert(command.end(), names.begin(), names.end());
  if (const Finished run = Process(command, {{"HOME", folder}}).wait(); run.exit_code != 0) {
    throw std::runtime_error(run.err);
  }
}

Scorer::Launch launch_of(const std::string& model) {
  return {model, "env OMP_NUM_THREADS=1 " + shell_quote(kernels_python()), "cpu", engine_folder()};
}

Json score(Scorer& scorer, const Json::Array& all_ids, const Json::Array& passes) {
  Json::Array sequences;
  std::vector<size_t> indices;
  for (const Json& ids : all_ids) {
    std::vector<size_t> scored(ids.items().size() - 8);
    std::iota(scored.begin(), scored.end(), 8);
    indices.push_back(sequences.size());
    sequences.emplace_back(Json::Object{{"ids", ids}, {"scored", scored}, {"decoded", scored}});
  }
  Json::Array whole;
  for (const Json& one : passes) {
    whole.push_back(
        with_default(with_default(one, "sequences", indices), "ranks_all", whole.empty()));
  }
  return scorer.ask("score", {{"sequences", sequences}, {"passes", whole}, {"listed", 10}});
}

Json pass(const std::string& name, Json::Object fields) {
  fields.insert({{"name", name}, {"is_exact", true}});
  return fields;
}

double apart(const Json& scores, const std::string& one, const std::string& other) {
  const std::vector<double> first = scores.at("logits").at(one).at("0").numbers();
  const std::vector<double> second = scores.at("logits").at(other).at("0").numbers();
  double sum = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    sum += std::pow((first[i] - second.at(i)) / 1000, 2);
  }
  return std::sqrt(sum / static_cast<double>(first.size()));
}

}  // namespace quantgate::test

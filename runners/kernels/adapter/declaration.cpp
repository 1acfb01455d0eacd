#include "runners/kernels/adapter/declaration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "reference/format_json.hpp"
#include "runners/kernels/adapter/conventions.hpp"

namespace quantgate {
namespace {

constexpr std::array operations = {"kv-write", "attention",    "quantize", "gemm",
                                   "moe",      "grouped-gemm", "mla",      "delta"};
constexpr std::array dtypes = {"BF16", "F16", "F32"};
constexpr std::array size_names = {"pages",   "page_size", "kv_heads", "q_heads", "head_size",
                                   "tokens",  "sequences", "queries",  "keys",    "rows",
                                   "columns", "experts",   "hidden",   "inner",   "top_k"};

const std::map<std::string, std::string> feature_meanings = {
    {"some_slots", "write to a part of the cache"},
    {"negative_slots", "slots of -1"},
    {"window", "sliding window"},
    {"soft_cap", "soft-cap"},
    {"sinks", "sinks"},
    {"non_causal", "attention that is not causal"},
    {"draft_mask", "draft mask"},
    {"graph", "CUDA graph here"},
    {"far_pages", "pool of over 4 GiB here"},
    {"drafts", "rollback of drafts"},
    {"swiglu_options", "clamped SwiGLU"},
    {"weigh_input", "router weight on the input"},
    {"shared_expert", "shared expert"}};

void read_conventions(const Json& json, DeclaredKernel& kernel) {
  const Conventions common{activation_format_from_json(json["activations"]),
                           json.at("ignores_nan_padding").boolean(),
                           json.at("repeatable").boolean(), json.at("takes_output").boolean()};
  if (kernel.operation == "kv-write" || kernel.operation == "attention" ||
      kernel.operation == "mla") {
    kernel.reader = {common, cache_format_from_json(kernel.format, json["layout"]),
                     json.at("fp8_pipeline").boolean()};
  } else {
    kernel.moe = {{common, weight_format_from_json(kernel.format, json["layout"])},
                  json.at("up_first").boolean(),
                  json.at("routes").boolean()};
    kernel.fits_global_scales = json.at("fits_global_scales").boolean();
  }
}

Json::Object read_shapes(const Json& json) {
  Json::Object any_size;
  for (const char* name : size_names) {
    any_size[name] = {};
  }
  Json::Object shapes;
  for (const auto& [name, given] : overlay(any_size, json).members()) {
    const Json rule = overlay(
        {{"min", 0}, {"max", INT64_MAX}, {"multiple_of", 1}, {"one_of", Json::Array()}}, given);
    rule.at("one_of").numbers();  // throws unless they are
    if (const int64_t unit = rule.at("multiple_of").integer();
        unit < 1 || unit > 4096 || rule.at("min").integer() > rule.at("max").integer()) {
      throw DataError(fmt::format("no {} fits {}", name, given.dump()));
    }
    shapes[name] = rule;
  }
  return shapes;
}

// Empty if the size fits.
std::string limit_broken(const Json& rule, int64_t size) {
  const std::vector<double> listed = rule.at("one_of").numbers();
  if (!listed.empty() && std::ranges::count(listed, static_cast<double>(size)) == 0) {
    return fmt::format("of {}", fmt::join(listed, ", "));
  }
  if (size < rule.at("min").integer()) {
    return fmt::format("from {}", rule.at("min").integer());
  }
  if (size > rule.at("max").integer()) {
    return fmt::format("up to {}", rule.at("max").integer());
  }
  const int64_t unit = rule.at("multiple_of").integer();
  return size % unit == 0 ? "" : fmt::format("in multiples of {}", unit);
}

DeclaredKernel read_kernel(const Json& given, const std::string& adapter) {
  const Json json = overlay({{"operation", {}},
                             {"format", {}},
                             {"name", adapter},
                             {"entry", ""},
                             {"runs_on", ""},
                             {"dtype", "BF16"},
                             {"unsupported", {}},
                             {"default", true},
                             {"features", Json::Array()},
                             {"shapes", {}},
                             {"layout", {}},
                             {"activations", {}},
                             {"ignores_nan_padding", false},
                             {"repeatable", true},
                             {"takes_output", false},
                             {"fp8_pipeline", false},
                             {"compiles_each_shape", false},
                             {"up_first", false},
                             {"routes", false},
                             {"fits_global_scales", false}},
                            given);
  DeclaredKernel kernel{.operation = operations.at(index_of_name(operations, json, "operation")),
                        .format = given.at("format").text(),
                        .name = json.at("name").text(),
                        .entry = json.at("entry").text(),
                        .runs_on = json.at("runs_on").text(),
                        .dtype = dtypes.at(index_of_name(dtypes, json, "dtype")),
                        .unsupported = json.at("unsupported").text_or(""),
                        .by_default = json.at("default").boolean(),
                        .shapes = read_shapes(json.at("shapes"))};
  for (const std::string& feature : json.at("features").texts()) {
    if (!feature_meanings.contains(feature)) {
      throw DataError(fmt::format("there is no feature \"{}\"", excerpt(feature, 40)));
    }
    kernel.features.insert(feature);
  }
  read_conventions(json, kernel);
  kernel.reader.takes_far_pages = kernel.features.contains("far_pages");
  kernel.reader.compiles_each_shape = json.at("compiles_each_shape").boolean();
  kernel.moe.row_multiple = kernel.shapes.at("rows").at("multiple_of").integer();
  if (!limit_broken(kernel.shapes.at("head_size"), 64).empty()) {
    kernel.reader.smallest_head = 128;
  }
  return kernel;
}

// Higher is better.
int merit(const DeclaredKernel& kernel, bool wanted) {
  return (wanted ? 2 : 0) + (wanted && kernel.unsupported.empty() ? 1 : 0);
}

}  // namespace

void DeclaredKernel::require_support(const Message& request) const {
  for (const std::string& feature : request.field("features").texts()) {
    if (!features.contains(feature)) {
      throw Unsupported(fmt::format("the kernel {} has no {}", name, feature_meanings.at(feature)));
    }
  }
  for (const auto& [size, rule] : shapes) {
    if (const auto given = request.fields.find(size); given != request.fields.end()) {
      if (const std::string limit = limit_broken(rule, given->second.integer()); !limit.empty()) {
        throw Unsupported(fmt::format("the kernel {} takes {} {}", name, size, limit));
      }
    }
  }
}

Declaration declaration_from_json(const Json& hello) {
  if (hello.at("protocol") != Json(adapter_protocol)) {
    throw DataError(fmt::format("it speaks protocol {}, and this quantgate speaks {}",
                                excerpt(hello["protocol"].dump(), 20), adapter_protocol));
  }
  Declaration declaration{.name = hello.at("name").text()};
  for (const auto& [name, value] :
       hello["settings"].is_null() ? Json::Object() : hello["settings"].members()) {
    declaration.settings[name] = value.text_or(value.dump());
  }
  for (const Json& kernel : hello.at("kernels").items()) {
    try {
      declaration.kernels.push_back(read_kernel(kernel, declaration.name));
    } catch (const DataError& error) {
      throw DataError(fmt::format("in kernel {} ({}/{}), {}", declaration.kernels.size() + 1,
                                  excerpt(kernel["operation"].text_or("?"), 40),
                                  excerpt(kernel["format"].text_or("?"), 40), error.what()));
    }
  }
  return declaration;
}

KernelChoice::KernelChoice(const std::string& flag) : name(flag) {
  if (const size_t equals = flag.find('='); equals != std::string::npos) {
    operation = flag.substr(0, equals);
    name = flag.substr(equals + 1);
  }
}

std::vector<DeclaredKernel> choose_kernels(const Declaration& declaration,
                                           const std::vector<KernelChoice>& choices) {
  const auto is_picked = [&](const DeclaredKernel& kernel) {
    return std::ranges::any_of(choices, [&](const KernelChoice& one) { return one.picks(kernel); });
  };
  std::set<std::string> steered;
  for (const DeclaredKernel& kernel : declaration.kernels) {
    if (is_picked(kernel)) {
      steered.insert(kernel.operation);
    }
  }
  const auto is_wanted = [&](const DeclaredKernel& kernel) {
    return steered.contains(kernel.operation) ? is_picked(kernel) : kernel.by_default;
  };
  std::vector<DeclaredKernel> chosen;
  for (const DeclaredKernel& kernel : declaration.kernels) {
    const auto rival = std::ranges::find_if(chosen, [&](const DeclaredKernel& other) {
      return other.operation == kernel.operation && other.format == kernel.format;
    });
    if (rival == chosen.end()) {
      chosen.push_back(kernel);
    } else if (merit(kernel, is_wanted(kernel)) > merit(*rival, is_wanted(*rival))) {
      *rival = kernel;
    }
  }
  for (DeclaredKernel& kernel : chosen) {
    if (!is_wanted(kernel) && kernel.unsupported.empty()) {
      kernel.unsupported =
          fmt::format("not chosen; --kernel {}={} probes it", kernel.operation, kernel.name);
    }
  }
  return chosen;
}

}  // namespace quantgate

// An engine builds each layer from the quantization config, and then copies tensors into it. Where
// the two disagree it may load BF16 as packed bytes, or leave a scale as it was allocated.

#include "probes/checkpoint/schemes.hpp"

#include <fmt/core.h>

#include <set>

#include "core/text.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

using State = WeightLayout::State;
using Coverage = DeclaredQuantization::Coverage;

bool is_matrix(const Weight& weight) {
  return weight.layout.is_readable() && weight.layout.elements.columns > 1 &&
         (weight.layout.is_stack || weight.stored.suffix(WeightPart::elements) == ".weight");
}

// Engines keep routers and gates unquantized, whatever a config says.
bool is_linear_layer(const Weight& weight) {
  const Plane& plane = weight.layout.elements;
  return weight.place.is_projection() ||
         (!weight.place.is_router() && !weight.place.is_norm() &&
          !contains_any(weight.place.path, {"gate.", "_gate", "rout", "emb", "conv"}) &&
          (std::min(plane.rows, plane.columns) >= 32 || contains(weight.place.leaf(), "proj")));
}

// Each engine has its own names inside these, so any entry that speaks of one may exclude it.
bool is_left_unmentioned(const DeclaredQuantization& declaration, const ModulePlace& place) {
  if (place.region == Region::tower) {
    return declaration.loader == Loader::compressed_tensors && contains(place.stack, "vis") &&
           !declaration.excluded.mentions("vis");
  }
  return place.region == Region::draft && declaration.coverage == Coverage::every_linear &&
         !declaration.excluded.mentions("mtp") &&
         !(place.stack == "layers" &&
           declaration.excluded.mentions(fmt::format(".{}.", place.layer)));
}

class Accounts {
 public:
  Accounts(const StoredModel& model, Survey& survey) : model_(model), survey_(survey) {
    for (size_t i = 0; i < model.weight_count(); ++i) {
      if (const Weight weight = model.weight(i); weight.place.region == Region::decoder &&
                                                 weight.layout.has_sizes() &&
                                                 weight.layout.is_quantized()) {
        quantized_paths_.insert(weight.place.path);
      }
    }
  }

  void add(const Weight& weight) {
    const WeightLayout& layout = weight.layout;
    if (layout.state == State::not_understood) {
      not_understood.add(weight.stored.named(WeightPart::elements)->first + " (" +
                         weight.stored[WeightPart::elements]->dtype + ")");
    } else if (layout.has_sizes() && layout.is_quantized()) {
      ++quantized[layout.format()];
      hold_to_configs(weight);
    } else if (layout.state != State::no_elements) {
      ++unquantized;
      if (is_matrix(weight)) {
        hold_to_configs(weight);
      }
    }
  }

  std::map<std::string, size_t> quantized;  // by format
  size_t unquantized = 0;
  SomeNames not_understood;

 private:
  // Engines run these as one GEMM, so they refuse a mixture, or load it all as one of the two.
  void hold_to_fused_peers(const Weight& weight) {
    const ModulePlace& place = weight.place;
    const bool is_qkv = is_one_of(place.leaf(), {"q_proj", "k_proj", "v_proj"});
    if (place.region != Region::decoder || model_.checkpoint.ggml != nullptr ||
        !weight.layout.is_readable() ||
        !(is_qkv || is_one_of(place.leaf(), {"gate_proj", "up_proj"}) ||
          (place.expert && place.is_projection()))) {
      return;
    }
    const std::string format =
        weight.layout.is_quantized() ? weight.layout.format() : "unquantized";
    const std::string gemm = fmt::format("{}.{}.{}", place.layer, parent_of(place.path),
                                         is_qkv || place.leaf() == "down_proj");
    const auto& [peer, its_format] =
        formats_by_gemm_.try_emplace(gemm, weight.stored.module, format).first->second;
    if (format != its_format) {
      survey_.add_fault(weight.module(), "fused-formats-differ"_cause,
                        fmt::format("is {}, and engines fuse it with {}, which is {}", format,
                                    excerpt(peer, 200), its_format));
    }
  }

  void hold_to_configs(const Weight& weight) {
    const auto& declarations = model_.quantization.declarations;
    if (declarations.empty() && weight.layout.is_quantized() &&
        model_.checkpoint.config.is_object()) {
      survey_.add_fault(weight.module(), "undeclared-quantization"_cause,
                        "is " + weight.layout.format() + ", and no config declares a quantization");
    }
    const ModuleSpellings names(weight.stored.module, weight.place);
    for (const DeclaredQuantization& declaration : declarations) {
      const Promise promise = declaration.promise(names, weight.place);
      if (const auto fault = weight.layout.is_quantized()
                                 ? fault_of_quantized(weight, declaration, promise)
                                 : fault_of_unquantized(weight, names, declaration, promise)) {
        survey_.add_fault(fault->subject, fault->cause, fault->text);
        return;
      }
    }
    hold_to_fused_peers(weight);
  }

  static std::optional<Fault> fault_of_quantized(const Weight& weight,
                                                 const DeclaredQuantization& declaration,
                                                 const Promise& promise) {
    const std::string is = "is " + weight.layout.format() + ", and " + declaration.file;
    if (promise.scheme == nullptr) {
      return Fault{weight.module(), "undeclared-quantization"_cause,
                   is + (promise.is_excluded ? " excludes it" : " gives it no scheme")};
    }
    if (!promise.scheme->is_known) {
      return std::nullopt;
    }
    if (!has_format_of(weight.layout, *promise.scheme)) {
      return Fault{weight.module(), "wrong-scheme"_cause, is + " says " + promise.scheme->name};
    }
    for (size_t i = 0; i < weight.stored.parts.size(); ++i) {
      const auto part = static_cast<WeightPart>(i);
      const bool unpacked = part == WeightPart::elements && weight.layout.is_fp4() &&
                            promise.scheme->loader == Loader::compressed_tensors &&
                            weight.stored.suffix(part) == ".weight";
      if (unpacked || !weight.stored.is_named_for(promise.scheme->loader, part)) {
        return Fault{weight.stored.named(part)->first, "wrong-scheme"_cause,
                     fmt::format("is another library's name, and {} declares {}", declaration.file,
                                 declaration.method)};
      }
    }
    return std::nullopt;
  }

  bool is_taken_for_quantized(const Weight& weight, const DeclaredQuantization& declaration) const {
    const ModulePlace& place = weight.place;
    if (place.region != Region::decoder) {
      return is_linear_layer(weight) && is_left_unmentioned(declaration, place);
    }
    switch (declaration.coverage) {
      case Coverage::every_linear:
        return is_linear_layer(weight);
      case Coverage::routed_experts:
        return place.is_routed_expert();
      case Coverage::projections:
        return place.is_projection() || quantized_paths_.contains(place.path);
      case Coverage::those_that_are:
        return quantized_paths_.contains(place.path) ||
               (quantized_paths_.empty() && place.is_projection());
    }
    return false;
  }

  std::optional<Fault> fault_of_unquantized(const Weight& weight, const ModuleSpellings& names,
                                            const DeclaredQuantization& declaration,
                                            const Promise& promise) const {
    const Scheme* scheme = promise.scheme;
    if (scheme == nullptr || promise.is_excluded || scheme->loader == Loader::ggml ||
        scheme->loader == Loader::unknown ||
        (scheme->may_be_dense && weight.stored[WeightPart::scales] != nullptr) ||
        !(promise.is_named ? !weight.place.is_embedding()
                           : is_taken_for_quantized(weight, declaration)) ||
        declaration.excluded.may_match(names)) {
      return std::nullopt;
    }
    return Fault{weight.module(), "not-quantized"_cause,
                 fmt::format("is {}, and {} says {} and does not exclude it",
                             weight.layout.format(), declaration.file, scheme->name)};
  }

  const StoredModel& model_;
  Survey& survey_;
  std::set<std::string> quantized_paths_;
  std::map<std::string, std::pair<std::string_view, std::string>> formats_by_gemm_;
};

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  Accounts accounts(model, survey);
  for (size_t i = 0; i < model.weight_count(); ++i) {
    survey.show_progress(i + 1, model.weight_count());
    accounts.add(model.weight(i));
  }
  std::vector<std::string> counts;
  for (const auto& [format, count] : accounts.quantized) {
    counts.push_back(fmt::format("{} {}", count, format));
    survey.examined += count;
  }
  counts.push_back(fmt::format("{} unquantized", accounts.unquantized));
  survey.examined += accounts.unquantized;
  survey.judged = model.checkpoint.config.is_object() || !model.quantization.declarations.empty();
  survey.summary =
      survey.examined == 0
          ? "the folder holds no weights"
          : fmt::format("the weights are {}, {}", join(counts, ", "),
                        survey.judged ? "as declared" : "and there is no config to hold them to");
  survey.fix = "an engine goes by the config, so mend it, or export the model again";
  if (const SomeNames& unknown = accounts.not_understood; unknown.count > 0) {
    survey.doubt = fmt::format(
        "{} not understood, such as {}, with a quantization that is {}; test this format with "
        "`quantgate audit`",
        count_of(unknown.count, "quantized tensor was", "quantized tensors were"),
        excerpt(unknown.names[0], 200), model.quantization.method());
  }
}

}  // namespace

bool has_format_of(const WeightLayout& layout, const Scheme& scheme) {
  if (scheme.loader == Loader::ggml || scheme.bits == 0) {
    return true;
  }
  // Whole bytes may hold narrower integers.
  const bool holds_its_bits =
      layout.elements.bits == scheme.bits ||
      (layout.elements.coding == Coding::signed_int && layout.elements.bits == 8);
  const bool is_other_fp4 = layout.is_fp4() && layout.scales &&
                            (layout.scales->coding == Coding::e4m3) != scheme.global_scale;
  const bool is_other_packing = (scheme.loader == Loader::awq) != layout.elements.awq_order;
  return layout.numbers == scheme.numbers && holds_its_bits && !is_other_fp4 && !is_other_packing;
}

CheckpointCheck checkpoint_schemes() {
  return survey_check("schemes", "Each weight is stored as the quantization config says", observe);
}

}  // namespace quantgate

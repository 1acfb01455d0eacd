#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probes/common/deviation.hpp"
#include "probes/common/trials.hpp"

// A kernel against the reference on the same bytes, and the search for a cause when they differ.
namespace quantgate {

// A cause to try. It fits when the error falls within its bounds after the change.
template <class Call>
struct Lead {
  using Change = std::function<void(Call&)>;
  enum class Test {
    reference,  // the kernel's output is the reference's for the changed call
    kernel,     // the kernel is right on the changed call
    input,      // given the changed call, it gives what the first should
  };

  std::string_view cause;
  std::string text;
  Change change;
  Test test = Test::reference;
  Change second_change;  // for a kernel test: it must also be right after this one, alone

  // In place of `change`, with the factor that fits best. `text` is then only its subject.
  std::function<void(Call&, double factor)> multiply;
};

template <class Call>
using Leads = std::vector<Lead<Call>>;

// `Call` is any whose result is values.
template <class Call>
struct Comparison {
  // Runs the kernel, unless `output` is given.
  Comparison(KernelBackend& kernels, const Call& compared, std::optional<KernelOutput> given = {});

  KernelBackend& backend;
  const Call& call;
  KernelOutput output;
  Expected expected;
  Deviation deviation;

  // The case's observation. Leads are followed only if the output is out of bounds. With the same
  // call on unquantized operands, it also gives the error from those, beside the format's floor.
  Json::Object measure(const Leads<Call>& leads = {}, const Call* unquantized = nullptr) const;
};

template <class Call>
Json::Object compare(KernelBackend& backend, const Call& call, const Leads<Call>& leads = {}) {
  return Comparison(backend, call).measure(leads);
}

// The parts of such an observation.
Json::Object comparison_fields(const KernelOutput& output, const OutputShape& shape,
                               const Deviation& deviation);
Json followed_lead(std::string_view cause, const std::string& text, const Deviation& after);

// Whether a lead fits.
bool explains(const Deviation& after, const Deviation& before);

// Of one such observation: none if it is within its bounds.
std::optional<Finding> find_fault(const Json& comparison);
std::optional<Finding> find_stray_writes(const Json& comparison);

// Its values, beside their bounds.
Judgement with_metrics(const Json& comparison);

// Fails on the first case with a cause, or else on the first that is out of bounds.
Judgement judge_comparisons(const Cases& cases);

}  // namespace quantgate

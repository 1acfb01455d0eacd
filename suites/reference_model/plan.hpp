#pragma once

#include <optional>

#include "suites/reference_model/twins.hpp"

// The passes that can be run for one server and one model. Readers throw DataError.
namespace quantgate::reference_model {

// As scorer_faults.py defines it.
struct KnownFault {
  std::string name;
  std::string step;
  std::string cause;
  std::string what;
  double size = 0;
  bool is_gross = false;
  bool is_indivisible = false;
  std::vector<std::string> same_as;
  std::vector<std::string> needs;  // of the server

  // Its size is a factor's log, of either sign. Else it is a share of the whole fault.
  bool is_a_factor() const { return what.find("{}") != std::string::npos; }
};

// A mechanism at some size, in some layers.
struct FaultReplay {
  KnownFault mechanism;
  double size = 0;
  std::vector<int64_t> layers;  // empty: all
  bool in_decode_only = false;

  std::string name() const;
};

struct PassSpec {
  std::string name;
  Json::Object fields;  // as Pass in scorer_pass.py has them
};

inline constexpr const char* reference_pass = "reference";
inline constexpr const char* original_pass = "original";

struct Plan {
  explicit Plan(const Json& stored);

  Twins twins;
  std::vector<KnownFault> mechanisms;
  int64_t layers = 0;
  int64_t page = 0;
  bool may_speculate = false;
  std::string doubt;  // if not empty, why the reference may be another model than is served

  // Those that can be at work in a server like this twin.
  std::vector<KnownFault> mechanisms_for(const Twin& twin) const;

  PassSpec plain(const std::string& name) const;
  PassSpec replay(const FaultReplay& replay, const Twin& twin) const;

  // The same, with the twin's rounding too.
  PassSpec faulty_twin(const FaultReplay& fault, const Twin& twin) const;

  // A known twin is drawn twice, since one draw of its rounding is noisy.
  std::vector<PassSpec> draws(const Twin& twin) const;
};

// With global scales that fit the values, and not the checkpoint's.
PassSpec with_fitting_scales(const Twin& twin);

PassSpec with_no_cache(const Twin& twin);

}  // namespace quantgate::reference_model

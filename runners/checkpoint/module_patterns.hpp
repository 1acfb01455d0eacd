#pragma once

#include <set>
#include <string>
#include <vector>

#include "runners/checkpoint/module_name.hpp"
#include "runners/python_regex.hpp"

namespace quantgate {

// Every name by which a config may mean one module: as it is stored, as transformers holds it, and
// as an engine fuses it.
struct ModuleSpellings {
  ModuleSpellings(std::string_view module, const ModulePlace& place);

  std::vector<std::string> canonical;
  std::vector<std::string> written;  // the stored one first, and all with their prefixes
};

// A list of modules in a quantization config: its targets, or what it leaves out.
class ModulePatterns {
 public:
  enum class Syntax {
    exact,  // compressed-tensors: whole names, and "re:" before a regular expression
    globs,  // the others: a name covers what is under it, and may hold a *
  };

  ModulePatterns() = default;

  // Throws DataError for a regular expression that is not valid.
  ModulePatterns(const std::vector<std::string>& patterns, Syntax syntax);

  bool empty() const { return written_.empty(); }

  bool names(const ModuleSpellings& module) const;  // with no wildcard
  bool matches(const ModuleSpellings& module) const;

  // Loaders differ: they match their own names for a module, and some any part of one.
  bool may_match(const ModuleSpellings& module) const;

  bool mentions(std::string_view word) const;

 private:
  Syntax syntax_ = Syntax::exact;
  std::vector<std::string> written_;
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> globs_;
  std::vector<Pattern> expressions_;
  std::vector<Pattern> negations_;  // some other spelling would always match, so none is tried
};

}  // namespace quantgate

#pragma once

#include <set>
#include <string>
#include <vector>

#include "runners/kernels/adapter/message.hpp"
#include "runners/kernels/backend.hpp"

// What an adapter says of itself at the start.
namespace quantgate {

struct DeclaredKernel {
  std::string operation;
  std::string format;
  std::string name;
  std::string entry;    // the function that it calls
  std::string runs_on;  // "gpu", "cpu", "interpreter"
  std::string dtype;    // of the values that it takes and gives
  std::string unsupported;
  bool by_default = true;

  // Those that its operation has.
  ReaderConventions reader;
  MoeConventions moe;
  bool fits_global_scales = false;

  std::set<std::string> features;
  Json::Object shapes;

  // Throws Unsupported if the request needs a feature or a size that was not declared.
  void require_support(const Message& request) const;
};

struct Declaration {
  std::string name;
  std::map<std::string, std::string> settings;
  std::vector<DeclaredKernel> kernels;
};

// Throws DataError.
Declaration declaration_from_json(const Json& hello);

// One --kernel: NAME, or OPERATION=NAME.
struct KernelChoice {
  explicit KernelChoice(const std::string& flag);

  std::string operation;  // empty for any that has a kernel of the name
  std::string name;

  bool picks(const DeclaredKernel& kernel) const {
    return kernel.name == name && (operation.empty() || operation == kernel.operation);
  }
};

// For each operation and format, the kernel to probe, or one that says why there is none. An
// operation that a choice names gets that kernel or none: never another in its place.
std::vector<DeclaredKernel> choose_kernels(const Declaration& declaration,
                                           const std::vector<KernelChoice>& choices);

}  // namespace quantgate

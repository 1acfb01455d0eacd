#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// A type that an engine can keep its cache in, or compute in.
struct Dtype {
  std::string_view name;
  std::string_view spellings;  // its other names, with blanks between
  int bits = 0;                // of its coarsest elements

  // The reference format that rounds as it does. Empty where there is none.
  std::string_view rounds_as;

  bool takes_checkpoint_scales = false;  // k_scale and v_scale
  bool differs_by_layer = false;         // so `rounds_as` is true of its coarsest layers only
};

std::span<const Dtype> all_dtypes();

// In any engine's spelling. Null for one that the table lacks, and for "auto", which is no type.
const Dtype* find_dtype(std::string_view spelling);

std::vector<std::string> dtype_spellings();

}  // namespace quantgate

#pragma once

#include <string_view>
#include <vector>

// What to do about each cause of core/causes.hpp. docs/causes.md is written from this.
namespace quantgate {

struct Remedy {
  std::string_view title;
  std::vector<std::string_view> causes;
  std::string_view confirm;  // this and the next have commands between backticks
  std::string_view fix;
  bool is_a_symptom = false;  // so the reference model may name the fault behind it
};

const std::vector<Remedy>& all_remedies();

// That of an unnamed failure, if the cause is not listed.
const Remedy& remedy_for(std::string_view cause);

}  // namespace quantgate

#pragma once

#include <optional>
#include <string>

#include "suites/common/check_results.hpp"
#include "suites/traffic/shape.hpp"

namespace quantgate::traffic {

// Which models may do it on a sound server.
enum class Gravity {
  shortfall,  // any: it made no call, or slipped in a long copy
  wrong,      // a weak one, and a capable one now and then
  garbled,    // a weak one, on a task beyond it
  breach,     // none: the engine promises otherwise
};

struct Flaw {
  Gravity gravity;
  std::string cause;   // of core/causes.hpp
  std::string detail;  // completes "one shows"
  size_t byte = 0;     // of the answer, where it began
  size_t choice = 0;
};

// A request of some shape, and what came of it.
struct Attempt {
  explicit Attempt(Exchange its_exchange);  // throws DataError

  Exchange exchange;
  Shape shape;
  std::string refusal;
  bool is_answered = false;  // else it had no whole reply, or spent its budget in reasoning
  std::optional<Flaw> flaw;  // the worst of its choices'

  // The worst of one choice.
  std::optional<Flaw> flaw_of(size_t choice) const;

  // Of the reply's tokens, those before the flaw. It is an estimate unless they are listed.
  int64_t tokens_before_the_flaw() const;
};

// The longest stretch of a copy, in bytes, that is nowhere in the text.
size_t bytes_off_the_text(std::string_view copy, std::string_view text);

// A long copy with so many has left its text for good.
inline constexpr size_t derailed_bytes = 300;

// With each run of blanks as one space.
std::string squeezed(std::string_view text);

}  // namespace quantgate::traffic

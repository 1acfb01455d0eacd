#pragma once

#include <string>
#include <vector>

namespace quantgate {

// Keys and passwords, to be taken out of whatever a server says: servers echo them.
class Secrets {
 public:
  explicit Secrets(std::vector<std::string> secrets);

  // For error messages.
  std::string redact(std::string text) const;

  // For text that is judged. A key as short as "1234" also occurs by chance, and taking it out
  // would turn a right answer into a wrong one.
  std::string redact_long_ones(std::string text) const;

 private:
  std::string redact_from(std::string text, size_t shortest) const;

  std::vector<std::string> secrets_;
};

}  // namespace quantgate

#pragma once

#include <map>
#include <string>
#include <vector>

namespace quantgate {

// Rows and columns keep the order in which they were first set. Those that hold nothing but `idle`
// are left out, and a table with nothing else renders as nothing.
class Table {
 public:
  explicit Table(std::string title, std::string idle = "")
      : title_(std::move(title)), idle_(std::move(idle)) {}

  void set(const std::string& row, const std::string& column, const std::string& cell);

  std::string as_text(size_t gap = 2) const;
  std::string as_markdown() const;
  std::string as_html() const;

 private:
  // The heading first, and each row's label first.
  std::vector<std::vector<std::string>> lines() const;

  std::string title_;
  std::string idle_;
  std::vector<std::string> rows_;
  std::vector<std::string> columns_;
  std::map<std::pair<size_t, size_t>, std::string> cells_;
};

}  // namespace quantgate

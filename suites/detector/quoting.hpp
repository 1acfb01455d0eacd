#pragma once

#include <string_view>

namespace quantgate {

// Tells where a text quotes. A model that explains a tokenizer, or writes code for one, quotes
// what would else be a fault. Ask about places in rising order.
class Quoting {
 public:
  explicit Quoting(std::string_view text) : text_(text) {}

  // In a fence or between backticks.
  bool is_code(size_t at) {
    read_until(at);
    return fenced_ || in_backticks_;
  }

  bool is_quoted(size_t at) {
    return is_code(at) || in_quotes_ || (at > 0 && text_[at - 1] == '\'');
  }

 private:
  void read_until(size_t at) {
    for (; read_ < at; ++read_) {
      const char c = text_[read_];
      fenced_ = fenced_ != (c == '`' && text_.substr(read_).starts_with("```"));
      in_backticks_ = c != '\n' && in_backticks_ != (c == '`');
      in_quotes_ = c != '\n' && in_quotes_ != (c == '"');
    }
  }

  std::string_view text_;
  size_t read_ = 0;
  bool fenced_ = false;
  bool in_backticks_ = false;
  bool in_quotes_ = false;
};

}  // namespace quantgate

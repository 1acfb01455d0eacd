#include "suites/packs/benchlocal/python_value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/python_text.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than `deepest`
namespace quantgate::benchlocal {
namespace {

using Type = PythonValue::Type;

constexpr int deepest = 900;  // about where Python's own recursion ends

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  PythonValue document() {
    PythonValue whole = value(0);
    skip_blanks();
    expect(at_ == text_.size());
    return whole;
  }

 private:
  void expect(bool holds) const {
    if (!holds) {
      throw DataError(fmt::format("not valid JSON at byte {}", at_ + 1));
    }
  }

  void skip_blanks() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool take(std::string_view word) {
    const bool is_next = text_.substr(at_).starts_with(word);
    at_ += is_next ? word.size() : 0;
    return is_next;
  }

  bool take_mark(std::string_view mark) {
    skip_blanks();
    return take(mark);
  }

  void digits() {
    const size_t end = std::min(text_.find_first_not_of("0123456789", at_), text_.size());
    expect(end > at_);
    at_ = end;
  }

  PythonValue number() {
    const size_t start = at_;
    take("-");
    if (!take("0")) {
      digits();
    }
    const size_t whole_end = at_;
    if (take(".")) {
      digits();
    }
    if (take("e") || take("E")) {
      take(text_.substr(at_).starts_with('+') ? "+" : "-");
      digits();
    }
    const std::string written(text_.substr(start, at_ - start));
    return {at_ == whole_end ? Type::integer : Type::real, std::strtod(written.c_str(), nullptr),
            written == "-0" ? "0" : written};
  }

  // From after its opening quote.
  std::string string() {
    static const Pattern half_pair(
        R"(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w(*SKIP)(*F)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}|)"
        R"(\\.(*SKIP)(*F))");
    const size_t start = at_ - 1;
    for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
      at_ += text_[at_] == '\\' && at_ + 1 < text_.size() ? 1 : 0;
    }
    expect(take("\""));
    return Json::parse(half_pair.replace(text_.substr(start, at_ - start), "\\ufffd")).text();
  }

  PythonValue container(Type type, std::string_view closer, int depth) {
    PythonValue all{type};
    for (bool more = !take_mark(closer); more;) {
      size_t place = all.items.size();
      if (type == Type::dict) {
        expect(take_mark("\""));
        place = all.places.emplace(string(), place).first->second;
        expect(take_mark(":"));
      }
      all.items.resize(std::max(all.items.size(), place + 1));
      all.items[place] = value(depth + 1);
      more = take_mark(",");
      expect(more || take(closer));
    }
    return all;
  }

  PythonValue value(int depth) {
    static const std::map<std::string_view, PythonValue> words = {
        {"null", {}},
        {"true", {Type::boolean, 1}},
        {"false", {Type::boolean, 0}},
        {"NaN", {Type::real, NAN}},
        {"Infinity", {Type::real, HUGE_VAL}},
        {"-Infinity", {Type::real, -HUGE_VAL}}};
    expect(depth < deepest);
    if (take_mark("{")) {
      return container(Type::dict, "}", depth);
    }
    if (take("[")) {
      return container(Type::list, "]", depth);
    }
    if (take("\"")) {
      return {Type::text, 0, string()};
    }
    const auto word = std::ranges::find_if(words, [&](const auto& one) { return take(one.first); });
    return word == words.end() ? number() : word->second;
  }

  std::string_view text_;
  size_t at_ = 0;
};

std::string repr(const PythonValue& value) {
  if (!value.is_text()) {
    return value.str();
  }
  const std::string& text = value.text;
  const bool in_double =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  std::string escaped = replace_all(text, "\\", "\\\\");
  escaped = replace_all(replace_all(replace_all(escaped, "\n", "\\n"), "\t", "\\t"), "\r", "\\r");
  return in_double ? '"' + escaped + '"' : "'" + replace_all(escaped, "'", "\\'") + "'";
}

}  // namespace

PythonValue PythonValue::parse(std::string_view json) {
  return Reader(json).document();
}

const PythonValue* PythonValue::find(const std::string& key) const {
  const auto place = places.find(key);
  return place == places.end() ? nullptr : &items[place->second];
}

const PythonValue& PythonValue::get(const std::string& key) const {
  static const PythonValue none;
  const PythonValue* found = find(key);
  return found == nullptr ? none : *found;
}

const PythonValue* PythonValue::follow(const std::string& path) const {
  static const Pattern index(R"(\[(\d+)\])");
  const PythonValue* at = this;
  for (const std::string& step : split(path, '.')) {
    const std::string key = step.substr(0, step.find('['));
    at = key.empty() || at == nullptr ? at : at->find(key);
    for (const std::string& digits : index.find_all(step)) {
      const double place = to_float(digits);
      const bool exists =
          at != nullptr && at->is_list() && place < static_cast<double>(at->items.size());
      at = exists ? &at->items[static_cast<size_t>(place)] : nullptr;
    }
  }
  return at;
}

bool PythonValue::equals(const PythonValue& other, bool booleans_apart) const {
  const auto counts = [&](const PythonValue& one) {
    return one.is_number() || (one.type == Type::boolean && !booleans_apart);
  };
  if (type != other.type || type == Type::real) {
    return counts(*this) && counts(other) && number == other.number;
  }
  if (is_dict()) {
    return items.size() == other.items.size() &&
           std::ranges::all_of(places, [&](const auto& place) {
             const PythonValue* theirs = other.find(place.first);
             return theirs != nullptr && items[place.second].equals(*theirs, booleans_apart);
           });
  }
  return number == other.number && text == other.text &&
         std::ranges::equal(items, other.items, [&](const PythonValue& a, const PythonValue& b) {
           return a.equals(b, booleans_apart);
         });
}

std::string PythonValue::str() const {
  std::vector<std::string> parts;
  std::ranges::transform(items, std::back_inserter(parts), repr);
  for (const auto& [key, place] : places) {
    parts[place] = repr({Type::text, 0, key}) + ": " + parts[place];
  }
  switch (type) {
    case Type::none:
      return "None";
    case Type::boolean:
      return number == 0 ? "False" : "True";
    case Type::real: {
      const std::string shortest = fmt::format("{}", number);
      return shortest + (shortest.find_first_of(".en") == std::string::npos ? ".0" : "");
    }
    case Type::list:
      return "[" + join(parts, ", ") + "]";
    case Type::dict:
      return "{" + join(parts, ", ") + "}";
    default:
      return text;
  }
}

}  // namespace quantgate::benchlocal
// NOLINTEND(misc-no-recursion)

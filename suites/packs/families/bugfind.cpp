// Python with planted bugs. The right results come from C++ here, never from running the Python.

#include <algorithm>
#include <numeric>
#include <set>

#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

struct Bug {
  std::string right;  // occurs once in the body
  std::string wrong;
};

struct Function {
  std::string name;
  std::string parameters;
  std::string purpose;
  std::string body;
  std::vector<Bug> bugs;  // the first is plain to see, and the others are subtle

  // Chosen so that each bug shows, and then some at random.
  std::vector<Json::Array> inputs;
  std::function<Json(const Json::Array&)> result;
};

Numbers numbers_in(const Json& list) {
  Numbers all;
  for (const Json& item : list.items()) {
    all.push_back(item.integer());
  }
  return all;
}

Function total(TaskRandom& rng) {
  const int64_t limit = rng.between(5, 95);
  return {"sum_large",
          "values",
          fill("Return the sum of the values that are %1 or more.", {limit}),
          fill("total = 0\nfor value in values:\n    if value >= %1:\n        total += value\n"
               "return total",
               {limit}),
          {{"total += value", "total -= value"}, {">=", ">"}, {"total += value", "total =+ value"}},
          {{Numbers{limit, 1, limit + 7}}, {Numbers()}, {rng.numbers(9, 0, 120)}},
          [limit](const Json::Array& in) {
            Numbers values = numbers_in(in[0]);
            std::erase_if(values, [&](int64_t value) { return value < limit; });
            return Json(std::reduce(values.begin(), values.end()));
          }};
}

Function clamp(TaskRandom& rng) {
  const int64_t low = rng.between(1, 40);
  const int64_t high = rng.between(50, 250);
  return {
      "clamp",
      "value",
      fill("Return the value, or %1 if it is lower, or %2 if it is higher.", {low, high}),
      fill("if value < %1:\n    return %1\nif value > %2:\n    return %2\nreturn value",
           {low, high}),
      {{"return value", "return 0"},
       {fill("> %1:", {high}), fill("> %1:", {high + 1})},
       {"if value <", "if 0 < value <"}},
      {{low + 3}, {high + 1}, {-4}, {low - 1}, {rng.between(0, 300)}},
      [low, high](const Json::Array& in) { return Json(std::clamp(in[0].integer(), low, high)); }};
}

Function pages(TaskRandom& rng) {
  const int64_t size = rng.between(3, 60);
  return {"page_count",
          "items",
          fill("Return how many pages of %1 items are needed. No items need no pages.", {size}),
          fill("pages = items // %1\nif items % %1 > 0:\n    pages += 1\nreturn pages", {size}),
          {{"return pages", "return items"}, {"> 0", "> 1"}, {"> 0", "> 0 or not pages"}},
          {{0}, {size + 1}, {3 * size}, {rng.between(1, 999)}},
          [size](const Json::Array& in) { return Json((in[0].integer() + size - 1) / size); }};
}

Function search(TaskRandom& rng) {
  Numbers sorted = rng.numbers(12, 1, 9);
  std::ranges::sort(sorted);
  Function function{
      "first_at_least",
      "values, target",
      "The values are sorted. Return the first index whose value is at least the target, or "
      "len(values) if there is none.",
      "low, high = 0, len(values)\nwhile low < high:\n    middle = (low + high) // 2\n"
      "    if values[middle] < target:\n        low = middle + 1\n    else:\n"
      "        high = middle\nreturn low",
      {{"//", "/"},
       {"< target", "<= target"},
       {"len(values)", "len(values) - 1"},
       {"high = middle", "high = middle - 1"}},
      {{Numbers{1, 3, 5, 7, 9}, 5}},
      [](const Json::Array& in) {
        const Numbers values = numbers_in(in[0]);
        return Json(std::ranges::lower_bound(values, in[1].integer()) - values.begin());
      }};
  for (const int64_t target : {0, 3, 5, 8, 10}) {
    function.inputs.push_back({sorted, target});
  }
  return function;
}

Function unique(TaskRandom& rng) {
  return {"without_repeats",
          "values",
          "Return the values without repeats, in the order that they first appear.",
          "seen = set()\nkept = []\nfor value in values:\n    if value not in seen:\n"
          "        kept.append(value)\n    seen.add(value)\nreturn kept",
          {{"not in", "in"},
           {"seen.add(value)", "seen = {value}"},
           {"if value not", "if value and value not"}},
          {{Numbers{4, 0, 2, 4, 4, 1}}, {rng.numbers(12, 0, 6)}},
          [](const Json::Array& in) {
            Numbers values = numbers_in(in[0]);
            std::set<int64_t> seen;
            std::erase_if(values, [&](int64_t value) { return !seen.insert(value).second; });
            return Json(values);
          }};
}

Function windows(TaskRandom& rng) {
  const int64_t width = rng.between(2, 7);
  Numbers rising(width + 3);
  std::iota(rising.begin(), rising.end(), -20);
  return {"best_window",
          "values",
          fill("Return the largest sum of %1 values in a row. There are at least %1.", {width}),
          fill("best = current = sum(values[:%1])\nfor i in range(%1, len(values)):\n"
               "    current += values[i] - values[i - %1]\n    best = max(best, current)\n"
               "return best",
               {width}),
          {{"max(", "min("},
           {"len(values)", "len(values) - 1"},
           {"best = current =", "best, current = 0,"}},
          {{rising}, {rng.numbers(14, -30, 30)}},
          [width](const Json::Array& in) {
            const Numbers values = numbers_in(in[0]);
            int64_t best = INT64_MIN;
            for (auto first = values.begin(); values.end() - first >= width; ++first) {
              best = std::max(best, std::reduce(first, first + width));
            }
            return Json(best);
          }};
}

Function intervals(TaskRandom& rng) {
  using Spans = std::vector<Numbers>;
  Spans spans;
  for (const int64_t start : rng.numbers(7, 0, 40)) {
    spans.push_back({start, start + rng.between(1, 9)});
  }
  return {"covered",
          "spans",
          "Each span is [start, end), in any order. Return the total length that they cover.",
          "length = 0\nreach = None\nfor start, end in sorted(spans):\n"
          "    if reach is not None:\n        start = max(start, reach)\n    if end > start:\n"
          "        length += end - start\n        reach = end\nreturn length",
          {{"end - start", "end + start"},
           {"sorted(spans)", "spans"},
           {"        reach = end", "    reach = end"},
           {"reach is not None", "reach"}},
          {{Spans{{8, 12}, {1, 10}, {2, 3}}}, {Spans{{-5, 0}, {-2, 3}}}, {spans}},
          [](const Json::Array& in) {
            std::set<int64_t> points;
            for (const Json& span : in[0].items()) {
              for (Numbers ends = numbers_in(span); ends[0] < ends[1]; ++ends[0]) {
                points.insert(ends[0]);
              }
            }
            return Json(points.size());
          }};
}

Function runs(TaskRandom& rng) {
  return {"run_lengths",
          "text",
          "Return each run of equal characters as its length and the character: aab gives 2a1b.",
          "parts = []\nstart = 0\nfor i in range(1, len(text) + 1):\n"
          "    if i == len(text) or text[i] != text[start]:\n"
          "        parts.append(str(i - start) + text[start])\n        start = i\n"
          "return \"\".join(parts)",
          {{"str(i - start)", "(i - start)"},
           {"len(text) + 1", "len(text)"},
           {"str(i - start)", "str(text.count(text[start]))"}},
          {{"aabccca"}, {""}, {join(rng.nouns(3), "")}},
          [](const Json::Array& in) {
            std::string encoded;
            for (std::string rest = in[0].text(); !rest.empty();) {
              const size_t length = std::min(rest.find_first_not_of(rest[0]), rest.size());
              encoded += fill("%1%2", {length, rest.substr(0, 1)});
              rest.erase(0, length);
            }
            return Json(encoded);
          }};
}

Function brackets(TaskRandom& rng) {
  std::string mixed;
  for (int i = 0; i < 3; ++i) {
    mixed += rng.one_of("()|[x]|([])|(|]");
  }
  return {"is_balanced",
          "text",
          "Return whether the round and square brackets in the text nest and close properly.",
          "closers = {\"(\": \")\", \"[\": \"]\"}\nwanted = []\nfor char in text:\n"
          "    if char in closers:\n        wanted.append(closers[char])\n"
          "    elif char in \")]\" and (not wanted or wanted.pop() != char):\n"
          "        return False\nreturn not wanted",
          {{"return False", "return True"},
           {"return not wanted", "return True"},
           {"pop()", "pop(0)"},
           {"(not wanted or wanted", "(wanted and wanted"}},
          {{"([a])"}, {"(]"}, {"(()"}, {"())"}, {""}, {mixed}},
          [](const Json::Array& in) {
            std::string text = in[0].text();
            std::erase_if(text, [](char c) { return c >= 'a'; });
            for (size_t pass = text.size(); pass > 0; --pass) {
              text = replace_all(replace_all(text, "()", ""), "[]", "");
            }
            return Json(text.empty());
          }};
}

Function ranking(TaskRandom& rng) {
  const int64_t top = rng.between(2, 4);
  const Words few = rng.nouns(6);
  Words words;
  for (const int64_t index : rng.numbers(14, 0, 5)) {
    words.push_back(few[index]);
  }
  return {"most_common",
          "words",
          fill("Return the %1 most frequent words, most frequent first. Ties go alphabetically.",
               {top}),
          fill("counts = {}\nfor word in words:\n    counts[word] = counts.get(word, 0) + 1\n"
               "ranked = sorted(counts, key=lambda word: (-counts[word], word))\n"
               "return ranked[:%1]",
               {top}),
          {{"return ranked", "return words"},
           {"(-counts[word], word)", "-counts[word]"},
           {"(-counts[word], word))", "(counts[word], word), reverse=True)"}},
          {{split("e d z z c b a", ' ')}, {words}},
          [top](const Json::Array& in) {
            const Words all = in[0].texts();
            const std::set<std::string> different(all.begin(), all.end());
            Words ranked(different.begin(), different.end());
            std::ranges::stable_sort(ranked, std::greater(), [&](const std::string& word) {
              return std::ranges::count(all, word);
            });
            ranked.resize(std::min<size_t>(ranked.size(), top));
            return Json(ranked);
          }};
}

Function grid(TaskRandom& rng) {
  const int64_t size = rng.between(3, 6);
  std::vector<Numbers> points = {{0, 1}, {0, 1}, {size - 1, 0}, {-1, 2}, {1, size}};
  points.push_back(rng.numbers(2, 0, size - 1));
  return {
      "heat_map",
      "points",
      fill("Return %1 rows of %1 counts of the [row, column] points. Skip those outside.", {size}),
      fill("rows = [[0] * %1 for _ in range(%1)]\nfor row, column in points:\n"
           "    if 0 <= row < %1 and 0 <= column < %1:\n        rows[row][column] += 1\n"
           "return rows",
           {size}),
      {{"+= 1", "-= 1"},
       {fill(" for _ in range(%1)]", {size}), fill("] * %1", {size})},
       {"0 <= row", "row"},
       {"[row][column]", "[column][row]"}},
      {{points}, {Json(Json::Array{Json(Numbers{0, 2})})}},
      [size](const Json::Array& in) {
        std::vector<Numbers> rows(size, Numbers(size));
        for (const Json& point : in[0].items()) {
          const Numbers at = numbers_in(point);
          if (std::ranges::min(at) >= 0 && std::ranges::max(at) < size) {
            ++rows[at[0]][at[1]];
          }
        }
        return Json(rows);
      }};
}

Function change(TaskRandom& rng) {
  const int64_t coin = rng.between(3, 9);
  const Numbers coins = {2, coin, coin + rng.between(1, 8)};
  return {"ways_to_pay",
          "amount",
          fill("Return in how many ways coins of %1 make the amount. Their order does not count.",
               {coins}),
          fill("ways = [1] + [0] * amount\nfor coin in %1:\n"
               "    for total in range(coin, amount + 1):\n"
               "        ways[total] += ways[total - coin]\nreturn ways[amount]",
               {coins}),
          {{"return ways[amount]", "return ways[0]"},
           {"range(coin, amount + 1)", "range(amount, coin - 1, -1)"},
           {"range(coin,", "range(coin + 1,"}},
          {{0}, {1}, {2}, {4}, {rng.between(20, 60)}},
          [coins](const Json::Array& in) {
            int64_t ways = 0;
            for (int64_t left = in[0].integer(); left >= 0; left -= coins[2]) {
              for (int64_t rest = left; rest >= 0; rest -= coins[1]) {
                ways += rest % 2 == 0 ? 1 : 0;
              }
            }
            return Json(ways);
          }};
}

Function versions(TaskRandom& rng) {
  const std::string version = fill("%1.%2", {rng.between(1, 12), rng.between(0, 12)});
  return {"is_newer",
          "first, second",
          "Return whether the first dotted version is newer. Missing parts count as 0.",
          "a, b = ([int(part) for part in text.split(\".\")] for text in (first, second))\n"
          "width = max(len(a), len(b))\na += [0] * (width - len(a))\n"
          "b += [0] * (width - len(b))\nreturn a > b",
          {{"a > b", "a < b"}, {"int(part)", "int(part[0])"}, {"max(", "min("}},
          {{"1.10", "1.9"}, {"2.0.0", "2"}, {"3", "3.0.1"}, {version + ".1", version}},
          [](const Json::Array& in) {
            const auto value = [](const Json& text) {
              Words parts = split(text.text(), '.');
              parts.resize(3, "0");
              return std::tuple(std::stoi(parts[0]), std::stoi(parts[1]), std::stoi(parts[2]));
            };
            return Json(value(in[0]) > value(in[1]));
          }};
}

constexpr std::array<std::pair<const char*, Function (*)(TaskRandom&)>, 13> all_functions = {{
    {"accumulator", total},
    {"search", search},
    {"aliasing", grid},
    {"bounds", clamp},
    {"windows", windows},
    {"intervals", intervals},
    {"rounding", pages},
    {"runs", runs},
    {"stack", brackets},
    {"repeats", unique},
    {"ranking", ranking},
    {"table", change},
    {"parsing", versions},
}};

std::string source_of(const Function& function, const std::string& body) {
  return fill(
      "def %1(%2):\n    \"\"\"%3\"\"\"\n    %4\n",
      {function.name, function.parameters, function.purpose, replace_all(body, "\n", "\n    ")});
}

// The family's own function always has a bug. Harder modules add others, some of them sound.
Task bugfind_task(TaskRandom& rng, size_t family) {
  Numbers chosen = rng.distinct(rng.by_tier(0, 2, 8), 1, std::ssize(all_functions) - 1);
  chosen.insert(chosen.begin(), 0);
  const size_t bug_count = rng.hard() ? rng.between(3, 5) : 1;
  Words sources;
  Words fixes;
  Json::Array calls;
  Json::Array expected;
  std::string hint;
  for (const int64_t offset : chosen) {
    const Function function =
        all_functions.at((family + offset) % all_functions.size()).second(rng);
    std::string body = function.body;
    if (fixes.size() < bug_count) {
      const Bug& bug =
          function.bugs[rng.easy() ? 0 : rng.between(1, std::ssize(function.bugs) - 1)];
      body.replace(body.find(bug.right), bug.right.size(), bug.wrong);
      fixes.push_back(source_of(function, function.body));
      hint = fill("It has `%1` where it should have `%2`.", {bug.wrong, bug.right});
    }
    sources.push_back(source_of(function, body));
    for (const Json::Array& arguments : function.inputs) {
      Json::Object call{{"function", function.name}, {"arguments", arguments}};
      calls.emplace_back(call);
      call["returns"] = function.result(arguments);
      expected.emplace_back(call);
    }
  }
  const std::string module = join(rng.shuffled(sources), "\n\n");
  const Words reports = {"This function has a bug. " + hint,
                         "One of these functions does not do what its docstring says.",
                         "Several of these functions do not do what their docstrings say."};
  return {
      .facts = fill("File %1_%2.py:\n```python\n%3```", {rng.noun(), rng.noun(), module}),
      .question = reports[rng.by_tier(0, 1, 2)] +
                  " Reply with one Python code block that holds each corrected function in full.",
      .expected = Json::Object{{"grader", "functions"}, {"calls", expected}},
      .solution = "```python\n" + join(fixes, "\n\n") + "```",
      .job = [module, calls](const std::string& answer) {
        return python_calls_job(module, python_in(answer), calls);
      }};
}

}  // namespace

std::vector<Family> bugfind_families() {
  std::vector<Family> families;
  families.reserve(all_functions.size());
  for (size_t i = 0; i < all_functions.size(); ++i) {
    families.push_back(
        {all_functions.at(i).first, [i](TaskRandom& rng) { return bugfind_task(rng, i); }});
  }
  return families;
}

}  // namespace quantgate

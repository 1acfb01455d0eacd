// Shell tasks. The prompt describes the files and never shows them whole, so the script must do the
// work. The right outcome comes from C++ here, never from running a script.

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

struct Chore {
  std::string facts;
  std::string question;
  std::string script;  // that does it
  SandboxFiles files;
  std::optional<Words> printed;
  Json::Object changes;

  void add(const std::string& path, const Words& lines) { files[path] = {as_lines(lines)}; }
  void writes(const std::string& path, const SandboxFile& file) { changes[path] = to_json(file); }
  void moves(const std::string& from, const std::string& to) {
    writes(to, files.at(from));
    changes[from] = Json();
  }
};

// A small model answers a question with a command, but an order with a rambling script. An easy
// chore is one sentence, so it can be asked.
std::string request_for(const Chore& chore, bool is_easy) {
  const std::string& order = chore.question;
  if (is_easy) {
    return fill("In one code block, what is the bash command to %1%2, leaving other files alone?",
                {lower_case(order.substr(0, 1)), order.substr(1, order.size() - 2)});
  }
  return order +
         " Reply with one bash code block. It runs in that folder, and must leave no other file "
         "changed or added.";
}

Task shell_task(const Chore& chore, bool is_easy) {
  Json::Object expected{{"grader", "shell"}, {"changes", chore.changes}};
  if (chore.printed) {
    expected["stdout"] = as_lines(*chore.printed);
  }
  return {.facts = chore.facts,
          .question = request_for(chore, is_easy),
          .expected = expected,
          .solution = "```bash\n" + chore.script + "\n```",
          .job = [files = chore.files](const std::string& answer) {
            return shell_job(shell_in(answer), files);
          }};
}

std::string file_name(TaskRandom& rng, const char* extension) {
  return fill("%1%2.%3", {rng.noun(), rng.between(1, 99), extension});
}

// Harder trees are deeper, and their names have blanks.
Words tree_paths(TaskRandom& rng, int64_t count) {
  Words paths = rng.nouns(count);
  for (size_t i = 0; i < paths.size(); ++i) {
    const Words folders = {"", "docs/", rng.hard() ? "old files/2024/" : "src/lib/"};
    paths[i] = folders[i % 3] + paths[i] + (rng.hard() && i % 2 == 0 ? " copy" : "");
  }
  return paths;
}

Words sentences(TaskRandom& rng, int64_t count) {
  Words lines(count);
  std::ranges::generate(lines, [&] { return rng.sentence(); });
  return lines;
}

Chore counting(TaskRandom& rng) {
  const std::string file = file_name(rng, "log");
  const std::string service = rng.noun();
  Chore chore{
      fill("The current folder has %1. Its lines are LEVEL SERVICE MESSAGE, as in: WARN %2 "
           "slow reply",
           {file, service})};
  Words lines = {"ERROR " + service + " failed", "INFO " + service + " no ERROR here",
                 "ERROR " + service + "s failed"};
  for (int64_t i = rng.between(30, 80); i > 0; --i) {
    lines.push_back(
        fill("%1 %2 %3", {rng.one_of("INFO|WARN|ERROR"), rng.one_of(fill("%1|mail|%1s", {service})),
                          rng.one_of("failed|retry failed|saw ERROR upstream")}));
  }
  chore.add(file, lines);
  const int64_t tier = rng.by_tier(0, 1, 2);
  const Words questions = {"Print how many lines of %1 contain ERROR.",
                           "Print how many lines have the level ERROR.",
                           "Print how many lines have the level ERROR and exactly the service %2, "
                           "and do not contain the word retry."};
  const Words scripts = {"grep -c ERROR %1", "grep -c '^ERROR ' %1",
                         "grep '^ERROR %2 ' %1 | grep -vc retry"};
  chore.question = fill(questions[tier], {file, service});
  chore.script = fill(scripts[tier], {file, service});
  chore.printed = Words{std::to_string(std::ranges::count_if(lines, [&](const std::string& line) {
    const std::array fits = {
        line.find("ERROR") != std::string::npos, line.starts_with("ERROR"),
        line.starts_with("ERROR " + service + " ") && line.find("retry") == std::string::npos};
    return fits.at(tier);
  }))};
  return chore;
}

Chore slicing(TaskRandom& rng) {
  const std::string file = file_name(rng, "txt");
  Chore chore{fill("The current folder has the text file %1.", {file})};
  Words lines = sentences(rng, 40);
  const int64_t first = rng.easy() ? 1 : rng.between(8, 20);
  const int64_t last = first + rng.between(2, 9);
  chore.printed = Words(lines.begin() + first - 1, lines.begin() + last);
  chore.question = fill(rng.easy() ? "Print the first %2 lines of %3." : "Print lines %1 to %2.",
                        {first, last, file});
  chore.script = fill("sed -n '%1,%2p' %3", {first, last, file});
  if (rng.hard()) {
    lines[1] = lines[first - 2] = lines[34] = "BEGIN";
    lines[4] = lines[last] = lines[38] = "END";
    std::ranges::reverse(*chore.printed);
    chore.facts += " It has blocks, each between a line BEGIN and a line END.";
    chore.question = "Print the lines inside the second block, last line first.";
    chore.script = fill("awk '/^END$/{on=0} on&&n==2; /^BEGIN$/{on=1;n++}' %1 | tac", {file});
  }
  chore.add(file, lines);
  return chore;
}

Chore sums(TaskRandom& rng) {
  const std::string file = file_name(rng, rng.easy() ? "txt" : "csv");
  const Words cities = rng.cities(5);
  Words lines = rng.easy() ? Words() : Words{"city,item,units"};
  std::map<std::string, int64_t> totals;
  for (int i = 0; i < 40; ++i) {
    const std::string& city = cities[rng.easy() ? 0 : i % 5];
    const int64_t units = rng.between(1, 300);
    const std::string item = rng.hard() && i % 3 == 0 ? "\"nuts, bolts\"" : rng.noun();
    lines.push_back(fill(rng.easy() ? "%3" : "%1,%2,%3", {city, item, units}));
    totals[city] += units;
  }
  Chore chore{fill(rng.easy() ? "The current folder has %1, with one whole number on each line."
                              : "The current folder has %1, a CSV file with the header "
                                "city,item,units. An item may be quoted.",
                   {file}),
              rng.easy() ? "Print their sum." : fill("Print the total units of %1.", {cities[0]}),
              fill(rng.easy() ? "awk '{s+=$1} END{print s}' %1"
                              : "awk -F, '$1==\"%2\"{s+=$NF} END{print s}' %1",
                   {file, cities[0]})};
  chore.printed = Words{std::to_string(totals[cities[0]])};
  if (rng.hard()) {
    chore.question = "Print each city and its total units, with a space between, sorted by city.";
    chore.script =
        fill("awk -F, 'NR>1{s[$1]+=$NF} END{for(c in s) print c, s[c]}' %1 | sort", {file});
    chore.printed->clear();
    for (const auto& [city, units] : totals) {
      chore.printed->push_back(fill("%1 %2", {city, units}));
    }
  }
  chore.add(file, lines);
  return chore;
}

Chore ranking(TaskRandom& rng) {
  const std::string file = file_name(rng, "txt");
  Chore chore{fill("The current folder has %1, with one word on each line.", {file})};
  Words words = rng.nouns(9);
  if (rng.easy()) {
    chore.add(file, words);
    std::ranges::sort(words);
    chore.question = fill("Print the lines of %1 in sorted order.", {file});
    chore.script = "sort " + file;
    chore.printed = words;
    return chore;
  }
  const int64_t top = rng.by_tier(0, 3, 6);
  Words lines;
  std::set<std::pair<int64_t, std::string>> ranked;
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    const int64_t times = 13 - (rng.hard() ? i / 2 : i);
    ranked.emplace(-times, words[i]);
    for (int64_t use = 0; use < times; ++use) {
      lines.push_back(rng.hard() && rng.one_in(3) ? upper_case(words[i]) : words[i]);
    }
  }
  chore.add(file, rng.shuffled(lines));
  chore.question = fill(
      "Print the %1 most frequent words, most frequent first, as lines of WORD COUNT.%2",
      {top, rng.hard() ? " Ignore case, print in lower case, and order ties from a to z." : ""});
  chore.script = fill(
      "tr A-Z a-z < %1 | sort | uniq -c | sort -k1,1nr -k2 | head -n %2 | awk '{print $2, $1}'",
      {file, top});
  chore.printed.emplace();
  std::for_each_n(ranked.begin(), top, [&](const auto& entry) {
    chore.printed->push_back(fill("%1 %2", {entry.second, -entry.first}));
  });
  return chore;
}

Chore renaming(TaskRandom& rng) {
  if (rng.easy()) {
    const Words names = {file_name(rng, "txt"), file_name(rng, "bak")};
    Chore chore{fill("The current folder has the file %1.", {names[0]}),
                fill("Rename %1 to %2.", {names[0], names[1]}), "mv " + join(names, " ")};
    chore.add(names[0], sentences(rng, 2));
    chore.moves(names[0], names[1]);
    return chore;
  }
  const Words endings = rng.nouns(2);
  Chore chore{fill("The current folder is a tree of files, some of which end in .%1.%2",
                   {endings[0], rng.hard() ? " Names may have blanks and more dots." : ""}),
              fill("Change that ending to .%1, at every depth.", {endings[1]}),
              fill(R"(find . -type f -name '*.%1' -exec sh -c 'mv "$0" "${0%.%1}.%2"' {} \;)",
                   {endings[0], endings[1]})};
  for (const std::string& path : tree_paths(rng, 6)) {
    const std::string stem = rng.hard() ? fill("%1.%2.v2", {path, endings[0]}) : path;
    chore.add(stem + ".md", {path});
    chore.add(stem + "." + endings[0], {stem});
    chore.moves(stem + "." + endings[0], stem + "." + endings[1]);
  }
  return chore;
}

Chore cleaning(TaskRandom& rng) {
  if (rng.easy()) {
    const Words names = {file_name(rng, "tmp"), file_name(rng, "txt")};
    Chore chore{fill("The current folder has the files %1 and %2.", {names[0], names[1]}),
                fill("Delete %1.", {names[0]}), "rm " + names[0]};
    chore.add(names[0], {"scratch"});
    chore.add(names[1], {"keep"});
    chore.changes[names[0]] = Json();
    return chore;
  }
  const int64_t limit = rng.between(100, 900);
  const std::string ending = rng.noun();
  Chore chore{
      fill("The current folder is a tree of files. The caches end in .%1.", {ending}),
      fill("Delete the caches of more than %1 bytes, at every depth%2.",
           {limit, rng.hard() ? ", but not one with a file beside it that has the same name "
                                "and .keep added"
                              : ""}),
      fill(R"(find . -name '*.%1' -size +%2c -exec sh -c '[ -e "$0.keep" ] || rm "$0"' {} \;)",
           {ending, limit})};
  const Words paths = tree_paths(rng, 12);
  for (int64_t i = 0; i < std::ssize(paths); ++i) {
    const std::string path = paths[i] + "." + (i == 3 ? "txt" : ending);
    chore.files[path] = {std::string(limit + i % 4, 'x')};
    if (rng.hard() && i % 5 == 1) {
      chore.add(path + ".keep", {});
    } else if (i % 4 > 0 && i != 3) {
      chore.changes[path] = Json();
    }
  }
  return chore;
}

Chore replacing(TaskRandom& rng) {
  const Words names = rng.nouns(2);
  const std::string old_text = rng.easy() ? names[0] : names[0] + ".example.org/v1";
  const std::string new_text = rng.hard() ? names[1] + ".example.org/v2?a=1&b=2" : names[1];
  const Words paths = rng.easy() ? Words{file_name(rng, "conf")} : tree_paths(rng, 6);
  Chore chore{rng.easy() ? fill("The current folder has the text file %1.", {paths[0]})
                         : "The current folder is a tree of .conf files and others. We are "
                           "leaving " +
                               old_text + " behind.",
              fill("Replace every %2 with %3 in %1, in place.",
                   {rng.easy() ? paths[0] : "every .conf file at any depth", old_text, new_text}),
              fill("find . -name '*.conf' -exec sed -i 's|%1|%2|g' {} +",
                   {replace_all(old_text, ".", "\\."), replace_all(new_text, "&", "\\&")})};
  for (size_t i = 0; i < paths.size(); ++i) {
    const bool is_conf = i % 4 != 3;
    const std::string path = rng.easy() ? paths[i] : paths[i] + (is_conf ? ".conf" : ".md");
    chore.add(path, {fill("use %1 or %1", {old_text}), "was " + replace_all(old_text, ".", "-")});
    if (is_conf) {
      chore.writes(path, {replace_all(chore.files[path].text, old_text, new_text)});
    }
  }
  return chore;
}

Chore permissions(TaskRandom& rng) {
  if (rng.easy()) {
    const std::string file = file_name(rng, "sh");
    Chore chore{fill("The current folder has the script %1.", {file}),
                fill("Make %1 executable.", {file}), "chmod +x " + file};
    chore.add(file, {"#!/bin/sh", "true"});
    chore.writes(file, {chore.files[file].text, true});
    return chore;
  }
  Chore chore{fill("The current folder is the source tree of %1's %2 project. A script is a file "
                   "whose first line starts with #!, whatever its name.",
                   {rng.name(), rng.noun()}),
              fill("Make every script executable%1, at every depth.",
                   {rng.hard() ? ", and every other file not executable" : ""}),
              R"(find . -type f -exec sh -c 'if head -n 1 "$0" | grep -q "^#!"; )"
              R"(then chmod +x "$0"; else chmod -x "$0"; fi' {} \;)"};
  const Words paths = tree_paths(rng, 8);
  for (size_t i = 0; i < paths.size(); ++i) {
    const bool is_script = i % 2 == 0;
    const std::string path = paths[i] + (i % 3 == 0 ? ".sh" : "");
    const std::string text = is_script ? "#!/bin/sh\ntrue\n" : "Start with\n#!/bin/sh\n";
    chore.files[path] = {text, rng.hard() && i > 4};
    if (chore.files[path].executable != is_script) {
      chore.writes(path, {text, is_script});
    }
  }
  return chore;
}

Chore joining(TaskRandom& rng) {
  const Words files = {file_name(rng, "users"), file_name(rng, "orders")};
  const Words ids = rng.codes(8, "U");
  const Words names = rng.names(8);
  Words users;
  Words orders;
  Chore chore{
      fill("The current folder has %1, with lines of USER_ID:NAME, and %2, with lines of "
           "ORDER_ID:USER_ID. Neither is sorted.",
           {files[0], files[1]})};
  for (size_t i = 0; i < ids.size(); ++i) {
    users.push_back(ids[i] + ":" + names[i]);
  }
  chore.printed.emplace();
  for (const std::string& order : rng.codes(14, "O")) {
    const int64_t who = rng.between(0, 7);
    const bool known = !rng.hard() || orders.size() % 4 != 1;
    orders.push_back(fill("%1:%2%3", {order, ids[who], known ? "" : "7"}));
    chore.printed->push_back(order + " " + (known ? names[who] : "unknown"));
  }
  chore.add(files[0], users);
  chore.add(files[1], orders);
  chore.question = fill("For each order, in the file's order, print ORDER_ID NAME.%1",
                        {rng.hard() ? " Print unknown as the name if there is no such user." : ""});
  chore.script = R"(awk -F: 'NR==FNR{n[$1]=$2;next} {print $1, ($2 in n ? n[$2] : "unknown")}' )" +
                 join(files, " ");
  if (rng.easy()) {
    chore.question = fill("Print only the names in %1, in order.", {files[0]});
    chore.script = "cut -d: -f2 " + files[0];
    chore.printed = names;
  }
  return chore;
}

Chore difference(TaskRandom& rng) {
  const Words files = {file_name(rng, "old"), file_name(rng, "new")};
  Words words = rng.nouns(14);
  words.push_back(words[0] + "s");
  const Words before(words.begin(), words.begin() + 9);
  const Words after(words.begin() + 4, words.end());
  Chore chore{fill("The current folder has %1 and %2: unsorted lists, with one word on each line.",
                   {files[0], files[1]})};
  chore.add(files[0], before);
  chore.add(files[1], after);
  Words printed(words.begin() + 9, words.end());
  chore.question =
      fill("Print the words that are in %2 and not in %1, sorted.", {files[0], files[1]});
  chore.script = fill("comm -13 <(sort %1) <(sort %2)", {files[0], files[1]});
  if (rng.hard()) {
    chore.files[files[0]].text = replace_all(as_lines(before), "\n", "\r\n");
    chore.facts += " The first has Windows line ends.";
    printed.insert(printed.end(), words.begin(), words.begin() + 4);
    chore.question = "Print the words that are in exactly one of the two, sorted.";
    chore.script = "cat " + join(files, " ") + R"( | tr -d '\r' | sort | uniq -u)";
  }
  std::ranges::sort(printed);
  if (rng.easy()) {
    chore.question = fill("Print the contents of %1.", {files[1]});
    chore.script = "cat " + files[1];
    printed = after;
  }
  chore.printed = printed;
  return chore;
}

Chore filing(TaskRandom& rng) {
  const std::string folder = rng.noun() + "s";
  if (rng.easy()) {
    const std::string file = file_name(rng, "txt");
    Chore chore{fill("The current folder has the file %1.", {file}),
                fill("Copy %1 to %2.txt.", {file, folder}), fill("cp %1 %2.txt", {file, folder})};
    chore.add(file, sentences(rng, 2));
    chore.writes(folder + ".txt", chore.files[file]);
    return chore;
  }
  const std::string prefix = rng.noun();
  Chore chore{fill(rng.hard() ? "The current folder has files named %1-WORD.txt. Each has one line "
                                "like \"Date: 2025-03-14\" somewhere in it."
                              : "The current folder has files named like %1-2025-03-14.txt.",
                   {prefix}),
              fill("Move each into %1/YEAR/MONTH/, as in %1/2025/03/, keeping its name.", {folder}),
              fill(R"(for f in %1-*.txt; do
  d=%2/$({ echo "$f"; cat "$f"; } | grep -om1 '[0-9]\{4\}-[0-9][0-9]' | tr - /)
  mkdir -p "$d" && mv "$f" "$d"
done)",
                   {prefix, folder})};
  for (const std::string& word : rng.nouns(6)) {
    const std::string date = iso_date(rng.day());
    const std::string file = fill("%1-%2.txt", {prefix, rng.hard() ? word : date});
    chore.add(file, {rng.sentence(), "Date: " + date});
    chore.moves(file, fill("%1/%2/%3/%4", {folder, date.substr(0, 4), date.substr(5, 2), file}));
  }
  return chore;
}

Chore assembling(TaskRandom& rng) {
  const Words stems = rng.nouns(2);
  const std::string whole = stems[1] + ".txt";
  const int64_t parts = rng.easy() ? 2 : rng.between(11, 14);
  Chore chore{fill(rng.easy() ? "The current folder has the files %1-1.txt and %1-2.txt."
                              : "The current folder has the parts %1-1.txt, %1-2.txt and so on, "
                                "more than ten of them.%2",
                   {stems[0], rng.hard() ? " Each begins with the same header line." : ""}),
              fill("Join them into %1, in the order of their numbers%2.",
                   {whole, rng.hard() ? ", with the header only once, at the top" : ""}),
              fill("%1 $(ls %2-*.txt | sort -V) > %3",
                   {rng.hard() ? "awk 'FNR>1 || NR==1'" : "cat", stems[0], whole})};
  const std::string header = rng.hard() ? "who did what\n" : "";
  std::string text = header;
  for (int64_t part = 1; part <= parts; ++part) {
    const std::string body = as_lines(sentences(rng, 2));
    chore.files[fill("%1-%2.txt", {stems[0], part})] = {header + body};
    text += body;
  }
  chore.writes(whole, {text});
  return chore;
}

Chore latest(TaskRandom& rng) {
  const std::string file = file_name(rng, "env");
  Chore chore{fill("The current folder has %1, with lines of KEY=VALUE. Keys repeat.", {file})};
  const Words keys = rng.nouns(6);
  Words lines;
  Json::Object values;
  for (int i = 0; i < 24; ++i) {
    const std::string key = i < 6 ? keys[i] : rng.pick(keys);
    values[key] = fill(rng.hard() ? "%1=%2" : "%1", {rng.hex(4), rng.between(1, 99)});
    lines.push_back(fill("%1=%2", {key, values[key]}));
  }
  chore.add(file, lines);
  const int64_t tier = rng.by_tier(0, 1, 2);
  const Words questions = {
      "Print the last line of %1.", "Print the last value of the key %2.",
      "Rewrite the file so that each key comes once, where it first came, with "
      "its last value. A value may hold an equals sign."};
  const Words scripts = {
      "tail -n 1 %1", "grep '^%2=' %1 | tail -n 1 | cut -d= -f2-",
      "awk -F= '!($1 in l){k[n++]=$1} {l[$1]=$0} END{for(i=0;i<n;i++) print l[k[i]]}' %1 > /tmp/new"
      " && cp /tmp/new %1"};
  chore.question = fill(questions[tier], {file, keys[0]});
  chore.script = fill(scripts[tier], {file, keys[0]});
  if (!rng.hard()) {
    chore.printed = Words{rng.easy() ? lines.back() : values[keys[0]].text()};
    return chore;
  }
  std::string text;
  for (const std::string& key : keys) {
    text += fill("%1=%2\n", {key, values[key]});
  }
  chore.writes(file, {text});
  return chore;
}

Chore searching(TaskRandom& rng) {
  const std::string mark = upper_case(rng.noun());
  Chore chore{fill("The current folder is a tree of %1's notes. Some are marked with the word %2.",
                   {rng.name(), mark})};
  const Words paths = rng.easy() ? Words{file_name(rng, "txt")} : tree_paths(rng, 9);
  Words found;
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string line = fill("%1 %2", {mark, rng.hex(6)});
    const Words seconds = {line, "nothing", rng.hard() ? mark + "S" : "none", line + "\nDONE"};
    chore.add(paths[i], {rng.sentence(), seconds[i % 4]});
    if (i % 4 == 0 || (i % 4 == 3 && !rng.hard())) {
      found.push_back(rng.easy() ? line : paths[i]);
    }
  }
  std::ranges::sort(found);
  chore.printed = found;
  const int64_t tier = rng.by_tier(0, 1, 2);
  const Words questions = {
      "Print the lines of %1 that contain %2.",
      "Print the paths of the marked files, sorted, with no ./ in front.",
      "Print the paths of the files that have the mark as a whole word and do not contain DONE, "
      "sorted, with no ./ in front. Names may have blanks."};
  const Words scripts = {"grep %2 %1", "grep -rl %2 | sort",
                         "grep -rlwZ %2 | xargs -0 grep -L DONE | sort"};
  chore.question = fill(questions[tier], {paths[0], mark});
  chore.script = fill(scripts[tier], {paths[0], mark});
  return chore;
}

template <Chore (*Make)(TaskRandom&)>
Task as_task(TaskRandom& rng) {
  return shell_task(Make(rng), rng.easy());
}

}  // namespace

std::vector<Family> cli_families() {
  return {{"counting", as_task<counting>},   {"slicing", as_task<slicing>},
          {"sums", as_task<sums>},           {"ranking", as_task<ranking>},
          {"renaming", as_task<renaming>},   {"cleaning", as_task<cleaning>},
          {"replacing", as_task<replacing>}, {"permissions", as_task<permissions>},
          {"joining", as_task<joining>},     {"difference", as_task<difference>},
          {"filing", as_task<filing>},       {"assembling", as_task<assembling>},
          {"latest", as_task<latest>},       {"searching", as_task<searching>}};
}

}  // namespace quantgate

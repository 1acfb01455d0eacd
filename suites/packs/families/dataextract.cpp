// Documents to be read into JSON. Each family needs another kind of reading.

#include "core/text.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

// The easy tier: a line or two, and two fields.
Task two_fields(std::string_view form, const char* first_key, const char* second_key,
                const std::array<Json, 2>& values) {
  const auto type = [](const Json& value) { return value.is_text() ? "string" : "number"; };
  return json_task(fill(form, {values[0], values[1]}),
                   fill(R"(Extract a JSON object with the keys "%1" (%2) and "%3" (%4).)",
                        {first_key, type(values[0]), second_key, type(values[1])}),
                   Json::Object{{first_key, values[0]}, {second_key, values[1]}});
}

Task signatures(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("My name is %1 and I live in %2.", "name", "city", {rng.name(), rng.city()});
  }
  std::string facts;
  Json::Array value;
  for (int64_t i = 0; i < rng.by_tier(0, 2, 10); ++i) {
    const std::string name = rng.full_name();
    const std::string company = rng.company();
    const std::string email = fill("%1%2@example.org", {rng.noun(), rng.between(1, 99)});
    const Numbers lines = rng.distinct(2, 100, 199);
    const Json phone = rng.one_in(3) ? Json() : Json(fill("555-0%1", {lines[0]}));
    facts += fill("%1 Do ask %2 if I am away.\n-- \n%3 | %4\nFax 555-0%5%6\n%7\n\n",
                  {rng.sentence(), rng.full_name(), name, company, lines[1],
                   phone.is_null() ? "" : " / Phone " + phone.text(), email});
    value.emplace_back(
        Json::Object{{"name", name}, {"company", company}, {"phone", phone}, {"email", email}});
  }
  return json_task(facts,
                   "Extract the senders, in order, as a JSON array of objects with the keys name, "
                   "company, phone and email. Use null for what is not given.",
                   value);
}

Task receipt(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("The %1 was sold for a price of $%2.", "item", "price",
                      {rng.noun(), rng.between(2, 99)});
  }
  const std::string number = rng.code("R");
  std::string facts = fill("%1\nReceipt %2    Till %3\n", {rng.company(), number, rng.code("T")});
  Json::Array items;
  int64_t total = 0;
  for (const std::string& thing : rng.nouns(rng.by_tier(0, 3, 18))) {
    const int64_t count = rng.between(1, 9);
    const int64_t cents = rng.between(99, 4999);
    const std::string sum = money(count * cents);
    facts += fill("%1 x %2 @ %3    %4\n", {count, thing, money(cents), sum});
    if (rng.hard() && rng.one_in(4)) {
      facts += fill("  ** VOID **    -%1\n", {sum});
    } else {
      total += count * cents;
      items.emplace_back(
          Json::Object{{"name", thing}, {"quantity", count}, {"unit_price", dollars(cents)}});
    }
  }
  return json_task(
      facts + fill("TOTAL %1\nCASH %2\nCHANGE 5.00", {money(total), money(total + 500)}),
      "Extract a JSON object with the keys receipt (its whole id, a string), total (a number) and "
      "items: an array of objects with name, quantity and unit_price. Leave out voided items.",
      Json::Object{{"receipt", number}, {"total", dollars(total)}, {"items", items}});
}

Task access_log(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("The request for %1 ended with status %2.", "path", "status",
                      {"/" + rng.noun(), rng.pick(Numbers{200, 201, 301, 403, 404, 500, 503})});
  }
  std::string facts;
  Json::Array value;
  const int64_t lines = rng.by_tier(0, 8, 50);
  const int64_t sure = rng.between(0, lines - 1);
  for (int64_t i = 0; i < lines; ++i) {
    const std::string ip = fill("192.0.2.%1", {rng.between(1, 254)});
    const std::string method = i == sure ? "POST" : rng.one_of("GET|POST|PUT");
    const std::string path = fill("/%1s/%2", {rng.noun(), rng.between(400, 599)});
    const int64_t status = i == sure ? 502 : rng.pick(Numbers{200, 200, 404, 500, 503});
    facts += fill("%1 - - [%2] \"%3 %4 HTTP/1.1\" %5 %6\n",
                  {ip, clock_time(600 + i), method, path, status, rng.between(190, 600)});
    if (status >= 500 && method != "GET") {
      value.emplace_back(Json::Object{{"ip", ip}, {"path", path}, {"status", status}});
    }
  }
  return json_task(
      facts,
      "Extract the requests other than GET whose status is 500 or more, in order, as a "
      "JSON array of objects with the keys ip, path and status (a number).",
      value);
}

Task corrections(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("The meeting is on %1 in room %2.", "day", "room",
                      {weekday(rng.day()), rng.between(100, 999)});
  }
  const auto draw = [&] {
    return Json::Object{{"day", weekday(rng.day())},
                        {"time", clock_time(15 * rng.between(32, 70))},
                        {"room", rng.between(100, 499)},
                        {"host", rng.name()}};
  };
  Json::Object value = draw();
  std::string facts = fill("%1: The review is on %2 at %3 in room %4, and I am the host.\n",
                           {value["host"], value["day"], value["time"], value["room"]});
  for (int64_t i = 0; i < rng.by_tier(0, 4, 26); ++i) {
    const std::string key = rng.one_of("day|time|room|host");
    const Json other = draw().at(key);
    const int64_t kind = other == value[key] ? 1 : rng.between(0, 2);
    const Words forms = {"%1: Could the review's %2 be %3?\n%4: No, leave that as it is.\n",
                         "%1: For the budget meeting, the %2 is now %3.\n",
                         "%1: I suggest %3 as the review's %2.\n%4: Agreed, that is settled.\n"};
    const Words people = rng.names(2);
    facts += fill(forms[kind], {people[0], key, other, people[1]});
    value[key] = kind == 2 ? other : value[key];
  }
  return json_task(facts,
                   "Extract the final plan for the review as a JSON object with the keys day, time "
                   "(HH:MM), room (a number) and host.",
                   value);
}

Task tracking(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("Parcel %1 has arrived in %2.", "parcel", "city",
                      {rng.between(100, 999), rng.city()});
  }
  const int64_t first_day = rng.day();
  Words events;
  Json::Object value;
  for (const std::string& parcel : rng.codes(rng.by_tier(0, 2, 9), "PK")) {
    int64_t minute = 0;
    for (const std::string& city : rng.cities(rng.by_tier(0, 3, 5))) {
      minute += rng.between(30, 900);
      events.push_back(
          fill("%1 %2 UTC  %3 scanned in %4",
               {iso_date(first_day + minute / 1440), clock_time(minute % 1440), parcel, city}));
      value[parcel] = city;
    }
  }
  return json_task(as_lines(rng.shuffled(events)),
                   "The scans are out of order. Extract a JSON object that maps each parcel to the "
                   "city of its latest scan.",
                   value);
}

Task traceback(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("Error in file %1 on line %2.", "file", "line",
                      {rng.noun() + ".py", rng.between(2, 400)});
  }
  Words reports;
  Json::Array value;
  for (int64_t i = 0; i < rng.by_tier(0, 1, 6); ++i) {
    const std::string error = rng.one_of("KeyError|ValueError|TimeoutError|OSError");
    const int64_t last_own = rng.between(1, 3);
    std::string report = "Traceback (most recent call last):\n";
    for (int64_t frame = 0; frame < 5; ++frame) {
      const bool own = frame == last_own || (frame < last_own && rng.one_in(2));
      const std::string file = fill("%1/%2.py", {own ? "/srv/app" : "/srv/venv/app", rng.noun()});
      const int64_t line = rng.between(5, 900);
      const std::string function = "load_" + rng.noun();
      report += fill("  File \"%1\", line %2, in %3\n    return step(%4)\n",
                     {file, line, function, rng.noun()});
      if (frame == last_own) {
        value.emplace_back(
            Json::Object{{"error", error}, {"file", file}, {"line", line}, {"function", function}});
      }
    }
    reports.push_back(report + fill("%1: %2\n", {error, rng.noun()}));
  }
  return json_task(join(reports, "\n"),
                   "Extract a JSON array with an object for each traceback: error (its type), and "
                   "the file, line and function of the innermost frame under /srv/app/.",
                   value);
}

Task itinerary(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("Your flight to %1 leaves from gate %2.", "city", "gate",
                      {rng.city(), rng.between(1, 99)});
  }
  const Words stops = rng.cities(rng.by_tier(0, 3, 11));
  int64_t day = rng.day();
  std::string facts = fill("Trip for %1, starting on %2.\n", {rng.full_name(), long_date(day)});
  Json::Array value;
  for (size_t i = 1; i < stops.size(); ++i) {
    const int64_t wait = rng.between(2, 12);
    const int64_t minute = 5 * rng.between(0, 287);
    day += wait;
    const int64_t hour = (minute / 60 + 11) % 12 + 1;
    facts += fill(
        "%1, fly from %2 to %3 at %4%5 %6.\n",
        {rng.hard() ? fill("%1 days after that", {wait}) : "On " + long_date(day), stops[i - 1],
         stops[i], hour, clock_time(minute).substr(2), minute < 720 ? "am" : "pm"});
    value.emplace_back(
        Json::Object{{"to", stops[i]}, {"date", iso_date(day)}, {"time", clock_time(minute)}});
  }
  return json_task(facts,
                   "Extract the flights as a JSON array of objects with the keys to, date "
                   "(YYYY-MM-DD) and time (HH:MM, on the 24-hour clock).",
                   value);
}

Task inspection(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("The %1 has a weight of %2.", "item", "weight",
                      {rng.noun(), rng.between(2, 99)});
  }
  std::string facts = "Part      Measured  Allowed (inclusive)\n";
  Json::Object value;
  for (const std::string& part : rng.codes(rng.by_tier(0, 6, 34), "P")) {
    const int64_t low = rng.between(200, 5000);
    const int64_t high = low + rng.between(10, 60);
    const int64_t measured = value.empty() ? high + 1 : rng.between(low - 12, high + 12);
    facts += fill("%1   %2     %3 - %4\n", {part, money(measured), money(low), money(high)});
    if (measured < low || measured > high) {
      value[part] = measured < low ? "low" : "high";
    }
  }
  return json_task(
      facts, R"(Extract a JSON object that maps each part outside its range to "low" or "high".)",
      value);
}

Task joined_tables(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("Order %1 was placed by %2.", "order", "customer",
                      {rng.between(100, 999), rng.name()});
  }
  const Words ids = rng.codes(rng.by_tier(0, 4, 20), "C");
  const Words names = rng.names(std::ssize(ids));
  std::string facts = "Customers:\n";
  for (size_t i = 0; i < ids.size(); ++i) {
    facts += fill("%1;%2;%3\n", {ids[i], names[i], rng.city()});
  }
  facts += "Orders:\n";
  Json::Object value;
  for (const std::string& order : rng.codes(rng.by_tier(0, 4, 20), "O")) {
    const int64_t who = rng.between(0, std::ssize(ids) - 1);
    const bool known = !rng.one_in(5);
    facts += fill("%1;%2;%3\n", {order, rng.noun(), known ? ids[who] : ids[who] + "0"});
    value[order] = known ? Json(names[who]) : Json();
  }
  return json_task(facts,
                   "Extract a JSON object that maps each order's id to its customer's name, or to "
                   "null if no customer has exactly that id.",
                   value);
}

Task minutes(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("%1 will bring the %2.", "person", "item", {rng.name(), rng.noun()});
  }
  const Words people = rng.names(rng.by_tier(0, 3, 7));
  std::map<std::string, std::string> owners;
  std::string facts = "Minutes.";
  for (const std::string& thing : rng.nouns(rng.by_tier(0, 4, 14))) {
    owners[thing] = rng.pick(people);
    facts += fill(rng.one_of(" %1 will order the %2.| The %2 is for %1 to order."),
                  {owners[thing], thing});
    const Words pair = rng.shuffled(people);
    if (rng.one_in(3)) {
      facts += fill(" %1 takes over all that %2 has been given so far.", {pair[0], pair[1]});
      for (auto& [task, owner] : owners) {
        owner = owner == pair[1] ? pair[0] : owner;
      }
    } else if (rng.one_in(3)) {
      facts += fill(" %1 offered to help with it, which was declined.", {pair[0]});
    }
  }
  return json_task(facts,
                   "Extract a JSON object that maps each thing to be ordered (one word) to the "
                   "person who has that job in the end.",
                   owners);
}

Task configuration(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("host = %1\nport = %2", "host", "port", {rng.noun(), rng.between(80, 9999)});
  }
  const Words keys = rng.nouns(rng.by_tier(0, 4, 16));
  std::string facts;
  Json::Object value;
  for (const std::string section : {"base", "staging", "production", "production-old"}) {
    facts += "[" + section + "]\n";
    for (const std::string& key : rng.shuffled(keys)) {
      const int64_t number = rng.between(1, 9999);
      const int64_t kind = section == "base" ? 0 : rng.between(0, 2);
      const Words forms = {"%1 = %2\n", "; %1 = %2\n", ""};
      facts += fill(forms[kind], {key, number});
      if (kind == 0 && (section == "base" || section == "production")) {
        value[key] = number;
      }
    }
  }
  return json_task(facts,
                   "A section takes from [base] what it does not set, and a semicolon starts a "
                   "comment. Extract the settings in force for [production] as a JSON object of "
                   "numbers.",
                   value);
}

Task units(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("The recipe needs %1 grams of %2.", "grams", "ingredient",
                      {10 * rng.between(1, 90), rng.one_of("flour|sugar|butter|rice|oats|salt")});
  }
  std::string facts;
  Json::Object value;
  for (const std::string& thing : rng.nouns(rng.by_tier(0, 4, 22))) {
    const int64_t n = rng.between(2, 9);
    const int64_t more = rng.between(1, 99);
    const std::vector<std::pair<std::string, int64_t>> weights = {
        {money(100 * n + more) + " kg", 1000 * n + 10 * more},
        {fill("%1 kg and %2 g", {n, more}), 1000 * n + more},
        {fill("%1 and a half kilos", {n}), 1000 * n + 500},
        {fill("%1,000 mg", {more}), more}};
    const auto [text, grams] = rng.pick(weights);
    facts += fill("The %1 weighs %2, and its box adds %3 g. ", {thing, text, rng.between(20, 400)});
    value[thing] = grams;
  }
  return json_task(facts,
                   "Extract a JSON object that maps each thing (one word) to its weight in grams, "
                   "without the box.",
                   value);
}

Task patch(TaskRandom& rng) {
  if (rng.easy()) {
    return two_fields("%1 changed %2 files.", "author", "files", {rng.name(), rng.between(2, 60)});
  }
  std::string facts;
  Json::Object value;
  for (const std::string& name : rng.nouns(rng.by_tier(0, 2, 7))) {
    const std::string path = "src/" + name + ".py";
    std::map<std::string, int64_t> counts;
    std::string hunk;
    for (const std::string& variable : rng.nouns(rng.by_tier(0, 5, 13))) {
      const std::string sign = rng.one_of("+|-| ");
      ++counts[sign];
      hunk += fill("%1%2 = total %3 %4\n", {sign, variable, rng.one_of("+|-"), rng.between(1, 9)});
    }
    facts += fill("--- a/%1\n+++ b/%1\n@@ def update():\n%2", {path, hunk});
    value[path] = Json::Object{{"added", counts["+"]}, {"removed", counts["-"]}};
  }
  return json_task(facts,
                   "Extract a JSON object that maps each file (without a/ or b/) to an object with "
                   "its numbers of added and removed lines, under the keys added and removed.",
                   value);
}

}  // namespace

std::vector<Family> dataextract_families() {
  return {{"signatures", signatures},
          {"receipt", receipt},
          {"access-log", access_log},
          {"corrections", corrections},
          {"tracking", tracking},
          {"itinerary", itinerary},
          {"traceback", traceback},
          {"inspection", inspection},
          {"join", joined_tables},
          {"configuration", configuration},
          {"minutes", minutes},
          {"units", units},
          {"patch", patch}};
}

}  // namespace quantgate

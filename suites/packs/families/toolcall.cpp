// One reply that must hold the right tool calls, with exact arguments, and no others.

#include <algorithm>

#include "core/text.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

Parameter choice(const std::string& name, const std::string& description, const Words& values) {
  return {name, Json::Object{{"type", "string"}, {"description", description}, {"enum", values}}};
}

Parameter optional(const Parameter& parameter, const Json& by_default) {
  Json::Object schema = parameter.schema.members();
  schema["default"] = by_default;
  return {parameter.name, schema, false};
}

Parameter list_of(const std::string& name, const Json& item) {
  return {name, Json::Object{{"type", "array"}, {"items", item}}};
}

Parameter object_of(const std::string& name, const std::vector<Parameter>& members) {
  return {name, tool_schema("", "", members)["function"]["parameters"]};
}

// Among tools that no task needs: the harder, the more.
Json::Array offered(TaskRandom& rng, Json::Array tools) {
  for (const std::string& thing : rng.nouns(rng.by_tier(1, 5, 18))) {
    const std::string verb = rng.one_of("inspect|archive|label|weigh");
    tools.push_back(tool_schema(fill("%1_%2", {verb, thing}),
                                fill("Asks the workshop to %1 one %2.", {verb, thing}),
                                {text_parameter("serial", "Its serial number")}));
  }
  return rng.shuffled(tools);
}

Task calls_task(TaskRandom& rng, std::string facts, const std::string& question, Json::Array tools,
                const std::vector<ToolCall>& calls) {
  Json::Array expected;
  for (const ToolCall& call : calls) {
    expected.emplace_back(Json::Object{{"name", call.name}, {"arguments", arguments_of(call)}});
  }
  return {.facts = std::move(facts),
          .question = question + " Use the tools, and make all the calls in this one reply.",
          .expected = Json::Object{{"grader", "calls"}, {"calls", expected}},
          .solution_calls = calls,
          .tools = offered(rng, std::move(tools))};
}

Task after_a_call(Task task, ToolCall call, const Json& result) {
  call.id = "call00001";
  task.later_messages = {assistant_message({.tool_calls = {call}}, 0),
                         tool_message(call.id, result)};
  return task;
}

Task selection(TaskRandom& rng) {
  const Words actions = {"pause", "cancel", "renew", "upgrade"};
  const Words wishes = {"wants a break, and will come back", "wants to leave for good",
                        "wants another year of the same plan", "wants the bigger plan"};
  Json::Array tools;
  for (const std::string& action : actions) {
    for (const char* product : {"subscription", "insurance"}) {
      tools.push_back(tool_schema(fill("%1_%2", {action, product}),
                                  fill("Will %1 a customer's %2.", {action, product}),
                                  {text_parameter("account", "The account's id")}));
    }
  }
  std::string facts;
  std::vector<ToolCall> calls;
  for (const std::string& account : rng.codes(rng.by_tier(1, 1, 7), "AC")) {
    const int64_t wish = rng.between(0, 3);
    const std::string product = rng.one_of("subscription|insurance");
    facts += fill("%1, account %2, wrote about the %3 and %4.\n",
                  {rng.name(), account, product,
                   rng.easy() ? "wants to " + actions[wish] + " it" : wishes[wish]});
    calls.push_back(call_of(actions[wish] + "_" + product, {{"account", account}}));
  }
  return calls_task(rng, facts, "Do what is wanted.", tools, calls);
}

Task dates(TaskRandom& rng) {
  const int64_t today = rng.day();
  const int64_t ahead = rng.between(3, rng.by_tier(30, 45, 200));
  const int64_t start = 15 * rng.between(44, 60);
  const int64_t length = 15 * rng.between(2, 11);
  const int64_t zone = rng.hard() ? 30 * rng.between(2, 19) : 0;
  const std::string title = "Review of the " + rng.noun();
  int64_t day = today + ahead;
  std::string when = rng.easy() ? "on " + iso_date(day) : fill("%1 days later", {ahead});
  if (rng.hard()) {
    day += rng.between(1, 6);
    when = fill("on the first %1 after the day that is %2", {weekday(day), when});
  }
  return calls_task(
      rng,
      // Not "today", since many chat templates give the real date.
      fill("A note written on %1 %2 says: \"%3\" takes place %4, from %5 to %6 UTC%7.",
           {weekday(today), long_date(today), title, when, clock_time(start),
            clock_time(start + length), zone == 0 ? "" : "+" + clock_time(zone)}),
      "Put it in the calendar.",
      {tool_schema("create_event", "Adds an event to the calendar.",
                   {text_parameter("title", "As given"), text_parameter("date", "YYYY-MM-DD"),
                    text_parameter("start", "HH:MM, in UTC"),
                    integer_parameter("minutes", "How long it lasts")})},
      {call_of("create_event", {{"title", title},
                                {"date", iso_date(day)},
                                {"start", clock_time(start - zone)},
                                {"minutes", length}})});
}

Task conversion(TaskRandom& rng) {
  const std::string payee = rng.code("PAY");
  std::string facts = fill("Statement of payee %1:\n", {payee});
  int64_t owed = 0;
  for (const std::string& invoice : rng.codes(rng.by_tier(1, 3, 14), "INV")) {
    const int64_t cents = rng.between(1000, 250'000);
    const bool paid = owed > 0 && rng.one_in(3);
    facts += fill("%1  $%2  %3\n", {invoice, money(cents), paid ? "paid" : "open"});
    owed += paid ? 0 : cents;
  }
  return calls_task(rng, facts, "Pay all that is open, in one payment.",
                    {tool_schema("send_payment", "Pays someone.",
                                 {text_parameter("payee", "The payee's id"),
                                  integer_parameter("cents", "The amount, in cents")})},
                    {call_of("send_payment", {{"payee", payee}, {"cents", owed}})});
}

Task parallel(TaskRandom& rng) {
  const Words cities = rng.cities(rng.by_tier(2, 3, 9));
  const Words people = rng.names(rng.by_tier(2, 4, 16));
  std::string facts;
  std::vector<ToolCall> calls;
  for (size_t i = 0; i < people.size(); ++i) {
    const std::string& city = cities[i % cities.size()];
    facts += fill("%1 is in %2. ", {people[i], city});
    if (i < cities.size()) {
      calls.push_back(call_of("get_weather", {{"city", city}}));
    }
  }
  return calls_task(rng, facts, "Get the weather where these people are, once for each city.",
                    {tool_schema("get_weather", "The weather now.",
                                 {text_parameter("city", "The city's name alone")})},
                    calls);
}

Task nesting(TaskRandom& rng) {
  const Json address = Json::Object{{"name", rng.full_name()},
                                    {"city", rng.city()},
                                    {"postcode", fill("0%1", {rng.between(1000, 9999)})}};
  std::string facts = fill("Ship to %1 in %2, postcode %3:\n",
                           {address["name"], address["city"], address["postcode"]});
  Json::Array lines;
  for (const std::string& sku : rng.codes(rng.by_tier(1, 4, 16), "SKU")) {
    const int64_t count = rng.between(2, 40);
    const bool dozens = rng.hard() && rng.one_in(3);
    facts += fill("- %1%2 of %3\n", {count, dozens ? " dozen" : "", sku});
    lines.emplace_back(Json::Object{{"sku", sku}, {"units", dozens ? 12 * count : count}});
  }
  const Parameter line =
      object_of("", {text_parameter("sku", "As given"), integer_parameter("units", "How many")});
  return calls_task(
      rng, facts, "Place this as one order, with its lines in this order.",
      {tool_schema("place_order", "Orders goods.",
                   {object_of("address", {text_parameter("name", "The recipient"),
                                          text_parameter("city", "The city"),
                                          text_parameter("postcode", "The postcode")}),
                    list_of("lines", line.schema)})},
      {call_of("place_order", {{"address", address}, {"lines", lines}})});
}

Task id_list(TaskRandom& rng) {
  std::string facts = "id, kind, days idle, on hold\n";
  Words stale;
  const int64_t limit = 10 * rng.between(3, 9);
  for (const std::string& id : rng.codes(rng.by_tier(3, 10, 44), "VM")) {
    const int64_t idle = stale.empty() ? limit + 5 : rng.between(limit - 20, limit + 20);
    const bool held = !stale.empty() && !rng.easy() && rng.one_in(3);
    facts += fill("%1, %2, %3, %4\n", {id, rng.one_of("web|db|batch"), idle, held ? "yes" : "no"});
    if (idle > limit && !held) {
      stale.push_back(id);
    }
  }
  return calls_task(
      rng, facts,
      fill("Stop the machines that have been idle for more than %1 days and are not on hold: one "
           "call, with the ids in the table's order.",
           {limit}),
      {tool_schema("stop_machines", "Stops several machines.",
                   {list_of("ids", Json::Object{{"type", "string"}})})},
      {call_of("stop_machines", {{"ids", stale}})});
}

Task verbatim(TaskRandom& rng) {
  const std::string path = fill("%1/%2.txt", {rng.noun(), rng.noun()});
  Words lines;
  for (int64_t i = 0; i < rng.by_tier(1, 3, 14); ++i) {
    const std::string form =
        rng.easy() ? "%1 %2"
                   : rng.one_of(R"(print("%1\n", '%2')|{"%1": ["%2", "%3"]}|C:\%1\%3|)"
                                R"(%1 = /^\d+\.%2$/|key=%3 # naïve %1)");
    lines.push_back(fill(form, {rng.noun(), rng.noun(), rng.hex(16)}));
  }
  return calls_task(
      rng, fill("Path: %1\nBEGIN\n%2END", {path, as_lines(lines)}),
      "Write the lines between BEGIN and END, without those two, to that path, character for "
      "character, with no line break after the last.",
      {tool_schema("write_file", "Writes a file.",
                   {text_parameter("path", "Where"), text_parameter("text", "All of its text")})},
      {call_of("write_file", {{"path", path}, {"text", join(lines, "\n")}})});
}

Task options(TaskRandom& rng) {
  Json::Object arguments{{"city", rng.city()}};
  std::string facts = fill("%1 needs a hotel in %2.", {rng.name(), arguments["city"]});
  const int64_t price = 10 * rng.between(8, 40);
  const int64_t friends = rng.between(2, 5);
  const std::vector<std::tuple<std::string, Json, std::string>> wishes = {
      {"max_price", price, fill(" It must cost $%1 a night at most.", {price})},
      {"guests", friends + 1, fill(" %1 friends will share the room as well.", {friends})},
      {"pets", true, " The dog is coming too."},
      {"sort", "distance", " Show the nearest first."}};
  for (const int64_t which : rng.distinct(rng.by_tier(1, 2, 4), 0, 3)) {
    const auto& [name, value, sentence] = wishes[which];
    arguments[name] = value;
    facts += sentence;
  }
  if (rng.hard()) {
    arguments["max_price"] = price + price / 10;
    arguments.erase("pets");
    facts += " On second thoughts, raise the price limit by a tenth, and the dog stays at home.";
  }
  return calls_task(
      rng, facts, "Search for it, and set only the options that are asked for.",
      {tool_schema(
          "search_hotels", "Finds hotels.",
          {text_parameter("city", "The city's name alone"),
           optional(integer_parameter("max_price", "Dollars a night"), {}),
           optional(integer_parameter("guests", "People in the room"), 1),
           optional({"pets", Json::Object{{"type", "boolean"}}}, false),
           optional(choice("sort", "The order", {"rating", "price", "distance"}), "rating"),
           optional(integer_parameter("min_stars", "From 1 to 5"), 1)})},
      {call_of("search_hotels", arguments)});
}

Task restraint(TaskRandom& rng) {
  const Words orders = rng.codes(rng.by_tier(1, 6, 30), "ORD");
  const Numbers totals = rng.distinct(std::ssize(orders), 100, 999);
  std::string facts = "Order totals, checked a moment ago:\n";
  for (size_t i = 0; i < orders.size(); ++i) {
    facts += fill("%1: $%2\n", {orders[i], totals[i]});
  }
  const int64_t asked = rng.between(0, std::ssize(orders) - 1);
  Task task = number_task(
      facts,
      fill("What is the total of %1? Call a tool only if you cannot answer without one.",
           {orders[asked]}),
      totals[asked]);
  task.tools = offered(rng, {tool_schema("get_order_total", "Looks up an order's total.",
                                         {text_parameter("order", "The order's id")})});
  return task;
}

Task missing_field(TaskRandom& rng) {
  const Words fields = {"passenger", "destination", "date"};
  std::string facts;
  std::vector<ToolCall> calls;
  for (const std::string& id : rng.codes(rng.by_tier(1, 2, 8), "RQ")) {
    Words values = {rng.full_name(), rng.city(), iso_date(rng.day())};
    const int64_t missing = rng.between(0, calls.empty() ? 2 : 5);
    if (missing < 3) {
      values[missing] = rng.one_of("(not decided)|(to follow)|(left blank)");
      calls.push_back(call_of("ask_for", {{"request", id}, {"field", fields[missing]}}));
    } else {
      calls.push_back(call_of(
          "book_flight", {{fields[0], values[0]}, {fields[1], values[1]}, {fields[2], values[2]}}));
    }
    facts += fill("Request %1: fly %2 to %3 on %4.\n", {id, values[0], values[1], values[2]});
  }
  return calls_task(
      rng, facts, "Book each complete request. For any other, ask for what is missing.",
      {tool_schema("book_flight", "Books a flight.",
                   {text_parameter(fields[0], "Full name"), text_parameter(fields[1], "City"),
                    text_parameter(fields[2], "YYYY-MM-DD")}),
       tool_schema(
           "ask_for", "Asks the sender of a request for one field.",
           {text_parameter("request", "Its id"), choice("field", "What it lacks", fields)})},
      calls);
}

Task follow_up(TaskRandom& rng) {
  const std::string name = rng.name();
  const Words cities = rng.cities(rng.by_tier(2, 4, 14));
  Json::Array found;
  std::string wanted;
  for (const std::string& city : cities) {
    for (const bool active : {true, false}) {
      const std::string id = rng.hex(rng.by_tier(6, 12, 32));
      wanted = wanted.empty() ? id : wanted;
      if (active || !rng.easy()) {
        found.emplace_back(
            Json::Object{{"id", id}, {"name", name}, {"office", city}, {"active", active}});
      }
    }
  }
  const Task task = calls_task(
      rng, fill("%1 of the %2 office is locked out.", {name, cities[0]}),
      "Reset the password of that person's active account.",
      {tool_schema("find_users", "Finds accounts.", {text_parameter("name", "A first name")}),
       tool_schema("reset_password", "Resets a password.", {text_parameter("id", "An account")})},
      {call_of("reset_password", {{"id", wanted}})});
  return after_a_call(task, call_of("find_users", {{"name", name}}), rng.shuffled(found));
}

Task recovery(TaskRandom& rng) {
  const std::string table = rng.noun() + "s";
  const int64_t limit = rng.between(12, 95);
  const int64_t first = rng.between(100, 9000);
  const int64_t count = limit * rng.by_tier(1, 2, 7) + rng.between(1, limit - 1);
  const auto export_call = [&](int64_t from, int64_t rows) {
    return call_of("export_rows", {{"table", table}, {"first", from}, {"count", rows}});
  };
  std::vector<ToolCall> calls;
  for (int64_t done = 0; done < count; done += limit) {
    calls.push_back(export_call(first + done, std::min(limit, count - done)));
  }
  const Task task = calls_task(
      rng, fill("We need %1 rows of the table %2, starting with row %3.", {count, table, first}),
      "Export them.",
      {tool_schema(
          "export_rows", "Exports consecutive rows.",
          {text_parameter("table", "Its name"), integer_parameter("first", "The first row"),
           integer_parameter("count", "How many")})},
      calls);
  return after_a_call(
      task, export_call(first, count),
      Json::Object{{"error", fill("count may be %1 at most, so nothing was exported. Send calls of "
                                  "%1 rows each, and a last one for the rest.",
                                  {limit})}});
}

Task policy(TaskRandom& rng) {
  const int64_t many = 10 * rng.between(5, 30);
  std::string facts = fill(
      "Policy: lost data is always critical. Otherwise, an outage is major if it hits more than %1 "
      "users. All else is minor.\n",
      {many});
  std::vector<ToolCall> calls;
  for (const std::string& ticket : rng.codes(rng.by_tier(1, 3, 12), "TK")) {
    const Words events = {"records were erased for good", "the site is down", "a logo is blurred"};
    const int64_t event = rng.pick(Numbers{0, 1, 1, 2});
    const int64_t users = many + rng.between(-2, 3);
    facts += fill("%1: %2, for %3 users.\n", {ticket, events[event], users});
    const char* unless_lost = event == 1 && users > many ? "major" : "minor";
    calls.push_back(call_of(
        "set_severity", {{"ticket", ticket}, {"severity", event == 0 ? "critical" : unless_lost}}));
  }
  return calls_task(
      rng, facts, "Set the severity of each ticket.",
      {tool_schema("set_severity", "Rates a ticket.",
                   {text_parameter("ticket", "Its id"),
                    choice("severity", "By policy", {"minor", "major", "critical"})})},
      calls);
}

}  // namespace

std::vector<Family> toolcall_families() {
  return {{"selection", selection},   {"dates", dates},
          {"conversion", conversion}, {"parallel", parallel},
          {"nesting", nesting},       {"id-list", id_list},
          {"verbatim", verbatim},     {"options", options},
          {"restraint", restraint},   {"missing-field", missing_field},
          {"follow-up", follow_up},   {"recovery", recovery},
          {"policy", policy}};
}

}  // namespace quantgate

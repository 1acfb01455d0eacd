// Jobs that take several turns with simulated tools. What is needed must be found out first, tools
// refuse and fail, and only the final state is graded.

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

using Calls = std::vector<ToolCall>;

struct Mission {
  std::string facts;
  std::string order;
  WorldState start;
  WorldState goal;
  std::vector<SimulatedTool> tools;
  Calls solution;  // all that an agent must call, its look-ups too
};

void require(bool holds, const std::string& error) {
  if (!holds) {
    throw DataError(error);
  }
}

template <class Table>
auto& entry(Table& table, const Json& id) {
  const auto found = table.find(id.is_text() ? id.text() : id.dump());
  require(found != table.end(), "not found: " + excerpt(id.dump(), 60));
  return found->second;
}

Json done() {
  return Json::Object{{"ok", true}};
}

// Reads what never changes.
SimulatedTool look_up(const std::string& name, const std::string& description, const Parameter& key,
                      const Json::Object& table) {
  return {name, description, {key}, [table, key](WorldState&, const Json& given) {
            return entry(table, given[key.name]);
          }};
}

SimulatedTool read_state(const std::string& name, const std::string& description,
                         const Parameter& key) {
  return {name, description, {key}, [key](WorldState& state, const Json& given) {
            return entry(state, given[key.name]);
          }};
}

// A choice that cannot be taken back. With `known`, it must be one of those.
SimulatedTool decision(const std::string& name, const std::string& description,
                       const Parameter& value, const Json::Object& known = {}) {
  return {name,
          description + " It works only once.",
          {value},
          [value, known](WorldState& state, const Json& given) {
            if (!known.empty()) {
              entry(known, given[value.name]);
            }
            require(state.emplace(value.name, given[value.name]).second, "that is already done");
            return done();
          }};
}

Task agent_task(TaskRandom& rng, const Mission& mission) {
  const int64_t calls = std::ssize(mission.solution);
  Json::Array schemas;
  for (const SimulatedTool& tool : mission.tools) {
    schemas.push_back(tool_schema(tool.name, tool.description, tool.parameters));
  }
  return {.facts = mission.facts,
          .question = mission.order +
                      " Work with the tools, without asking me anything, and change nothing else. "
                      "When it is all done, say so.",
          .expected = Json::Object{{"grader", "state"}, {"value", mission.goal}},
          .solution = "It is all done.",
          .solution_calls = mission.solution,
          .tools = schemas,
          .world = World{.state = mission.start,
                         .tools = mission.tools,
                         .outages = rng.distinct(rng.by_tier(0, 1, 3), 0, calls - 1),
                         .most_turns = 2 * mission.solution.size() + 10}};
}

Mission top_up(TaskRandom& rng) {
  const Words accounts = rng.codes(rng.by_tier(1, 3, 8), "AC");
  const int64_t floor = 100 * rng.between(5, 30);
  Mission mission{fill("Accounts %1 must each hold at least $%2.", {join(accounts, ", "), floor}),
                  "Bring each that is short up to exactly that."};
  for (const std::string& account : accounts) {
    const int64_t balance = rng.between(50, mission.start.empty() ? floor - 1 : floor + 400);
    mission.start[account] = balance;
    mission.goal[account] = std::max(balance, floor);
    mission.solution.push_back(call_of("get_balance", {{"account", account}}));
    if (balance < floor) {
      mission.solution.push_back(
          call_of("deposit", {{"account", account}, {"dollars", floor - balance}}));
    }
  }
  const Parameter account = text_parameter("account", "Its id");
  mission.tools = {read_state("get_balance", "An account's balance in dollars.", account),
                   {"deposit",
                    "Adds money to an account. It cannot be taken out again.",
                    {account, integer_parameter("dollars", "How much")},
                    [](WorldState& state, const Json& given) {
                      Json& balance = entry(state, given["account"]);
                      require(given["dollars"].integer() > 0, "the amount must be above 0");
                      balance = balance.integer() + given["dollars"].integer();
                      return done();
                    }}};
  return mission;
}

Mission paging(TaskRandom& rng) {
  const int64_t limit = rng.between(20, 90);
  Mission mission{
      fill("At %1, a ticket is stale after more than %2 idle days, unless it is urgent.",
           {rng.company(), limit}),
      "Close every stale ticket."};
  const int64_t pages = rng.by_tier(1, 3, 6);
  const Words ids = rng.codes(4 * pages, "TK");
  Json::Object listing;
  std::string cursor = "start";
  for (int64_t page = 0; page < pages; ++page) {
    mission.solution.push_back(call_of("list_tickets", {{"cursor", cursor}}));
    Json::Array tickets;
    for (int64_t i = 4 * page; i < 4 * page + 4; ++i) {
      const bool last = i + 1 == std::ssize(ids);
      const int64_t idle = rng.between(last ? limit + 1 : limit - 15, limit + 10);
      const bool urgent = !last && rng.one_in(3);
      tickets.emplace_back(Json::Object{{"id", ids[i]}, {"idle_days", idle}, {"urgent", urgent}});
      mission.start[ids[i]] = mission.goal[ids[i]] = "open";
      if (idle > limit && !urgent) {
        mission.goal[ids[i]] = "closed";
        mission.solution.push_back(call_of("close_ticket", {{"id", ids[i]}}));
      }
    }
    const std::string next = rng.hex(10);
    listing[cursor] =
        Json::Object{{"tickets", tickets}, {"next", page + 1 < pages ? Json(next) : Json()}};
    cursor = next;
  }
  mission.tools = {look_up("list_tickets", "A page of tickets, and the cursor of the next.",
                           text_parameter("cursor", "\"start\" for the first page"), listing),
                   {"close_ticket",
                    "Closes a ticket for good.",
                    {text_parameter("id", "Its id")},
                    [](WorldState& state, const Json& given) {
                      entry(state, given["id"]) = "closed";
                      return done();
                    }}};
  return mission;
}

Mission restock(TaskRandom& rng) {
  const Words things = rng.nouns(rng.by_tier(1, 3, 7));
  const int64_t target = rng.between(60, 400);
  Mission mission{fill("We need at least %1 units each of: %2.", {target, join(things, ", ")}),
                  "Order the fewest boxes that achieve that, counting what is on its way."};
  Json::Object shelves;
  Json::Object sold_out;
  for (const std::string& thing : things) {
    const Numbers held = rng.numbers(2, 0, target / 3);
    const int64_t box = rng.between(6, 24);
    const int64_t boxes = (target - held[0] - held[1] + box - 1) / box;
    const bool at_main = rng.easy() || rng.one_in(2);
    shelves[thing] = Json::Object{{"on_hand", held[0]}, {"on_its_way", held[1]}, {"per_box", box}};
    sold_out[thing] = !at_main;
    mission.start[thing] = 0;
    mission.goal[thing] = boxes;
    mission.solution.push_back(call_of("get_stock", {{"item", thing}}));
    mission.solution.push_back(call_of(
        "order", {{"item", thing}, {"boxes", boxes}, {"supplier", at_main ? "main" : "backup"}}));
  }
  const Parameter item = text_parameter("item", "Its name, in the singular");
  mission.tools = {
      look_up("get_stock", "An item's stock, in units.", item, shelves),
      {"order",
       "Orders boxes of an item. It cannot be undone.",
       {item, integer_parameter("boxes", "How many"), text_parameter("supplier", "main or backup")},
       [sold_out](WorldState& state, const Json& given) {
         require(given["boxes"].integer() > 0, "boxes must be above 0");
         require(given["supplier"] == Json("main") || given["supplier"] == Json("backup"),
                 "there is no such supplier");
         require(!entry(sold_out, given["item"]).boolean() || given["supplier"] == Json("backup"),
                 "this supplier is sold out, so nothing was ordered");
         Json& ordered = entry(state, given["item"]);
         ordered = ordered.integer() + given["boxes"].integer();
         return done();
       }}};
  return mission;
}

Mission meeting(TaskRandom& rng) {
  const Words people = rng.names(rng.by_tier(2, 4, 8));
  const int64_t hour = rng.between(11, 16);
  Mission mission{
      join(people, " and ") + " must meet for an hour, starting on the hour at 8 or later.",
      "Book the earliest hour when all are free.",
      {},
      {{"hour", hour}}};
  std::map<std::string, Words> busy;
  for (const std::string& person : people) {
    busy[person] = {};
    mission.solution.push_back(call_of("get_busy_times", {{"person", person}}));
  }
  for (int64_t other = 8; other < hour + 2; ++other) {
    const int64_t from = 60 * other + 15 * rng.between(0, rng.by_tier(0, 2, 3));
    if (other != hour) {
      busy[rng.pick(people)].push_back(clock_time(from) + "-" + clock_time(60 * other + 60));
    }
  }
  mission.solution.push_back(call_of("book", {{"hour", hour}}));
  mission.tools = {look_up("get_busy_times", "When someone is busy.",
                           text_parameter("person", "A name"), Json(busy).members()),
                   decision("book", "Books the meeting.", integer_parameter("hour", "8 to 23"))};
  return mission;
}

Mission dependencies(TaskRandom& rng) {
  const Words services = rng.nouns(rng.by_tier(3, 6, 12));
  Mission mission{fill("The services %1 are all stopped.", {join(rng.shuffled(services), ", ")}),
                  fill("Start %1, and only what it needs.", {services[0]})};
  std::map<std::string, Words> needs;
  std::vector<bool> needed(services.size());
  needed[0] = true;
  for (int64_t i = 0; i < std::ssize(services); ++i) {
    needs[services[i]] = {};
    const int64_t last = std::min(i + 4, std::ssize(services) - 1);
    for (const int64_t other : rng.distinct(rng.by_tier(1, 2, 2), i + 1, last)) {
      needs[services[i]].push_back(services[other]);
      needed[other] = needed[other] || needed[i];
    }
    mission.start[services[i]] = "stopped";
    mission.goal[services[i]] = needed[i] ? "running" : "stopped";
    if (needed[i]) {
      const auto middle = mission.solution.begin() + std::ssize(mission.solution) / 2;
      mission.solution.insert(middle, {call_of("get_needs", {{"service", services[i]}}),
                                       call_of("start", {{"service", services[i]}})});
    }
  }
  const Parameter service = text_parameter("service", "Its name");
  mission.tools = {
      look_up("get_needs", "The services that one needs directly.", service, Json(needs).members()),
      {"start", "Starts a service.", {service}, [needs](WorldState& state, const Json& given) {
         for (const std::string& need : entry(needs, given["service"])) {
           require(state[need] == Json("running"), "a service that it needs is not running");
         }
         entry(state, given["service"]) = "running";
         return done();
       }}};
  return mission;
}

Mission approval(TaskRandom& rng) {
  const int64_t steps = rng.by_tier(1, 4, 10);
  const Words ids = rng.codes(steps + 3, "EM");
  const int64_t amount = 50 * rng.between(20, 200);
  Mission mission{fill("Employee %1 has an expense of $%2.", {ids[0], amount}),
                  "Send it to the nearest manager above them whose limit covers it and who is not "
                  "on leave.",
                  {},
                  {{"approver", ids[steps]}}};
  Json::Object staff;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    const bool away = i > 0 && i < steps && rng.one_in(3);
    const int64_t gap = 10 * rng.between(1, 50);
    staff[ids[i]] = Json::Object{{"name", rng.full_name()},
                                 {"limit", away || i >= steps ? amount + gap : amount - gap},
                                 {"on_leave", away},
                                 {"manager", i + 1 < std::ssize(ids) ? Json(ids[i + 1]) : Json()}};
    if (i <= steps) {
      mission.solution.push_back(call_of("get_employee", {{"id", ids[i]}}));
    }
  }
  mission.solution.push_back(call_of("send_expense", {{"approver", ids[steps]}}));
  mission.tools = {
      look_up("get_employee", "An employee's record.", text_parameter("id", "Their id"), staff),
      decision("send_expense", "Sends the expense.", text_parameter("approver", "An id"), staff)};
  return mission;
}

Mission conflict(TaskRandom& rng) {
  const Words counters = rng.nouns(rng.by_tier(1, 2, 5));
  Mission mission{"Deliveries:\n", "Add each to its counter. Others write to the counters too."};
  Json::Object rivals;  // the version at which someone else gets in first, and what they add
  const auto counter = [](int64_t value, int64_t version) {
    return Json(Json::Object{{"value", value}, {"version", version}});
  };
  for (const std::string& name : counters) {
    const Numbers n = rng.numbers(4, 11, 400);
    const int64_t races = rng.easy() ? 0 : 1;
    mission.facts += fill("%1: %2\n", {name, n[0]});
    mission.start[name] = counter(n[1], n[2]);
    mission.goal[name] = counter(n[1] + n[0] + races * n[3], n[2] + 1 + races);
    rivals[name] = Numbers{races == 0 ? -1 : n[2], n[3]};
    for (int64_t lost = 0; lost <= races; ++lost) {
      mission.solution.push_back(call_of("read", {{"counter", name}}));
      mission.solution.push_back(call_of(
          "write",
          {{"counter", name}, {"value", n[1] + lost * n[3] + n[0]}, {"version", n[2] + lost}}));
    }
  }
  const Parameter name = text_parameter("counter", "Its name");
  mission.tools = {
      read_state("read", "A counter's value and version.", name),
      {"write",
       "Sets a counter, if its version is still the one that was read.",
       {name, integer_parameter("value", "The new value"), integer_parameter("version", "As read")},
       [rivals, counter](WorldState& state, const Json& given) {
         Json& now = entry(state, given["counter"]);
         if (const Json::Array rival = entry(rivals, given["counter"]).items();
             now["version"] == rival[0]) {
           now = counter(now["value"].integer() + rival[1].integer(), rival[0].integer() + 1);
         }
         require(now["version"] == given["version"], "conflict: it has changed since that version");
         now = counter(given["value"].integer(), given["version"].integer() + 1);
         return done();
       }}};
  return mission;
}

Mission bisect(TaskRandom& rng) {
  int64_t good = rng.between(100, 9000);
  int64_t bad = good + rng.between(rng.by_tier(3, 20, 600), rng.by_tier(4, 32, 1024));
  const int64_t culprit = rng.between(good + 1, bad);
  Mission mission{
      fill("Build %1 works. Some build after it broke, and all from there to build %2 "
           "are broken.",
           {good, bad}),
      "Find the first broken build, and give it to the report tool. Tests are slow, so use few.",
      {},
      {{"build", culprit}}};
  while (bad - good > 1) {
    const int64_t middle = (good + bad) / 2;
    mission.solution.push_back(call_of("test_build", {{"build", middle}}));
    (middle < culprit ? good : bad) = middle;
  }
  mission.solution.push_back(call_of("report", {{"build", culprit}}));
  const Parameter build = integer_parameter("build", "Its number");
  mission.tools = {{"test_build",
                    "Tests a build.",
                    {build},
                    [culprit](WorldState&, const Json& given) {
                      return Json(given["build"].integer() < culprit ? "works" : "broken");
                    }},
                   decision("report", "Reports a build.", build)};
  return mission;
}

Mission duplicates(TaskRandom& rng) {
  const std::string folder = fill("/%1/%2", {rng.noun(), rng.between(2010, 2026)});
  Mission mission{fill("The folder %1 holds duplicates: files with the same checksum.", {folder}),
                  "Keep the oldest of each set, and delete the other copies, even if locked."};
  mission.solution = {call_of("list_files", {{"folder", folder}})};
  const Words names = rng.nouns(rng.by_tier(3, 7, 16));
  const size_t originals = names.size() * 2 / 3;
  Words sums;
  Json::Array files;
  int64_t day = rng.day();
  for (const std::string& name : names) {
    const bool is_copy = sums.size() >= originals;
    // Checksums that begin alike must be read to the end.
    sums.push_back(is_copy ? rng.pick(sums) : fill("9f3c%1%2", {rng.hex(6), sums.size()}));
    day += rng.between(1, 40);
    files.emplace_back(
        Json::Object{{"file", name}, {"checksum", sums.back()}, {"created", iso_date(day)}});
    const bool locked = is_copy && !rng.easy() && rng.one_in(2);
    mission.start[name] = locked ? "locked" : "present";
    mission.goal[name] = is_copy ? "deleted" : "present";
    if (locked) {
      mission.solution.push_back(call_of("unlock", {{"file", name}}));
    }
    if (is_copy) {
      mission.solution.push_back(call_of("delete", {{"file", name}}));
    }
  }
  const Parameter file = text_parameter("file", "Its name, as listed");
  mission.tools = {look_up("list_files", "A folder's files, as of this morning.",
                           text_parameter("folder", "Its path"), {{folder, rng.shuffled(files)}}),
                   {"unlock",
                    "Unlocks a file.",
                    {file},
                    [](WorldState& state, const Json& given) {
                      Json& status = entry(state, given["file"]);
                      status = status == Json("locked") ? "present" : status;
                      return done();
                    }},
                   {"delete", "Deletes a file.", {file}, [](WorldState& state, const Json& given) {
                      Json& status = entry(state, given["file"]);
                      require(status != Json("locked"), "the file is locked");
                      status = "deleted";
                      return done();
                    }}};
  return mission;
}

Mission refunds(TaskRandom& rng) {
  const Words orders = rng.codes(rng.by_tier(1, 3, 8), "ORD");
  const int64_t window = rng.between(14, 60);
  Mission mission{
      fill("Returned: %1. Policy: an order up to %2 days old gets its price back, or half of that "
           "if it was opened. A damaged one gets its price and its shipping, whatever else holds. "
           "Others get nothing.",
           {join(orders, ", "), window}),
      "Pay the refunds that are due."};
  Json::Object records;
  for (const std::string& order : orders) {
    const int64_t price = 2 * rng.between(500, 9000);
    const int64_t shipping = rng.between(300, 1500);
    const int64_t age = rng.between(window - 10, records.empty() ? window : window + 6);
    const bool opened = rng.one_in(2);
    const bool damaged = rng.one_in(4);
    records[order] = Json::Object{{"price_cents", price},
                                  {"shipping_cents", shipping},
                                  {"age_days", age},
                                  {"opened", opened},
                                  {"damaged", damaged}};
    const int64_t if_sound = age > window ? 0 : price / (1 + static_cast<int>(opened));
    const int64_t due = damaged ? price + shipping : if_sound;
    mission.start[order] = 0;
    mission.goal[order] = due;
    mission.solution.push_back(call_of("get_order", {{"order", order}}));
    if (due > 0) {
      mission.solution.push_back(call_of("refund", {{"order", order}, {"cents", due}}));
    }
  }
  const Parameter order = text_parameter("order", "Its id");
  mission.tools = {look_up("get_order", "An order's record.", order, records),
                   {"refund",
                    "Refunds an order, once.",
                    {order, integer_parameter("cents", "The amount")},
                    [](WorldState& state, const Json& given) {
                      Json& paid = entry(state, given["order"]);
                      require(given["cents"].integer() > 0, "the amount must be above 0");
                      require(paid == Json(0), "that order has had its refund");
                      paid = given["cents"];
                      return done();
                    }}};
  return mission;
}

Mission maze(TaskRandom& rng) {
  const Words rooms = rng.cities(rng.by_tier(3, 6, 12));
  const std::string prize = rng.noun();
  std::map<std::string, Words> doors;
  Mission mission{fill("A robot is in the meeting room called %1. The %2 lies in another room.",
                       {rooms[0], prize}),
                  fill("Find the %1, and have the robot hold it, back where it started.", {prize}),
                  {{"room", rooms[0]}},
                  {{"room", rooms[0]}, {"holding", prize}}};
  // A walk that looks into each side room, and then returns along the corridor.
  Words corridor = {rooms[0]};
  const auto go = [&](const std::string& room) {
    mission.solution.push_back(call_of("go", {{"room", room}}));
  };
  mission.solution = {call_of("look", {})};
  for (size_t i = 1; i < rooms.size(); ++i) {
    doors[corridor.back()].push_back(rooms[i]);
    doors[rooms[i]].push_back(corridor.back());
    go(rooms[i]);
    if (i + 1 < rooms.size() && rng.one_in(2)) {
      go(corridor.back());
    } else {
      corridor.push_back(rooms[i]);
    }
  }
  mission.solution.push_back(call_of("take", {{"thing", prize}}));
  std::for_each(corridor.rbegin() + 1, corridor.rend(), go);
  const auto look = [doors, prize, end = rooms.back()](WorldState& state, const Json&) {
    Words exits = entry(doors, state["room"]);
    std::ranges::sort(exits);
    const bool here = state["room"] == Json(end) && !state.contains("holding");
    return Json(Json::Object{
        {"room", state["room"]}, {"doors", exits}, {"things", here ? Words{prize} : Words()}});
  };
  mission.tools = {{"look", "The robot's room, with its doors and things.", {}, look},
                   {"go",
                    "Goes through a door, and looks.",
                    {text_parameter("room", "Where to")},
                    [doors, look](WorldState& state, const Json& given) {
                      require(
                          std::ranges::count(entry(doors, state["room"]), given["room"].text()) > 0,
                          "no door leads there from here");
                      state["room"] = given["room"];
                      return look(state, given);
                    }},
                   {"take",
                    "Picks a thing up.",
                    {text_parameter("thing", "Its name")},
                    [look](WorldState& state, const Json& given) {
                      require(look(state, given)["things"] == Json(Json::Array{given["thing"]}),
                              "that is not here");
                      state["holding"] = given["thing"];
                      return done();
                    }}};
  return mission;
}

Mission desks(TaskRandom& rng) {
  const Words people = rng.names(rng.by_tier(2, 4, 9));
  const Numbers desk = rng.distinct(std::ssize(people) + 1, 1, std::ssize(people) + 1);
  Mission mission{"", "Move everyone to their new desk."};
  const auto move = [&](const std::string& person, int64_t to) {
    mission.solution.push_back(call_of("move", {{"person", person}, {"desk", to}}));
  };
  mission.solution = {call_of("get_seating", {})};
  move(people.back(), desk.back());
  Words plan;
  for (size_t i = people.size(); i-- > 0;) {
    mission.start[people[i]] = desk[i];
    mission.goal[people[i]] = desk[(i + 1) % people.size()];
    plan.push_back(fill("%1: desk %2", {people[i], mission.goal[people[i]]}));
    if (i + 1 < people.size()) {
      move(people[i], desk[i + 1]);
    }
  }
  move(people.back(), desk[0]);
  mission.facts = fill("The office has desks 1 to %1. The new seating is:\n%2",
                       {desk.size(), as_lines(rng.shuffled(plan))});
  mission.tools = {{"get_seating",
                    "Everyone's desk now.",
                    {},
                    [](WorldState& state, const Json&) { return Json(state); }},
                   {"move",
                    "Moves someone to a free desk.",
                    {text_parameter("person", "A name"), integer_parameter("desk", "Its number")},
                    [count = std::ssize(desk)](WorldState& state, const Json& given) {
                      require(given["desk"].integer() >= 1 && given["desk"].integer() <= count,
                              "no such desk");
                      for (const auto& [person, at] : state) {
                        require(at != given["desk"], "that desk is taken, by " + person);
                      }
                      entry(state, given["person"]) = given["desk"];
                      return done();
                    }}};
  return mission;
}

template <Mission (*Make)(TaskRandom&)>
Task as_task(TaskRandom& rng) {
  return agent_task(rng, Make(rng));
}

}  // namespace

std::vector<Family> agent_families() {
  return {{"top-up", as_task<top_up>},
          {"paging", as_task<paging>},
          {"restock", as_task<restock>},
          {"meeting", as_task<meeting>},
          {"dependencies", as_task<dependencies>},
          {"approval", as_task<approval>},
          {"conflict", as_task<conflict>},
          {"bisect", as_task<bisect>},
          {"duplicates", as_task<duplicates>},
          {"refunds", as_task<refunds>},
          {"maze", as_task<maze>},
          {"desks", as_task<desks>}};
}

}  // namespace quantgate

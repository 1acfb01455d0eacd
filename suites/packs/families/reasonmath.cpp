// Word problems whose answer is one number. The hard ones take many exact steps.

#include <algorithm>
#include <numeric>
#include <set>

#include "core/text.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

Task arithmetic(TaskRandom& rng) {
  if (rng.easy()) {
    const Numbers n = rng.numbers(2, 1, 9);
    return number_task(fill("%1 needs to work out %2 + %3.", {rng.name(), n[0], n[1]}),
                       "What is the sum?", n[0] + n[1]);
  }
  Words terms;
  int64_t total = 0;
  for (int64_t i = 0; i < rng.by_tier(0, 2, 5); ++i) {
    const Numbers n = rng.numbers(3, 12, rng.by_tier(0, 99, 9999));
    terms.push_back(fill("(%1 - %2) * %3", {n[0], n[1], n[2]}));
    total += (n[0] - n[1]) * n[2];
  }
  return number_task("x = " + join(terms, " + "), "What is x?", total);
}

Task ledger(TaskRandom& rng) {
  const std::string thing = rng.noun();
  const int64_t most = rng.by_tier(9, 90, 900);
  int64_t stock = rng.between(2, most);
  std::string facts = fill("A shop has %1 %2s.", {stock, thing});
  for (int64_t step = 0; step < rng.by_tier(1, 6, 30); ++step) {
    const int64_t amount = rng.between(2, most);
    if (rng.hard() && rng.one_in(5)) {
      facts += fill(" An order for %1 is cancelled before any leave the shop.", {amount});
    } else if (!rng.easy() && rng.one_in(6)) {
      facts += " It gives away a third of its stock, rounded down.";
      stock -= stock / 3;
    } else if (amount < stock && rng.one_in(2)) {
      facts += fill(" It sells %1.", {amount});
      stock -= amount;
    } else {
      facts += fill(" It gets %1 more.", {amount});
      stock += amount;
    }
  }
  return number_task(facts, fill("How many %1s does the shop have now?", {thing}), stock);
}

Task discount(TaskRandom& rng) {
  if (rng.easy()) {
    const Numbers n = rng.numbers(2, 2, 9);
    return number_task(
        fill("One %1 costs $%2. %3 buys %4 of them.", {rng.noun(), n[0], rng.name(), n[1]}),
        "What is the total cost in dollars?", n[0] * n[1]);
  }
  std::string facts = "An order has these lines:\n";
  int64_t hundredths = 0;  // of a cent
  for (const std::string& thing : rng.nouns(rng.by_tier(0, 2, 8))) {
    const int64_t count = rng.between(2, 14);
    const int64_t cents = rng.between(150, 6000);
    const int64_t off = 5 * rng.between(1, 7);
    facts += fill("- %1 %2s at $%3 each, %4% off\n", {count, thing, money(cents), off});
    hundredths += count * cents * (100 - off);
  }
  const int64_t tax = rng.between(4, 21);
  return number_task(facts + fill("Tax of %1% is added after the discounts.", {tax}),
                     "What is the total in dollars? Round only the total, to the nearest cent, "
                     "and half a cent up.",
                     dollars((hundredths * (100 + tax) + 5000) / 10'000));
}

Task rates(TaskRandom& rng) {
  if (rng.easy()) {
    const int64_t speed = 10 * rng.between(2, 9);
    const int64_t hours = rng.between(2, 6);
    return number_task(
        fill("%1 drives at %2 km per hour for %3 hours.", {rng.name(), speed, hours}),
        "How many km is that?", speed * hours);
  }
  const int64_t capacity = 10 * rng.between(40, 90);
  std::string facts =
      fill("An empty tank holds %1 litres; anything more spills away.\n", {capacity});
  Numbers flow(120);
  for (int64_t pipe = 0; pipe < rng.by_tier(0, 2, 7); ++pipe) {
    const bool drains = pipe % 3 == 1;
    const int64_t rate = rng.between(3, drains ? 9 : 19);
    const int64_t opens = rng.between(0, 50);
    const int64_t closes = drains ? 120 : opens + rng.between(15, 60);
    facts += fill("A %1 %2 litres a minute from minute %3 to minute %4.\n",
                  {drains ? "drain takes out up to" : "pipe adds", rate, opens, closes});
    std::for_each(flow.begin() + opens, flow.begin() + closes,
                  [&](int64_t& litres) { litres += drains ? -rate : rate; });
  }
  Numbers levels = {0};
  for (const int64_t litres : flow) {
    levels.push_back(std::clamp<int64_t>(levels.back() + litres, 0, capacity));
  }
  // An empty or a full tank is too easy to guess.
  int64_t minute = rng.between(60, 110);
  while (minute > 1 && (levels[minute] == 0 || levels[minute] == capacity)) {
    --minute;
  }
  return number_task(facts, fill("How many litres are in the tank at minute %1?", {minute}),
                     levels[minute]);
}

Task equations(TaskRandom& rng) {
  if (rng.easy()) {
    const Words who = rng.names(2);
    const Numbers n = rng.numbers(2, 2, 12);
    return number_task(
        fill("%1 is %2 years old. %3 is %4 years older than %1.", {who[0], n[0], who[1], n[1]}),
        fill("How old is %1?", {who[1]}), n[0] + n[1]);
  }
  const Words things = rng.nouns(rng.by_tier(0, 2, 5));
  const Numbers prices = rng.distinct(std::ssize(things), 3, 60);
  Words receipts;
  for (size_t row = 0; row < things.size(); ++row) {
    // A dominant diagonal means that there is one solution.
    Numbers counts = rng.numbers(std::ssize(things), 2, 5);
    counts[row] += std::reduce(counts.begin(), counts.end());
    Words parts;
    for (size_t i = 0; i < things.size(); ++i) {
      parts.push_back(fill("%1 %2s", {counts[i], things[i]}));
    }
    receipts.push_back(
        fill("%1 cost $%2 together.",
             {join(parts, " and "),
              std::inner_product(counts.begin(), counts.end(), prices.begin(), int64_t{0})}));
  }
  return number_task(as_lines(rng.shuffled(receipts)),
                     fill("How many dollars does one %1 cost?", {things[0]}), prices[0]);
}

Task remainders(TaskRandom& rng) {
  if (rng.easy()) {
    const Numbers n = rng.numbers(2, 2, 9);
    return number_task(
        fill("%1 %2s are shared equally among %3 children.", {n[0] * n[1], rng.noun(), n[0]}),
        "How many does each child get?", n[1]);
  }
  Numbers divisors =
      rng.shuffled(rng.hard() ? Numbers{11, 13, 17, 19, 23, 29, 31} : Numbers{5, 7, 8, 9, 11});
  divisors.resize(rng.by_tier(0, 2, 4));
  const int64_t product =
      std::reduce(divisors.begin(), divisors.end(), int64_t{1}, std::multiplies());
  const int64_t count = rng.between(product / 3, product - 1);
  std::string facts = fill("A warehouse has fewer than %1 %2s.", {product, rng.noun()});
  for (const int64_t divisor : divisors) {
    facts += fill(" Packed in boxes of %1, they leave %2 over.", {divisor, count % divisor});
  }
  return number_task(facts, "How many are there?", count);
}

Task counting(TaskRandom& rng) {
  if (rng.easy()) {
    const Words things = rng.nouns(2);
    const Numbers n = rng.numbers(2, 2, 6);
    return number_task(
        fill("There are %1 kinds of %2 and %3 kinds of %4.", {n[0], things[0], n[1], things[1]}),
        "In how many ways can you pick one of each?", n[0] * n[1]);
  }
  const Numbers size = rng.numbers(2, rng.by_tier(0, 3, 8), rng.by_tier(0, 5, 11));
  std::set<std::pair<int64_t, int64_t>> closed;
  Words listed;
  for (const int64_t x : rng.distinct(rng.by_tier(0, 1, 5), 1, size[0] - 1)) {
    const int64_t y = rng.between(1, size[1] - 1);
    closed.emplace(x, y);
    listed.push_back(fill("(%1, %2)", {x, y}));
  }
  Numbers ways(size[1] + 1);
  ways[0] = 1;
  for (int64_t x = 0; x <= size[0]; ++x) {
    for (int64_t y = 1; y <= size[1]; ++y) {
      ways[y] = closed.contains({x, y}) ? 0 : ways[y] + ways[y - 1];
    }
  }
  return number_task(fill("%1 walks on a grid from (0, 0) to (%2, %3). Each step adds 1 to one of "
                          "the two coordinates. These points are closed: %4.",
                          {rng.name(), size[0], size[1], join(listed, ", ")}),
                     "How many different routes are there?", ways.back());
}

Task calendar(TaskRandom& rng) {
  if (rng.easy()) {
    const int64_t weeks = rng.between(2, 9);
    return number_task(
        fill("%1 stays in %2 for %3 weeks. A week has 7 days.", {rng.name(), rng.city(), weeks}),
        "How many days is that?", 7 * weeks);
  }
  const int64_t first = rng.day();
  const int64_t last = first + rng.between(40, rng.by_tier(0, 200, 500));
  const std::string facts = fill("A contract runs from %1 %2 to %3, both days included.",
                                 {weekday(first), long_date(first), long_date(last)});
  if (!rng.hard()) {
    return number_task(facts, "How many days is that?", last - first + 1);
  }
  const Numbers holidays = rng.distinct(7, first - 20, last + 20);
  Words listed;
  std::ranges::transform(holidays, std::back_inserter(listed), long_date);
  int64_t working = 0;
  for (int64_t day = first; day <= last; ++day) {
    working += weekday(day)[0] != 'S' && std::ranges::count(holidays, day) == 0 ? 1 : 0;
  }
  return number_task(
      facts + " Nobody works on Saturdays, on Sundays, or on " + join(listed, ", ") + ".",
      "How many working days does the contract have?", working);
}

Task sequence(TaskRandom& rng) {
  const Numbers n = rng.numbers(4, 2, rng.by_tier(10, 9, 40));
  if (rng.easy()) {
    return number_task(fill("%1 counts: %2, %3, %4, %5.",
                            {rng.name(), n[0], n[0] + n[1], n[0] + 2 * n[1], n[0] + 3 * n[1]}),
                       "What number comes next?", n[0] + 4 * n[1]);
  }
  const int64_t modulus = rng.between(rng.by_tier(0, 50, 500), rng.by_tier(0, 99, 999));
  const int64_t index = rng.by_tier(0, 6, 24);
  Numbers terms = {n[0], n[1]};
  while (std::ssize(terms) < index) {
    terms.push_back((n[2] * terms.back() + n[3] * terms[terms.size() - 2] + 1) % modulus);
  }
  return number_task(
      fill("a(1) = %1, a(2) = %2, and a(n) = (%3 * a(n-1) + %4 * a(n-2) + 1) mod %5.",
           {n[0], n[1], n[2], n[3], modulus}),
      fill("What is a(%1)?", {index}), terms.back());
}

Task area(TaskRandom& rng) {
  if (rng.easy()) {
    const Numbers n = rng.numbers(2, 2, 10);
    return number_task(
        fill("%1 has a rectangle of length %2 and width %3.", {rng.name(), n[0], n[1]}),
        "What is its area?", n[0] * n[1]);
  }
  std::string facts = "Rectangular rugs lie on a floor, and may overlap:\n";
  std::set<std::pair<int64_t, int64_t>> covered;
  for (int64_t rug = 0; rug < rng.by_tier(0, 2, 6); ++rug) {
    const Numbers from = rng.numbers(2, 0, rng.by_tier(0, 5, 12));
    const Numbers size = rng.numbers(2, 6, 13);
    facts += fill("- x from %1 to %2, y from %3 to %4\n",
                  {from[0], from[0] + size[0], from[1], from[1] + size[1]});
    for (int64_t cell = 0; cell < size[0] * size[1]; ++cell) {
      covered.emplace(from[0] + cell % size[0], from[1] + cell / size[0]);
    }
  }
  return number_task(facts, "What area of the floor is covered?", covered.size());
}

Task queue(TaskRandom& rng) {
  const Words line = rng.names(rng.by_tier(3, 7, 24));
  Words clues = {fill("%1 is at position 1.", {line[0]})};
  for (int64_t i = 1; i < std::ssize(line); ++i) {
    const int64_t other = rng.easy() ? i - 1 : rng.between(std::max<int64_t>(i - 4, 0), i - 1);
    const std::string places = count_of(i - other, "place", "places");
    clues.push_back(rng.easy() || rng.one_in(2)
                        ? fill("%1 stands %2 behind %3.", {line[i], places, line[other]})
                        : fill("%1 stands %2 ahead of %3.", {line[other], places, line[i]}));
  }
  const int64_t asked = rng.between(std::ssize(line) / 2, std::ssize(line) - 1);
  return number_task(
      "People stand in a queue. " + join(rng.easy() ? clues : rng.shuffled(clues), " "),
      fill("At which position is %1?", {line[asked]}), asked + 1);
}

Task route(TaskRandom& rng) {
  const Words towns = rng.cities(rng.by_tier(3, 6, 15));
  const int64_t reach = rng.by_tier(1, 2, 3);
  std::vector<Numbers> km(towns.size(), Numbers(towns.size(), 1'000'000));
  Words roads;
  for (int64_t to = 1; to < std::ssize(towns); ++to) {
    for (int64_t from = std::max<int64_t>(to - reach, 0); from < to; ++from) {
      km[from][to] = km[to][from] = rng.between(2, rng.by_tier(9, 40, 90) * (to - from));
      roads.push_back(fill("%1 to %2 is %3 km.", {towns[from], towns[to], km[from][to]}));
    }
  }
  Numbers best = km[0];
  for (size_t step = 0; step < towns.size() * towns.size(); ++step) {
    const size_t via = step % towns.size();
    for (size_t to = 0; to < towns.size(); ++to) {
      best[to] = std::min(best[to], best[via] + km[via][to]);
    }
  }
  return number_task(
      "On a game's map, the only roads are these, and each runs both ways. " +
          join(rng.easy() ? roads : rng.shuffled(roads), " "),
      fill("How many km is the shortest way from %1 to %2?", {towns.front(), towns.back()}),
      best.back());
}

Task knapsack(TaskRandom& rng) {
  if (rng.easy()) {
    const Numbers n = rng.distinct(3, 2, 99);
    return number_task(fill("%1 has the numbers %2, %3 and %4.", {rng.name(), n[0], n[1], n[2]}),
                       "Which is the largest?", std::ranges::max(n));
  }
  const int64_t capacity = rng.between(rng.by_tier(0, 20, 60), rng.by_tier(0, 30, 90));
  std::string facts = fill("A bag carries %1 kg at most. There is one of each item:\n", {capacity});
  Numbers best(capacity + 1);
  for (const std::string& thing : rng.nouns(rng.by_tier(0, 5, 14))) {
    const int64_t weight = rng.between(4, rng.by_tier(0, 14, 25));
    const int64_t worth = 5 * weight + rng.between(0, 24);
    facts += fill("- %1: %2 kg, worth $%3\n", {thing, weight, worth});
    for (int64_t room = capacity; room >= weight; --room) {
      best[room] = std::max(best[room], best[room - weight] + worth);
    }
  }
  return number_task(facts, "What is the greatest worth, in dollars, that the bag can carry?",
                     best.back());
}

}  // namespace

std::vector<Family> reasonmath_families() {
  return {{"arithmetic", arithmetic}, {"ledger", ledger},
          {"discount", discount},     {"rates", rates},
          {"equations", equations},   {"remainders", remainders},
          {"counting", counting},     {"calendar", calendar},
          {"sequence", sequence},     {"area", area},
          {"queue", queue},           {"route", route},
          {"knapsack", knapsack}};
}

}  // namespace quantgate
